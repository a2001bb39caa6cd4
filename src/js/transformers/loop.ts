// Runs the decoding loop of one sequence, which `generate` and `Session` share.

import type { Sampler, Step } from "../sampler.js";
import { stepsAhead } from "./ahead.js";
import type { Cache } from "./cache.js";
import { draftFrom } from "./drafts.js";
import { type ForcedTokenizer, onlyToken } from "./forced.js";
import type { Rows } from "./rows.js";
import { runtimeGpu } from "./webgpu.js";

/** A forced token was the grammar's decision; a drafted one was guessed, and then drawn. */
export type Origin = "drawn" | "forced" | "drafted";

export interface Loop {
  cache: Cache;
  /** The model's context length, if it is known. */
  context: number | undefined;
  /** The most steps that the GPU may run ahead of the yielded text. */
  runAhead: number;
  /** The most draft tokens that one forward pass checks. */
  draft: number;
  /** Is present if text that the grammar forces is to be fed in one forward pass. */
  forcedTokenizer: ForcedTokenizer | undefined;
  signal: AbortSignal | undefined;
  /** Is called with the number of prompt tokens that the prefill found in the KV cache. */
  onStart?(cachedTokens: number): void;
  /** Is called for each forced or drafted step, just before that step is yielded. */
  onShortcut?(origin: Origin): void;
}

/** Yields to the event loop. onnxruntime's wasm backend never does, so no abort could arrive otherwise. */
export function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    // A timer would be slowed to one a second in a background tab.
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** Returns the text that the sampler was holding back when its output had `length` tokens. */
function heldText(sampler: Sampler, length: number): string {
  const fork = sampler.fork();
  try {
    fork.rollback(fork.output.length - length);
    return fork.finish();
  } finally {
    fork.free();
  }
}

/** Holds the state of one sequence's loop, and chooses among plain, drafted, forced and run-ahead steps. */
class Decoding {
  /** The prompt and the steps that have been yielded. */
  readonly #history: number[];
  readonly #promptLength: number;
  /** The most tokens that the history can come to. */
  readonly #end: number;
  /** Whether forced tokens need their logits too, as they do for logprobs and stateful filters. */
  readonly #needsRows: boolean;
  readonly #heals: boolean;
  #mayRunAhead: boolean;
  #mayDraft = true;
  #hasStarted = false;
  /** Counts the history's tokens in the KV cache. It is undefined if the cache may hold other tokens too. */
  #fed: number | undefined;

  constructor(
    private readonly sampler: Sampler,
    private readonly loop: Loop,
  ) {
    const { logprobs, token_healing } = sampler.params;
    this.#history = sampler.prompt;
    this.#promptLength = this.#history.length;
    this.#end = Math.min(this.#promptLength + sampler.lengthLimit, loop.context ?? Number.POSITIVE_INFINITY);
    this.#needsRows = logprobs !== null || sampler.learns;
    this.#heals = token_healing === true;
    this.#mayRunAhead = loop.runAhead > 1 && loop.draft === 0 && !loop.forcedTokenizer;
  }

  get #isOpen(): boolean {
    return this.sampler.finishReason === null;
  }

  /** An abort waits for one more step while text is held back, so that a step can deliver it. */
  #checkSignal(): void {
    const { signal } = this.loop;
    if (signal?.aborted && !heldText(this.sampler, this.#history.length - this.#promptLength)) signal.throwIfAborted();
  }

  async #pass(work: () => Promise<Rows>, mustYield = this.loop.signal !== undefined): Promise<Rows> {
    this.#checkSignal();
    const rows = await work();
    if (mustYield) await nextTask();
    this.#checkSignal();
    return rows;
  }

  /** Runs the model for the logits after the history and after each token of `guess`. */
  #rows(guess: number[]): Promise<Rows> {
    const { cache, onStart } = this.loop;
    const history = this.#history;
    return this.#pass(async () => {
      const onDevice = guess.length === 0;
      const unread = this.#fed === undefined ? [] : history.slice(this.#fed);
      this.#fed = guess.length === 0 ? history.length : undefined;
      if (unread.length > 0 && guess.length === 0) return cache.append(unread);
      if (this.#hasStarted) return cache.read([...history, ...guess], guess.length + 1, onDevice);
      const rows = await cache.startAt(history, onDevice);
      onStart?.(Math.min(cache.reused, this.#promptLength));
      this.#hasStarted = true;
      return rows;
    });
  }

  #shortcut(origin: Origin, step: Step): Step {
    this.loop.onShortcut?.(origin);
    return step;
  }

  /** Records the forced tokens without a forward pass. The next pass feeds them together. */
  *#forced(forcedTokenizer: ForcedTokenizer): Generator<Step> {
    const { sampler } = this;
    for (let length = 0; this.#isOpen && length < this.#history.length; ) {
      length = this.#history.length;
      for (const forced of forcedTokenizer.forced(sampler, this.#history.at(-1) as number)) {
        if (!this.#isOpen || !forcedTokenizer.isUnambiguous(sampler, forced)) break;
        yield this.#shortcut("forced", sampler.accept(forced.token));
      }
      const only = this.#isOpen ? onlyToken(sampler) : undefined;
      if (only !== undefined) yield this.#shortcut("forced", sampler.accept(only));
    }
  }

  /**
   * Runs one forward pass and yields its steps. A draft token is accepted only if the sampler draws it anyway, so
   * drafts never change the output. Forced tokens come this way too when each needs its logits.
   */
  async *#onePass(): AsyncGenerator<Step> {
    const { sampler } = this;
    const { forcedTokenizer, draft } = this.loop;
    const history = this.#history;
    const room = this.#hasStarted && this.#mayDraft ? Math.max(0, this.#end - history.length - 1) : 0;
    const forced = this.#needsRows && forcedTokenizer ? forcedTokenizer.forced(sampler, history.at(-1) as number) : [];
    // Even with no room for a guess, the pass gives the row of the first forced token.
    const forcedIds = forced.slice(0, room).map(({ token }) => token);
    const guess = forced.length > 0 ? forcedIds : draftFrom(history, Math.min(draft, room));
    const rows = await this.#rows(guess);
    if (rows.count <= guess.length) {
      this.#mayDraft = false;
      return;
    }
    // Token healing needs the CPU, so a run that began with the healing step would wait at every later step too.
    const isHealing = this.#heals && history.length === this.#promptLength;
    if (this.#mayRunAhead && rows.isOnDevice && !isHealing) yield* this.#ahead(rows);
    for (let at = 0; this.#isOpen; at++) {
      const row = at - guess.length - 1;
      const next = forced[at];
      const isForced = next && forcedTokenizer?.isUnambiguous(sampler, next);
      const step = isForced ? sampler.accept(next.token, await rows.read(row)) : await rows.sample(sampler, row);
      const isGuessed = step.token === guess[at];
      yield isForced || isGuessed ? this.#shortcut(isForced ? "forced" : "drafted", step) : step;
      if (!isGuessed) return;
    }
  }

  /** Takes all the remaining steps without waiting for each, or none if a setting needs the host. */
  async *#ahead(rows: Rows): AsyncGenerator<Step> {
    const { sampler } = this;
    const { cache, runAhead, context } = this.loop;
    const { buffers } = cache.passes;
    this.#mayRunAhead = false;
    if (!buffers) return;
    const run = (await runtimeGpu()).runAhead([sampler]);
    // A collection that has arrived is noticed only between tasks.
    const pass = () => this.#pass(() => cache.feedOnDevice(buffers.inputIds), true);
    try {
      if (run.depth > 1) yield* stepsAhead(rows, sampler, run, buffers.ids, { most: runAhead, context, pass });
    } finally {
      await run.close();
      this.#fed = undefined;
      cache.resolvePendingIds([...sampler.prompt, ...sampler.output]);
    }
  }

  async *#rawSteps(): AsyncGenerator<Step> {
    const { forcedTokenizer } = this.loop;
    while (this.#isOpen) {
      if (forcedTokenizer && !this.#needsRows) yield* this.#forced(forcedTokenizer);
      if (this.#isOpen) yield* this.#onePass();
    }
  }

  async *steps(): AsyncGenerator<Step> {
    const { signal } = this.loop;
    for await (const step of this.#rawSteps()) {
      const length = this.#history.push(step.token) - this.#promptLength;
      if (signal?.aborted && step.finishReason === null) {
        yield { ...step, text: step.text + heldText(this.sampler, length) };
        signal.throwIfAborted();
      }
      yield step;
      if (step.finishReason === null) this.#checkSignal();
    }
  }
}

/** Yields the sampler's steps to its finish. */
export function decode(sampler: Sampler, loop: Loop): AsyncGenerator<Step> {
  return new Decoding(sampler, loop).steps();
}
