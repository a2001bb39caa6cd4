// Makes the tensors of whole numbers that a model takes.

import { Tensor } from "@huggingface/transformers";
import type { HostTensor } from "./host.js";

export function int64(values: readonly number[], dims: number[]): HostTensor {
  return new Tensor("int64", BigInt64Array.from(values, BigInt), dims) as HostTensor;
}

export function ones(rows: number, length: number): HostTensor {
  return new Tensor("int64", new BigInt64Array(rows * length).fill(1n), [rows, length]) as HostTensor;
}
