// Builds a reply, with its calls, from the parts that the core returns.

import { parseJson, partialJson } from "./json.js";

/** A finished call of a tool. */
export interface ToolCall {
  /** Nine letters or digits: the model's own if it comes before the arguments, or else made from the seed and the call's place. */
  id: string;
  name: string;
  /** An integer that a number would round is a bigint here, and past 64 bits a string of its digits. */
  arguments: Record<string, unknown>;
}

/** The output so far, by kind. Each part only grows as the output does. */
export interface Reply {
  /** The answer, without thinking blocks and calls. */
  text: string;
  reasoning: string;
  toolCalls: ToolCall[];
  /** The call that is being written or was cut off, with its arguments so far. It is never a part of `text`. */
  pendingCall?: ToolCall;
}

interface WrittenCall {
  id: string;
  name: string;
  /** The arguments as JSON text. */
  json: string;
}

/** A whole reply, or what one step adds to it. */
export interface ReplyParts {
  text: string;
  reasoning: string;
  calls: WrittenCall[];
  pending: WrittenCall | null;
}

const jsonByCall = new WeakMap<ToolCall, string>();

/** A call's arguments as JSON text. That of a pending call is a beginning of the finished call's. */
export const jsonOf = (call: ToolCall): string => jsonByCall.get(call) ?? "";

/** Gives `object` a property that is computed when it is first read. */
export function withLazy<O extends object, K extends string, V>(object: O, key: K, compute: () => V): O & Record<K, V> {
  const get = () => {
    const value = compute();
    Object.defineProperty(object, key, { value, writable: true });
    return value;
  };
  return Object.defineProperty(object, key, { enumerable: true, configurable: true, get }) as O & Record<K, V>;
}

function finished({ id, name, json }: WrittenCall): ToolCall {
  const call = { id, name, arguments: parseJson(json) as ToolCall["arguments"] };
  jsonByCall.set(call, json);
  return call;
}

/** Parsing takes time in proportion to the arguments, so a step pays for it only if they are read. */
function pending({ id, name, json }: WrittenCall): ToolCall {
  const call = withLazy({ id, name }, "arguments", () => (partialJson(json) ?? {}) as ToolCall["arguments"]);
  jsonByCall.set(call, json);
  return call;
}

/** Appends `parts` to a reply. JavaScript engines join strings without copying, so all steps share one text. */
export function extended(reply: Reply | undefined, parts: ReplyParts): Reply {
  const before = reply ?? { text: "", reasoning: "", toolCalls: [] };
  const begun = before.pendingCall && before.pendingCall.id === parts.pending?.id ? jsonOf(before.pendingCall) : "";
  return {
    text: before.text + parts.text,
    reasoning: before.reasoning + parts.reasoning,
    toolCalls: parts.calls.length > 0 ? [...before.toolCalls, ...parts.calls.map(finished)] : before.toolCalls,
    ...(parts.pending && { pendingCall: pending({ ...parts.pending, json: begun + parts.pending.json }) }),
  };
}
