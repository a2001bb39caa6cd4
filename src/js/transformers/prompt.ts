// Turns a prompt, given as text, messages or ids, into token ids. The conversation layer in Rust renders the messages.

import { type TokenIds, tokenIds } from "../arguments.js";
import { inCallback, invalid, inWasm, LogitwiseError, messageOf } from "../errors.js";
import type { CanonicalParams } from "../generated.js";
import type { ToolCall } from "../sampler.js";
import { commonPrefixLength } from "./cache.js";
import { type Host, partsOf, type Tokenizer } from "./host.js";
import { compiledTemplate, FALLBACK_FORMAT, isTokenVariable } from "./template.js";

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
  /** The prompt's text, or "" for ids. */
  text: string;
  /** For a chat, counts the ids that the next turn's prompt will begin with. It takes as long as encoding did. */
  sharedWithNextTurn?: (() => number) | undefined;
}

/** What decides a chat's prompt beside its messages. */
export interface ChatSettings {
  tools?: CanonicalParams["tools"] | undefined;
  toolChoice?: CanonicalParams["tool_choice"] | undefined;
  /** The format that the request names, in place of the template's own. */
  toolFormat?: string | null | undefined;
  /** The template's variables. The option `chatTemplate` can put a `chat_template` and `tools` among them. */
  variables: Record<string, unknown>;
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

async function encodeChat(host: Host, messages: Message[], settings: ChatSettings): Promise<EncodedPrompt> {
  const { chat_template, tools: ownTools, add_generation_prompt, continue_final_message, ...rest } = settings.variables;
  const tools = ownTools ?? settings.tools;
  const variables = Object.fromEntries(Object.entries(rest).filter(([name]) => !isTokenVariable(name)));
  const hasTools = Boolean((tools as ArrayLike<unknown> | null | undefined)?.length);
  const template = await compiledTemplate(host, settings.variables, hasTools);
  // An app that gives the template its tools reads the calls itself. Naming a format keeps the template's own listing.
  const tool_format = settings.toolFormat ?? (ownTools ? (template.tool_format() ?? FALLBACK_FORMAT) : undefined);
  let request: string;
  try {
    const members = { messages, tools, tool_format, variables, add_generation_prompt, continue_final_message };
    request = JSON.stringify({ ...members, tool_choice: settings.toolChoice }, asJson);
  } catch (cause) {
    const message = `prompt cannot be written as JSON: ${messageOf(cause)}`;
    throw new LogitwiseError("invalid_type", message, { field: "prompt", cause });
  }

  const { tokenizer } = partsOf(host);
  const tokenize = (text: string) =>
    inCallback("the tokenizer", () => Uint32Array.from(tokenizer.encode(text, { add_special_tokens: false })));
  const render = (isNextTurn: boolean) =>
    inWasm(() => {
      const rendered = template.render(request, isNextTurn);
      try {
        return { ids: Array.from(rendered.encode(tokenize)), text: rendered.text() };
      } finally {
        rendered.free();
      }
    });
  const { ids, text } = render(false);
  const sharedWithNextTurn = () => {
    try {
      return commonPrefixLength(ids, render(true).ids);
    } catch {
      // A template that takes no further turn shares nothing with one.
      return 0;
    }
  };
  return { ids, text, sharedWithNextTurn };
}

/** A text that a chat template has rendered begins with the BOS token already, and must not get a second. */
function encodeText(tokenizer: Tokenizer, text: string): number[] {
  const ids = tokenizer.encode(text, { add_special_tokens: true });
  const hasTwo = ids[0] === tokenizer.bos_token_id && ids[1] === ids[0];
  const isFirstAdded = hasTwo && tokenizer.encode("", { add_special_tokens: true })[0] === ids[0];
  return isFirstAdded ? ids.slice(1) : ids;
}

export async function encode(host: Host, prompt: unknown, settings: ChatSettings): Promise<EncodedPrompt> {
  let encoded: EncodedPrompt;
  if (isChat(prompt)) encoded = await encodeChat(host, prompt, settings);
  else if (typeof prompt === "string") encoded = { ids: encodeText(partsOf(host).tokenizer, prompt), text: prompt };
  else if (ArrayBuffer.isView(prompt) || Array.isArray(prompt))
    encoded = { ids: [...tokenIds("prompt", prompt)], text: "" };
  else throw invalid("prompt", "a string, an array of messages or token ids", prompt);
  if (encoded.ids.length === 0) throw invalid("prompt", "at least one message or token long", prompt, "out_of_range");
  return encoded;
}
