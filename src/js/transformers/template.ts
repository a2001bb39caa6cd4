// Finds a model's chat template, and compiles it once for each tokenizer.

import { Processor } from "@huggingface/transformers";
import { initChat } from "../chat.js";
import { inWasm, LogitwiseError } from "../errors.js";
import { Template } from "../wasm/chat.js";
import { type Host, partsOf } from "./host.js";

/** The variables of a template that hold a special token, such as `bos_token`. */
export const isTokenVariable = (name: string): boolean => name.endsWith("_token");

const MAX_COMPILED = 8;
const compiledByTokenizer = new WeakMap<object, Map<string, Template>>();

/**
 * Reads a model's `chat_template.jinja`, which transformers.js does not load with a tokenizer. Set the result as
 * `tokenizer.chat_template`.
 * @param model The name or the folder that the model was loaded from.
 * @param options The options of `from_pretrained`, such as `revision`.
 */
export async function loadChatTemplate(model: string, options?: object): Promise<string> {
  // A processor without any part loads only this file, through the library's own cache and settings.
  class TemplateOnly extends Processor {
    static override uses_chat_template_file = true;
  }
  try {
    return (await TemplateOnly.from_pretrained(model, options)).chat_template;
  } catch (cause) {
    throw new LogitwiseError("load_failed", `could not read chat_template.jinja of ${model}`, { cause });
  }
}

/**
 * The source of the chat template, or undefined without one. A model may have several under names, of which
 * `tool_use` is for requests with tools.
 * @param own The option `chatTemplate`, whose `chat_template` is a source or a name.
 */
export function templateSource(host: Host, own: object | undefined, hasTools: boolean): string | undefined {
  const { processor } = host as { processor?: { chat_template?: string } | null };
  const found = partsOf(host).tokenizer.chat_template ?? processor?.chat_template;
  const named = typeof found === "string" ? { default: found } : (found ?? {});
  const { chat_template: given } = (own ?? {}) as { chat_template?: string | null };
  if (typeof given === "string") return Object.hasOwn(named, given) ? named[given] : given;
  return (hasTools ? named.tool_use : undefined) ?? named.default;
}

export async function compiledTemplate(host: Host, own: object | undefined, hasTools: boolean): Promise<Template> {
  const source = templateSource(host, own, hasTools);
  if (source === undefined) {
    const message =
      "messages need a chat template, and this tokenizer has none. If the model has a chat_template.jinja, set " +
      "`tokenizer.chat_template = await loadChatTemplate(name)`. If it is no chat model, give it text";
    throw new LogitwiseError("missing_requirement", message, { field: "chat_template" });
  }
  await initChat();
  const { tokenizer } = partsOf(host);
  const variables = Object.entries({ ...tokenizer._tokenizerConfig, ...own })
    .map(([name, token]) => [name, (token as { content?: string } | null)?.content ?? token] as const)
    .filter(([name, token]) => isTokenVariable(name) && typeof token === "string");
  const specialTokens = JSON.stringify(Object.fromEntries(variables));

  const compiled = compiledByTokenizer.get(tokenizer) ?? new Map<string, Template>();
  compiledByTokenizer.set(tokenizer, compiled);
  const key = specialTokens + source;
  const known = compiled.get(key);
  if (known) return known;
  const added = tokenizer._tokenizerJSON?.added_tokens ?? [];
  const special = added.filter((token) => token.special).map((token) => token.content);
  const others = added.filter((token) => !token.special).map((token) => token.content);
  const template = inWasm(() => new Template(source, specialTokens, special, others));
  // A template that is still in use is freed only when it is collected.
  if (compiled.size === MAX_COMPILED) compiled.clear();
  compiled.set(key, template);
  return template;
}
