// Defines `Sampler`, which checks its arguments and passes each call to one sequence's sampler in wasm.

import {
  bytesOf,
  Cells,
  type Dtype,
  flag,
  formatOf,
  type Logits,
  list,
  optionalDtype,
  optionalWhole,
  options,
  type TokenIds,
  tokenId,
  tokenIds,
  whole,
} from "./arguments.js";
import { classOf, type Diagnostic, invalid, inWasm } from "./errors.js";
import type { CanonicalParams } from "./generated.js";
import { LIMITS } from "./generated.js";
import { Handle, Registry, temporary } from "./handle.js";
import { requireInit } from "./init.js";
import { extended, type Reply } from "./reply.js";
import { type AnyOptions, build, type ParamsInput, type SamplerOptions, withRequest } from "./request.js";
import { requestBytes } from "./stringify.js";
import { Batch, SamplerHandle } from "./wasm/core.js";

/** Holds the bits of -Infinity in f32, f16 and bf16, indexed by dtype code. */
const MINUS_INFINITY = [0xff800000, 0xfc00, 0xff80];

export type FinishReason = "stop" | "length" | "repetition";

export interface TokenLogprob {
  token: number;
  logprob: number;
}

/** One recorded token. */
export interface Step {
  token: number;
  /** The text that this step releases. Empty without a vocabulary. */
  text: string;
  finishReason: FinishReason | null;
  /** The stop string or the stop token's id, when one ended the sequence. */
  stopReason: string | number | null;
  /** Null unless the request asks for `logprobs`. */
  logprob: number | null;
  /** The best tokens, best first, without any that is masked. */
  topLogprobs: TokenLogprob[];
}

/** One step, stage by stage. */
export interface Explanation {
  /** The logits after masks and penalties, indexed by token id. */
  logits: Float32Array;
  /** The distribution that `sample` would draw from, indexed by token id. */
  probabilities: Float32Array;
  /** The stages in the order in which they ran, each with how many tokens it left. */
  stages: Array<{ name: string; survivors: number }>;
  /** The name of the stage that removed `token`, or null if it survived. */
  removedBy(token: number): string | null;
}

/** A sampler's whole state. Store it as JSON, and change nothing in it. */
export interface SavedSampler {
  readonly format: "logitwise sampler";
  readonly version: number;
}

/** Holds what batch and GPU calls need of a `Sampler`, out of the caller's reach. */
export interface SamplerInternals {
  handle: Handle<SamplerHandle>;
  dtype: Dtype | undefined;
  vocabSize: number;
}

export const samplers = new Registry<SamplerInternals>("a Sampler");

/** Turns one sequence's logits into its tokens. A call that throws has changed nothing. */
export class Sampler {
  readonly #handle: Handle<SamplerHandle>;
  readonly #dtype: Dtype | undefined;
  /** The length of a logits row. */
  readonly vocabSize: number;

  constructor(input: ParamsInput | null | undefined, given: SamplerOptions) {
    this.#dtype = optionalDtype(given?.dtype);
    // Forks and choices come here with their wasm object made already.
    const inner = input instanceof SamplerHandle ? input : build(input, given, (request) => request.sampler());
    this.#handle = new Handle("Sampler", inner);
    this.vocabSize = Number(given.vocabSize);
    samplers.set(this, { handle: this.#handle, dtype: this.#dtype, vocabSize: this.vocabSize });
  }

  /** One sampler for each of the request's `n` choices. Choice `i` does not depend on `n`. */
  static choices(input: ParamsInput | null | undefined, given: SamplerOptions): Sampler[] {
    optionalDtype(given?.dtype);
    return build(input, given, (request) => request.choices()).map((inner) => new Sampler(inner as never, given));
  }

  /**
   * Rebuilds a sampler from the result of `save`, given as that object, its JSON or a file's bytes. The options supply
   * its vocabulary, grammars, constraint and processors.
   */
  static restore(saved: SavedSampler | string | Uint8Array, given: AnyOptions = {}): Sampler {
    requireInit();
    const bytes = requestBytes("saved", saved, LIMITS.tokenizerBytes);
    const inner = inWasm(() => withRequest({}, given, (request) => request.restore(bytes)));
    return new Sampler(inner as never, { vocabSize: inner.vocab_size(), dtype: given.dtype });
  }

  /** A state from which `Sampler.restore` goes on with the same tokens and text, here or in Rust. */
  save(): SavedSampler {
    return JSON.parse(this.#handle.read((inner) => inner.save()));
  }

  #format(logits: Logits, dtype?: Dtype): number {
    return formatOf(logits, optionalDtype(dtype) ?? this.#dtype);
  }

  /**
   * Takes one whole step on raw logits, which it leaves untouched. With `penalized`, the row has
   * been through `applyPenalties` already.
   */
  sample(logits: Logits, given?: { penalized?: boolean | undefined; dtype?: Dtype | undefined }): Step {
    const { penalized, dtype } = options(given, ["penalized", "dtype"]);
    const format = this.#format(logits, dtype);
    return this.#handle.change((inner) => inner.step(bytesOf(logits), format, flag("penalized", penalized)));
  }

  /**
   * Applies the logit bias and the penalties in place, touching only the affected logits, and
   * records nothing. With `firstToken`, `logits` is the shard of a row that starts there.
   */
  applyPenalties(logits: Logits, given?: { firstToken?: number | undefined; dtype?: Dtype | undefined }): void {
    const { firstToken, dtype } = options(given, ["firstToken", "dtype"]);
    const format = this.#format(logits, dtype);
    this.#handle.read((inner) =>
      temporary(new Batch(), (batch) => {
        batch.add(inner);
        batch.apply_penalties(new Cells(logits), format, undefined, optionalWhole("firstToken", firstToken));
      }),
    );
  }

  /** The tokens that this step allows: bit `token % 32` of word `token >> 5` is set for each. */
  mask(): Uint32Array {
    return this.#handle.read((inner) => inner.mask());
  }

  /** Sets each logit that `mask` forbids to -Infinity, in place, and records nothing. */
  applyMasks(logits: Logits, given?: { dtype?: Dtype | undefined }): void {
    const format = this.#format(logits, options(given, ["dtype"]).dtype);
    this.#handle.read((inner) => inner.check_length(logits.length));
    new Cells(logits).fillOutside(this.mask(), MINUS_INFINITY[format] as number);
  }

  /** The whole characters that the grammar makes come next, which may be none. */
  forcedText(): string {
    return this.#handle.read((inner) => inner.forced_text());
  }

  /** Records a token that the caller has chosen. Only logprobs, mirostat and adaptive-p need the raw `logits`. */
  accept(token: number | bigint, logits?: Logits): Step {
    const id = tokenId("token", token);
    if (logits === undefined) return this.#handle.change((inner) => inner.accept(id));
    const format = this.#format(logits);
    return this.#handle.change((inner) => inner.step(bytesOf(logits), format, false, id));
  }

  /**
   * Speculative decoding: checks `draft` against `draft.length + 1` rows of the target model, and
   * records the tokens that stand and one more. They are exactly those of `sample`; or, given one
   * row of `draftProbabilities` for each draft token, they have its distribution.
   */
  verify(draft: TokenIds, logits: Logits, given?: { draftProbabilities?: Float32Array | undefined }): Step[] {
    const { draftProbabilities: draftRows } = options(given, ["draftProbabilities"]);
    const ids = tokenIds("draft", draft, false);
    const format = this.#format(logits);
    if (draftRows !== undefined && classOf(draftRows) !== "Float32Array")
      throw invalid("draftProbabilities", "a Float32Array", draftRows);
    return this.#handle.change((inner) => inner.verify(ids, bytesOf(logits), format, draftRows));
  }

  /** The distribution that `sample` would draw from. Records nothing. */
  probabilities(logits: Logits): Float32Array {
    const format = this.#format(logits);
    return this.#handle.read((inner) => inner.probabilities(bytesOf(logits), format));
  }

  /** Like `probabilities`, and also says which stage removed each token. Far slower than a step. */
  explain(logits: Logits): Explanation {
    const format = this.#format(logits);
    const { removers, ...found } = this.#handle.read((inner) => inner.explain(bytesOf(logits), format));
    return { ...found, removedBy: (token) => found.stages[removers[token] - 1]?.name ?? null };
  }

  /** Replaces the prompt, in which -1 is padding, and keeps the output. */
  setPrompt(ids: TokenIds): void {
    this.#handle.change((inner) => inner.set_prompt(tokenIds("prompt", ids)));
  }

  /** Starts the output again, from `outputIds` if given. The same logits then give the same tokens. */
  reset(outputIds?: TokenIds): void {
    this.#handle.change((inner) => inner.reset(tokenIds("output", outputIds ?? [])));
  }

  /** An independent copy, which replays the same draws unless it is given another `choiceIndex`. */
  fork(given?: { choiceIndex?: number | undefined }): Sampler {
    const choiceIndex = optionalWhole("choiceIndex", options(given, ["choiceIndex"]).choiceIndex);
    const copy = this.#handle.read((inner) => inner.fork(choiceIndex));
    return new Sampler(copy as never, { vocabSize: this.vocabSize, dtype: this.#dtype });
  }

  /** Takes back the last `n` tokens with all that they did, and returns the text that this retracts. */
  rollback(n: number): string {
    return this.#handle.change((inner) => inner.rollback(whole("n", n)));
  }

  /** Ends the sequence now, and returns the text that was still held back. */
  finish(): string {
    return this.#handle.change((inner) => inner.finish());
  }

  /** For each id, 1 if the prompt holds it. */
  promptMask(): Uint8Array {
    return this.#handle.read((inner) => inner.prompt_mask());
  }

  /** Replaces the prompt with the ids that `mask` marks. Refused if a setting needs their order. */
  setPromptMask(mask: ArrayLike<number | bigint | boolean>): void {
    const marks = Array.from(list("mask", mask, "0 and 1"), (mark) =>
      typeof mark === "boolean" ? Number(mark) : mark,
    );
    this.#handle.change((inner) => inner.set_prompt_mask(tokenIds("mask", marks, false)));
  }

  /** For each id, how often the output holds it. */
  outputCounts(): Uint32Array {
    return this.#handle.read((inner) => inner.output_counts());
  }

  /** Replaces the output with each id as often as `counts` says. Refused if a setting needs their order. */
  setOutputCounts(counts: ArrayLike<number | bigint>): void {
    this.#handle.change((inner) => inner.set_output_counts(tokenIds("counts", counts, false)));
  }

  get params(): CanonicalParams {
    return JSON.parse(this.#handle.read((inner) => inner.params()));
  }

  /** The settings that do nothing here. */
  get warnings(): Diagnostic[] {
    return JSON.parse(this.#handle.read((inner) => inner.warnings()));
  }

  /** The seed in use. A request with this seed replays the draws. */
  get seed(): bigint {
    return this.#handle.read((inner) => inner.seed());
  }

  /** @internal The most tokens that the output may have. */
  get lengthLimit(): number {
    return this.#handle.read((inner) => inner.length_limit()) ?? Number.POSITIVE_INFINITY;
  }

  /** The ids for the model to read: the prompt, without any token that `token_healing` has taken off. */
  get prompt(): number[] {
    return Array.from(this.#handle.read((inner) => inner.prompt()));
  }

  /** The ids recorded so far, with any stop token. */
  get output(): number[] {
    return Array.from(this.#handle.read((inner) => inner.output()));
  }

  /** The text released so far. */
  get text(): string {
    return this.#handle.read((inner) => inner.text());
  }

  /** The text released so far, split into the answer, the reasoning and the finished tool calls. */
  get reply(): Reply {
    return extended(
      undefined,
      this.#handle.read((inner) => inner.reply()),
    );
  }

  get finishReason(): FinishReason | null {
    return this.#handle.read((inner) => inner.finish_reason());
  }

  /** Gives the memory back now, rather than at some later garbage collection. */
  free(): void {
    this.#handle.free();
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
