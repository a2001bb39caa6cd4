// The decoding loop of one sequence, which `generate` and `Session` share.

import type { Sampler, Step } from "../sampler.js";
import { stepsAhead } from "./ahead.js";
import type { Cache } from "./cache.js";
import { draftFrom } from "./drafts.js";
import { onlyToken, type Speller } from "./forced.js";
import type { Rows } from "./rows.js";
import { runtimeGpu } from "./webgpu.js";

/** A forced token was the grammar's decision; a drafted one was guessed, and then drawn. */
export type Origin = "drawn" | "forced" | "drafted";

export interface Loop {
  cache: Cache;
  /** The tokens that the model can attend to, if that is known. */
  context: number | undefined;
  runAhead: number;
  draft: number;
  /** Present if forced text is to be fed in one pass. */
  speller: Speller | undefined;
  signal: AbortSignal | undefined;
  /** Hears how many tokens the first pass found in the cache. */
  onStart?(cachedTokens: number): void;
  /** Hears of a step that is forced or drafted, just before it is yielded. */
  onShortcut?(origin: Origin): void;
}

/** Lets pending events run: the wasm backend never does, so no abort could arrive. */
export function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    // A timer would be slowed to one a second in a background tab.
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** The text that was held back when the output had `length` tokens. */
function heldText(sampler: Sampler, length: number): string {
  const fork = sampler.fork();
  try {
    fork.rollback(fork.output.length - length);
    return fork.finish();
  } finally {
    fork.free();
  }
}

class Decoding {
  /** The prompt and the steps that have been yielded. */
  readonly #history: number[];
  readonly #promptLength: number;
  /** The most tokens that the history can come to. */
  readonly #end: number;
  /** Whether a token that is not drawn still needs its row. */
  readonly #needsRows: boolean;
  readonly #heals: boolean;
  #mayRunAhead: boolean;
  #mayGuess = true;
  #hasStarted = false;
  /** How much of the history the cache holds, if it holds nothing else. */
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
    this.#mayRunAhead = loop.runAhead > 1 && loop.draft === 0 && !loop.speller;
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

  /** The row after the history, and after each token of `guess`. */
  #rows(guess: number[]): Promise<Rows> {
    const [{ cache, onStart }, history] = [this.loop, this.#history];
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

  /** Records what is forced, with no pass at all. The next pass reads those tokens together. */
  *#forced(speller: Speller): Generator<Step> {
    const { sampler } = this;
    for (let length = 0; this.#isOpen && length < this.#history.length; ) {
      length = this.#history.length;
      for (const forced of speller.forced(sampler, this.#history.at(-1) as number)) {
        if (!this.#isOpen || !speller.isSettled(sampler, forced)) break;
        yield this.#shortcut("forced", sampler.accept(forced.token));
      }
      const only = this.#isOpen ? onlyToken(sampler) : undefined;
      if (only !== undefined) yield this.#shortcut("forced", sampler.accept(only));
    }
  }

  /**
   * One pass. A draft's token stands only if the sampler draws it anyway, so drafts change no
   * token. Forced tokens come this way too where each needs its row.
   */
  async *#onePass(): AsyncGenerator<Step> {
    const [{ sampler }, { speller, draft }, history] = [this, this.loop, this.#history];
    const room = this.#hasStarted && this.#mayGuess ? Math.max(0, this.#end - history.length - 1) : 0;
    const forced = this.#needsRows && speller ? speller.forced(sampler, history.at(-1) as number) : [];
    // Even with no room for a guess, the pass gives the row of the first forced token.
    const spelled = forced.slice(0, room).map(({ token }) => token);
    const guess = forced.length > 0 ? spelled : draftFrom(history, Math.min(draft, room));
    const rows = await this.#rows(guess);
    if (rows.count <= guess.length) {
      this.#mayGuess = false;
      return;
    }
    // A run that began with the token that heals would wait for every later one too.
    const isHealing = this.#heals && history.length === this.#promptLength;
    if (this.#mayRunAhead && rows.isOnDevice && !isHealing) yield* this.#ahead(rows);
    for (let at = 0; this.#isOpen; at++) {
      const [row, next] = [at - guess.length - 1, forced[at]];
      const isForced = next && speller?.isSettled(sampler, next);
      const step = isForced ? sampler.accept(next.token, await rows.read(row)) : await rows.sample(sampler, row);
      const isGuessed = step.token === guess[at];
      yield isForced || isGuessed ? this.#shortcut(isForced ? "forced" : "drafted", step) : step;
      if (!isGuessed) return;
    }
  }

  /** Takes all the remaining steps without waiting for each, or none if a setting needs the host. */
  async *#ahead(rows: Rows): AsyncGenerator<Step> {
    const [{ sampler }, { cache, runAhead, context }] = [this, this.loop];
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

  async *#undelivered(): AsyncGenerator<Step> {
    const { speller } = this.loop;
    while (this.#isOpen) {
      if (speller && !this.#needsRows) yield* this.#forced(speller);
      if (this.#isOpen) yield* this.#onePass();
    }
  }

  async *steps(): AsyncGenerator<Step> {
    const { signal } = this.loop;
    for await (const step of this.#undelivered()) {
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
