// Wraps the logits of a forward pass, whether they are in main memory or on the GPU.

import type { Dtype } from "../arguments.js";
import type { GpuLogits } from "../gpu-logits.js";
import type { HostTensor } from "./host.js";
import { dataOf, gathered } from "./past.js";

/** A negative row counts from the end: -1 is the one that follows the last token. Row `i` is that of beam `i`. */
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
    return this.#tensor.type === "float16" ? "f16" : "f32";
  }

  get isOnDevice(): boolean {
    return this.#tensor.location === "gpu-buffer";
  }

  #start(row: number): number {
    return (row < 0 ? this.count + row : row) * this.vocabSize;
  }

  /** Locates a row in its GPU buffer. It needs `isOnDevice` and a batch of one sequence. */
  onDevice(row = -1): GpuLogits {
    const buffer = this.#tensor.ort_tensor.gpuBuffer as GPUBuffer;
    return { buffer, offset: this.#start(row) * (this.dtype === "f16" ? 2 : 4) };
  }

  /** Reads a row into main memory. */
  async read(row = -1): Promise<Float32Array> {
    return (await dataOf(this.#tensor)).subarray(this.#start(row), this.#start(row) + this.vocabSize);
  }

  /** Copies the last row, so that it outlives the next forward pass. */
  async last(): Promise<Rows> {
    return new Rows(await gathered(this.#tensor, [this.#start(-1)], this.vocabSize, [1, 1, this.vocabSize]));
  }

  dispose(): void {
    this.#tensor.dispose();
  }
}
