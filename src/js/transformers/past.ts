// Holds the tensors of a KV cache (`past_key_values`), and shares, truncates and reorders them.

import { Tensor } from "@huggingface/transformers";
import type { HostTensor } from "./host.js";
import { copyOnDevice } from "./webgpu.js";

/** Counts the `Past`s that hold each tensor. A forward pass never changes a tensor, so sharing is safe. */
const holders = new WeakMap<HostTensor, number>();

const product = (dims: number[]) => dims.reduce((size, extent) => size * extent, 1);

export async function dataOf(tensor: HostTensor): Promise<Float32Array> {
  return tensor.location === "gpu-buffer" ? await tensor.ort_tensor.getData() : tensor.data;
}

/** Builds a tensor of shape `dims` from the `length` elements at each of `starts`. */
export async function gathered(
  from: HostTensor,
  starts: number[],
  length: number,
  dims: number[],
): Promise<HostTensor> {
  const onDevice = from.location === "gpu-buffer" && (await copyOnDevice(from, starts, length, dims));
  if (onDevice) return onDevice;
  const data = await dataOf(from);
  const result = new (data.constructor as Float32ArrayConstructor)(starts.length * length);
  for (const [index, start] of starts.entries()) result.set(data.subarray(start, start + length), index * length);
  return new Tensor(from.type, result, dims) as HostTensor;
}

/** Gathers the sequences `parents` from a tensor. A sequence may own several rows of the first axis, as in Bloom. */
export function reordered(tensor: HostTensor, sequences: number, parents: number[]): Promise<HostTensor> {
  const [first = sequences, ...rest] = tensor.dims;
  const size = product(tensor.dims) / sequences;
  const starts = parents.map((parent) => parent * size);
  return gathered(tensor, starts, size, [(first / sequences) * parents.length, ...rest]);
}

export class Past {
  constructor(
    readonly tensors: Record<string, HostTensor>,
    /** Counts the cached tokens of each sequence. */
    readonly length: number,
    readonly sequences: number,
  ) {
    for (const tensor of Object.values(tensors)) holders.set(tensor, (holders.get(tensor) ?? 0) + 1);
  }

  /** Returns another reference to the same tensors, which must be released separately. */
  shared(): Past {
    return new Past(this.tensors, this.length, this.sequences);
  }

  release(): void {
    for (const tensor of Object.values(this.tensors)) {
      const left = (holders.get(tensor) ?? 1) - 1;
      holders.set(tensor, left);
      if (left === 0) tensor.dispose();
    }
  }

  async #mapped(
    length: number,
    sequences: number,
    map: (tensor: HostTensor, name: string) => Promise<HostTensor>,
  ): Promise<Past> {
    const tensors: Record<string, HostTensor> = {};
    for (const [name, tensor] of Object.entries(this.tensors)) tensors[name] = await map(tensor, name);
    return new Past(tensors, length, sequences);
  }

  /** Returns false if a tensor lacks an entry for each token, as a recurrent state or a sliding window does. */
  canBeCut(axes: Map<string, number>): boolean {
    return Object.entries(this.tensors).every(([name, { dims }]) => dims[axes.get(name) ?? -1] === this.length);
  }

  /** Copies the KV cache of the first `length` tokens. `axes` gives each tensor's sequence axis. */
  async cut(length: number, axes: Map<string, number>): Promise<Past> {
    if (length === this.length) return this.shared();
    return this.#mapped(length, this.sequences, (tensor, name) => {
      const { dims } = tensor;
      const axis = axes.get(name) as number;
      const runs = product(dims.slice(0, axis));
      const each = product(dims.slice(axis + 1));
      const starts = Array.from({ length: runs }, (_, run) => run * this.length * each);
      const shorter = dims.map((extent, at) => (at === axis ? length : extent));
      return gathered(tensor, starts, length * each, shorter);
    });
  }

  /** Reorders for beam search: sequence `i` of the result is sequence `parents[i]` of this cache. */
  async reordered(parents: number[]): Promise<Past> {
    const { sequences } = this;
    if (parents.length === sequences && parents.every((parent, index) => parent === index)) return this.shared();
    return this.#mapped(this.length, parents.length, (tensor) => reordered(tensor, sequences, parents));
  }
}
