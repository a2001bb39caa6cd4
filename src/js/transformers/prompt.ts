// A prompt's ids, from text or from messages.

import { invalid, LogitwiseError } from "../errors.js";
import type { Tokenizer } from "./host.js";

export interface Message {
  role: string;
  content: unknown;
}

/** Marks the end of the last message in what a template makes of it. No text has these characters. */
const END_MARK = "\uFDD0\uFDD1";

/** The chat up to the end of its last message's text, without whatever the template closes it with. */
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

export function encode(tokenizer: Tokenizer, prompt: unknown, template: Record<string, unknown>): number[] {
  if (typeof prompt === "string") return tokenizer.encode(prompt, { add_special_tokens: true });
  if (!Array.isArray(prompt) || prompt.some((message) => typeof message?.role !== "string")) {
    throw invalid("prompt", "a string or an array of messages", prompt);
  }
  const text = template.continue_final_message
    ? leftOpen(tokenizer, prompt, template)
    : tokenizer.apply_chat_template(prompt, { add_generation_prompt: true, ...template, tokenize: false });
  return tokenizer.encode(text, { add_special_tokens: false });
}
