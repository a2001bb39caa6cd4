// Wraps the wasm beam search as `BeamSearch`. The caller runs the model and reorders its KV cache.

import { bytesOf, type Dtype, formatOf, type Logits, optionalDtype } from "./arguments.js";
import type { Diagnostic } from "./errors.js";
import type { CanonicalParams } from "./generated.js";
import { Handle } from "./handle.js";
import { build, type ParamsInput, type SamplerOptions } from "./request.js";
import type { FinishReason } from "./sampler.js";
import type { BeamHandle } from "./wasm/core.js";

export interface BeamResult {
  /** The generated ids, with any EOS. */
  tokens: number[];
  /** `logprob / tokens.length ** length_penalty`, by which results are ranked. */
  score: number;
  /** The sum of the tokens' log-probabilities, after penalties. */
  logprob: number;
  text: string;
  /** Null for a beam that is still running. */
  finishReason: FinishReason | null;
}

/** Running beam `i` is now beam `parents[i]` followed by `tokens[i]`. */
export interface BeamStep {
  tokens: number[];
  parents: number[];
}

/** Finds the most likely outputs. Each beam has its own penalties, bans, stops and grammar. */
export class BeamSearch {
  readonly #handle: Handle<BeamHandle>;
  readonly #dtype: Dtype | undefined;

  constructor(input: ParamsInput | null | undefined, given: SamplerOptions) {
    this.#dtype = optionalDtype(given?.dtype);
    this.#handle = new Handle(
      "BeamSearch",
      build(input, given, (request) => request.beams()),
    );
  }

  get done(): boolean {
    return this.#handle.read((inner) => inner.is_done());
  }

  /** The ids for the model to read first, without any token that `token_healing` has taken off. */
  get prompt(): number[] {
    return [...this.#handle.read((inner) => inner.prompt())];
  }

  /** The outputs so far, at first `[[]]`, in the order in which `step` wants their rows. */
  get running(): number[][] {
    return this.#handle.read((inner) => inner.running());
  }

  /** Extends the beams. `logits` is flat, with one row for each of `running`. */
  step(logits: Logits): BeamStep {
    const format = formatOf(logits, this.#dtype);
    return this.#handle.change((inner) => inner.step(bytesOf(logits), format));
  }

  /** The best `n` sequences, best first. Before the search is done, running beams count too. */
  results(): BeamResult[] {
    return this.#handle.read((inner) => inner.results());
  }

  get params(): CanonicalParams {
    return JSON.parse(this.#handle.read((inner) => inner.params()));
  }

  /** The settings that do nothing here. */
  get warnings(): Diagnostic[] {
    return JSON.parse(this.#handle.read((inner) => inner.warnings()));
  }

  /** Gives the memory back now, rather than at some later garbage collection. */
  free(): void {
    this.#handle.free();
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
