// Times forward passes over several tokens, each after a cut of the cache. Usage: pass-costs.js FOLDER [wasm].

import { readFileSync } from "node:fs";
import { join } from "node:path";

const [folder, backend] = process.argv.slice(2);
const modules = "../../tests/js/node_modules";
const ort = await import(
  backend ? `${modules}/onnxruntime-web/dist/ort.node.min.mjs` : `${modules}/onnxruntime-node/dist/index.js`
);
// A page gets threads only if it is cross-origin isolated, which few are.
if (backend) ort.env.wasm.numThreads = 1;
const { InferenceSession, Tensor } = ort.default ?? ort;
const file = join(folder, "onnx/model.onnx");
const session = await InferenceSession.create(backend ? readFileSync(file) : file);
const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
const CACHED = 200;
const shape = [1, config.num_key_value_heads, CACHED, config.hidden_size / config.num_attention_heads];
const past = new Float32Array(shape[1] * shape[2] * shape[3]).fill(0.1);
const ones = (length) => new Tensor("int64", new BigInt64Array(length).fill(1n), [1, length]);

const WIDTHS = [1, 2, 3, 4, 5, 8, 12, 16, 32];
const least = WIDTHS.map(() => Number.POSITIVE_INFINITY);
for (let round = 0; round < (backend ? 2 : 4); round++) {
  for (const [index, width] of WIDTHS.entries()) {
    const start = performance.now();
    const inputs = { input_ids: ones(width), attention_mask: ones(CACHED + width) };
    for (const name of session.inputNames.filter((name) => name.startsWith("past"))) {
      inputs[name] = new Tensor("float32", width > 1 ? past.slice() : past, shape);
    }
    await session.run(inputs);
    least[index] = Math.min(least[index], performance.now() - start);
  }
}
console.log(`One token takes ${least[0].toFixed(1)} ms.\n\n| Tokens in a pass | Time over one |\n|---|---|`);
for (const [index, width] of WIDTHS.entries()) console.log(`| ${width} | ${(least[index] / least[0]).toFixed(2)} |`);
