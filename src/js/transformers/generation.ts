// Wraps the decoding loop in wasm, which decides every forward pass. `driver.ts` does what it asks.

import { bytesOf, type Dtype, formatOf, type Logits } from "../arguments.js";
import type { Diagnostic } from "../errors.js";
import { Handle } from "../handle.js";
import type { ReplyParts } from "../reply.js";
import { type FinishReason, Sampler, type Step } from "../sampler.js";
import type { DecidingHandle, GenerationHandle, PriorsHandle } from "../wasm/core.js";

/** A forced token was the grammar's decision; a drafted one was guessed, and then drawn. */
export type Origin = "drawn" | "forced" | "drafted";

export interface StepAction {
  kind: "step";
  parts: ReplyParts;
  step: Step;
  choiceIndex: number;
  origin: Origin;
  score: number | null;
}

export interface FeedAction {
  kind: "feed";
  /** Counts from the start of a batch of beams, or back from -1. It is null for the kept row. */
  row: number | null;
  /** What may be done with a row that is on the GPU, in place of reading it back. */
  device: "none" | "draw" | "runAhead" | "guess";
}

/** `Action` in `src/decode/action.rs` explains each of these. */
export type Action =
  | { kind: "forward"; keep: number; tokens: number[]; rows: number; keepsRow: boolean }
  | { kind: "extendBeams"; keep: number; parents: number[]; tokens: number[] }
  | { kind: "save" | "restore" | "release"; slot: number }
  | FeedAction
  | { kind: "encode"; text: string }
  | { kind: "progress"; fed: number; total: number }
  | StepAction
  | { kind: "done" };

export interface Ending {
  parts: ReplyParts;
  quotes: Array<[pointer: string, start: number, end: number]>;
  /** Whether the output has reached its end, by itself or through `close_at_limit`. */
  isWhole: boolean;
  tokens: number[];
  finishReason: FinishReason | null;
  stopReason: string | number | null;
  score: number | null;
}

export interface Usage {
  promptTokens: number;
  /** The prompt tokens that were in the KV cache, and so needed no prefill. */
  cachedTokens: number;
  /** The output tokens of all choices together. */
  outputTokens: number;
  forwardPasses: number;
  /** The tokens that passes have guessed, and those of them that were right. */
  draftedTokens: number;
  acceptedTokens: number;
  /** The oldest messages that were left out, under `overflow: "drop_oldest"`. */
  droppedMessages: number;
}

export interface Score {
  /** The sum over the tokens, as the model gives them: no setting or penalty applies. */
  logprob: number;
  tokens: number[];
}

export class Generation {
  readonly #handle: Handle<GenerationHandle>;

  constructor(inner: GenerationHandle) {
    this.#handle = new Handle("generation", inner);
  }

  poll(): Action {
    return this.#handle.change((inner) => inner.poll());
  }

  confirm(): void {
    this.#handle.change((inner) => inner.confirm());
  }

  feed(row: Logits, dtype: Dtype): void {
    this.#handle.change((inner) => inner.feed(bytesOf(row), formatOf(row, dtype)));
  }

  encoded(ids: number[]): void {
    this.#handle.change((inner) => inner.encoded(Uint32Array.from(ids)));
  }

  /** Answers a `feed` by drawing on the GPU. `takeBack` must follow. */
  lend(vocabSize: number, dtype: Dtype): Sampler {
    return new Sampler(this.#handle.change((inner) => inner.lend()) as never, { vocabSize, dtype });
  }

  /** The action for the next step of the sampler that is lent. */
  drawn(step: Step): StepAction {
    return { ...this.#handle.change((inner) => inner.drawn()), step };
  }

  /** `passes` counts those that have been run on the lent sampler's tokens. */
  takeBack(sampler: Sampler, passes: number, hasGuessedWrong: boolean): void {
    sampler.free();
    this.#handle.change((inner) => inner.take_back(passes, hasGuessedWrong));
  }

  /** The text that was being held back after the latest step. */
  get heldText(): string {
    return this.#handle.read((inner) => inner.held_text());
  }

  get warnings(): Diagnostic[] {
    return JSON.parse(this.#handle.read((inner) => inner.warnings()));
  }

  get seed(): string | null {
    return this.#handle.read((inner) => inner.seed())?.toString() ?? null;
  }

  get prompt(): number[] {
    return Array.from(this.#handle.read((inner) => inner.prompt()));
  }

  get usage(): Omit<Usage, "droppedMessages"> {
    return this.#handle.read((inner) => inner.usage());
  }

  get scores(): Score[] {
    return this.#handle.read((inner) => inner.scores());
  }

  /** Hands the scores to a decision. */
  report(deciding: DecidingHandle, priors: PriorsHandle): void {
    this.#handle.read((inner) => deciding.scored(inner, priors));
  }

  /** Ends the generation after the latest step, and returns at least one choice. */
  stop(): Ending[] {
    return this.#handle.change((inner) => inner.stop());
  }

  free(): void {
    this.#handle.free();
  }
}
