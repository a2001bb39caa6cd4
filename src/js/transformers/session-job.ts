// What a session makes of a request before the model runs, so that a bad one costs no pass.

import { LogitwiseError } from "../errors.js";
import type { CanonicalParams } from "../generated.js";
import { Grammars } from "../grammar.js";
import type { ParamsInput } from "../request.js";
import {
  checked,
  contextLength,
  type Host,
  partsOf,
  report,
  samplerOptions,
  templateText,
  vocabularyOf,
} from "./host.js";
import { encode, isChat, type Prompt, templateArguments } from "./prompt.js";
import type { GenerateOptions, Job } from "./sequences.js";
import { FALLBACK_FORMAT, type Habits, habitsOf, type Offer, type Tool, withTools } from "./tools.js";
import { closed, jsonSchemaOf, type Schema } from "./typed.js";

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

/** The request's tools. Canonical parameters hold them as text where an object would reorder their keys. */
function toolsOf({ tools }: CanonicalParams): Tool[] {
  return typeof tools === "string" ? JSON.parse(tools) : ((tools as Tool[] | undefined) ?? []);
}

function promptIds(
  host: Host,
  prompt: Prompt,
  input: ParamsInput,
  adapter: SessionOptions<unknown>,
  offer: Offer,
  habits: Habits,
): number[] {
  const { messages, ...listed } =
    isChat(prompt) && prompt.length > 0 ? withTools(prompt, offer, habits) : { messages: prompt };
  const template = { ...listed, ...templateArguments(input, adapter.chatTemplate) };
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
  adapter: SessionOptions<unknown>,
): Promise<Job & { isConstrained: boolean }> {
  const { tokenizer } = partsOf(host);
  const options = samplerOptions(host, adapter);
  // As defaults, these hold whatever form the request has, and give way to it.
  const json_schema = adapter.schema === undefined ? undefined : jsonSchemaOf(adapter.schema);
  options.defaults = { ...(options.defaults as object), json_whitespace: "spaced", json_schema };
  const habits = habitsOf(templateText(tokenizer, adapter.chatTemplate));
  const written = checked(input, options).given;
  if ("tools" in written || "tool_choice" in written) {
    options.defaults = { ...options.defaults, tool_format: habits.format ?? FALLBACK_FORMAT };
  }
  const { features, given, params } = checked(input, options);
  const rival = GRAMMAR_FIELDS.find((field) => field in given);
  if (json_schema && rival) {
    throw new LogitwiseError("conflict", `schema conflicts with ${rival}: give only one grammar`, { field: "schema" });
  }
  const hasGrammar = [...GRAMMAR_FIELDS, "tools"].some((field) => features.includes(field));
  if (hasGrammar) options.grammars ??= await sharedGrammars(tokenizer);

  const tools = toolsOf(params);
  if (given.tool_format) habits.format = given.tool_format;
  const ids = promptIds(
    host,
    prompt,
    input,
    adapter,
    { tools, mayCall: tools.length > 0 && params.tool_choice !== "none" },
    habits,
  );
  const room = roomAfter(host, ids.length, 1);
  const job = { input, params, options: { ...options, prompt: ids }, adapter };
  const wanted = params.max_new_tokens ?? (params.max_length ?? Number.POSITIVE_INFINITY) - ids.length;
  if (wanted > room || tools.length > 0) {
    // Canonical parameters have nothing to warn of, so the request's warnings are given here.
    report(checked(input, options).warnings, adapter);
    const closedTools = tools.map(({ function: tool }) => ({ ...tool, parameters: closed(tool.parameters) }));
    job.input = {
      ...params,
      ...(wanted > room && { max_new_tokens: room, max_length: null }),
      ...(tools.length > 0 && { tools: closedTools }),
    };
  }
  const { missing } = checked(job.input, { ...job.options, choiceIndex: 0 });
  if (missing.length > 0 && params.num_beams === 1) throw LogitwiseError.of(missing);
  return { ...job, isConstrained: hasGrammar || adapter.constraint !== undefined };
}
