// Runs the decoding loop in which the next forward pass starts before the last token has been read back from the GPU.

import type { GpuIds, RunAhead } from "../run-ahead.js";
import type { Sampler, Step } from "../sampler.js";
import type { Rows } from "./rows.js";

/** Decides, for one reply, whether guessing still saves more than its wrong guesses waste. */
export class Guessing {
  #steps = 0;
  #wastedPasses = 0;

  count(steps: number, passes: number): void {
    this.#steps += steps;
    this.#wastedPasses += Math.max(0, passes + 1 - steps);
  }

  /** A few wrong guesses are free, and after those at most one pass in eight may be wasted. */
  get pays(): boolean {
    return this.#wastedPasses <= 16 + this.#steps / 8;
  }
}

interface AheadOptions {
  /** The most steps that may be uncollected. All but one of them are wasted after a stop. */
  most: number;
  /** Runs the model on the token that the last step has left on the device. */
  pass(): Promise<Rows>;
}

/** Tracks one read-back of steps that is under way. */
interface Collection {
  steps: Promise<Step[][]>;
  /** Counts the steps that had been enqueued when the read-back began. */
  through: number;
  isSettled: boolean;
}

function collect(run: RunAhead, through: number): Collection {
  const collection = { steps: run.collect(), through, isSettled: false };
  const settle = () => {
    collection.isSettled = true;
  };
  collection.steps.then(settle, settle);
  return collection;
}

/**
 * Yields the sampler's steps to its finish or to a wrong guess, beginning with `first`.
 *
 * A collection starts when half of `most` steps are out, so that the device has the other half to
 * work on while it is under way. The first token is waited for alone, so that text starts at once.
 */
export async function* stepsAhead(
  first: Rows,
  sampler: Sampler,
  run: RunAhead,
  ids: GpuIds,
  options: AheadOptions,
): AsyncGenerator<Step> {
  const limit = sampler.lengthLimit - sampler.output.length;
  const { most } = options;
  let enqueued = 0;
  let collected = 0;
  let pending: Collection | undefined;

  while (sampler.finishReason === null && !run.hasGuessedWrong) {
    const furthest = collected === 0 ? 1 : Math.max(collected + 1, Math.min(collected + most, limit));
    const mustWait = enqueued >= furthest;
    if (mustWait || enqueued - collected >= most / 2) pending ??= collect(run, enqueued);
    if (pending && (mustWait || pending.isSettled)) {
      const [steps = []] = await pending.steps;
      const hasFailed = steps.length < pending.through - collected && steps.at(-1)?.finishReason === null;
      collected = pending.through;
      pending = undefined;
      yield* steps;
      // A short collection means a fault, which the next `collect` throws once the good steps are out.
      if (hasFailed && !run.hasGuessedWrong) await run.collect();
    } else {
      run.enqueue((enqueued === 0 ? first : await options.pass()).onDevice(), ids);
      enqueued++;
    }
  }
}
