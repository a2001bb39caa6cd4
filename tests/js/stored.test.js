// Requests, canonical parameters and saved states that earlier releases recorded give their tokens.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BeamSearch, init, Sampler, Vocabulary, validateParams } from "logitwise";
import { Grammars } from "logitwise/grammar";
import { ROOT } from "./support/browser.js";

const expected = (name) => JSON.parse(readFileSync(join(ROOT, "tests/expected", name), "utf8"));
await init();

// The vocabulary and the model of tests/suite/stored_runs.rs.
const WORDS = ["</s>", "<end>", "<think>", "</think>", "true", '":', '", "', "ab", "é", "12", " the", "\n\n"];
const TOKENS = [...Array.from({ length: 256 }, (_, byte) => Uint8Array.of(byte)), ...WORDS];

function model(salt, output) {
  const context = (output.at(-1) ?? -1) + 1 + 300 * (output.length + 100 * salt);
  return TOKENS.map((_, id) => {
    const mixed = Math.imul(id + 300 * context, 0x9e3779b1);
    const isFavoured = id > 256 || (id >= 97 && id < 105) || [34, 44, 93, 125].includes(id);
    return (Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) >>> 24) / 64 + (isFavoured ? 4 : 0);
  });
}

test("each run gives its tokens and text, also where a default has changed", async () => {
  const vocabulary = Vocabulary.fromTokens(TOKENS, { special: [256, 257] });
  const grammars = await Grammars.load(vocabulary);
  const rows = (salt, ...outputs) => new Float32Array(outputs.flatMap((output) => model(salt, output)));
  for (const { params, prompt, drafts, result, saved, withoutEngine } of [
    ...expected("runs.json"),
    ...expected("changed-defaults.json"),
  ]) {
    const options = { vocabSize: TOKENS.length, prompt, ...(withoutEngine ? { vocabulary } : { grammars }) };
    if (validateParams(params).params.num_beams > 1) {
      const beams = new BeamSearch(params, options);
      while (!beams.done) beams.step(rows(0, ...beams.running));
      assert.deepEqual([beams.results()[0].tokens, beams.results()[0].text], result, params);
      continue;
    }
    const restored = saved ? [Sampler.restore(saved, options)] : [];
    for (const sampler of [Sampler.choices(params, options).at(-1), ...restored]) {
      while (sampler.finishReason === null && sampler.output.length < 40) {
        const { output } = sampler;
        if (drafts) {
          const draftProbabilities = sampler.probabilities(rows(1, output));
          const { token } = sampler.fork().sample(rows(1, output));
          sampler.verify([token], rows(0, output, [...output, token]), { draftProbabilities });
        } else sampler.sample(rows(0, output));
      }
      assert.deepEqual([sampler.output, sampler.text], result, params);
    }
  }
});
