// A request and its options on their way into wasm, and `validateParams`.

import { type Dtype, list, optionalText, optionalWhole, options, type TokenIds, tokenIds, whole } from "./arguments.js";
import { type Constraint, callersConstraint, callersProcessor, type Processor } from "./callbacks.js";
import { type Diagnostic, fromWasm, inWasm } from "./errors.js";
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

export interface ValidateOptions {
  /** The length of a logits row, against which token ids are checked. */
  vocabSize?: number | undefined;
  /** Whose orders, scopes, defaults and ranges the request is read with. */
  dialect?: Dialect | undefined;
  /** The model's generation config, which is where EOS comes from. The request overrides it. */
  defaults?: object | string | null | undefined;
  /** Turns on text, stop strings, and `logit_bias` by text. */
  vocabulary?: Vocabulary | undefined;
}

export interface SamplerOptions extends ValidateOptions {
  vocabSize: number;
  /** Ids from here up are padding. The default is the vocabulary's size, else `vocabSize`. */
  tokenCount?: number | undefined;
  /** The prompt's ids, in which -1 is padding. */
  prompt?: TokenIds | undefined;
  /** For a request without a seed, the seed is the CRC-32 of this. */
  requestId?: string | undefined;
  /** The format of logits that come as a `Uint16Array` or in a `GPUBuffer`. */
  dtype?: Dtype | undefined;
  /** The engine for the request's grammar, from `logitwise/grammar`. Brings its vocabulary along. */
  grammars?: Grammars | undefined;
  /** A grammar engine of the caller's own. Each sampler gets a fork of it. */
  constraint?: Constraint | undefined;
  processors?: readonly Processor[] | undefined;
  /** Which of the request's `n` choices this sampler makes. */
  choiceIndex?: number | undefined;
}

interface Findings {
  dialect: Dialect;
  /** The settings that are not neutral. */
  features: string[];
  errors: Diagnostic[];
  /** What was accepted but does nothing. */
  warnings: Diagnostic[];
}

export type Report = Findings & ({ ok: true; params: CanonicalParams } | { ok: false; params: null });

export interface GrammarEngine {
  vocabulary(): Vocabulary;
  compile(field: string, source: string): Constraint;
}

export const grammarEngines = new Registry<GrammarEngine>('a Grammars from "logitwise/grammar"');

// `validateParams` takes a sampler's options too, so that one object can serve both.
const OPTIONS = [
  "vocabSize",
  "dialect",
  "defaults",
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

function withRequest<T>(
  input: unknown,
  given: ValidateOptions & Pick<SamplerOptions, "grammars">,
  use: (request: Request) => T,
): T {
  const { dialect, defaults, vocabSize, grammars } = options(given as SamplerOptions, OPTIONS);
  const config = defaults === undefined || defaults === null ? undefined : requestBytes("defaults", defaults);
  const request = new Request(
    requestBytes("params", input),
    optionalText("dialect", dialect),
    config,
    optionalWhole("vocabSize", vocabSize),
  );
  return temporary(request, () => {
    const vocabulary = given.vocabulary ?? (grammars && grammarEngines.get("grammars", grammars).vocabulary());
    if (vocabulary) request.set_vocabulary(vocabularies.get("vocabulary", vocabulary).forReading());
    return use(request);
  });
}

/** Checks a request, and reports all of its errors and warnings at once. Never throws on bad input. */
export function validateParams(input: unknown, given?: ValidateOptions): Report {
  requireInit();
  try {
    return JSON.parse(withRequest(input, given ?? {}, (request) => request.validate()));
  } catch (thrown) {
    return { ok: false, params: null, dialect: "default", features: [], errors: fromWasm(thrown).errors, warnings: [] };
  }
}

/** Makes a sampler, several, or a beam search. */
export function build<T>(input: unknown, given: SamplerOptions, make: (request: Request) => T): T {
  requireInit();
  const { vocabSize, prompt, tokenCount, requestId, choiceIndex, grammars, constraint, processors } = options(
    given,
    OPTIONS,
  );
  whole("vocabSize", vocabSize);
  return inWasm(() =>
    withRequest(input, given, (request) => {
      const ids = tokenIds("prompt", prompt ?? []);
      request.set_sequence(
        ids,
        optionalWhole("tokenCount", tokenCount),
        optionalText("requestId", requestId),
        optionalWhole("choiceIndex", choiceIndex),
      );
      if (grammars) {
        const { compile, vocabulary } = grammarEngines.get("grammars", grammars);
        request.set_grammar_engine(compile, vocabularies.get("vocabulary", vocabulary()).forReading());
      }
      if (constraint) request.set_constraint(callersConstraint(constraint));
      const functions = Array.from(list("processors", processors ?? [], "functions"));
      if (functions.length > 0)
        request.set_custom_params((JSON.parse(request.validate()) as Report).params?.custom_params ?? null);
      for (const [index, processor] of functions.entries()) request.add_processor(callersProcessor(processor, index));
      return make(request);
    }),
  );
}
