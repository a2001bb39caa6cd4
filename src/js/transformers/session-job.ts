// Adds a session's defaults, schema, tools and context limit to a request.

import { LogitwiseError } from "../errors.js";
import { GRAMMAR_FIELDS } from "../generated.js";
import { Grammars } from "../grammar.js";
import { allLimits, type ParamsInput, SESSION, validateParams } from "../request.js";
import { contextLength, type Host, partsOf, samplerOptions, vocabularyOf } from "./host.js";
import { applyTemplateArguments, readForModel } from "./job.js";
import { encode, type Prompt } from "./prompt.js";
import type { Job } from "./sequences.js";
import type { SessionDefaults } from "./session-options.js";
import { jsonSchemaOf } from "./typed.js";

const grammarsByTokenizer = new WeakMap<object, Promise<Grammars>>();

function sharedGrammars(tokenizer: object): Promise<Grammars> {
  const grammars = grammarsByTokenizer.get(tokenizer) ?? Grammars.load(vocabularyOf(tokenizer));
  grammarsByTokenizer.set(tokenizer, grammars);
  grammars.catch(() => grammarsByTokenizer.delete(tokenizer));
  return grammars;
}

/** Returns how many tokens the context has left after `length`, and throws if that is fewer than `needed`. */
export function roomAfter(host: Host, length: number, needed: number): number {
  const context = contextLength(partsOf(host).model) ?? Number.POSITIVE_INFINITY;
  if (context - length >= needed) return context - length;
  const message = `prompt has ${length} tokens and needs room for ${needed} more, but the model's context is limited to ${context}`;
  throw new LogitwiseError("limit_exceeded", message, { field: "prompt" });
}

/** Validates a session's request, loads the grammar engine if it is needed, and tokenizes the prompt. */
export async function prepare(
  host: Host,
  prompt: Prompt,
  input: ParamsInput,
  adapter: SessionDefaults<unknown>,
): Promise<Job & { isConstrained: boolean }> {
  const { model, tokenizer } = partsOf(host);
  const json_schema = adapter.schema === undefined ? undefined : jsonSchemaOf(adapter.schema);
  const options = samplerOptions(host, adapter);
  // These settings go in as defaults, so that they apply to a request in any form and the request overrides them.
  const closed_objects = json_schema ? "all" : "tools";
  options.defaults = { ...(options.defaults as object), json_whitespace: "spaced", json_schema, closed_objects };
  options.limits = allLimits(options.limits, { max_total_tokens: { max: contextLength(model) } });
  options[SESSION] = { params: adapter.params };

  const { features, given, params, chat } = await readForModel(input, options, { host, prompt, adapter });
  const named = { ...(json_schema && adapter.params ? validateParams(adapter.params, options).given : {}), ...given };
  const rival = GRAMMAR_FIELDS.find((field) => field in named);
  if (json_schema && rival) {
    throw new LogitwiseError("conflict", `schema conflicts with ${rival}: give only one grammar`, { field: "schema" });
  }
  const hasGrammar = [...GRAMMAR_FIELDS, "tools"].some((field) => features.includes(field));
  if (hasGrammar || params.tool_choice === "none") options.grammars ??= await sharedGrammars(tokenizer);

  if (adapter.continue) chat.variables.continue_final_message = true;
  const { ids, sharedWithNextTurn } = await encode(host, prompt, chat);
  roomAfter(host, ids.length, Math.max(1, params.min_new_tokens));
  const switched = applyTemplateArguments(options, { host, prompt, params, adapter });
  const isConstrained = hasGrammar || adapter.constraint !== undefined;
  return { input, params, options: { ...switched, prompt: ids }, adapter, isConstrained, sharedWithNextTurn };
}
