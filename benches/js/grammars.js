// Times JSON as recursive GBNF against JSON by schema, on the tokenizer in the folder that is named.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AutoTokenizer } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Grammars } from "../../tests/js/node_modules/logitwise/dist/grammar.js";
import { init, Sampler, Vocabulary } from "../../tests/js/node_modules/logitwise/dist/index.js";

const [folder = "", gbnf = new URL("../../fixtures/json.gbnf", import.meta.url)] = process.argv.slice(2);
const ANSWER =
  '{"name": "Ada Lovelace", "born": 1815, "known_for": ["the first published program", "notes on the Analytical Engine"]}';

await init();
const vocabulary = Vocabulary.fromTokenizerJson(readFileSync(join(folder, "tokenizer.json")));
const tokens = (await AutoTokenizer.from_pretrained(folder)).encode(ANSWER, { add_special_tokens: false });
const options = { vocabSize: vocabulary.size, grammars: await Grammars.load(vocabulary) };
const row = new Float32Array(
  new Uint8Array(readFileSync(new URL("../../fixtures/rows.f32", import.meta.url))).buffer,
).subarray(0, vocabulary.size);

/** The mean step along the answer, in µs. @param {object} grammar */
function along(grammar) {
  const sampler = new Sampler({ ...grammar, top_k: 40, eos_token_id: 2, seed: 1 }, options);
  let total = 0;
  for (const token of tokens) {
    const start = performance.now();
    sampler.sample(row);
    total += performance.now() - start;
    sampler.rollback(1);
    sampler.accept(token);
  }
  sampler.free();
  return (1000 * total) / tokens.length;
}

const [bySchema = 0, byGbnf = 0] = [{ json_schema: {} }, { ebnf: readFileSync(gbnf, "utf8") }].map(
  (grammar) => Array.from({ length: 31 }, () => along(grammar)).sort((a, b) => a - b)[15],
);
console.log("| `json_schema: {}` | JSON as recursive GBNF | Ratio |\n|---|---|---|");
console.log(`| ${bySchema.toFixed(0)} | ${byGbnf.toFixed(0)} | ${(byGbnf / bySchema).toFixed(2)} |`);
