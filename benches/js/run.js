// Runs steps.js in Node and in Chromium, on the rows that LOGITWISE_ROWS names or else the fixtures.

import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as transformers from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import * as logitwise from "../../tests/js/node_modules/logitwise/dist/index.js";
import { openWorkbench, ROOT } from "../../tests/js/support/browser.js";
import { growth, speed } from "./steps.js";

const file = process.env.LOGITWISE_ROWS ?? join(ROOT, "fixtures/rows.f32");
const logits = new Float32Array(new Uint8Array(readFileSync(file)).buffer);
console.log(
  `\n## Node ${process.version}: µs a step, copy included\n\n${await speed(logitwise, transformers, logits)}`,
);
console.log(`\n${await growth(logitwise, logits)}`);

const { page, close } = await openWorkbench({ "/rows": dirname(file) });
const inPage = async (/** @type {string} */ url) => {
  const modules = ["/benches/js/steps.js", "logitwise", "@huggingface/transformers"];
  const [steps, logitwise, transformers] = await Promise.all(modules.map((name) => import(name)));
  const runtime = "/tests/js/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify";
  transformers.env.backends.onnx.wasm.wasmPaths = { mjs: `${runtime}.mjs`, wasm: `${runtime}.wasm` };
  const logits = new Float32Array(await (await fetch(url)).arrayBuffer());
  const speed = await steps.speed(logitwise, transformers, logits);
  return `${speed}\n\n${await steps.agreement(logitwise, logits)}`;
};
const version = page.context().browser()?.version();
console.log(
  `\n## Chromium ${version}: µs a step, copy included\n\n${await page.evaluate(inPage, `/rows/${basename(file)}`).finally(close)}`,
);
