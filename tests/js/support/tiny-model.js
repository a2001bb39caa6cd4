// Writes a tiny random model in the layout that transformers.js reads. Its logits depend on the
// whole KV cache, so that a wrongly kept or reordered cache changes its tokens.

import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";

const { onnx } = createRequire(import.meta.url)(
  "../node_modules/onnxruntime-web/lib/onnxjs/ort-schema/protobuf/onnx.js",
);

const [FLOAT, INT64, HIDDEN] = [1, 7, 16];
const TOKENS = ["<pad>", "</s>", "Ġ", "Ċ", ...Array.from({ length: 94 }, (_, at) => String.fromCharCode(33 + at))];
// Two more logits than tokens, as padding.
const WIDTH = TOKENS.length + 2;

function graph() {
  const value = (name, elemType, dims) => {
    const dim = dims.map((size) => (typeof size === "string" ? { dimParam: size } : { dimValue: size }));
    return { name, type: { tensorType: { elemType, shape: { dim } } } };
  };
  const weights = (name, dims, scale) => {
    const floatData = Array.from({ length: dims[0] * dims[1] }, (_, at) => scale * Math.sin(at * at * 0.37 + dims[0]));
    return { name, dims, dataType: FLOAT, floatData };
  };
  const node = (opType, input, output, attribute = []) => ({ opType, input, output: [output], attribute });
  const cache = (prefix, length) =>
    ["key", "value"].map((part) => value(`${prefix}.0.${part}`, FLOAT, ["batch_size", 1, length, HIDDEN]));
  return {
    name: "tiny",
    input: [
      value("input_ids", INT64, ["batch_size", "length"]),
      value("attention_mask", INT64, ["batch_size", "total"]),
      ...cache("past_key_values", "past"),
    ],
    output: [value("logits", FLOAT, ["batch_size", "length", WIDTH]), ...cache("present", "total")],
    initializer: [
      weights("embeddings", [WIDTH, HIDDEN], 2),
      weights("head", [HIDDEN, WIDTH], 1.2),
      ...[1, 2].map((axis) => ({ name: `axis${axis}`, dims: [1], dataType: INT64, int64Data: [axis] })),
    ],
    node: [
      node("Gather", ["embeddings", "input_ids"], "embedded"),
      node("Unsqueeze", ["embedded", "axis1"], "entries"),
      ...["key", "value"].map((part) =>
        node("Concat", [`past_key_values.0.${part}`, "entries"], `present.0.${part}`, [
          { name: "axis", type: 2, i: 2 },
        ]),
      ),
      node("ReduceSum", ["present.0.key", "axis2"], "context", [{ name: "keepdims", type: 2, i: 0 }]),
      node("Add", ["embedded", "context"], "mixed"),
      node("Sin", ["mixed"], "hidden"),
      node("MatMul", ["hidden", "head"], "logits"),
    ],
  };
}

export function writeTinyModel() {
  const folder = mkdtempSync(join(tmpdir(), "logitwise-tiny-"));
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true };
  const files = {
    config: {
      model_type: "llama",
      num_hidden_layers: 1,
      num_attention_heads: 1,
      num_key_value_heads: 1,
      hidden_size: HIDDEN,
      vocab_size: WIDTH,
      max_position_embeddings: 512,
    },
    // A penalty of the model's own shows whether anything applies it twice.
    generation_config: {
      eos_token_id: 1,
      pad_token_id: 0,
      repetition_penalty: 1.3,
      suppress_tokens: [0, WIDTH - 2, WIDTH - 1],
    },
    tokenizer_config: {
      pad_token: "<pad>",
      eos_token: "</s>",
      chat_template: "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}bot:",
    },
    tokenizer: {
      added_tokens: TOKENS.slice(0, 2).map((content, id) => ({ id, content, special: true })),
      normalizer: null,
      pre_tokenizer: byteLevel,
      post_processor: null,
      decoder: byteLevel,
      model: { type: "BPE", vocab: Object.fromEntries(TOKENS.map((token, id) => [token, id])), merges: [] },
    },
  };
  for (const [name, json] of Object.entries(files)) writeFileSync(join(folder, `${name}.json`), JSON.stringify(json));
  mkdirSync(join(folder, "onnx"));
  const model = onnx.ModelProto.fromObject({ irVersion: 8, opsetImport: [{ version: 17 }], graph: graph() });
  writeFileSync(join(folder, "onnx/model.onnx"), onnx.ModelProto.encode(model).finish());
  return folder;
}
