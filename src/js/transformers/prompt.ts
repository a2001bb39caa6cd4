// Turns a prompt, given as text, messages or ids, into token ids. The conversation layer in Rust renders the messages.

import { type TokenIds, tokenIds } from "../arguments.js";
import { inCallback, invalid, inWasm, LogitwiseError, messageOf } from "../errors.js";
import { temporary } from "../handle.js";
import { BIGINT_MARK } from "../json.js";
import type { ToolCall } from "../reply.js";
import type { Template } from "../wasm/chat.js";
import { without_second_bos } from "../wasm/core.js";
import { type Host, partsOf, type Tokenizer } from "./host.js";
import { takes } from "./media.js";
import { kindOf, type MediaSource, type Part, partFault, sourceOf } from "./media-parts.js";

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

/** A prompt as it was when its call was made. `messages` is JSON text, whose parts name `media` by index. */
export type PromptCopy = { messages: string; media: MediaSource[] } | { text: string } | { ids: number[] };

export interface EncodedPrompt {
  ids: number[];
  /** Counts the ids that the next turn's prompt will begin with, where that was asked for. */
  sharedWithNextTurn: number;
  droppedMessages: number;
  /** The indices of the media that are in the prompt. */
  media: number[];
}

/** `Encoding` in `src/chat/encoded.rs` explains these. */
export interface ChatEncoding {
  mostTokens: number | undefined;
  looksAhead: boolean;
  isBeginning: boolean;
  /** What each medium grows to in the prompt. */
  expansions: string[];
}

/** Writes the values that `JSON.stringify` would lose or refuse. */
function asJson(_: string, value: unknown): unknown {
  if (typeof value === "string") return value.replace(/\p{Surrogate}/gu, "\uFFFD");
  // The core holds integers of 64 bits. A longer one keeps its digits as a string.
  if (typeof value === "bigint") return `${value >= -(2n ** 63n) && value < 2n ** 64n ? BIGINT_MARK : ""}${value}`;
  if (value instanceof Error) return asJson("", `Error: ${value.message}`);
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return ArrayBuffer.isView(value) ? Array.from(value as Uint8Array) : value;
}

export function jsonText(name: string, value: unknown): string {
  try {
    return JSON.stringify(value, asJson).replace(/"\\ud800(-?\d+)"/g, "$1");
  } catch (cause) {
    const message = `${name} cannot be written as JSON: ${messageOf(cause)}`;
    throw new LogitwiseError("invalid_type", message, { field: name, cause });
  }
}

function copyChat(host: Host, messages: Message[]): PromptCopy {
  const media: MediaSource[] = [];
  const copyPart = (part: Part, message: number) => {
    const kind = kindOf(part);
    if (!kind) return part;
    // The conversation layer refuses a part that has no index.
    if (!takes(partsOf(host).model, kind)) return { type: part.type };
    if (!host.processor)
      throw partFault(message, `${kind} data, which needs a host of { model, tokenizer, processor }`);
    return { type: kind, index: media.push(sourceOf(part, kind, message)) - 1 };
  };
  const copies = messages.map((message, index) => {
    const hasParts = message?.role === "user" && Array.isArray(message.content);
    return hasParts
      ? { ...message, content: (message.content as Part[]).map((part) => copyPart(part, index)) }
      : message;
  });
  return { messages: jsonText("prompt", copies), media };
}

export function copyPrompt(host: Host, prompt: unknown): PromptCopy {
  if (typeof prompt === "string") return { text: prompt };
  if (Array.isArray(prompt) && typeof prompt[0] === "object") return copyChat(host, prompt);
  if (ArrayBuffer.isView(prompt) || Array.isArray(prompt)) return { ids: Array.from(tokenIds("prompt", prompt)) };
  throw invalid("prompt", "a string, an array of messages or token ids", prompt);
}

/** @param settings The JSON text that the core has made of the call. */
export function encodeChat(
  template: Template,
  tokenizer: Tokenizer,
  messages: string,
  settings: string,
  how: ChatEncoding,
): EncodedPrompt {
  const tokenize = (text: string) =>
    inCallback("the tokenizer", () => Uint32Array.from(tokenizer.encode(text, { add_special_tokens: false })));
  return temporary(
    inWasm(() => template.encode(messages, settings, JSON.stringify(how), tokenize)),
    (chat) => ({
      ids: Array.from(chat.ids),
      sharedWithNextTurn: chat.shared_with_next_turn,
      droppedMessages: chat.dropped_messages,
      media: Array.from(chat.media),
    }),
  );
}

export function encodeTextOrIds(tokenizer: Tokenizer, prompt: { text: string } | { ids: number[] }): EncodedPrompt {
  const encode = (text: string) => Uint32Array.from(tokenizer.encode(text, { add_special_tokens: true }));
  const ids = "ids" in prompt ? prompt.ids : Array.from(without_second_bos(encode(prompt.text), encode("")));
  if (ids.length === 0)
    throw invalid("prompt", "at least one message or token long", Object.values(prompt)[0], "out_of_range");
  return { ids, sharedWithNextTurn: 0, droppedMessages: 0, media: [] };
}
