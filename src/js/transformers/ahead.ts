// The decoding loop in which the GPU never waits for its token.

import type { GpuIds, RunAhead } from "../run-ahead.js";
import type { Sampler, Step } from "../sampler.js";
import type { Rows } from "./rows.js";

export interface Pace {
  /** The most steps that may be uncollected. All but one of them are wasted after a stop. */
  most: number;
  /** The tokens that the model's context holds, if that is known. */
  context: number | undefined;
  /** Runs the model on the token that the last step has left on the device. */
  pass(): Promise<Rows>;
}

interface Collection {
  steps: Promise<Step[][]>;
  /** How many steps had been enqueued when it began. */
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
 * Yields the sampler's steps to its finish, beginning with `first`.
 *
 * A collection starts when half of `most` steps are out, so that the device has the other half to
 * work on while it is under way. The first token is waited for alone, so that text starts at once.
 */
export async function* stepsAhead(
  first: Rows,
  sampler: Sampler,
  run: RunAhead,
  ids: GpuIds,
  pace: Pace,
): AsyncGenerator<Step> {
  const limit = sampler.lengthLimit - sampler.output.length;
  // A pass beyond the context may fail, so one is made only if its token is known to be needed.
  const room = (pace.context ?? Number.POSITIVE_INFINITY) - sampler.prompt.length - sampler.output.length;
  const most = Math.min(pace.most, run.depth);
  let [enqueued, collected] = [0, 0];
  let pending: Collection | undefined;

  while (sampler.finishReason === null) {
    const furthest = collected === 0 ? 1 : Math.max(collected + 1, Math.min(collected + most, limit, room));
    const mustWait = enqueued >= furthest;
    if (mustWait || enqueued - collected >= most / 2) pending ??= collect(run, enqueued);
    if (pending && (mustWait || pending.isSettled)) {
      const [steps = []] = await pending.steps;
      const hasFailed = steps.length < pending.through - collected && steps.at(-1)?.finishReason === null;
      [collected, pending] = [pending.through, undefined];
      yield* steps;
      // The steps before a fault come first, and then the fault.
      if (hasFailed) await run.collect();
    } else {
      run.enqueue((enqueued === 0 ? first : await pace.pass()).onDevice(), ids);
      enqueued++;
    }
  }
}
