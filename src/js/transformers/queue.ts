// Lets the calls of a session take turns, and lets each be interrupted while it waits or runs.

/** One call that is waiting or running. */
export interface Turn {
  /** Is aborted to end the call early. Its reason says why. */
  interrupt: AbortController;
  /** The caller's own signal, which interrupts the call. */
  signal?: AbortSignal | undefined;
  /** Makes the call stop waiting for whoever reads its steps. */
  hurry?(): void;
}

export class Queue {
  readonly #turns = new Set<Turn>();
  /** Resolves once every call so far is over. */
  #over: Promise<unknown> = Promise.resolve();

  /** Runs `work` after all earlier calls. An interrupt ends its wait at once. */
  async run<T>(turn: Turn, work: () => Promise<T>): Promise<T> {
    const { interrupt, signal } = turn;
    const abort = () => interrupt.abort(signal?.reason);
    signal?.throwIfAborted();
    signal?.addEventListener("abort", abort);
    // The reader of an earlier call may be the one who is waiting for this.
    for (const earlier of this.#turns) earlier.hurry?.();
    this.#turns.add(turn);
    const before = this.#over;
    const result = new Promise((resolve) => {
      before.then(resolve);
      interrupt.signal.addEventListener("abort", () => resolve(turn.hurry?.()));
    }).then(() => {
      interrupt.signal.throwIfAborted();
      return work();
    });
    // Nothing of a result is kept here, or a session would hold every reply that it has given.
    this.#over = Promise.allSettled([before, result]).then(() => {});
    try {
      return await result;
    } finally {
      signal?.removeEventListener("abort", abort);
      this.#turns.delete(turn);
    }
  }

  /** Interrupts every call, and resolves once they are over. */
  async interruptAll(reason: unknown): Promise<void> {
    for (const { interrupt } of this.#turns) interrupt.abort(reason);
    await this.#over;
  }
}
