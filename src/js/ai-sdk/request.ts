// Converts a call from the AI SDK into a session's messages and request.

import { LogitwiseError } from "../errors.js";
import { type ParamsInput, validateParams } from "../request.js";
import type { Message } from "../transformers/prompt.js";
import type { CallOptions, CallPart, Part, ResultPart, TextPart } from "./types.js";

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

export function requestOf(call: CallOptions): ParamsInput {
  const { tools = [], toolChoice, responseFormat, reasoning } = call;
  const foreign = tools.find((tool) => tool.type !== "function");
  if (foreign) {
    const message = `tools has ${foreign.name}, which is a provider's own; only function tools can be called`;
    throw new LogitwiseError("unsupported", message, { field: "tools" });
  }
  const own = call.providerOptions?.logitwise ?? {};
  const choices = Number(validateParams(own).given?.n ?? 1);
  if (choices > 1) {
    const message = `n must be 1, since a call of the AI SDK returns one choice, got ${choices}`;
    throw new LogitwiseError("unsupported", message, { field: "n" });
  }
  const functions = tools.map(({ name, description, inputSchema }) => ({ name, description, parameters: inputSchema }));
  return {
    // `n` is pinned because the model's config or the session's defaults may ask for more choices.
    n: 1,
    max_new_tokens: call.maxOutputTokens,
    temperature: call.temperature,
    top_p: call.topP,
    top_k: call.topK,
    presence_penalty: call.presencePenalty,
    frequency_penalty: call.frequencyPenalty,
    stop: call.stopSequences,
    seed: call.seed,
    reasoning_effort: reasoning === "provider-default" ? undefined : reasoning,
    ...(responseFormat?.type === "json" && {
      json_schema: responseFormat.schema ?? { type: "object" },
      ...(!("closed_objects" in own) && { closed_objects: "all" }),
    }),
    ...(functions.length > 0 && {
      tools: functions,
      tool_choice: toolChoice?.type === "tool" ? { name: toolChoice.toolName } : toolChoice?.type,
    }),
    // Provider options are nested, not spread, so that two values of one setting conflict in any spelling.
    extra_body: own,
  } as ParamsInput;
}
