// Defines `Gpu`, which samples and penalises logits on a WebGPU device.

import { adoptDevice } from "./adopt.js";
import { type Logits, options } from "./arguments.js";
import { applyPenaltiesBatch, lock, membersOf, withBatch } from "./batch.js";
import { fromWasm, invalid, LogitwiseError, messageOf } from "./errors.js";
import {
  type Adopted,
  type GpuLogits,
  type GpuOptions,
  isOnDevice,
  type WebGpu,
  withRowsToPenalise,
  withRowsToSample,
} from "./gpu-logits.js";
import { temporary } from "./handle.js";
import { requireInit } from "./init.js";
import { Run, type RunAhead, type RunAheadOptions } from "./run-ahead.js";
import type { Sampler, SamplerInternals, Step } from "./sampler.js";
import { type ArrivedHandle, type Batch, GpuHandle } from "./wasm/core.js";

/** What a `Gpu` and its runs have asked of the device so far. */
export interface GpuStats {
  submits: number;
  readBacks: number;
  bytesReadBack: number;
  buffersCreated: number;
  pipelinesCreated: number;
  dispatches?: number;
  /** Counts the bytes copied from one GPU buffer to another. */
  bytesCopied?: number;
  bytesUploaded?: number;
}

const NO_STATS: Required<GpuStats> = {
  submits: 0,
  readBacks: 0,
  bytesReadBack: 0,
  buffersCreated: 0,
  pipelinesCreated: 0,
  dispatches: 0,
  bytesCopied: 0,
  bytesUploaded: 0,
};

async function requestDevice(): Promise<GPUDevice> {
  try {
    const gpu = globalThis.navigator?.gpu;
    if (!gpu) throw new Error("there is no WebGPU here (in a browser it needs https or localhost)");
    const preference = { powerPreference: "high-performance" } as const;
    const adapter =
      (await gpu.requestAdapter(preference)) ??
      (await gpu.requestAdapter({ ...preference, featureLevel: "compatibility" } as typeof preference));
    if (!adapter) throw new Error("WebGPU has no adapter");
    return await adapter.requestDevice();
  } catch (cause) {
    throw new LogitwiseError("no_adapter", `no GPU is available, so sample on the CPU: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Samples logits where they are, so that only the token comes back. It gives the CPU's tokens.
 *
 * A call has captured its logits by the time it returns its promise. Until that settles, changing
 * the sampler fails with the code `busy`. After any failure the sampler can go on with the CPU.
 */
export class Gpu {
  #inner: GpuHandle | undefined;
  readonly #ownsDevice: boolean;
  /** The device on which the logits' buffers must be. */
  readonly device: WebGpu<"GPUDevice">;

  private constructor(inner: GpuHandle, device: WebGpu<"GPUDevice">, ownsDevice: boolean) {
    if (!(inner instanceof GpuHandle)) throw invalid("a Gpu", "made by Gpu.create", inner);
    this.#inner = inner;
    this.device = device;
    this.#ownsDevice = ownsDevice;
  }

  /**
   * Adopts the caller's `device`, or makes one, and tries the shaders on a known answer. If the
   * adapter gets that wrong, each step reads its row back for the CPU.
   */
  static async create(given?: { device?: WebGpu<"GPUDevice"> | undefined }): Promise<Gpu> {
    requireInit();
    const { device: adopted } = options(given, ["device"]);
    if (adopted !== undefined && typeof adopted?.createComputePipeline !== "function")
      throw invalid("device", "a GPUDevice", adopted);
    const device = adopted ?? (await requestDevice());
    try {
      return new Gpu(await adoptDevice(device), device, !adopted);
    } catch (thrown) {
      if (!adopted) device.destroy();
      throw fromWasm(thrown);
    }
  }

  #open(): Adopted {
    if (this.#inner) return { inner: this.#inner, device: this.device };
    throw new LogitwiseError("freed", "this Gpu has been released");
  }

  /** Locks the samplers until the promise from `start` has settled and `end` has run. */
  async #run<T, U>(
    members: SamplerInternals[],
    isStep: boolean,
    start: (batch: Batch) => Promise<T>,
    end: (result: T, batch: Batch) => U,
  ): Promise<U> {
    const pending = withBatch(members, isStep ? "forChanging" : "forSharing", start);
    const unlock = lock(members, isStep, "await its GPU call first");
    try {
      const result = await pending;
      return withBatch(members, "forReading", (batch) => end(result, batch));
    } catch (thrown) {
      throw fromWasm(thrown);
    } finally {
      unlock();
    }
  }

  /**
   * `sampler.sample` on the device. Masks, penalties, temperature, top-k, top-p, min-p, logprobs
   * and the draw run there. With any other filter, or with processors, the row is read back.
   */
  async sample(sampler: Sampler, logits: GpuLogits | Logits, given?: GpuOptions): Promise<Step> {
    return (await this.sampleBatch([sampler], logits, given))[0] as Step;
  }

  /** `sample` for one row of each sampler, in one submission: all rows or none. */
  async sampleBatch(samplers: readonly Sampler[], logits: GpuLogits | Logits, given?: GpuOptions): Promise<Step[]> {
    const gpu = this.#open();
    const members = membersOf(samplers);
    const start = (batch: Batch) =>
      withRowsToSample<Promise<ArrivedHandle>>(gpu, members, logits, given, {
        buffer: (buffer, layout) => gpu.inner.sample_buffer(batch, buffer, layout),
        array: (bytes, layout) => gpu.inner.sample_array(batch, bytes, layout),
      });
    return this.#run(members, true, start, (arrived, batch) => arrived.record(batch));
  }

  /**
   * Starts a run with one row for each sampler, and uploads their histories. Until it is closed,
   * the samplers can be read but not changed, and see a step only when it is collected.
   */
  runAhead(samplers: readonly Sampler[], given?: RunAheadOptions): RunAhead {
    return new Run(() => this.#open(), membersOf(samplers), given);
  }

  /** `sampler.applyPenalties`, in place in the caller's buffer. Calls for several shards may overlap. */
  applyPenalties(sampler: Sampler, logits: GpuLogits | Logits, given?: GpuOptions): Promise<void> {
    return this.applyPenaltiesBatch([sampler], logits, given);
  }

  /** `applyPenalties` for one row of each sampler. */
  async applyPenaltiesBatch(
    samplers: readonly Sampler[],
    logits: GpuLogits | Logits,
    given?: GpuOptions,
  ): Promise<void> {
    const gpu = this.#open();
    // A typed array is penalised on the CPU, which gives the same bits without an upload.
    if (!isOnDevice(logits)) return applyPenaltiesBatch(samplers, logits, given);
    const members = membersOf(samplers);
    const start = (batch: Batch) =>
      withRowsToPenalise(gpu, members, logits, given, (buffer, layout) =>
        gpu.inner.apply_penalties(batch, buffer, layout),
      );
    await this.#run(members, false, start, () => undefined);
  }

  get stats(): Required<GpuStats> {
    return this.#inner?.stats() ?? { ...NO_STATS };
  }

  /** Frees our buffers, and the device too unless it was adopted. Releasing again does nothing. */
  release(): void {
    if (!this.#inner) return;
    temporary(this.#inner, (inner) => inner.release());
    this.#inner = undefined;
    if (this.#ownsDevice) this.device.destroy();
  }

  [Symbol.dispose](): void {
    this.release();
  }
}
