// The logits of a pass, in main memory or on the device.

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

  /** For each sequence. */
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

  /** Of the only sequence, while `isOnDevice`. */
  onDevice(row = -1): GpuLogits {
    const buffer = this.#tensor.ort_tensor.gpuBuffer as GPUBuffer;
    return { buffer, offset: this.#start(row) * (this.dtype === "f16" ? 2 : 4) };
  }

  /** Of the only sequence, in main memory. */
  async read(row = -1): Promise<Float32Array> {
    return (await dataOf(this.#tensor)).subarray(this.#start(row), this.#start(row + 1));
  }

  /** Takes a step where the logits are. */
  async sample(sampler: Sampler, row = -1): Promise<Step> {
    if (this.isOnDevice) return (await runtimeGpu()).sample(sampler, this.onDevice(row));
    return sampler.sample(await this.read(row));
  }

  /** A copy of each sequence's last row, which outlives the next pass. */
  async last(): Promise<Rows> {
    const [sequences = 1] = this.#tensor.dims;
    const starts = Array.from({ length: sequences }, (_, at) => at * this.count * this.vocabSize + this.#start(-1));
    return new Rows(await gathered(this.#tensor, starts, this.vocabSize, [sequences, 1, this.vocabSize]));
  }

  /** Each sequence's last row, end to end, in main memory. */
  async lastOfEach(): Promise<Float32Array> {
    const last = await this.last();
    return dataOf(last.#tensor).finally(() => last.dispose());
  }

  dispose(): void {
    this.#tensor.dispose();
  }
}
