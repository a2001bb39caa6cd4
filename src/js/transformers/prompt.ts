// Turns a prompt, given as text, messages or ids, into token ids.

import { type TokenIds, tokenIds } from "../arguments.js";
import { invalid, LogitwiseError } from "../errors.js";
import type { ToolCall } from "../sampler.js";
import type { Tokenizer } from "./host.js";

export interface Message {
  role: string;
  content: unknown;
  /** The assistant's calls, as a reply has them. */
  toolCalls?: readonly ToolCall[] | undefined;
  /** The assistant's calls, as OpenAI writes them. */
  tool_calls?: readonly object[] | undefined;
  /** Which call a message with the role "tool" answers. */
  tool_call_id?: string | undefined;
  name?: string | undefined;
}

export type Prompt = string | readonly Message[] | TokenIds;

/** Marks the end of the last message in the rendered template. These are noncharacters, which text does not use. */
const END_MARK = "\uFDD0\uFDD1";

/** Renders the chat up to the end of its last message's text, without the template's closing tokens. */
function leftOpen(tokenizer: Tokenizer, messages: readonly Message[], template: object): string {
  const last = messages.at(-1);
  const content = Array.isArray(last?.content)
    ? [...last.content, { type: "text", text: END_MARK }]
    : `${last?.content ?? ""}${END_MARK}`;
  const marked = [...messages.slice(0, -1), { ...last, content }];
  const text = tokenizer.apply_chat_template(marked, { ...template, add_generation_prompt: false, tokenize: false });
  if (text.includes(END_MARK)) return text.slice(0, text.lastIndexOf(END_MARK));
  const message = "the last message cannot be continued, because the chat template leaves its text out";
  throw new LogitwiseError("unsupported", message, { field: "prompt" });
}

export function isChat(prompt: unknown): prompt is Message[] {
  return Array.isArray(prompt) && prompt.every((message) => typeof message?.role === "string");
}

/** Returns the prompt's text and whether the tokenizer is to add special tokens, or undefined for ids. */
export function rendered(
  tokenizer: Tokenizer,
  prompt: unknown,
  template: Record<string, unknown>,
): [string, boolean] | undefined {
  if (typeof prompt === "string") return [prompt, true];
  if (!isChat(prompt)) return undefined;
  if (template.continue_final_message) return [leftOpen(tokenizer, prompt, template), false];
  return [tokenizer.apply_chat_template(prompt, { ...template, tokenize: false }), false];
}

export function encode(tokenizer: Tokenizer, prompt: unknown, template: Record<string, unknown>): number[] {
  const text = rendered(tokenizer, prompt, template);
  const areIds = ArrayBuffer.isView(prompt) || (Array.isArray(prompt) && typeof prompt[0] !== "object");
  if (!text && !areIds) throw invalid("prompt", "a string, an array of messages or token ids", prompt);
  const ids = text ? tokenizer.encode(text[0], { add_special_tokens: text[1] }) : [...tokenIds("prompt", prompt)];
  if (ids.length === 0) throw invalid("prompt", "at least one token long", prompt, "out_of_range");
  return ids;
}
