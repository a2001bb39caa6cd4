// One of the AI SDK's calls as a session's prompt, request and options.

import { LogitwiseError } from "../errors.js";
import type { ParamsInput } from "../request.js";
import type { Message } from "../transformers/prompt.js";
import { closed } from "../transformers/typed.js";
import type { CallOptions, CallPart, Part, ResultPart, TextPart, Warning } from "./types.js";

const MEDIA = ["file", "reasoning-file"];

function textOf(parts: Part[], type = "text"): string {
  if (parts.some((part) => MEDIA.includes(part.type))) {
    throw new LogitwiseError("unsupported", "prompt has a file, but this model takes only text", { field: "prompt" });
  }
  return (parts.filter((part) => part.type === type) as TextPart[]).map((part) => part.text).join("");
}

function resultOf({ toolCallId, toolName, output }: ResultPart): Message {
  let content = output.value;
  if (output.type === "content") content = textOf(output.value as Part[]);
  if (output.type === "execution-denied") content = output.reason ?? "The call was not allowed.";
  return { role: "tool", tool_call_id: toolCallId, name: toolName, content };
}

export function messagesOf({ prompt }: CallOptions): Message[] {
  return prompt.flatMap(({ role, content }): Message[] => {
    if (typeof content === "string") return [{ role, content }];
    const results = (content.filter((part) => part.type === "tool-result") as ResultPart[]).map(resultOf);
    if (role === "tool") return results;
    const toolCalls = (content.filter((part) => part.type === "tool-call") as CallPart[]).map((part) => ({
      id: part.toolCallId,
      name: part.toolName,
      arguments: part.input as Record<string, unknown>,
    }));
    const reasoning = textOf(content, "reasoning");
    return [
      { role, content: textOf(content), toolCalls, ...(reasoning && { reasoning_content: reasoning }) },
      ...results,
    ];
  });
}

/** Adds to `warnings` what has no counterpart. */
export function requestOf(call: CallOptions, warnings: Warning[]): ParamsInput {
  const { tools = [], toolChoice, responseFormat } = call;
  for (const { name } of tools.filter((tool) => tool.type !== "function")) {
    warnings.push({ type: "unsupported", feature: `tool ${name}`, details: "Only function tools can be called." });
  }
  const functions = tools
    .filter((tool) => tool.type === "function")
    .map(({ name, description, inputSchema }) => ({ name, description, parameters: inputSchema }));
  return {
    max_new_tokens: call.maxOutputTokens,
    temperature: call.temperature,
    top_p: call.topP,
    top_k: call.topK,
    presence_penalty: call.presencePenalty,
    frequency_penalty: call.frequencyPenalty,
    stop: call.stopSequences,
    seed: call.seed,
    json_schema: responseFormat?.type === "json" ? closed(responseFormat.schema ?? { type: "object" }) : undefined,
    ...(functions.length > 0 && {
      tools: functions,
      tool_choice: toolChoice?.type === "tool" ? { name: toolChoice.toolName } : toolChoice?.type,
    }),
    ...call.providerOptions?.logitwise,
  } as ParamsInput;
}

/** The chat template's arguments for the call's `reasoning`. */
export function thinkingOf({ reasoning }: CallOptions, template: string, warnings: Warning[]): object {
  if (reasoning === undefined || reasoning === "provider-default") return {};
  if (!/enable_thinking|reasoning_effort/.test(template)) {
    warnings.push({ type: "unsupported", feature: "reasoning", details: "The chat template has no such switch." });
  }
  return reasoning === "none" ? { enable_thinking: false } : { enable_thinking: true, reasoning_effort: reasoning };
}
