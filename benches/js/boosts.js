// Counts Whisper's errors on synthesised speech, with and without a boost for the rare names in it.
// Usage: boosts.js WHISPER_FOLDER SPEECH_FOLDER HALF BOOST...

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { init } from "../../tests/js/node_modules/logitwise/dist/index.js";
import { logitsProcessor } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";

const [folder, speech, half, ...boosts] = process.argv.slice(2);
const { names, [half]: sentences } = JSON.parse(readFileSync(new URL("../spoken-names.json", import.meta.url), "utf8"));
const pipe = await pipeline("automatic-speech-recognition", folder, { dtype: "fp32", local_files_only: true });
await init();

const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\d']+/gu) ?? [];
const NAMES = new Set(names.flatMap(wordsOf));

/**
 * The fewest edits that make `heard` of `said`, as errors on names and errors elsewhere. A word that is inserted
 * counts as a name's error if it is a name, as in WeNet's measure.
 */
function errorsOf(said, heard) {
  const plus = ([onNames, elsewhere], word) => (NAMES.has(word) ? [onNames + 1, elsewhere] : [onNames, elsewhere + 1]);
  let row = [[0, 0]];
  for (const word of heard) row.push(plus(row.at(-1), word));
  for (const word of said) {
    const next = [plus(row[0], word)];
    for (const [at, other] of heard.entries()) {
      const ways = [word === other ? row[at] : plus(row[at], word), plus(row[at + 1], word), plus(next[at], other)];
      next.push(ways.sort((a, b) => a[0] + a[1] - b[0] - b[1])[0]);
    }
    row = next;
  }
  return row.at(-1);
}

const said = sentences.flatMap(wordsOf);
const nameCount = said.filter((word) => NAMES.has(word)).length;
console.log(
  `| Boost | Errors on ${nameCount} names | Word error on ${said.length - nameCount} other words |\n|---|---|---|`,
);
for (const boost of [0, ...boosts.map(Number)]) {
  const processor = logitsProcessor(pipe, { boost_phrases: Object.fromEntries(names.map((name) => [name, boost])) });
  let [onNames, elsewhere] = [0, 0];
  for (const [index, sentence] of sentences.entries()) {
    const samples = new Float32Array(new Uint8Array(readFileSync(join(speech, `${half}-${index}.f32`))).buffer);
    const { text } = await pipe(samples, { ...processor, language: "en" });
    const errors = errorsOf(wordsOf(sentence), wordsOf(text));
    onNames += errors[0];
    elsewhere += errors[1];
  }
  console.log(`| ${boost} | ${onNames} | ${((100 * elsewhere) / (said.length - nameCount)).toFixed(1)}% |`);
}
