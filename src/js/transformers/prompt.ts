// Turns a prompt, given as text, messages or ids, into token ids. The conversation layer in Rust renders the messages.

import { type TokenIds, tokenIds } from "../arguments.js";
import { inCallback, invalid, inWasm, LogitwiseError, messageOf } from "../errors.js";
import { temporary } from "../handle.js";
import type { ToolCall } from "../sampler.js";
import type { Template } from "../wasm/chat.js";
import { without_second_bos } from "../wasm/core.js";
import type { Tokenizer } from "./host.js";

export interface Message {
  role: string;
  /** Text, or a list of parts. A tool's result can be any value, or an `Error`. */
  content?: unknown;
  /** The assistant's thought. */
  reasoning?: string | undefined;
  /** The assistant's calls, as a reply has them. */
  toolCalls?: readonly ToolCall[] | undefined;
  /** The assistant's calls, as OpenAI writes them. */
  tool_calls?: readonly object[] | undefined;
  /** Which call a message with the role "tool" answers. */
  tool_call_id?: string | undefined;
  name?: string | undefined;
}

export type Prompt = string | readonly Message[] | TokenIds;

export interface EncodedPrompt {
  ids: number[];
  /** Counts the ids that the next turn's prompt will begin with, where that was asked for. */
  sharedWithNextTurn: number;
}

export function isChat(prompt: unknown): prompt is Message[] {
  return Array.isArray(prompt) && typeof prompt[0] === "object";
}

/** Writes the values that `JSON.stringify` would lose or refuse. */
function asJson(_: string, value: unknown): unknown {
  if (typeof value === "string") return value.replace(/\p{Surrogate}/gu, "\uFFFD");
  if (typeof value === "bigint") return String(value);
  if (value instanceof Error) return asJson("", `Error: ${value.message}`);
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return ArrayBuffer.isView(value) ? Array.from(value as Uint8Array) : value;
}

export function jsonText(name: string, value: unknown): string {
  try {
    return JSON.stringify(value, asJson);
  } catch (cause) {
    const message = `${name} cannot be written as JSON: ${messageOf(cause)}`;
    throw new LogitwiseError("invalid_type", message, { field: name, cause });
  }
}

/**
 * @param settings The JSON text that the core has made of the call.
 * @param looksAhead Whether to find what the next turn will share, which a cache that cannot be cut needs.
 */
export function encodeChat(
  template: Template,
  tokenizer: Tokenizer,
  messages: Message[],
  settings: string,
  looksAhead: boolean,
): EncodedPrompt {
  const json = jsonText("prompt", messages);
  const tokenize = (text: string) =>
    inCallback("the tokenizer", () => Uint32Array.from(tokenizer.encode(text, { add_special_tokens: false })));
  return temporary(
    inWasm(() => template.encode(json, settings, looksAhead, tokenize)),
    (chat) => ({ ids: Array.from(chat.ids), sharedWithNextTurn: chat.shared_with_next_turn }),
  );
}

export function encodeTextOrIds(tokenizer: Tokenizer, prompt: unknown): EncodedPrompt {
  let ids: Uint32Array;
  if (typeof prompt === "string") {
    const encode = (text: string) => Uint32Array.from(tokenizer.encode(text, { add_special_tokens: true }));
    ids = without_second_bos(encode(prompt), encode(""));
  } else if (ArrayBuffer.isView(prompt) || Array.isArray(prompt)) {
    ids = tokenIds("prompt", prompt);
  } else {
    throw invalid("prompt", "a string, an array of messages or token ids", prompt);
  }
  if (ids.length === 0) throw invalid("prompt", "at least one message or token long", prompt, "out_of_range");
  return { ids: Array.from(ids), sharedWithNextTurn: 0 };
}
