// Wraps the logits of a forward pass, whether they are in main memory or on the GPU.

import type { Dtype } from "../arguments.js";
import type { GpuLogits } from "../gpu-logits.js";
import type { Sampler, Step } from "../sampler.js";
import type { HostTensor } from "./host.js";
import { dataOf, gathered } from "./past.js";
import { runtimeGpu } from "./webgpu.js";

export const dtypeOf = (type: string | undefined): Dtype => (type === "float16" ? "f16" : "f32");

/** Rows are counted from the end: -1 is the one that follows the last token. */
export class Rows {
  readonly #tensor: HostTensor;

  constructor(tensor: HostTensor) {
    this.#tensor = tensor;
  }

  get vocabSize(): number {
    return this.#tensor.dims.at(-1) as number;
  }

  /** Counts the rows of logits that each sequence has. */
  get count(): number {
    return this.#tensor.dims[1] as number;
  }

  get dtype(): Dtype {
    return dtypeOf(this.#tensor.type);
  }

  get isOnDevice(): boolean {
    return this.#tensor.location === "gpu-buffer";
  }

  #start(row: number): number {
    return (this.count + row) * this.vocabSize;
  }

  /** Locates a row in its GPU buffer. It needs `isOnDevice` and a batch of one sequence. */
  onDevice(row = -1): GpuLogits {
    const buffer = this.#tensor.ort_tensor.gpuBuffer as GPUBuffer;
    return { buffer, offset: this.#start(row) * (this.dtype === "f16" ? 2 : 4) };
  }

  /** Reads a row into main memory. It needs a batch of one sequence. */
  async read(row = -1): Promise<Float32Array> {
    return (await dataOf(this.#tensor)).subarray(this.#start(row), this.#start(row + 1));
  }

  /** Samples a row on the GPU or the CPU, whichever holds the logits. */
  async sample(sampler: Sampler, row = -1): Promise<Step> {
    if (this.isOnDevice) return (await runtimeGpu()).sample(sampler, this.onDevice(row));
    return sampler.sample(await this.read(row));
  }

  /** Copies each sequence's last row, so that it outlives the next forward pass. */
  async last(): Promise<Rows> {
    const [sequences = 1] = this.#tensor.dims;
    const starts = Array.from({ length: sequences }, (_, at) => at * this.count * this.vocabSize + this.#start(-1));
    return new Rows(await gathered(this.#tensor, starts, this.vocabSize, [sequences, 1, this.vocabSize]));
  }

  /** Reads each sequence's last row into one flat array in main memory. */
  async lastOfEach(): Promise<Float32Array> {
    const last = await this.last();
    return dataOf(last.#tensor).finally(() => last.dispose());
  }

  dispose(): void {
    this.#tensor.dispose();
  }
}
