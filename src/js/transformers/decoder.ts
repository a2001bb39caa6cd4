// Runs a decoder-only model step by step, and owns every tensor that this makes.

import { Tensor } from "@huggingface/transformers";
import type { Dtype, Logits } from "../arguments.js";
import type { GpuLogits } from "../gpu-logits.js";
import type { Sampler, Step } from "../sampler.js";
import type { HostTensor, Model, ModelInputs } from "./host.js";
import { type DeviceBuffers, runtimeGpu } from "./webgpu.js";

function int64(values: readonly number[], dims: number[]): HostTensor {
  return new Tensor("int64", BigInt64Array.from(values, BigInt), dims) as HostTensor;
}

function ones(rows: number, length: number): unknown {
  return new Tensor("int64", new BigInt64Array(rows * length).fill(1n), [rows, length]);
}

/** For each `start`, the `length` values from there, end to end. */
async function gathered(tensor: HostTensor, starts: number[], length: number): Promise<Float32Array> {
  const data = tensor.location === "gpu-buffer" ? await tensor.ort_tensor.getData() : tensor.data;
  const result = new (data.constructor as Float32ArrayConstructor)(starts.length * length);
  for (const [index, start] of starts.entries()) result.set(data.subarray(start, start + length), index * length);
  return result;
}

/** Each of `parents`' parts of a tensor. A sequence may own several of its first axis, as in Bloom. */
async function reordered(tensor: HostTensor, sequences: number, parents: number[]): Promise<HostTensor> {
  const [first = sequences, ...rest] = tensor.dims;
  const size = rest.reduce((product, extent) => product * extent, first / sequences);
  const starts = parents.map((parent) => parent * size);
  const dims = [(first / sequences) * parents.length, ...rest];
  return new Tensor(tensor.type, await gathered(tensor, starts, size), dims) as HostTensor;
}

export class Decoder {
  readonly #model: Model;
  #inputs: ModelInputs;
  #outputs: Record<string, HostTensor> = {};
  #length: number;
  #vocabSize: number | undefined;
  readonly buffers: DeviceBuffers | undefined;

  /** With `buffers`, which it then owns, there is one sequence, whose logits stay on the device. */
  constructor(model: Model, prompt: number[], buffers: DeviceBuffers | undefined) {
    this.#model = model;
    this.buffers = buffers;
    this.#length = prompt.length;
    this.#inputs = { input_ids: int64(prompt, [1, prompt.length]), attention_mask: ones(1, prompt.length) };
  }

  get #logits(): HostTensor {
    return this.#outputs.logits as HostTensor;
  }

  get vocabSize(): number {
    return this.#logits.dims.at(-1) as number;
  }

  get dtype(): Dtype {
    return this.#logits.type === "float16" ? "f16" : "f32";
  }

  /** Where each sequence's last row starts, in elements. */
  get #rowStarts(): number[] {
    const [sequences = 1, positions = 1] = this.#logits.dims;
    return Array.from({ length: sequences }, (_, sequence) => ((sequence + 1) * positions - 1) * this.vocabSize);
  }

  async forward(): Promise<void> {
    const inputs = this.#model.prepare_inputs_for_generation(null, this.#inputs, {});
    const pass = () => this.#model.forward(inputs);
    this.#outputs = await (this.buffers?.keepingLogits(inputs.input_ids, this.#vocabSize, pass) ?? pass());
    this.#vocabSize = this.vocabSize;
  }

  /** The last row of each sequence, end to end. */
  rows(): Promise<Logits> {
    return gathered(this.#logits, this.#rowStarts, this.vocabSize);
  }

  get isOnDevice(): boolean {
    return this.#logits.location === "gpu-buffer";
  }

  /** The last row of the only sequence, while `isOnDevice`. */
  logitsOnDevice(): GpuLogits {
    const [start = 0] = this.#rowStarts;
    return { buffer: this.#logits.ort_tensor.gpuBuffer as GPUBuffer, offset: start * (this.dtype === "f16" ? 2 : 4) };
  }

  /** Takes a step of the only sequence, where its logits are. */
  async sample(sampler: Sampler): Promise<Step> {
    if (this.isOnDevice) return (await runtimeGpu()).sample(sampler, this.logitsOnDevice());
    return sampler.sample(this.#logits.data.subarray(this.#rowStarts[0]));
  }

  /** Prepares the next `forward` on the token that a run has written to `buffers.ids`. */
  async advanceOnDevice(buffers: DeviceBuffers): Promise<void> {
    await this.advance([0]);
    this.#inputs.input_ids = buffers.inputIds;
  }

  /** Prepares the next `forward`: sequence `i` becomes sequence `parents[i]` followed by `tokens[i]`. */
  async advance(tokens: number[], parents: number[] = [0]): Promise<void> {
    const [outputs, sequences] = [this.#outputs, this.#logits.dims[0] as number];
    const generated_input_ids = tokens.map((token) => [BigInt(token)]);
    const outdated = Object.values(this.#inputs.past_key_values ?? {});
    this.#inputs = this.#model._update_model_kwargs_for_generation({
      generated_input_ids,
      outputs,
      model_inputs: this.#inputs,
    });
    this.#inputs.attention_mask = ones(tokens.length, ++this.#length);
    const cache = this.#inputs.past_key_values ?? {};
    this.#disposeOutputs(Object.values(cache));
    for (const tensor of outdated) if (!Object.values(cache).includes(tensor)) tensor.dispose();
    if (parents.length === sequences && parents.every((parent, index) => parent === index)) return;
    for (const [name, tensor] of Object.entries(cache)) {
      cache[name] = await reordered(tensor, sequences, parents);
      tensor.dispose();
    }
    const { rope_deltas } = this.#inputs;
    if (rope_deltas) this.#inputs.rope_deltas = await reordered(rope_deltas, sequences, parents);
  }

  #disposeOutputs(kept: HostTensor[]): void {
    for (const tensor of Object.values(this.#outputs)) if (!kept.includes(tensor)) tensor.dispose();
    this.#outputs = {};
  }

  dispose(): void {
    const cached = Object.values(this.#inputs.past_key_values ?? {});
    this.#disposeOutputs(cached);
    for (const tensor of cached) tensor.dispose();
    delete this.#inputs.past_key_values;
    this.buffers?.dispose();
  }
}
