// What a session makes of a request before the model runs, so that a bad one costs no pass.

import { LogitwiseError } from "../errors.js";
import { Grammars } from "../grammar.js";
import type { ParamsInput } from "../request.js";
import { checked, contextLength, type Host, partsOf, report, samplerOptions, vocabularyOf } from "./host.js";
import { encode, type Prompt, templateArguments } from "./prompt.js";
import type { GenerateOptions, Job } from "./sequences.js";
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

export async function prepare(
  host: Host,
  prompt: Prompt,
  input: ParamsInput,
  adapter: SessionOptions<unknown>,
): Promise<Job & { isConstrained: boolean }> {
  const { tokenizer } = partsOf(host);
  const options = samplerOptions(host, adapter);
  // As defaults, these hold whatever form the request has, and give way to it.
  const json_schema = adapter.schema === undefined ? undefined : jsonSchemaOf(adapter.schema);
  options.defaults = { ...(options.defaults as object), json_whitespace: "spaced", json_schema };
  const { features, given, params, warnings } = checked(input, options);
  const rival = GRAMMAR_FIELDS.find((field) => field in given);
  if (json_schema && rival) {
    throw new LogitwiseError("conflict", `schema conflicts with ${rival}: give only one grammar`, { field: "schema" });
  }
  const hasGrammar = GRAMMAR_FIELDS.some((field) => features.includes(field));
  if (hasGrammar) options.grammars ??= await sharedGrammars(tokenizer);

  const template = templateArguments(input, adapter.chatTemplate);
  const ids = encode(tokenizer, prompt, adapter.continue ? { ...template, continue_final_message: true } : template);
  const room = roomAfter(host, ids.length, 1);
  const job = { input, params, options: { ...options, prompt: ids }, adapter };
  const wanted = params.max_new_tokens ?? (params.max_length ?? Number.POSITIVE_INFINITY) - ids.length;
  if (wanted > room) {
    report(warnings, adapter);
    job.input = { ...params, max_new_tokens: room, max_length: null };
  }
  const { missing } = checked(job.input, { ...job.options, choiceIndex: 0 });
  if (missing.length > 0 && params.num_beams === 1) throw LogitwiseError.of(missing);
  return { ...job, isConstrained: hasGrammar || adapter.constraint !== undefined };
}
