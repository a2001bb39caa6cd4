// Keeps a KV cache together with its token ids, so that the model is fed only the part of a sequence that is not
// cached.

import type { HostTensor } from "./host.js";
import { int64, type Passes } from "./passes.js";
import type { Past } from "./past.js";
import type { Rows } from "./rows.js";

/** Stands for a token that was drawn on the GPU and has not been read back yet. It equals no real id. */
const PENDING_ID = -1;

/**
 * Records the cache's state at one point. A saved snapshot keeps `past` only if the current KV tensors cannot be
 * truncated back to it.
 */
interface Snapshot {
  ids: number[];
  past?: Past | undefined;
  rows?: Rows | undefined;
}

export function commonPrefixLength(a: readonly number[], b: readonly number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** Releases a snapshot's tensors, and returns undefined for the caller to store in its place. */
function release(snapshot: Snapshot | undefined): undefined {
  snapshot?.past?.release();
  snapshot?.rows?.dispose();
}

export class Cache {
  readonly passes: Passes;
  #current: Snapshot = { ids: [] };
  /** Marks where the latest generation began, so that further choices and regenerations skip the prefill. */
  #start: Snapshot | undefined;
  /** Marks the end of what a chat's next prompt will share with this one, if that lies before `#start`. */
  #turnStart: Snapshot | undefined;
  /** Holds the state before the latest pass on draft tokens, in case they are rejected. */
  #beforeDraft: Snapshot | undefined;
  /** Counts the tokens that the latest `read` or `startAt` found in the cache. */
  reused = 0;

  constructor(passes: Passes) {
    this.passes = passes;
  }

  get past(): Past | undefined {
    return this.#current.past;
  }

  get #canBeCut(): boolean {
    return this.past?.canBeCut(this.passes.axes) ?? false;
  }

  /** Whether the cache can go back only to a snapshot, as a recurrent state or a full sliding window can. */
  get needsSnapshots(): boolean {
    return this.passes.isRecurrent || (this.past !== undefined && !this.#canBeCut);
  }

  #setCurrent(snapshot: Snapshot): void {
    release(this.#current);
    this.#current = snapshot;
  }

  /** Rewinds the cache to the longest prefix of `ids` that it can restore, of at most `most` tokens. */
  async #rewindTo(ids: readonly number[], most: number): Promise<void> {
    const length = Math.min(commonPrefixLength(this.#current.ids, ids), most);
    if (length === this.#current.ids.length) return;
    if (length > 0 && this.#canBeCut) {
      return this.#setCurrent({ ids: ids.slice(0, length), past: await this.past?.cut(length, this.passes.axes) });
    }
    const fits = (snapshot?: Snapshot) =>
      snapshot?.past && Math.min(commonPrefixLength(snapshot.ids, ids), most) === snapshot.ids.length;
    const earlier = [this.#beforeDraft, this.#start, this.#turnStart].find(fits);
    this.#setCurrent({ ids: [...(earlier?.ids ?? [])], past: earlier?.past?.shared() });
  }

  async #feed(input: HostTensor, ids: number[], rows: number, onDevice: boolean): Promise<Rows> {
    // The device's buffer for the logits is about to be reused.
    this.#current.rows?.dispose();
    this.#current.rows = undefined;
    const [past, logits] = await this.passes.run(input, this.past, rows, onDevice);
    this.#setCurrent({ ids, past, rows: logits });
    return logits;
  }

  /**
   * Returns the logits after each of the last `rows` ids, or fewer rows if the graph never gives more. They are valid
   * until the next call. With `onDevice`, they stay on the GPU if they can.
   */
  async read(ids: readonly number[], rows: number, onDevice: boolean): Promise<Rows> {
    await this.#rewindTo(ids, ids.length - rows);
    this.reused = this.#current.ids.length;
    if (rows > 1 && !this.#canBeCut) {
      release(this.#beforeDraft);
      this.#beforeDraft = { ids: this.#current.ids, past: this.past?.shared() };
    }
    const unread = ids.slice(this.reused);
    return this.#feed(int64(unread, [1, unread.length]), [...ids], rows, onDevice);
  }

  /** Feeds `unread` after everything in the cache and returns the next logits, without copying the cached ids. */
  append(unread: readonly number[]): Promise<Rows> {
    return this.#append(int64(unread, [1, unread.length]), unread);
  }

  async #append(input: HostTensor, unread: readonly number[]): Promise<Rows> {
    const { ids } = this.#current;
    const rows = await this.#feed(input, ids, 1, true);
    for (const id of unread) ids.push(id);
    return rows;
  }

  /**
   * Prefills the first `length` of `ids` and keeps a snapshot there, unless the cache is already past that point.
   * Returns whether it took one.
   */
  async keepTurnStart(ids: readonly number[], length: number): Promise<boolean> {
    if (length === 0 || length >= ids.length) return false;
    await this.#rewindTo(ids, ids.length);
    this.reused = this.#current.ids.length;
    if (this.reused > length) return false;
    if (this.reused < length) await this.read(ids.slice(0, length), 1, false);
    const past = this.past?.shared();
    release(this.#turnStart);
    this.#turnStart = { ids: ids.slice(0, length), past };
    return true;
  }

  /** Prefills `ids` and returns the next logits, which it keeps for later generations from the same prompt. */
  async startAt(ids: readonly number[], onDevice: boolean): Promise<Rows> {
    const start = this.#start;
    if (start?.rows && start.ids.length === ids.length && commonPrefixLength(start.ids, ids) === ids.length) {
      await this.#rewindTo(ids, ids.length);
      this.reused = this.#current.ids.length;
      if (this.reused === ids.length) return start.rows;
    }
    const rows = await (await this.read(ids, 1, onDevice)).last();
    this.#beforeDraft = release(this.#beforeDraft);
    release(start);
    this.#start = { ids: [...ids], past: this.#canBeCut ? undefined : this.past?.shared(), rows };
    // Only the last row is kept, because a prompt's logits can be hundreds of megabytes.
    this.#current.rows?.dispose();
    this.#current.rows = undefined;
    return rows;
  }

  /** Feeds the token that a run has left on the GPU. Its id stays `PENDING_ID` until `resolvePendingIds`. */
  feedOnDevice(input: HostTensor): Promise<Rows> {
    return this.#append(input, [PENDING_ID]);
  }

  /** Replaces each `PENDING_ID` with the id at the same position in `ids`, which is the whole sequence. */
  resolvePendingIds(ids: readonly number[]): void {
    this.#current.ids = this.#current.ids.map((id, at) => (id === PENDING_ID ? (ids[at] ?? id) : id));
  }

  clear(): void {
    this.#setCurrent({ ids: [] });
    this.#start = release(this.#start);
    this.#turnStart = release(this.#turnStart);
    this.#beforeDraft = release(this.#beforeDraft);
  }

  dispose(): void {
    this.clear();
    this.passes.dispose();
  }
}
