// Samples several steps on the GPU before any of their tokens is read back.

import { adoptBuffer } from "./adopt.js";
import { flag, type Logits, options, whole } from "./arguments.js";
import { lock, withBatch } from "./batch.js";
import { invalid } from "./errors.js";
import { type Adopted, checkedBuffer, type GpuLogits, type WebGpu, withRowsToSample } from "./gpu-logits.js";
import { Handle } from "./handle.js";
import type { SamplerInternals, Step } from "./sampler.js";
import { IdsHandle, RunHandle } from "./wasm/core.js";

/** The place in a buffer for one token id of each row, side by side. */
export interface GpuIds {
  /** Needs the usage `COPY_DST`. */
  buffer: WebGpu<"GPUBuffer">;
  /** In bytes: a multiple of an id's size. */
  offset?: number | undefined;
  /** `"i64"` is what ONNX models take. */
  dtype: "i64" | "u32";
}

export interface RunAheadOptions {
  /**
   * Runs ahead also under settings that look at the last tokens, such as `bad_words`, DRY or a thinking budget. The
   * device guesses each token without those, and the host checks it on a copy of the row, so logits need `COPY_SRC`.
   */
  guess?: boolean | undefined;
}

/**
 * Draws tokens on the device and leaves them there for the model's next pass, so that the host
 * waits once for many steps. The tokens are the CPU's, at any depth.
 */
export interface RunAhead {
  /**
   * How many steps may be uncollected; one more is `busy`. It is 1 if a setting needs the host
   * between steps, as a grammar does. Then `ids` holds a step's tokens once `collect` has resolved.
   */
  readonly depth: number;
  /**
   * Under the option `guess`, whether the last collected step has another token than the device gave the model.
   * That step is right, and it is the run's last. Close the run, cut the model's cache back to before that token,
   * and feed it from the host.
   */
  readonly hasGuessedWrong: boolean;
  /**
   * Draws one token for each row and writes it to `ids`, without waiting. A row that has finished
   * or failed takes no more steps, but still gets a valid id.
   */
  enqueue(logits: GpuLogits | Logits, ids?: GpuIds): void;
  /**
   * For each row, the steps enqueued since the last call, in one read-back. `enqueue` may go on
   * meanwhile. The steps before a fault are returned, and the next call rejects with it; this one
   * does if there are none.
   */
  collect(): Promise<Step[][]>;
  /** Lets any `collect` settle, drops the steps after it, and gives the samplers and the memory back. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export class Run implements RunAhead {
  readonly #gpu: () => Adopted;
  readonly #members: SamplerInternals[];
  readonly #handle: Handle<RunHandle>;
  readonly #unlock: () => void;
  /** Settles after every `collect` so far, which keeps them in order. */
  #collected: Promise<unknown> | undefined;
  readonly depth: number;
  hasGuessedWrong = false;

  /** `gpu` is a function so that each use throws once the `Gpu` has been released. */
  constructor(gpu: () => Adopted, members: SamplerInternals[], given: RunAheadOptions | undefined) {
    const guess = flag("guess", options(given ?? {}, ["guess"]).guess);
    const inner = withBatch(members, "forChanging", (batch) => new RunHandle(gpu().inner, batch, guess));
    this.#gpu = gpu;
    this.#members = members;
    this.#handle = new Handle("run", inner);
    this.#unlock = lock(members, true, "close its run first");
    this.depth = inner.depth();
  }

  /** Checks `ids` at once, but defers making their wasm object, which would leak if a later check threw. */
  #idsOf(ids: GpuIds | undefined): () => IdsHandle | undefined {
    if (ids === undefined || ids === null) return () => undefined;
    const { buffer, offset, dtype } = options(ids, ["buffer", "offset", "dtype"], "ids");
    const checked = checkedBuffer("ids.buffer", buffer as GPUBuffer);
    const start = whole("ids.offset", offset ?? 0, Number.MAX_SAFE_INTEGER);
    if (dtype !== "i64" && dtype !== "u32") throw invalid("ids.dtype", '"i64" or "u32"', dtype, "out_of_range");
    const { inner, device } = this.#gpu();
    return () => new IdsHandle(adoptBuffer(inner, device, checked), start, dtype === "i64");
  }

  enqueue(logits: GpuLogits | Logits, ids?: GpuIds): void {
    this.#handle.change((run) => {
      const target = this.#idsOf(ids);
      withBatch(this.#members, "forReading", (batch) =>
        withRowsToSample(this.#gpu(), this.#members, logits, undefined, {
          buffer: (buffer, layout) => run.enqueue_buffer(batch, buffer, layout, target()),
          array: (bytes, layout) => run.enqueue_array(batch, bytes, layout, target()),
        }),
      );
    });
  }

  async collect(): Promise<Step[][]> {
    const ticket = this.#handle.change((run) => run.request());
    const earlier = this.#collected;
    const steps = (async (): Promise<Step[][]> => {
      await earlier;
      await this.#handle.read((run) => run.arrival(ticket));
      return this.#handle.change((run) => {
        const recorded = withBatch(this.#members, "forReading", (batch) => run.record(batch, ticket));
        this.hasGuessedWrong = run.has_guessed_wrong();
        return recorded;
      });
    })();
    const settle = () => {
      if (this.#collected === collected) this.#collected = undefined;
    };
    const collected = steps.then(settle, settle);
    this.#collected = collected;
    return steps;
  }

  async close(): Promise<void> {
    while (this.#collected) await this.#collected;
    this.#handle.free();
    this.#unlock();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
