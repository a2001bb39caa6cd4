// Describes the parts of a transformers.js model and tokenizer that the adapter uses, and derives sampler options from
// them.

import { type Diagnostic, invalid, LogitwiseError } from "../errors.js";
import type { SamplerOptions } from "../request.js";
import type { Sampler } from "../sampler.js";
import { Vocabulary } from "../vocabulary.js";

/** A model with its tokenizer. A text-generation pipeline is one. */
export interface Host {
  model: object;
  tokenizer: object;
  /** The processor of a model that takes images or audio. */
  processor?: object | null | undefined;
}

export interface AdapterOptions
  extends Pick<SamplerOptions, "dialect" | "limits" | "requestId" | "grammars" | "constraint" | "processors"> {
  /** Is called for each setting that does nothing. The default is `console.warn`. */
  onWarning?: ((warning: Diagnostic) => void) | undefined;
}

export const ADAPTER_OPTIONS = [
  "dialect",
  "limits",
  "requestId",
  "grammars",
  "constraint",
  "processors",
  "onWarning",
] as const;

export interface OrtTensor {
  gpuBuffer: object;
  getData(): Promise<Float32Array>;
}

interface Metadata {
  name: string;
  type: string;
  shape: Array<number | string>;
}

/** An onnxruntime session, with the `config` that transformers.js adds. */
export interface OrtSession {
  config?: { device?: string };
  inputNames: string[];
  outputNames: string[];
  inputMetadata: Metadata[];
  outputMetadata: Metadata[];
  run(feeds: Record<string, OrtTensor>, ...rest: unknown[]): Promise<unknown>;
}

export interface HostTensor {
  dims: number[];
  type: string;
  data: Float32Array;
  location: string;
  ort_tensor: OrtTensor;
  dispose(): void;
}

export interface ModelInputs {
  input_ids?: HostTensor;
  attention_mask: HostTensor;
  position_ids?: HostTensor;
  decoder_input_ids?: HostTensor;
  decoder_attention_mask?: HostTensor;
  encoder_outputs?: HostTensor;
  past_key_values?: Record<string, HostTensor>;
}

export interface Model {
  config: Record<string, unknown> & { is_encoder_decoder?: boolean; text_config?: Record<string, unknown> };
  generation_config?: Record<string, unknown> | null;
  sessions?: Record<string, OrtSession>;
  forward(inputs: ModelInputs): Promise<Record<string, HostTensor>>;
  prepare_inputs_for_generation(ids: unknown, inputs: ModelInputs, config: unknown): ModelInputs;
  _update_model_kwargs_for_generation(step: object): ModelInputs;
  _prepare_encoder_decoder_kwargs_for_generation(call: object): Promise<ModelInputs>;
  main_input_name?: string;
  get_rope_index?(ids: HostTensor, imageGrids: unknown): [HostTensor];
  _encode_input(session: string, inputs: object, output: string): Promise<HostTensor>;
  encode_image(inputs: object): Promise<HostTensor>;
  encode_audio(inputs: object): Promise<HostTensor>;
  /** Gemma 3n and 4 encode an image with this. */
  _encode_vision?(inputs: object): Promise<{ image_features: HostTensor }>;
}

export interface Tokenizer {
  _tokenizerJSON?: { added_tokens?: Array<{ content: string; special?: boolean }> };
  _tokenizerConfig?: object;
  bos_token_id?: number | null;
  unk_token_id?: number | null;
  pad_token_id?: number | null;
  eos_token_id?: number | null;
  encode(text: string, options: { add_special_tokens: boolean }): number[];
  /** One template, or several by name. */
  chat_template?: string | Record<string, string> | null;
}

export function partsOf(host: Host): { model: Model; tokenizer: Tokenizer } {
  const { model, tokenizer } = (host ?? {}) as { model?: Model; tokenizer?: Tokenizer };
  if (typeof model?.forward !== "function") throw invalid("model", "a transformers.js model", model);
  if (!tokenizer?._tokenizerJSON) throw invalid("tokenizer", "a transformers.js tokenizer", tokenizer);
  return { model, tokenizer };
}

const vocabularyByTokenizer = new WeakMap<object, Vocabulary>();

/** The tokenizer's vocabulary, for `Grammars.load`. It is made once and shared, so do not free it. */
export function vocabularyOf(tokenizer: object): Vocabulary {
  const { _tokenizerJSON: json } = (tokenizer ?? {}) as Tokenizer;
  if (!json) throw invalid("tokenizer", "a transformers.js tokenizer", tokenizer);
  const vocabulary = vocabularyByTokenizer.get(tokenizer) ?? Vocabulary.fromTokenizerJson(json);
  vocabularyByTokenizer.set(tokenizer, vocabulary);
  return vocabulary;
}

/** Looks `key` up in the generation config, then the text model's config, then the model's config. */
export function configured(model: Model, key: string): unknown {
  return model.generation_config?.[key] ?? model.config.text_config?.[key] ?? model.config[key];
}

/** The token that the decoder begins with, if the model has an encoder too. */
export function decoderStart(model: Model): number | undefined {
  if (!model.config.is_encoder_decoder) return undefined;
  if ((model.main_input_name ?? "input_ids") !== "input_ids") {
    const message = `a session gives a model text, but this one takes ${model.main_input_name}; use logitsProcessor with it`;
    throw new LogitwiseError("unsupported", message, { field: "model" });
  }
  return Number(configured(model, "decoder_start_token_id") ?? configured(model, "bos_token_id"));
}

/** transformers.js reads these keys of a generation config itself. */
const WHISPER_KEYS = [
  "alignment_heads",
  "forced_decoder_ids",
  "is_multilingual",
  "lang_to_id",
  "max_initial_timestamp_index",
  "no_timestamps_token_id",
  "prev_sot_token_id",
  "return_timestamps",
  "task_to_id",
];

const CONTEXT_KEYS = ["max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_context_length"];

/** How many tokens the model can attend to, if its config says. */
export function contextLength(model: Model): number | undefined {
  return CONTEXT_KEYS.map((key) => configured(model, key)).find((length) => typeof length === "number");
}

/** A session's bound on a prompt and its reply. T5 has none, because its positions are relative. */
export function hardContext(model: Model): number | undefined {
  const isRelative = model.config.is_encoder_decoder && !configured(model, "max_position_embeddings");
  return isRelative ? undefined : contextLength(model);
}

/** Builds a sampler's options for this model, except for the prompt and `vocabSize`. */
export function samplerOptions(host: Host, given: AdapterOptions): Omit<SamplerOptions, "vocabSize"> {
  const { model, tokenizer } = partsOf(host);
  const { dialect, limits, requestId, grammars, constraint, processors } = given;
  const config = model.generation_config ?? {};
  const hasLimit = config.max_new_tokens != null || config.max_length != null;
  const defaults = {
    ...Object.fromEntries(Object.entries(config).filter(([key]) => !WHISPER_KEYS.includes(key))),
    dialect: "huggingface",
    eos_token_id: configured(model, "eos_token_id") ?? tokenizer.eos_token_id,
    // Without any limit, a model that never ends would run past its context.
    ...(hasLimit ? {} : { max_length: contextLength(model) }),
  };
  return {
    dialect,
    limits,
    requestId,
    grammars,
    constraint,
    processors,
    defaults,
    vocabulary: vocabularyOf(tokenizer),
  };
}

/** Throws if a new sampler's prompt has left it no room for a token. */
export function checkRoom(sampler: Sampler): void {
  if (sampler.finishReason === null) return;
  const { max_length, max_new_tokens, max_total_tokens } = sampler.params;
  if (max_new_tokens === 0) return;
  const { length } = sampler.prompt;
  const bound =
    max_total_tokens !== null && max_total_tokens <= length
      ? `prompt and output together are limited to ${max_total_tokens}`
      : `max_length is ${max_length}; give max_new_tokens`;
  throw new LogitwiseError("limit_exceeded", `prompt has ${length} tokens, but ${bound}`, { field: "prompt" });
}

export function report(warnings: Diagnostic[], { onWarning }: AdapterOptions): void {
  for (const warning of warnings) {
    if (onWarning) onWarning(warning);
    else console.warn(`logitwise: ${warning.message}`);
  }
}
