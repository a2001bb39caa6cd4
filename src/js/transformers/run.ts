// Runs a generation whether or not anyone reads its steps.

import type { Turn } from "./queue.js";

/** The reason with which `stop` interrupts a run. */
export const STOPPED = Symbol("stopped");

/** Iterate it for the steps, await `result`, or both. Leaving a loop early ends it there. */
export interface Run<Step, Result> extends AsyncIterable<Step> {
  readonly result: Promise<Result>;
  /** Ends the run as a Stop button does. `result` resolves with what there is. */
  stop(): void;
}

/** Hands a step to the reader, and resolves to false if the reader has left its loop. */
export type Deliver<Step> = (step: Step) => Promise<boolean>;

/**
 * Starts `work`. While a loop reads the steps, `work` waits for it, so that a `break` wastes no
 * pass; but not once `result` is wanted, which that loop might be waiting for.
 */
export function startRun<Step, Result>(
  work: (deliver: Deliver<Step>, turn: Turn) => Promise<Result>,
): Run<Step, Result> {
  const unread: Step[] = [];
  let reader: "none" | "waiting" | "busy" | "left" = "none";
  let isWanted = false;
  let isOver = false;
  let waiters: Array<() => void> = [];
  const change = () => new Promise<void>((wake) => waiters.push(wake));
  const notify = () => {
    for (const wake of waiters) wake();
    waiters = [];
  };

  const hurry = () => {
    isWanted = true;
    notify();
  };
  const interrupt = new AbortController();

  const deliver: Deliver<Step> = async (step) => {
    unread.push(step);
    notify();
    while (!isWanted && (reader === "busy" || (reader === "waiting" && unread.length > 0))) await change();
    return reader !== "left";
  };
  const turn: Turn = { interrupt, hurry };
  const result = work(deliver, turn);
  const over = result.then(
    () => {},
    () => {},
  );
  over.then(() => {
    isOver = true;
    notify();
  });

  async function* steps(): AsyncGenerator<Step> {
    try {
      for (;;) {
        reader = "waiting";
        notify();
        while (unread.length === 0 && !isOver) await change();
        if (unread.length === 0) return void (await result);
        // A run that has got ahead of its reader must not make that read on after a stop or an abort.
        if (interrupt.signal.reason === STOPPED) return void (await result);
        if (unread.length > 1) turn.signal?.throwIfAborted();
        reader = "busy";
        yield unread.shift() as Step;
      }
    } finally {
      reader = "left";
      notify();
      await over;
    }
  }

  const iterator = steps();
  return {
    [Symbol.asyncIterator]: () => iterator,
    get result() {
      hurry();
      return result;
    },
    stop: () => interrupt.abort(STOPPED),
  };
}
