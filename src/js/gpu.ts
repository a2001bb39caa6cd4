import { adoptBuffer, adoptDevice } from "./adopt.js";
import { bytesOf, dtypeCode, flag, formatOf, type Logits, optionalWhole, options, whole } from "./arguments.js";
import {
  applyPenaltiesBatch,
  type BatchOptions,
  lend,
  membersOf,
  type ShardOptions,
  sharedDtype,
  withBatch,
} from "./batch.js";
import { classOf, fromWasm, invalid, LogitwiseError, messageOf } from "./errors.js";
import { temporary } from "./handle.js";
import { requireInit } from "./init.js";
import type { Sampler, SamplerInnards, Step } from "./sampler.js";
import { type ArrivedHandle, type Batch, type BufferHandle, GpuHandle, Layout } from "./wasm/core.js";

/** The global type of that name if the caller's TypeScript knows WebGPU, and else any object. */
type WebGpu<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer Instance }> ? Instance : object;

export interface GpuOptions extends BatchOptions, ShardOptions {
  /** For sampling: the rows have had their penalties applied already. */
  penalized?: boolean | undefined;
}

/** Logits that are on the GPU. */
export interface GpuLogits extends GpuOptions {
  /** Needs the usage `COPY_SRC`, and `COPY_DST` as well to be penalised in place. */
  buffer: WebGpu<"GPUBuffer">;
  /** In bytes. It need only be a multiple of an element's size. */
  offset?: number | undefined;
}

/** What a `Gpu` has asked of its device so far. */
export interface GpuStats {
  submits: number;
  readBacks: number;
  bytesReadBack: number;
  buffersCreated: number;
  pipelinesCreated: number;
  dispatches: number;
  /** From one buffer to another. */
  bytesCopied: number;
  bytesUploaded: number;
}

/** In the order in which wasm gives them. */
const STATS = [
  "submits",
  "readBacks",
  "bytesReadBack",
  "buffersCreated",
  "pipelinesCreated",
  "dispatches",
  "bytesCopied",
  "bytesUploaded",
] as const;

const SAMPLING = ["rowStride", "dtype", "penalized"] as const;
const PENALISING = ["rowStride", "dtype", "firstToken", "length"] as const;

async function requestDevice(): Promise<GPUDevice> {
  try {
    const gpu = globalThis.navigator?.gpu;
    if (!gpu) throw new Error("there is no WebGPU here (in a browser it needs https or localhost)");
    const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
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

  /** Adopts the caller's `device`, or makes one. Nothing is allocated until the first call. */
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

  #open(): GpuHandle {
    if (this.#inner) return this.#inner;
    throw new LogitwiseError("freed", "this Gpu has been released");
  }

  /** Keeps the samplers as they are until the call that `start` makes has settled and `end` has run. */
  async #run<T, U>(
    members: SamplerInnards[],
    isStep: boolean,
    start: (batch: Batch) => Promise<T>,
    end: (result: T, batch: Batch) => U,
  ): Promise<U> {
    const pending = withBatch(members, isStep ? "forChanging" : "forSharing", start);
    const giveBack = lend(members, isStep, "await its GPU call first");
    try {
      const result = await pending;
      return withBatch(members, "forReading", (batch) => end(result, batch));
    } catch (thrown) {
      throw fromWasm(thrown);
    } finally {
      giveBack();
    }
  }

  #step(members: SamplerInnards[], start: (batch: Batch) => Promise<ArrivedHandle>): Promise<Step[]> {
    return this.#run(members, true, start, (arrived, batch) => arrived.record(batch));
  }

  #onBuffer<T>(members: SamplerInnards[], logits: GpuLogits, use: (buffer: BufferHandle, layout: Layout) => T): T {
    const { buffer } = logits;
    if (classOf(buffer) !== "GPUBuffer" && typeof buffer?.mapAsync !== "function")
      throw invalid("buffer", "a GPUBuffer", buffer);
    const dtype = sharedDtype(members, logits.dtype) ?? "f32";
    const offset = whole("offset", logits.offset ?? 0, Number.MAX_SAFE_INTEGER);
    const rowStride = optionalWhole("rowStride", logits.rowStride);
    const firstToken = optionalWhole("firstToken", logits.firstToken ?? (logits.length === undefined ? undefined : 0));
    const fitting = Math.floor((buffer.size - offset) / (dtype === "f32" ? 4 : 2) / members.length);
    const rest = (members[0]?.vocabSize ?? 0) - (firstToken ?? 0);
    const length = optionalWhole("length", logits.length) ?? Math.max(1, Math.min(rowStride ?? fitting, rest));
    const isPenalized = flag("penalized", logits.penalized);
    return temporary(adoptBuffer(this.#open(), this.device, buffer), (adopted) =>
      use(adopted, new Layout(dtypeCode(dtype), offset, rowStride, firstToken, length, isPenalized)),
    );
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
    const [inner, members, chosen] = [this.#open(), membersOf(samplers), options(given, SAMPLING)];
    if (classOf(logits) === "Object") {
      const source = { ...chosen, ...options(logits as GpuLogits, ["buffer", "offset", ...SAMPLING]) } as GpuLogits;
      return this.#step(members, (batch) =>
        this.#onBuffer(members, source, (buffer, layout) => inner.sample_buffer(batch, buffer, layout)),
      );
    }
    const format = formatOf(logits, sharedDtype(members, chosen.dtype));
    const layout = () =>
      new Layout(
        format,
        0,
        optionalWhole("rowStride", chosen.rowStride),
        undefined,
        0,
        flag("penalized", chosen.penalized),
      );
    return this.#step(members, (batch) => inner.sample_array(batch, bytesOf(logits as Logits), layout()));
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
    const inner = this.#open();
    // A typed array is changed where it is, which gives the same bits.
    if (classOf(logits) !== "Object") return applyPenaltiesBatch(samplers, logits as Logits, given);
    const members = membersOf(samplers);
    const source = {
      ...options(given, PENALISING),
      ...options(logits as GpuLogits, ["buffer", "offset", ...PENALISING]),
    } as GpuLogits;
    await this.#run(
      members,
      false,
      (batch) => this.#onBuffer(members, source, (buffer, layout) => inner.apply_penalties(batch, buffer, layout)),
      () => undefined,
    );
  }

  get stats(): GpuStats {
    const counts = this.#inner?.stats() ?? [];
    return Object.fromEntries(STATS.map((name, at) => [name, counts[at] ?? 0])) as Record<keyof GpuStats, number>;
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
