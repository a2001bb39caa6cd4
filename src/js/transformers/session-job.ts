// What a session adds to a request: its own defaults, the schema, the tools and the context's limit.

import { LogitwiseError } from "../errors.js";
import type { CanonicalParams } from "../generated.js";
import { Grammars } from "../grammar.js";
import { allLimits, type ParamsInput, SESSION, validateParams } from "../request.js";
import { contextLength, type Host, partsOf, samplerOptions, templateText, vocabularyOf } from "./host.js";
import { followingSwitches, readRequest, templateArguments } from "./job.js";
import { encode, isChat, type Prompt } from "./prompt.js";
import type { GenerateOptions, Job } from "./sequences.js";
import { FALLBACK_FORMAT, type Habits, habitsOf, type Offer, type Tool, withTools } from "./tools.js";
import { jsonSchemaOf, type Schema } from "./typed.js";

export interface SessionOptions<T = undefined> extends GenerateOptions {
  /** Constrains the answer, and gives the result a typed `object` and each step a `partial`. */
  schema?: Schema<T> | undefined;
  /** Goes on with the last message, which is the assistant's. */
  continue?: boolean | undefined;
  /** Guesses up to this many tokens a pass from the history. The tokens stay the same. */
  draft?: number | undefined;
  /** `false` spends a pass on each token that the grammar has decided. */
  fastForward?: boolean | undefined;
}

/** The options of every call of a session, unless the call gives its own. Both sets of `limits` hold. */
export interface SessionDefaults<T = undefined> extends SessionOptions<T> {
  /** Settings that lie between the model's config and each request. */
  params?: ParamsInput | undefined;
}

/** A call's options over the session's. */
export function laidOver<T>(own: SessionOptions<T>, defaults: SessionDefaults<unknown>): SessionDefaults<T> {
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  return {
    ...(defaults as SessionDefaults<T>),
    ...given,
    limits: allLimits(defaults.limits, own.limits),
    chatTemplate: { ...defaults.chatTemplate, ...own.chatTemplate },
    ...(own.signal && defaults.signal && { signal: AbortSignal.any([own.signal, defaults.signal]) }),
  };
}

const GRAMMAR_FIELDS = ["json_schema", "regex", "ebnf", "structural_tag", "choice"];

const grammarsByTokenizer = new WeakMap<object, Promise<Grammars>>();

function sharedGrammars(tokenizer: object): Promise<Grammars> {
  const grammars = grammarsByTokenizer.get(tokenizer) ?? Grammars.load(vocabularyOf(tokenizer));
  grammarsByTokenizer.set(tokenizer, grammars);
  grammars.catch(() => grammarsByTokenizer.delete(tokenizer));
  return grammars;
}

/** How many tokens the context has left after `length`, which must be at least `needed`. */
export function roomAfter(host: Host, length: number, needed: number): number {
  const context = contextLength(partsOf(host).model) ?? Number.POSITIVE_INFINITY;
  if (context - length >= needed) return context - length;
  const message = `prompt has ${length} tokens and needs room for ${needed} more, but the model's context is limited to ${context}`;
  throw new LogitwiseError("limit_exceeded", message, { field: "prompt" });
}

/** The request's tools. Canonical parameters hold them as text where an object would reorder their keys. */
function toolsOf({ tools }: CanonicalParams): Tool[] {
  return typeof tools === "string" ? JSON.parse(tools) : (tools as Tool[]);
}

function promptIds(
  host: Host,
  prompt: Prompt,
  params: CanonicalParams,
  adapter: SessionOptions<unknown>,
  offer: Offer,
  habits: Habits,
): number[] {
  const { messages, ...listed } =
    isChat(prompt) && prompt.length > 0 ? withTools(prompt, offer, habits) : { messages: prompt };
  const template = { ...listed, ...templateArguments(params, adapter.chatTemplate) };
  return encode(
    partsOf(host).tokenizer,
    messages,
    adapter.continue ? { ...template, continue_final_message: true } : template,
  );
}

export async function prepare(
  host: Host,
  prompt: Prompt,
  input: ParamsInput,
  adapter: SessionDefaults<unknown>,
): Promise<Job & { isConstrained: boolean }> {
  const { model, tokenizer } = partsOf(host);
  const habits = habitsOf(templateText(tokenizer, adapter.chatTemplate));
  const json_schema = adapter.schema === undefined ? undefined : jsonSchemaOf(adapter.schema);
  const options = samplerOptions(host, adapter);
  // As defaults, these hold whatever form the request has, and give way to it.
  const closed_objects = json_schema ? "all" : "tools";
  options.defaults = { ...(options.defaults as object), json_whitespace: "spaced", json_schema, closed_objects };
  options.limits = allLimits(options.limits, { max_total_tokens: { max: contextLength(model) } });
  options[SESSION] = { params: adapter.params, toolFormat: habits.format ?? FALLBACK_FORMAT };

  const { features, given, params } = readRequest(input, options);
  const named = { ...(json_schema && adapter.params ? validateParams(adapter.params, options).given : {}), ...given };
  const rival = GRAMMAR_FIELDS.find((field) => field in named);
  if (json_schema && rival) {
    throw new LogitwiseError("conflict", `schema conflicts with ${rival}: give only one grammar`, { field: "schema" });
  }
  const hasGrammar = [...GRAMMAR_FIELDS, "tools"].some((field) => features.includes(field));
  if (hasGrammar || params.tool_choice === "none") options.grammars ??= await sharedGrammars(tokenizer);

  const tools = toolsOf(params);
  const isFormatNamed = given.tool_format || params.tool_format !== options[SESSION].toolFormat;
  if (params.tool_format && isFormatNamed) habits.format = params.tool_format;
  const offer = { tools, mayCall: tools.length > 0 && params.tool_choice !== "none" };
  const ids = promptIds(host, prompt, params, adapter, offer, habits);
  roomAfter(host, ids.length, Math.max(1, params.min_new_tokens));
  const switched = followingSwitches(options, { tokenizer, prompt, params, adapter });
  const isConstrained = hasGrammar || adapter.constraint !== undefined;
  return { input, params, options: { ...switched, prompt: ids }, adapter, isConstrained };
}
