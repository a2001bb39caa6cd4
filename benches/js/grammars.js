// Times JSON as recursive GBNF against JSON by schema, and a quote against a free string, on the tokenizer in the folder that is named.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { AutoTokenizer } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Grammars } from "../../tests/js/node_modules/logitwise/dist/grammar.js";
import { init, Sampler, Vocabulary } from "../../tests/js/node_modules/logitwise/dist/index.js";

const [folder = "", gbnf = new URL("../../fixtures/json.gbnf", import.meta.url)] = process.argv.slice(2);
const ANSWER =
  '{"name": "Ada Lovelace", "born": 1815, "known_for": ["the first published program", "notes on the Analytical Engine"]}';

await init();
const vocabulary = Vocabulary.fromTokenizerJson(readFileSync(join(folder, "tokenizer.json")));
const tokenizer = await AutoTokenizer.from_pretrained(folder);
const options = { vocabSize: vocabulary.size, grammars: await Grammars.load(vocabulary) };
const row = new Float32Array(
  new Uint8Array(readFileSync(new URL("../../fixtures/rows.f32", import.meta.url))).buffer,
).subarray(0, vocabulary.size);

/** The time of each step along the answer, in µs. @param {object} grammar */
function along(grammar, answer = ANSWER) {
  const tokens = tokenizer.encode(answer, { add_special_tokens: false });
  const sampler = new Sampler({ ...grammar, top_k: 40, eos_token_id: 2, seed: 1 }, options);
  const times = [];
  for (const token of tokens) {
    const start = performance.now();
    sampler.sample(row);
    times.push(1000 * (performance.now() - start));
    sampler.rollback(1);
    sampler.accept(token);
  }
  sampler.free();
  return times;
}

const mean = (times) => times.reduce((sum, time) => sum + time) / times.length;
const middle = (times) => times.sort((a, b) => a - b)[times.length >> 1];
const median = (measure) => middle(Array.from({ length: 31 }, measure));
const [bySchema = 0, byGbnf = 0] = [{ json_schema: {} }, { ebnf: readFileSync(gbnf, "utf8") }].map((grammar) =>
  median(() => mean(along(grammar))),
);
console.log("| `json_schema: {}` | JSON as recursive GBNF | Ratio |\n|---|---|---|");
console.log(`| ${bySchema.toFixed(0)} | ${byGbnf.toFixed(0)} | ${(byGbnf / bySchema).toFixed(2)} |`);

// The manual serves as a long text of ordinary prose. Each round quotes another passage, so none is warm.
const docs = new URL("../../docs/", import.meta.url);
const pages = readdirSync(docs, { recursive: true })
  .filter((name) => name.endsWith(".md"))
  .sort();
const source = pages
  .map((name) => readFileSync(new URL(name, docs), "utf8"))
  .join("")
  .slice(0, 100_000);
const quoting = { json_schema: { type: "string", "x-quote": true }, quote_source: source };
const start = performance.now();
along(quoting, '"');
const compiling = performance.now() - start;
const passages = source.match(/(?<= )(?:[a-z]+ ){9}[a-z]+(?= )/g).map((passage) => JSON.stringify(passage));
console.log(`\nA source of ${source.length} characters compiles in ${compiling.toFixed(0)} ms.\n`);
console.log("| Step | In a free string | In a quote | Ratio |\n|---|---|---|---|");
for (const [name, summary] of Object.entries({ median: middle, mean, slowest: (times) => Math.max(...times) })) {
  const [free = 0, quoted = 0] = [{ json_schema: { type: "string" } }, quoting].map((grammar) =>
    median((_, round) => summary(along(grammar, passages[round]))),
  );
  console.log(`| ${name} | ${free.toFixed(0)} | ${quoted.toFixed(0)} | ${(quoted / free).toFixed(2)} |`);
}
