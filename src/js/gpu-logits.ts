// Checks the logits that are passed to GPU calls, and describes their layout to wasm.

import { adoptBuffer } from "./adopt.js";
import { bytesOf, dtypeCode, flag, formatOf, type Logits, optionalWhole, options, whole } from "./arguments.js";
import { type BatchOptions, type ShardOptions, sharedDtype } from "./batch.js";
import { classOf, invalid, LogitwiseError } from "./errors.js";
import { temporary } from "./handle.js";
import type { SamplerInternals } from "./sampler.js";
import { type BufferHandle, type GpuHandle, Layout } from "./wasm/core.js";

/** The global type of that name if the caller's TypeScript knows WebGPU, and else any object. */
export type WebGpu<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer Instance }> ? Instance : object;

export interface GpuOptions extends BatchOptions, ShardOptions {
  /** For sampling: the rows have had their penalties applied already. */
  penalized?: boolean | undefined;
}

/** Logits that are on the GPU. */
export interface GpuLogits extends GpuOptions {
  /**
   * With the usage `STORAGE` it is used where it is. Any other is copied, so it needs `COPY_SRC`,
   * and `COPY_DST` as well to be penalised in place. A step that reads its row back needs `COPY_SRC`.
   */
  buffer: WebGpu<"GPUBuffer">;
  /** In bytes. It need only be a multiple of an element's size. */
  offset?: number | undefined;
}

/** Pairs a `GPUDevice` with the wasm handle that has adopted it. */
export interface Adopted {
  inner: GpuHandle;
  device: GPUDevice;
}

const SAMPLING = ["rowStride", "dtype", "penalized"] as const;
const PENALISING = ["rowStride", "dtype", "firstToken", "length"] as const;

export function checkedBuffer(name: string, buffer: GPUBuffer): GPUBuffer {
  if (classOf(buffer) === "GPUBuffer" || typeof buffer?.mapAsync === "function") return buffer;
  throw invalid(name, "a GPUBuffer", buffer);
}

/** Merges a call's options with those given beside the buffer, which take precedence. */
function merged(logits: GpuLogits, given: GpuOptions | undefined, known: ReadonlyArray<keyof GpuOptions>): GpuLogits {
  const source = { ...options(given, known), ...options(logits, ["buffer", "offset", ...known]) } as GpuLogits;
  return { ...source, buffer: checkedBuffer("buffer", source.buffer) };
}

/**
 * Infers a shard's length when the caller has not given it. `fitting` is one row's share of the buffer, in elements.
 */
function shardLength(members: SamplerInternals[], firstToken: number, fitting: number, rowStride?: number): number {
  const vocabSize = members[0]?.vocabSize ?? 0;
  const length = Math.max(1, Math.min(rowStride ?? fitting, vocabSize - firstToken));
  // A buffer may have bytes to spare, so its size does not tell where a second row begins. The
  // guess stands only where it divides the vocabulary into equal shards.
  const isEqualShard = firstToken % length === 0 && vocabSize % length === 0;
  if (members.length < 2 || rowStride !== undefined || isEqualShard) return length;
  const message = `length must be given for ${members.length} rows of a shard, since the buffer may have bytes to spare`;
  throw new LogitwiseError("missing_requirement", message, { field: "length" });
}

/** Runs `use` with the caller's buffer adopted by wasm, and with the layout of its rows. */
function onBuffer<T>(
  { inner, device }: Adopted,
  members: SamplerInternals[],
  logits: GpuLogits,
  use: (buffer: BufferHandle, layout: Layout) => T,
): T {
  const dtype = sharedDtype(members, logits.dtype) ?? "f32";
  const offset = whole("offset", logits.offset ?? 0, Number.MAX_SAFE_INTEGER);
  const rowStride = optionalWhole("rowStride", logits.rowStride);
  const firstToken = optionalWhole("firstToken", logits.firstToken ?? (logits.length === undefined ? undefined : 0));
  const fitting = Math.floor((logits.buffer.size - offset) / (dtype === "f32" ? 4 : 2) / members.length);
  const length =
    optionalWhole("length", logits.length) ??
    (firstToken === undefined ? 0 : shardLength(members, firstToken, fitting, rowStride));
  const isPenalized = flag("penalized", logits.penalized);
  return temporary(adoptBuffer(inner, device, logits.buffer), (adopted) =>
    use(adopted, new Layout(dtypeCode(dtype), offset, rowStride, firstToken, length, isPenalized)),
  );
}

export function isOnDevice(logits: GpuLogits | Logits): logits is GpuLogits {
  return classOf(logits) === "Object";
}

/** Passes the logits to `use.buffer` if they are on the GPU, and otherwise to `use.array`. */
export function withRowsToSample<T>(
  gpu: Adopted,
  members: SamplerInternals[],
  logits: GpuLogits | Logits,
  given: GpuOptions | undefined,
  use: { buffer(buffer: BufferHandle, layout: Layout): T; array(bytes: Uint8Array, layout: Layout): T },
): T {
  if (isOnDevice(logits)) return onBuffer(gpu, members, merged(logits, given, SAMPLING), use.buffer);
  const { dtype, rowStride, penalized } = options(given, SAMPLING);
  const format = formatOf(logits, sharedDtype(members, dtype));
  const layout = new Layout(
    format,
    0,
    optionalWhole("rowStride", rowStride),
    undefined,
    0,
    flag("penalized", penalized),
  );
  return use.array(bytesOf(logits), layout);
}

export function withRowsToPenalise<T>(
  gpu: Adopted,
  members: SamplerInternals[],
  logits: GpuLogits,
  given: GpuOptions | undefined,
  use: (buffer: BufferHandle, layout: Layout) => T,
): T {
  return onBuffer(gpu, members, merged(logits, given, PENALISING), use);
}
