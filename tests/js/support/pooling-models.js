// Tiny random models with the cache layouts that differ from Llama's. In place of attention they
// add up their cache, which is enough for a wrong cache or position to change the tokens.

import { FLOAT, Graph, INT64 } from "./onnx.js";
import { WIDTH, writeModel } from "./tiny-model.js";

export const HIDDEN = 16;
const IDS = ["batch_size", "sequence_length"];
const BOOL = 9;

function sum(graph, value, axis) {
  return graph.apply("ReduceSum", [value, graph.integers([axis])], { keepdims: 0 });
}

/** The logits of the last position, from one vector for each sequence. */
function head(graph, pooled) {
  const hidden = graph.apply("Sin", [graph.apply("Reshape", [pooled, graph.integers([-1, 1, HIDDEN])])]);
  const output = [graph.output("logits", FLOAT, ["batch_size", 1, WIDTH])];
  graph.apply("MatMul", [hidden, graph.weights([HIDDEN, WIDTH], 1)], { output });
  return graph.encode();
}

/** Appends `entries` to the key and value caches called `name`, and returns the keys. */
function remember(graph, name, dims, entries) {
  const [keys] = ["key", "value"].map((part) => {
    const past = graph.input(`past_key_values.${name}.${part}`, FLOAT, dims("past_sequence_length"));
    const output = [graph.output(`present.${name}.${part}`, FLOAT, dims("total_sequence_length"))];
    return graph.apply("Concat", [past, entries], { axis: -2, output });
  });
  return keys;
}

const embed = (graph) =>
  graph.apply("Gather", [graph.weights([WIDTH, HIDDEN], 2), graph.input("input_ids", INT64, IDS)]);
const withHead = (graph, value) => graph.apply("Unsqueeze", [value, graph.integers([1])]);
const oneHead = (length) => ["batch_size", 1, length, HIDDEN];

/** Its heads are folded into the batch axis. */
export function writeBloom() {
  const graph = new Graph();
  const heads = graph.apply("Mul", [withHead(graph, embed(graph)), graph.weights([1, 2, 1, 1], 1)]);
  const folded = graph.apply("Reshape", [
    graph.apply("Flatten", [heads], { axis: 2 }),
    graph.integers([0, -1, HIDDEN]),
  ]);
  const keys = remember(graph, 0, (length) => ["batch_size x num_heads", length, HIDDEN], folded);
  const unfolded = graph.apply("Reshape", [sum(graph, keys, 1), graph.integers([-1, 2, HIDDEN])]);
  const config = { model_type: "bloom", n_layer: 1, n_head: 2, hidden_size: 2 * HIDDEN };
  return writeModel(config, { model: head(graph, sum(graph, unfolded, 1)) });
}

export function embedder(name) {
  const graph = new Graph();
  graph.apply("Identity", [embed(graph)], { output: [graph.output(name, FLOAT, [...IDS, HIDDEN])] });
  return graph.encode();
}

/** A decoder that takes embeddings. Qwen's has three positions for each token, and a recurrent state. */
export function mixer({ isQwen = false } = {}) {
  const graph = new Graph();
  const positions = graph.apply("Cast", [graph.input("position_ids", INT64, isQwen ? [3, ...IDS] : IDS)], {
    to: FLOAT,
  });
  const angles = graph.apply("Unsqueeze", [isQwen ? sum(graph, positions, 0) : positions, graph.integers([2])]);
  const embeddings = graph.input("inputs_embeds", FLOAT, [...IDS, HIDDEN]);
  // Positions for fewer sequences would otherwise be broadcast.
  const rows = graph.apply("Concat", [embeddings, angles], { axis: 2 });
  const entries = graph.apply("Cos", [graph.apply("MatMul", [rows, graph.weights([HIDDEN + 1, HIDDEN], 1)])]);
  const keys = remember(graph, 0, oneHead, withHead(graph, entries));
  const pooled = sum(graph, sum(graph, keys, 2), 1);
  if (!isQwen) return head(graph, pooled);
  const [state] = ["recurrent", "conv"].map((kind) => {
    const past = graph.input(`past_${kind}.1`, FLOAT, ["batch_size", HIDDEN]);
    const output = [graph.output(`present_${kind}.1`, FLOAT, ["batch_size", HIDDEN])];
    return graph.apply("Add", [past, sum(graph, embeddings, 1)], { output });
  });
  return head(graph, graph.apply("Add", [pooled, state]));
}

/** Its cache cannot be cut. */
export function writeQwen35() {
  const text_config = { model_type: "qwen3_5_text", layer_types: ["full_attention", "linear_attention"] };
  const config = {
    model_type: "qwen3_5",
    architectures: ["Qwen3_5ForConditionalGeneration"],
    text_config,
    vision_config: { spatial_merge_size: 2 },
  };
  return writeModel(config, { embed_tokens: embedder("inputs_embeds"), decoder_model_merged: mixer({ isQwen: true }) });
}

/** An encoder and a decoder, with four beams in its config, as bart-large-cnn has. */
export function writeBart() {
  const graph = new Graph();
  graph.input("use_cache_branch", BOOL, [1]);
  const encoded = graph.input("encoder_hidden_states", FLOAT, ["batch_size", "encoder_sequence_length", HIDDEN]);
  const keys = remember(graph, "0.decoder", oneHead, withHead(graph, embed(graph)));
  remember(graph, "0.encoder", oneHead, withHead(graph, encoded));
  const pooled = graph.apply("Add", [sum(graph, sum(graph, keys, 2), 1), sum(graph, encoded, 1)]);
  const sizes = { d_model: HIDDEN, decoder_layers: 1, decoder_attention_heads: 1, encoder_attention_heads: 1 };
  return writeModel(
    { model_type: "bart", is_encoder_decoder: true, ...sizes },
    { encoder_model: embedder("last_hidden_state"), decoder_model_merged: head(graph, pooled) },
    { decoder_start_token_id: 1, num_beams: 4, length_penalty: 2, early_stopping: true, max_length: 9 },
  );
}
