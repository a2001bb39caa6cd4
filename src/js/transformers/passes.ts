// Runs a model's forward passes on top of a KV cache, and hides the differences between model architectures.

import { DynamicCache } from "@huggingface/transformers";
import type { HostTensor, Model, ModelInputs } from "./host.js";
import { PromptMedia } from "./media.js";
import { Past, reordered } from "./past.js";
import { Rows } from "./rows.js";
import { int64, ones } from "./tensors.js";
import { DeviceBuffers } from "./webgpu.js";

/**
 * What the first guessed token and each further one add to a pass, in percent. docs/performance.md has the
 * measurements.
 */
const COSTS = { native: [10, 7], wasm: [62, 56] };

export class Passes {
  readonly #model: Model;
  /** The encoder's input, if the model has an encoder, and its output from the first pass on. */
  #source: number[] | undefined;
  #encoded: HostTensor | undefined;
  /** The images and the audio of the latest prompt. */
  media: PromptMedia;
  /** The buffers are undefined unless logits can stay on a WebGPU device. */
  readonly buffers: DeviceBuffers | undefined;
  /** Maps each KV tensor that has an entry for each token to its sequence axis. */
  readonly axes = new Map<string, number>();
  /** Whether some of the model's state has no sequence axis, and so cannot be truncated. */
  readonly isRecurrent: boolean;
  /** The length of a logits row is undefined until the first pass, unless the graph declares it. */
  vocabSize: number | undefined;
  /** The most tokens that one pass is given. A graph that returns a row for each token gets fewer. */
  readonly tokensPerPass: number;
  /** It is empty where logits stay on the GPU, which then runs ahead and guesses nothing. */
  readonly cost: number[];

  private constructor(model: Model, buffers: DeviceBuffers | undefined) {
    this.#model = model;
    this.buffers = buffers;
    this.media = new PromptMedia(model, [], []);
    const hasEncoder = model.config.is_encoder_decoder;
    const session = model.sessions?.decoder_model_merged ?? model.sessions?.model;
    const inputs = session?.inputMetadata?.filter(({ name }) => name.startsWith("past")) ?? [];
    for (const { name, shape } of hasEncoder ? [] : inputs) {
      const axis = shape.findIndex((extent, at) => at > 0 && /seq|past|len/i.test(String(extent)));
      if (name.startsWith("past_key_values")) this.axes.set(name, axis > 0 ? axis : shape.length - 2);
    }
    this.isRecurrent = this.axes.size < inputs.length;
    const logits = session?.outputMetadata?.find(({ name }) => name === "logits");
    const width = logits?.shape.at(-1);
    this.vocabSize = typeof width === "number" && width > 0 ? width : undefined;
    const returnsOneRow = session?.inputNames.includes("num_logits_to_keep") || logits?.shape[1] === 1;
    // The decoder behind an encoder is often exported to take one token after its cache.
    this.tokensPerPass = hasEncoder ? 1 : returnsOneRow ? 512 : 256;
    this.cost = buffers || hasEncoder ? [] : COSTS[session?.config?.device === "cpu" ? "native" : "wasm"];
  }

  static async of(model: Model): Promise<Passes> {
    return new Passes(model, model.config.is_encoder_decoder ? undefined : await DeviceBuffers.of(model));
  }

  /** Sets the encoder's input. Returns whether its output for that is there already. */
  setSource(source: number[]): boolean {
    if (this.#encoded && `${source}` === `${this.#source}`) return true;
    this.#encoded?.dispose();
    this.#encoded = undefined;
    this.#source = source;
    return false;
  }

  async #encode(source: number[]): Promise<HostTensor | undefined> {
    const { encoder_outputs } = await this.#model._prepare_encoder_decoder_kwargs_for_generation({
      model_inputs: { input_ids: int64(source, [1, source.length]), attention_mask: ones(1, source.length) },
      generation_config: { guidance_scale: null },
    });
    return encoder_outputs;
  }

  async #inputs(ids: HostTensor, past: Past | undefined, rows: number): Promise<ModelInputs> {
    const [sequences = 1, length = 1] = ids.dims;
    const start = past?.length ?? 0;
    const mask = ones(sequences, start + length);
    if (this.#source) this.#encoded ??= await this.#encode(this.#source);
    const encoded = this.#encoded;
    const shared = {
      num_logits_to_keep: int64([rows], []),
      ...(past ? { past_key_values: new DynamicCache(past.tensors) } : {}),
    };
    if (encoded) {
      return {
        ...shared,
        decoder_input_ids: ids,
        decoder_attention_mask: mask,
        encoder_outputs: sequences === 1 ? encoded : await reordered(encoded, 1, Array(sequences).fill(0)),
        attention_mask: ones(sequences, encoded.dims[1] as number),
      };
    }
    const inputs: ModelInputs = {
      ...shared,
      input_ids: ids,
      attention_mask: mask,
      ...(await this.media.embeddings(ids, start)),
    };
    // transformers.js would get Qwen's three positions wrong after a cache.
    if (this.#model.get_rope_index) {
      const positions = Array.from({ length: 3 * sequences * length }, (_, at) =>
        this.media.position(Math.floor(at / (sequences * length)), start + (at % length)),
      );
      inputs.position_ids = int64(positions, [3, sequences, length]);
    }
    return this.#model.prepare_inputs_for_generation(null, inputs, {});
  }

  /**
   * Runs one forward pass and asks for the last `rows` rows of logits. With `onDevice`, they stay on the GPU if they
   * can.
   */
  async run(ids: HostTensor, past: Past | undefined, rows: number, onDevice: boolean): Promise<[Past, Rows]> {
    const inputs = await this.#inputs(ids, past, rows);
    const pass = () => this.#model.forward(inputs);
    const outputs = await (onDevice && this.buffers ? this.buffers.keepingLogits(ids, this.vocabSize, pass) : pass());
    if (inputs.encoder_outputs !== this.#encoded) inputs.encoder_outputs?.dispose();

    const step = { outputs, generated_input_ids: [[0n]], model_inputs: {}, is_encoder_decoder: true };
    const tensors = { ...this.#model._update_model_kwargs_for_generation(step).past_key_values };
    // Only the first pass outputs the cross-attention cache, so it is carried over.
    for (const [name, tensor] of Object.entries(past?.tensors ?? {}))
      if (name.includes("encoder")) tensors[name] = tensor;
    const kept = new Set([outputs.logits, ...Object.values(tensors)]);
    for (const tensor of Object.values(outputs)) if (!kept.has(tensor)) tensor.dispose();
    const logits = new Rows(outputs.logits as HostTensor);
    this.vocabSize = logits.vocabSize;
    return [new Past(tensors, (past?.length ?? 0) + (ids.dims[1] as number), ids.dims[0] as number), logits];
  }

  dispose(): void {
    this.buffers?.dispose();
    this.#encoded?.dispose();
  }
}
