// Converts a call from the AI SDK into a session's request.

import { LogitwiseError } from "../errors.js";
import { type ParamsInput, validateParams } from "../request.js";
import type { CallOptions } from "./types.js";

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
      ...(!("end_string_loops" in own) && { end_string_loops: true }),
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
