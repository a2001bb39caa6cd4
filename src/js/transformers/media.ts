// Takes images and audio through a model's own processor and encoders, and puts their features in their tokens' place.

import { cat, RawImage } from "@huggingface/transformers";
import { LogitwiseError, messageOf } from "../errors.js";
import { type Host, type HostTensor, type Model, partsOf } from "./host.js";
import { type MediaKind, type MediaSource, partFault } from "./media-parts.js";
import { int64 } from "./tensors.js";

const ENCODERS = { image: "vision_encoder", audio: "audio_encoder" };

/** One image or sound, after the processor. */
export interface Medium {
  source: MediaSource & { data: Uint8Array };
  /** The text that takes the place of the template's placeholder. */
  expansion: string;
  /** The token in that text that stands for a row of features, and how often it comes. */
  token: number;
  count: number;
  /** The encoder's inputs. The large ones are dropped once it has run. */
  inputs: Record<string, HostTensor | undefined>;
  features?: HostTensor | undefined;
}

export function takes(model: Model, kind: MediaKind): boolean {
  return Boolean(model.sessions?.embed_tokens && model.sessions[ENCODERS[kind]]);
}

function isSame(a: Medium["source"], b: Medium["source"]): boolean {
  const hasSameShape = a.kind === b.kind && `${a.shape}` === `${b.shape}` && a.data.length === b.data.length;
  return hasSameShape && a.data.every((byte, at) => byte === b.data[at]);
}

function decoded({ kind, data, shape }: Medium["source"]): Float32Array | RawImage | Promise<RawImage> {
  if (kind === "audio") return new Float32Array(data.buffer);
  return shape ? new RawImage(data.slice(), ...shape) : RawImage.fromBlob(new Blob([data as BlobPart]));
}

/** Runs the processor on one part. Returns the encoder's inputs, and the text that it would have tokenized. */
async function process(
  host: Host,
  source: Medium["source"],
  placeholder: string,
): Promise<Pick<Medium, "expansion" | "inputs">> {
  let expansion = "";
  const tokenizer = new Proxy(host.tokenizer, {
    apply(_, __, [text]) {
      expansion = [text].flat()[0];
      return {};
    },
  });
  const processor = Object.create(host.processor as object, { tokenizer: { value: tokenizer } });
  const content = await decoded(source);
  const beforeAudio = source.kind === "audio" && processor.image_processor ? [null] : [];
  // Some processors take the image first, and fail at once on a text in its place.
  const inputs = await processor
    ._call(placeholder, ...beforeAudio, content)
    .catch((first: unknown) => processor._call(content, placeholder).catch(() => Promise.reject(first)));
  return { expansion, inputs };
}

/** The medium for `source`: one of `known` if that has the same content, or else a new one. */
export async function mediumOf(host: Host, given: MediaSource, placeholder: string, known: Medium[]): Promise<Medium> {
  const data = given.data instanceof Blob ? new Uint8Array(await given.data.arrayBuffer()) : given.data;
  const source = { ...given, data };
  const found = known.find((medium) => isSame(medium.source, source));
  if (found) return found;
  const processed = await process(host, source, placeholder).catch((cause) => {
    throw partFault(source.message, `${source.kind} data that the processor cannot read: ${messageOf(cause)}`, cause);
  });
  const counts = new Map<number, number>();
  for (const id of partsOf(host).tokenizer.encode(processed.expansion, { add_special_tokens: false }))
    counts.set(id, (counts.get(id) ?? 0) + 1);
  const [[token, count] = [0, 0]] = [...counts].sort((a, b) => b[1] - a[1]);
  return { source, ...processed, token, count };
}

async function featuresOf(model: Model, medium: Medium): Promise<HostTensor> {
  if (medium.features) return medium.features;
  const { source, inputs, count } = medium;
  let features: HostTensor;
  if (source.kind === "audio") features = await model.encode_audio(inputs);
  else
    features = model._encode_vision
      ? (await model._encode_vision(inputs)).image_features
      : await model.encode_image(inputs);
  const rows = features.data.length / (features.dims.at(-1) as number);
  if (rows !== count) throw partFault(source.message, `${source.kind} data with ${rows} features for ${count} tokens`);
  medium.features = features;
  medium.inputs = { image_grid_thw: inputs.image_grid_thw };
  return features;
}

/** The media of one prompt, in their places. */
export class PromptMedia {
  /** Each medium, with the positions of its tokens. */
  readonly placed: Array<{ medium: Medium; positions: number[] }> = [];
  /** Qwen gives each token three positions: in time, and in the height and the width of an image. */
  readonly #positions: number[][] | undefined;

  constructor(
    private readonly model: Model,
    ids: number[],
    media: Medium[],
  ) {
    let at = 0;
    for (const medium of media) {
      const positions: number[] = [];
      for (; positions.length < medium.count && at < ids.length; at++) if (ids[at] === medium.token) positions.push(at);
      this.placed.push({ medium, positions });
    }
    const tokens = new Set(media.map((medium) => medium.token));
    if (ids.filter((id) => tokens.has(id)).length !== media.reduce((sum, medium) => sum + medium.count, 0)) {
      const message = "prompt has other tokens for its images or audio than the processor has written";
      throw new LogitwiseError("unsupported", message, { field: "prompt" });
    }
    const grids = media.flatMap((medium) => medium.inputs.image_grid_thw ?? []);
    if (model.get_rope_index && grids.length > 0) {
      const [positions] = model.get_rope_index(int64(ids, [1, ids.length]), cat(grids, 0));
      const all = Array.from(positions.data, Number);
      this.#positions = [0, 1, 2].map((axis) => all.slice(axis * ids.length, (axis + 1) * ids.length));
    }
  }

  /** The first position at which this prompt or `next` has a medium that the other has not. */
  firstChange(next: PromptMedia): number | undefined {
    for (let index = 0; index < Math.max(this.placed.length, next.placed.length); index++) {
      const [own, other] = [this, next].map(({ placed }) => placed[index]);
      const starts = [own, other].map((one) => one?.positions[0] ?? Number.POSITIVE_INFINITY);
      if (own?.medium !== other?.medium || starts[0] !== starts[1]) return Math.min(...starts);
    }
    return undefined;
  }

  /** The position of the token at `index` on one of the three axes. */
  position(axis: number, index: number): number {
    const known = this.#positions?.[axis];
    // A prompt ends in text, whose positions are equal on all axes.
    return known ? (known[index] ?? (known.at(-1) as number) + 1 + index - known.length) : index;
  }

  /** The embeddings of `ids`, which begin at `start`, or nothing if none of them stands for a feature. */
  async embeddings(input_ids: HostTensor, start: number): Promise<object | undefined> {
    const end = start + (input_ids.dims[1] as number);
    const inPass = this.placed.filter(({ positions }) => positions.some((at) => at >= start && at < end));
    if (inPass.length === 0) return undefined;
    const embed = (output: string) => this.model._encode_input("embed_tokens", { input_ids }, output);
    const inputs_embeds = await embed("inputs_embeds");
    const width = inputs_embeds.dims.at(-1) as number;
    for (const { medium, positions } of inPass) {
      const { data } = await featuresOf(this.model, medium);
      for (const [row, at] of positions.entries()) {
        if (at >= start && at < end)
          inputs_embeds.data.set(data.subarray(row * width, (row + 1) * width), (at - start) * width);
      }
    }
    const hasLayerInputs = this.model.sessions?.embed_tokens?.outputNames.includes("per_layer_inputs");
    return { inputs_embeds, ...(hasLayerInputs && { per_layer_inputs: await embed("per_layer_inputs") }) };
  }
}
