// A KV cache that knows its ids. Asked for the rows after any ids, it feeds only what it lacks.

import type { HostTensor } from "./host.js";
import { int64, type Passes } from "./passes.js";
import type { Past } from "./past.js";
import type { Rows } from "./rows.js";

/** A token that was drawn on the device, and that the host has not heard of. It equals no id. */
const PENDING_ID = -1;

/** An earlier snapshot. Its `past` is kept only where the present one cannot be cut back to it. */
interface Snapshot {
  ids: number[];
  past?: Past | undefined;
  rows?: Rows | undefined;
}

function sharedLength(a: readonly number[], b: readonly number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

function forget(snapshot: Snapshot | undefined): undefined {
  snapshot?.past?.release();
  snapshot?.rows?.dispose();
}

export class Cache {
  readonly passes: Passes;
  #now: Snapshot = { ids: [] };
  /** Where the latest generation began, to which choices and regenerations come back. */
  #start: Snapshot | undefined;
  /** Before the latest pass on tokens that were only proposed. */
  #beforeGuess: Snapshot | undefined;
  /** How many tokens of the latest `read` were there already. */
  reused = 0;

  constructor(passes: Passes) {
    this.passes = passes;
  }

  get past(): Past | undefined {
    return this.#now.past;
  }

  get #canBeCut(): boolean {
    return this.past?.canBeCut(this.passes.axes) ?? false;
  }

  #become(snapshot: Snapshot): void {
    forget(this.#now);
    this.#now = snapshot;
  }

  /** Goes back to the longest beginning of `ids` that it can, of at most `most` tokens. */
  async #backTo(ids: readonly number[], most: number): Promise<void> {
    const length = Math.min(sharedLength(this.#now.ids, ids), most);
    if (length === this.#now.ids.length) return;
    if (length > 0 && this.#canBeCut) {
      return this.#become({ ids: ids.slice(0, length), past: await this.past?.cut(length, this.passes.axes) });
    }
    const fits = (snapshot?: Snapshot) =>
      snapshot?.past && Math.min(sharedLength(snapshot.ids, ids), most) === snapshot.ids.length;
    const earlier = [this.#beforeGuess, this.#start].find(fits);
    this.#become({ ids: [...(earlier?.ids ?? [])], past: earlier?.past?.shared() });
  }

  async #feed(input: HostTensor, ids: number[], rows: number, onDevice: boolean): Promise<Rows> {
    // The device's buffer for the logits is about to be reused.
    this.#now.rows?.dispose();
    this.#now.rows = undefined;
    const [past, logits] = await this.passes.run(input, this.past, rows, onDevice);
    this.#become({ ids, past, rows: logits });
    return logits;
  }

  /**
   * The rows after each of the last `rows` of `ids`; fewer only if the graph never gives more.
   * They last until the next call. With `onDevice`, they stay on the device if they can.
   */
  async read(ids: readonly number[], rows: number, onDevice: boolean): Promise<Rows> {
    await this.#backTo(ids, ids.length - rows);
    this.reused = this.#now.ids.length;
    if (rows > 1 && !this.#canBeCut) {
      forget(this.#beforeGuess);
      this.#beforeGuess = { ids: this.#now.ids, past: this.past?.shared() };
    }
    const unread = ids.slice(this.reused);
    return this.#feed(int64(unread, [1, unread.length]), [...ids], rows, onDevice);
  }

  /** The row after `unread`, which follows all that the cache holds. The cache's ids are not copied. */
  append(unread: readonly number[]): Promise<Rows> {
    return this.#append(int64(unread, [1, unread.length]), unread);
  }

  async #append(input: HostTensor, unread: readonly number[]): Promise<Rows> {
    const { ids } = this.#now;
    const rows = await this.#feed(input, ids, 1, true);
    for (const id of unread) ids.push(id);
    return rows;
  }

  /** The row after `ids`, from which one generation or more will start. */
  async startAt(ids: readonly number[], onDevice: boolean): Promise<Rows> {
    const start = this.#start;
    if (start?.rows && start.ids.length === ids.length && sharedLength(start.ids, ids) === ids.length) {
      await this.#backTo(ids, ids.length);
      this.reused = this.#now.ids.length;
      if (this.reused === ids.length) return start.rows;
    }
    const rows = await (await this.read(ids, 1, onDevice)).last();
    this.#beforeGuess = forget(this.#beforeGuess);
    forget(start);
    this.#start = { ids: [...ids], past: this.#canBeCut ? undefined : this.past?.shared(), rows };
    // A prompt's logits can be hundreds of megabytes.
    this.#now.rows?.dispose();
    this.#now.rows = undefined;
    return rows;
  }

  /** Feeds the token that a run has left on the device. `resolvePendingIds` is to say later which it was. */
  feedOnDevice(input: HostTensor): Promise<Rows> {
    return this.#append(input, [PENDING_ID]);
  }

  resolvePendingIds(ids: readonly number[]): void {
    this.#now.ids = this.#now.ids.map((id, at) => (id === PENDING_ID ? (ids[at] ?? id) : id));
  }

  clear(): void {
    this.#become({ ids: [] });
    this.#start = forget(this.#start);
    this.#beforeGuess = forget(this.#beforeGuess);
  }

  dispose(): void {
    this.clear();
    this.passes.dispose();
  }
}
