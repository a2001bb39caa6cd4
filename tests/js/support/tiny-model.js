// Writes a tiny random Llama in the layout that transformers.js reads. It has the operators of a
// real export, with causal attention and rotary positions, so a wrong cache changes its tokens.

import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FLOAT, Graph, INT32, INT64 } from "./onnx.js";
import { TOKENIZER, TOKENS } from "./tiny-tokenizer.js";

const [LAYERS, HEADS, HEAD_SIZE, CONTEXT] = [2, 2, 16, 1024];
const HIDDEN = HEADS * HEAD_SIZE;
// Two more logits than tokens, as padding.
export const WIDTH = TOKENS.length + 2;

function llama({ keepsLastLogits, context }) {
  const graph = new Graph();
  const linear = (value, from, to, gain = 2) =>
    graph.apply("MatMul", [value, graph.weights([from, to], gain / from ** 0.5)]);
  const normalised = (value) =>
    graph.apply("SimplifiedLayerNormalization", [value, graph.floats([HIDDEN], () => 1)], { axis: -1, epsilon: 1e-5 });
  const angle = (at) => Math.floor(at / (HEAD_SIZE / 2)) * 100 ** (-(at % (HEAD_SIZE / 2)) / (HEAD_SIZE / 2));
  const rotations = [Math.cos, Math.sin].map((wave) => graph.floats([context, HEAD_SIZE / 2], (at) => wave(angle(at))));

  const ids = graph.input("input_ids", INT64, ["batch_size", "sequence_length"]);
  const mask = graph.input("attention_mask", INT64, ["batch_size", "total_sequence_length"]);
  const attended = graph.apply("ReduceSum", [mask, graph.integers([1])], { keepdims: 0 });
  const lengths = [
    graph.apply("Sub", [attended, graph.integers([1])]),
    graph.apply("Gather", [graph.apply("Shape", [mask]), graph.integers([1], [])]),
  ].map((length) => graph.apply("Cast", [length], { to: INT32 }));

  let hidden = graph.apply("Gather", [graph.weights([WIDTH, HIDDEN], 1), ids]);
  for (let layer = 0; layer < LAYERS; layer++) {
    const cache = (side, prefix, length) =>
      ["key", "value"].map((part) =>
        graph[side](`${prefix}.${layer}.${part}`, FLOAT, ["batch_size", 1, length, HEAD_SIZE]),
      );
    const packed = linear(normalised(hidden), HIDDEN, HIDDEN + 2 * HEAD_SIZE);
    const past = cache("input", "past_key_values", "past_sequence_length");
    const attention = graph.apply("GroupQueryAttention", [packed, "", "", ...past, ...lengths, ...rotations], {
      domain: "com.microsoft",
      output: [`attention${layer}`, ...cache("output", "present", "total_sequence_length")],
      num_heads: HEADS,
      kv_num_heads: 1,
      do_rotary: 1,
    });
    hidden = graph.apply("Add", [hidden, linear(attention, HIDDEN, HIDDEN)]);
    const gate = linear(normalised(hidden), HIDDEN, HIDDEN);
    hidden = graph.apply("Add", [
      hidden,
      linear(graph.apply("Mul", [gate, graph.apply("Sigmoid", [gate])]), HIDDEN, HIDDEN),
    ]);
  }
  if (keepsLastLogits) {
    const kept = graph.apply("Reshape", [graph.input("num_logits_to_keep", INT64, []), graph.integers([1])]);
    hidden = graph.apply("Slice", [hidden, graph.apply("Neg", [kept]), graph.integers([CONTEXT]), graph.integers([1])]);
  }
  // Bytes that are no whole character are unlikely, as in a real model.
  const bias = graph.floats([WIDTH], (id) => (/^[!-~ĠĊ]+$/.test(TOKENS[id] ?? "") ? 0 : -30));
  const logits = graph.output("logits", FLOAT, [
    "batch_size",
    keepsLastLogits ? "num_logits_to_keep" : "sequence_length",
    WIDTH,
  ]);
  graph.apply("Add", [linear(normalised(hidden), HIDDEN, WIDTH, 4), bias], { output: [logits] });
  return graph.encode();
}

/** With `keepsLastLogits`, the graph has the input `num_logits_to_keep`. */
export function writeTinyModel({ keepsLastLogits = false, context = CONTEXT, generation } = {}) {
  const config = {
    model_type: "llama",
    num_hidden_layers: LAYERS,
    num_attention_heads: HEADS,
    num_key_value_heads: 1,
    hidden_size: HIDDEN,
    max_position_embeddings: context,
  };
  return writeModel(config, { model: llama({ keepsLastLogits, context }) }, generation);
}

/** Writes a model with the tiny tokenizer to a new folder. */
export function writeModel(config, graphs, generation = {}) {
  const folder = mkdtempSync(join(tmpdir(), "logitwise-tiny-"));
  const files = {
    config: { vocab_size: WIDTH, max_position_embeddings: CONTEXT, ...config },
    // A penalty of the model's own shows whether anything applies it twice.
    generation_config: {
      eos_token_id: 1,
      pad_token_id: 0,
      repetition_penalty: 1.3,
      suppress_tokens: [0, WIDTH - 2, WIDTH - 1],
      ...generation,
    },
    tokenizer_config: {
      pad_token: "<pad>",
      eos_token: "</s>",
      chat_template:
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}bot:{% endif %}",
    },
    tokenizer: TOKENIZER,
  };
  for (const [name, json] of Object.entries(files)) writeFileSync(join(folder, `${name}.json`), JSON.stringify(json));
  mkdirSync(join(folder, "onnx"));
  for (const [name, graph] of Object.entries(graphs)) writeFileSync(join(folder, `onnx/${name}.onnx`), graph);
  return folder;
}
