// logitwise's side of run.py: cases in as JSON, and their distributions out as f32.

import { readFileSync } from "node:fs";
import { init, Sampler } from "logitwise";
import { loadRows } from "../fixtures/load.js";

await init();
const { rows, vocabSize } = loadRows();
for (const { params, row, prompt, output } of JSON.parse(readFileSync(0, "utf8"))) {
  const sampler = new Sampler(params, { vocabSize, prompt });
  for (const token of output) sampler.accept(token, rows[row].logits);
  process.stdout.write(new Uint8Array(sampler.probabilities(rows[row].logits).buffer));
  sampler.free();
}
