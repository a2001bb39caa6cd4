// Keeps a model's logits, and the token that follows from them, on onnxruntime's WebGPU device.
//
// transformers.js downloads every output but the cache, and has no option against that. But
// onnxruntime leaves an output in a buffer that it is handed, so we add one to our own passes.

import { env, Tensor, topk } from "@huggingface/transformers";
import { Gpu } from "../gpu.js";
import type { GpuIds } from "../run-ahead.js";
import type { HostTensor, Model, OrtSession, OrtTensor } from "./host.js";

/** A graph with only these inputs needs nothing of a token but its id. */
const PLAIN_INPUT = /^(input_ids|attention_mask|position_ids|num_logits_to_keep|use_cache_branch|past_.*)$/;

const gpuByDevice = new WeakMap<object, Promise<Gpu>>();

/** In Node, and behind onnxruntime's proxy worker, the device is out of JavaScript's reach. */
async function runtimeDevice(): Promise<GPUDevice | undefined> {
  return env.backends.onnx.wasm?.proxy ? undefined : await env.backends.onnx.webgpu?.device;
}

/** A `Gpu` on the device on which onnxruntime keeps its tensors. */
export async function runtimeGpu(): Promise<Gpu> {
  const device = (await runtimeDevice()) as GPUDevice;
  const gpu = gpuByDevice.get(device) ?? Gpu.create({ device });
  gpuByDevice.set(device, gpu);
  return gpu;
}

interface TensorClass {
  fromGpuBuffer(buffer: GPUBuffer, options: object): OrtTensor;
}

let tensorClass: Promise<TensorClass> | undefined;

/**
 * A page holds two copies of onnxruntime's `Tensor`, and a session ignores outputs of the one that
 * transformers.js makes inputs with. So the class is taken from the result of a tiny operation.
 */
async function runtimeTensorClass(): Promise<TensorClass> {
  const [values] = (await topk(new Tensor("float32", [0], [1]), 1)) as [HostTensor];
  return values.ort_tensor.constructor as unknown as TensorClass;
}

const ELEMENT_BYTES: Record<string, number> = { float32: 4, float16: 2 };

function createBuffer(device: GPUDevice, bytes: number, usage = 128 | 8 | 4): GPUBuffer {
  // The default usage is STORAGE | COPY_DST | COPY_SRC, in numbers because Node add-ons lack `GPUBufferUsage`.
  return device.createBuffer({ label: "logitwise", size: Math.ceil(bytes / 16) * 16, usage });
}

async function download(device: GPUDevice, buffer: GPUBuffer, bytes: number): Promise<ArrayBuffer> {
  const MAP_READ_AND_COPY_DST = 1 | 8;
  const staging = createBuffer(device, bytes, MAP_READ_AND_COPY_DST);
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, staging.size);
  device.queue.submit([encoder.finish()]);
  try {
    await staging.mapAsync(1);
    return staging.getMappedRange().slice(0, bytes);
  } finally {
    staging.destroy();
  }
}

/** Makes the function that onnxruntime calls to download a GPU tensor's data. */
function downloader(device: GPUDevice, buffer: GPUBuffer, bytes: number, type: string): () => Promise<ArrayBufferView> {
  return async () =>
    new (ELEMENT_BYTES[type] === 4 ? Float32Array : Uint16Array)(await download(device, buffer, bytes));
}

/** Does the work of `gathered` on the GPU, or returns undefined where WebGPU cannot copy such parts. */
export async function copyOnDevice(
  from: HostTensor,
  starts: number[],
  length: number,
  dims: number[],
): Promise<HostTensor | undefined> {
  const device = await runtimeDevice();
  const size = ELEMENT_BYTES[from.type];
  const isAligned = (elements: number) => (elements * (size ?? 0)) % 4 === 0;
  // Nothing follows the last part, so it may be rounded up.
  if (!device || !size || !starts.every(isAligned) || !(starts.length === 1 || isAligned(length))) return undefined;
  const bytes = starts.length * length * size;
  const buffer = createBuffer(device, bytes);
  const encoder = device.createCommandEncoder();
  for (const [index, start] of starts.entries()) {
    const source = from.ort_tensor.gpuBuffer as GPUBuffer;
    encoder.copyBufferToBuffer(source, start * size, buffer, index * length * size, Math.ceil((length * size) / 4) * 4);
  }
  device.queue.submit([encoder.finish()]);
  const copy = (from.ort_tensor.constructor as unknown as TensorClass).fromGpuBuffer(buffer, {
    dataType: from.type,
    dims,
    download: downloader(device, buffer, bytes, from.type),
    dispose: () => buffer.destroy(),
  });
  return new Tensor(copy) as HostTensor;
}

/** Maps each hooked onnxruntime session to the outputs of the adapter's pending passes, keyed by their `input_ids`. */
const passesBySession = new WeakMap<OrtSession, { passes: Map<OrtTensor, () => object>; unhook(): void }>();

/** Lets `work` run with `fetches` for the pass on `ids`. Others who share the session see no change. */
async function withFetches<T>(
  session: OrtSession,
  ids: OrtTensor,
  fetches: () => object,
  work: () => Promise<T>,
): Promise<T> {
  let hook = passesBySession.get(session);
  if (!hook) {
    const passes = new Map();
    const { run } = session;
    const wasOwn = Object.hasOwn(session, "run");
    session.run = (feeds, ...rest) => {
      const ours = passes.get(feeds.input_ids);
      return run.call(session, feeds, ...(ours ? [ours()] : rest));
    };
    hook = {
      passes,
      unhook: () => (wasOwn ? Object.assign(session, { run }) : Reflect.deleteProperty(session, "run")),
    };
    passesBySession.set(session, hook);
  }
  hook.passes.set(ids, fetches);
  try {
    return await work();
  } finally {
    hook.passes.delete(ids);
    if (hook.passes.size === 0) {
      hook.unhook();
      passesBySession.delete(session);
    }
  }
}

/** Owns the GPU buffers for the logits and the sampled token of one generation or `Session`. */
export class DeviceBuffers {
  readonly #device: GPUDevice;
  readonly #session: OrtSession;
  readonly #tensors: TensorClass;
  #logits: GPUBuffer | undefined;
  #ids: GPUBuffer | undefined;

  private constructor(device: GPUDevice, session: OrtSession, tensors: TensorClass) {
    this.#tensors = tensors;
    this.#device = device;
    this.#session = session;
  }

  /** Returns undefined unless the model is one graph on a WebGPU device that JavaScript can reach. */
  static async of(model: Model): Promise<DeviceBuffers | undefined> {
    const session = model.sessions?.model;
    const isPlain =
      session?.inputNames.includes("input_ids") && session.inputNames.every((name) => PLAIN_INPUT.test(name));
    const device = isPlain ? await runtimeDevice() : undefined;
    if (!session || typeof device?.createBuffer !== "function") return undefined;
    tensorClass ??= runtimeTensorClass();
    return new DeviceBuffers(device, session, await tensorClass);
  }

  /** The logits' shape for a pass on `length` tokens, if the graph leaves no doubt about it. */
  #logitsShape(length: number, vocabSize: number | undefined): number[] | undefined {
    const { inputMetadata, inputNames, outputMetadata } = this.#session;
    const [, positions, width] = outputMetadata.find(({ name }) => name === "logits")?.shape ?? [];
    const symbol = inputMetadata.find(({ name }) => name === "input_ids")?.shape[1];
    const columns = vocabSize ?? width;
    if (typeof columns !== "number") return undefined;
    if (length === 1 || positions === 1 || inputNames.includes("num_logits_to_keep")) return [1, 1, columns];
    return positions && positions === symbol ? [1, length, columns] : undefined;
  }

  /**
   * Runs a pass on `ids` so that its logits stay on the device, if the model was loaded with
   * `device: "webgpu"`. `vocabSize` is known after the first pass.
   */
  keepingLogits<T>(ids: HostTensor, vocabSize: number | undefined, pass: () => Promise<T>): Promise<T> {
    const session = this.#session;
    const dims = session.config?.device === "webgpu" && this.#logitsShape(ids.dims[1] as number, vocabSize);
    const dataType = session.outputMetadata.find(({ name }) => name === "logits")?.type;
    if (!dims || (dataType !== "float32" && dataType !== "float16")) return pass();
    const bytes = dims.reduce((product, extent) => product * extent, dataType === "float32" ? 4 : 2);
    if (bytes > this.#device.limits.maxBufferSize) return pass();

    const fetches = () => {
      // A prompt's logits can be hundreds of megabytes, so their buffer is not kept for single rows.
      if (this.#logits?.size !== Math.ceil(bytes / 16) * 16) {
        this.#logits?.destroy();
        this.#logits = createBuffer(this.#device, bytes);
      }
      const download = downloader(this.#device, this.#logits, bytes, dataType);
      const logits = this.#tensors.fromGpuBuffer(this.#logits, { dataType, dims, download });
      return { ...Object.fromEntries(session.outputNames.map((name) => [name, null])), logits };
    };
    return withFetches(session, ids.ort_tensor, fetches, pass);
  }

  /** The buffer to which a run writes each sampled token. */
  get ids(): GpuIds {
    this.#ids ??= createBuffer(this.#device, 8);
    return { buffer: this.#ids, dtype: "i64" };
  }

  /** The sampled token's buffer, as the `input_ids` of the next forward pass. */
  get inputIds(): HostTensor {
    return new Tensor(this.#tensors.fromGpuBuffer(this.ids.buffer, { dataType: "int64", dims: [1, 1] })) as HostTensor;
  }

  dispose(): void {
    this.#logits?.destroy();
    this.#ids?.destroy();
  }
}
