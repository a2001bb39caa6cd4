// Tiny random models that take images or audio, under the architectures and the processors of real ones.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { FLOAT, Graph } from "./onnx.js";
import { embedder, HIDDEN, mixer } from "./pooling-models.js";
import { writeModel } from "./tiny-model.js";
import { TOKENIZER, TOKENS } from "./tiny-tokenizer.js";

/** Makes a row of features from each `size` numbers of the input. */
function encoder(input, rank, size, output) {
  const graph = new Graph();
  const values = graph.input(
    input,
    FLOAT,
    Array.from({ length: rank }, (_, axis) => `axis${axis}`),
  );
  const rows = graph.apply("Reshape", [values, graph.integers([-1, size])]);
  graph.apply("MatMul", [rows, graph.weights([size, HIDDEN], 0.2)], {
    output: [graph.output(output, FLOAT, ["rows", HIDDEN])],
  });
  return graph.encode();
}

/** The last ordinary tokens become `markers`, whose ids `configOf` is given. */
function write(markers, placeholder, configOf, graphs, files) {
  const ids = markers.map((_, index) => TOKENS.length - 1 - index);
  const folder = writeModel(
    configOf(...ids),
    { embed_tokens: embedder("inputs_embeds"), ...graphs },
    { suppress_tokens: [0, ...ids, TOKENS.length, TOKENS.length + 1] },
  );
  const isKept = (token) => !ids.includes(TOKENS.indexOf(token));
  const vocab = Object.fromEntries(TOKENS.map((token, id) => [markers[ids.indexOf(id)] ?? token, id]));
  const model = { ...TOKENIZER.model, vocab, merges: TOKENIZER.model.merges.filter((pair) => isKept(pair.join(""))) };
  const added_tokens = [
    ...TOKENIZER.added_tokens,
    ...markers.map((content, at) => ({ id: ids[at], content, special: true })),
  ];
  const part = `{% if part.type == "text" %}{{ part.text }}{% else %}${placeholder}{% endif %}`;
  const content = `{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}${part}{% endfor %}{% endif %}`;
  const chat_template = `{% for m in messages %}{{ m.role }}: ${content}</s>{% endfor %}{% if add_generation_prompt %}bot:{% endif %}`;
  const all = {
    tokenizer: { ...TOKENIZER, model, added_tokens },
    tokenizer_config: { eos_token: "</s>", chat_template },
    ...files,
  };
  for (const [name, json] of Object.entries(all)) writeFileSync(join(folder, `${name}.json`), JSON.stringify(json));
  return folder;
}

const PIXELS = {
  do_rescale: true,
  rescale_factor: 1 / 255,
  do_normalize: true,
  image_mean: [0.5, 0.5, 0.5],
  image_std: [0.5, 0.5, 0.5],
};
const text_config = {
  model_type: "llama",
  num_hidden_layers: 1,
  num_attention_heads: 1,
  num_key_value_heads: 1,
  hidden_size: HIDDEN,
};

/** Its processor takes the image before the text, and an image has more tokens than one pass takes. */
export function writeLlava() {
  const image = {
    ...PIXELS,
    image_processor_type: "CLIPImageProcessor",
    do_resize: true,
    size: { width: 48, height: 48 },
  };
  return write(
    ["<image>"],
    "<image>",
    (image_token_index) => ({ model_type: "llava", text_config, image_token_index }),
    { vision_encoder: encoder("pixel_values", 4, 12, "image_features"), decoder_model_merged: mixer() },
    {
      preprocessor_config: { ...image, processor_class: "LlavaProcessor" },
      processor_config: { image_token: "<image>", patch_size: 2, num_additional_image_tokens: 0 },
    },
  );
}

/** It has three positions for each token, and a cache that cannot be cut. */
export function writeQwenVision() {
  const sizes = { patch_size: 2, merge_size: 2, temporal_patch_size: 1, min_pixels: 16, max_pixels: 1024 };
  const graph = new Graph();
  const patches = graph.input("pixel_values", FLOAT, ["patches", 12]);
  graph.input("image_grid_thw", 7, ["images", 3]);
  const rows = graph.apply("Reshape", [patches, graph.integers([-1, 48])]);
  graph.apply("MatMul", [rows, graph.weights([48, HIDDEN], 0.2)], {
    output: [graph.output("image_features", FLOAT, ["rows", HIDDEN])],
  });
  return write(
    ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"],
    "<|vision_start|><|image_pad|><|vision_end|>",
    (vision_start_token_id, image_token_id) => ({
      model_type: "qwen3_5",
      text_config: { model_type: "qwen3_5_text", layer_types: ["full_attention", "linear_attention"] },
      vision_config: { spatial_merge_size: 2 },
      vision_start_token_id,
      image_token_id,
    }),
    { vision_encoder: graph.encode(), decoder_model_merged: mixer({ isQwen: true }) },
    {
      preprocessor_config: {
        ...PIXELS,
        ...sizes,
        do_resize: true,
        image_processor_type: "Qwen2VLImageProcessor",
        processor_class: "Qwen2VLProcessor",
      },
    },
  );
}

/** One second of audio has 100 frames, and so 11 tokens. */
export function writeUltravox() {
  const graph = new Graph();
  const frames = graph.apply("Reshape", [graph.input("audio_values", FLOAT, [1, 80, "frames"]), graph.integers([-1])]);
  const used = graph.apply("Slice", [frames, graph.integers([0]), graph.integers([11 * 700])]);
  const rows = graph.apply("Reshape", [used, graph.integers([11, 700])]);
  graph.apply("MatMul", [rows, graph.weights([700, HIDDEN], 0.1)], {
    output: [graph.output("audio_features", FLOAT, [11, HIDDEN])],
  });
  const whisper = {
    feature_size: 80,
    hop_length: 160,
    n_fft: 400,
    n_samples: 16_000,
    nb_max_frames: 100,
    sampling_rate: 16_000,
  };
  return write(
    ["<|audio|>"],
    "<|audio|>",
    (ignore_index) => ({ model_type: "ultravox", text_config, ignore_index }),
    { audio_encoder: graph.encode(), decoder_model_merged: mixer() },
    {
      preprocessor_config: {
        ...whisper,
        feature_extractor_type: "WhisperFeatureExtractor",
        processor_class: "UltravoxProcessor",
      },
      processor_config: { audio_placeholder: "<|audio|>", encoder_ds_factor: 320, stack_factor: 5 },
    },
  );
}
