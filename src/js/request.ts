// Passes a request and its options into wasm, to validate them or to build samplers from them.

import {
  type Dtype,
  list,
  optionalDtype,
  optionalText,
  optionalWhole,
  options,
  type TokenIds,
  tokenIds,
  whole,
} from "./arguments.js";
import { type Constraint, callersConstraint, callersProcessor, type Processor } from "./callbacks.js";
import { type Diagnostic, fromWasm, inWasm, LogitwiseError } from "./errors.js";
import type { CanonicalParams, Dialect, SamplingParams } from "./generated.js";
import type { Grammars } from "./grammar.js";
import { Registry, temporary } from "./handle.js";
import { requireInit } from "./init.js";
import { requestBytes } from "./stringify.js";
import { type Vocabulary, vocabularies } from "./vocabulary.js";
import { Request } from "./wasm/core.js";

/** A request or a config from any engine: an object, its JSON text, or a file's bytes. */
export type ParamsInput =
  (SamplingParams & { [key: string]: unknown }) | CanonicalParams | SamplingParams | string | Uint8Array;

/** By canonical field: the bounds of a number, or `false` for a setting that must stay off. */
export type Limits = {
  [Field in Exclude<keyof CanonicalParams, "dialect">]?:
    | { min?: number | undefined; max?: number | undefined }
    | false
    | undefined;
};

export interface ValidateOptions {
  /** The length of a logits row, against which token ids are checked. */
  vocabSize?: number | undefined;
  /** Whose orders, scopes, defaults and ranges the request is read with. */
  dialect?: Dialect | undefined;
  /** The model's generation config, which is where EOS comes from. The request overrides it. */
  defaults?: object | string | null | undefined;
  /** Turns on text, stop strings, and `logit_bias` by text. */
  vocabulary?: Vocabulary | undefined;
  /** The engine for the request's grammar, from `logitwise/grammar`. Brings its vocabulary along. */
  grammars?: Grammars | undefined;
  /** The app's own policy, which no spelling, nesting or dialect gets round. */
  limits?: Limits | undefined;
}

/** @internal Under this key, an adapter adds the app's parameters, which the request overrides, to the options. */
export const APP_PARAMS: unique symbol = Symbol("app's parameters");

export interface SamplerOptions extends ValidateOptions {
  /** @internal */
  [APP_PARAMS]?: unknown;
  vocabSize: number;
  /** Ids from here up are padding. The default is the vocabulary's size, else `vocabSize`. */
  tokenCount?: number | undefined;
  /** The prompt's ids, in which -1 is padding. */
  prompt?: TokenIds | undefined;
  /** For a request without a seed, the seed is the CRC-32 of this. */
  requestId?: string | undefined;
  /** The format of logits that come as a `Uint16Array` or in a `GPUBuffer`. */
  dtype?: Dtype | undefined;
  /** A grammar engine of the caller's own. Each sampler gets a fork of it. */
  constraint?: Constraint | undefined;
  processors?: readonly Processor[] | undefined;
  /** Which of the request's `n` choices this sampler makes. */
  choiceIndex?: number | undefined;
}

/** A sampler's options, where the length of a row need not be known. */
export type AnyOptions = ValidateOptions & Omit<SamplerOptions, "vocabSize">;

interface Findings {
  dialect: Dialect;
  /** The settings that are not neutral. */
  features: string[];
  errors: Diagnostic[];
  /** What was accepted but does nothing. */
  warnings: Diagnostic[];
  /** What `new Sampler` would need beyond these options, such as a vocabulary for `stop`. */
  missing: Diagnostic[];
}

/** `given` is only what the request wrote, under canonical names: a preset for any model. */
export type Report = Findings &
  ({ ok: true; params: CanonicalParams; given: SamplingParams } | { ok: false; params: null; given: null });

/** Describes what a request needs of a `Grammars`, so that the core never imports the grammar's wasm. */
export interface GrammarEngine {
  vocabulary(): Vocabulary;
  compile(spec: string): Constraint;
}

export const grammarEngines = new Registry<GrammarEngine>('a Grammars from "logitwise/grammar"');

const OPTIONS = [
  "vocabSize",
  "dialect",
  "defaults",
  "limits",
  "vocabulary",
  "tokenCount",
  "prompt",
  "requestId",
  "dtype",
  "grammars",
  "constraint",
  "processors",
  "choiceIndex",
] as const;

/** @internal Combines limits so that all of them hold, and none can loosen another. */
export function allLimits(...parts: Array<Limits | undefined>): Limits | undefined {
  const given = parts.flat().filter((part) => part !== undefined && part !== null);
  return given.length > 1 ? (given as Limits) : given[0];
}

/** @internal */
export function limitsBytes(limits: unknown): Uint8Array {
  try {
    return requestBytes("limits", limits);
  } catch (thrown) {
    const { code, message } = fromWasm(thrown);
    const blamed = `the app's limits are at fault, and not the request: ${message}`;
    throw new LogitwiseError(code, blamed, { field: "limits", cause: thrown });
  }
}

/** Checks the options, and runs `use` on a temporary wasm request that is built from them. */
export function withRequest<T>(input: unknown, given: AnyOptions, use: (request: Request) => T): T {
  const { dialect, defaults, limits, vocabSize, prompt, grammars, constraint, processors } = options(given, OPTIONS);
  optionalDtype(given.dtype);
  const policy = limits === undefined || limits === null ? undefined : limitsBytes(limits);
  const request = new Request(
    requestBytes("params", input),
    optionalText("dialect", dialect),
    defaults === undefined || defaults === null ? undefined : requestBytes("defaults", defaults),
    policy,
    optionalWhole("vocabSize", vocabSize),
  );
  return temporary(request, () => {
    const engine = grammars ? grammarEngines.get("grammars", grammars) : undefined;
    const vocabulary = given.vocabulary ?? engine?.vocabulary();
    if (vocabulary) request.set_vocabulary(vocabularies.get("vocabulary", vocabulary).forReading());
    if (given[APP_PARAMS]) request.set_app_params(requestBytes("params", given[APP_PARAMS]));
    request.set_sequence(
      tokenIds("prompt", prompt ?? []),
      optionalWhole("tokenCount", given.tokenCount),
      optionalText("requestId", given.requestId),
      optionalWhole("choiceIndex", given.choiceIndex),
    );
    if (engine)
      request.set_grammar_engine(engine.compile, vocabularies.get("vocabulary", engine.vocabulary()).forReading());
    if (constraint) request.set_constraint(callersConstraint(constraint));
    for (const [index, processor] of Array.from(list("processors", processors ?? [], "functions")).entries())
      request.add_processor(callersProcessor(processor, index));
    return use(request);
  });
}

/**
 * Checks a request, and reports all of its errors, warnings and needs at once. It takes a sampler's
 * options too, and never throws on bad input.
 */
export function validateParams(input: unknown, given?: AnyOptions): Report {
  requireInit();
  try {
    return JSON.parse(withRequest(input, given ?? {}, (request) => request.validate()));
  } catch (thrown) {
    const { errors } = fromWasm(thrown);
    return {
      ok: false,
      params: null,
      dialect: "default",
      features: [],
      errors,
      warnings: [],
      missing: [],
      given: null,
    };
  }
}

/** Makes a sampler, several, or a beam search. */
export function build<T>(input: unknown, given: SamplerOptions, make: (request: Request) => T): T {
  requireInit();
  whole("vocabSize", options(given, OPTIONS).vocabSize);
  return inWasm(() => withRequest(input, given, make));
}
