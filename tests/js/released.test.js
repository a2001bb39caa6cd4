// Holds the first release to its promises: its program compiles and runs, and its runs repeat.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BeamSearch, init, Sampler, Vocabulary, validateParams } from "logitwise";
import { Grammars } from "logitwise/grammar";
import { ROOT, TESTS } from "./support/browser.js";

const expected = (name) => JSON.parse(readFileSync(join(ROOT, "tests/expected", name), "utf8"));
await init();

test("its program compiles under tsc, and prints what it printed", () => {
  const outDir = join(TESTS, "node_modules/.released");
  const strict = ["--strict", "--exactOptionalPropertyTypes", "--module", "nodenext", "--target", "es2022"];
  const tsc = join(TESTS, "node_modules/.bin/tsc");
  execFileSync(tsc, [...strict, "--ignoreConfig", "--outDir", outDir, "released/program.ts"], {
    cwd: TESTS,
    stdio: "inherit",
  });
  const printed = execFileSync(process.execPath, ["--input-type=module"], {
    cwd: TESTS,
    input: readFileSync(join(outDir, "program.js")),
  });
  assert.deepEqual(JSON.parse(printed), expected("program.json"));
});

// The vocabulary and the model of tests/suite/released/runs.rs.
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

test("its requests and stored parameters give their tokens and text", async () => {
  const grammars = await Grammars.load(Vocabulary.fromTokens(TOKENS, { special: [256, 257] }));
  const rows = (salt, ...outputs) => new Float32Array(outputs.flatMap((output) => model(salt, output)));
  for (const { params, prompt, drafts, result } of expected("runs.json")) {
    const options = { vocabSize: TOKENS.length, grammars, prompt };
    if (validateParams(params).params.num_beams > 1) {
      const beams = new BeamSearch(params, options);
      while (!beams.done) beams.step(rows(0, ...beams.running));
      assert.deepEqual([beams.results()[0].tokens, beams.results()[0].text], result, params);
      continue;
    }
    const sampler = Sampler.choices(params, options).at(-1);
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
});
