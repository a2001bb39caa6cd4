// The calls with which a caller's own loop does what `Session` does.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { init, Sampler, sampleBatch, Vocabulary } from "logitwise";
import { Grammars } from "logitwise/grammar";

await init();
const TOKENS = ["</s>", "<think>", "</think>", "a", "b", "\n", Uint8Array.of(0xc3), Uint8Array.of(0xa9)];
const vocabulary = Vocabulary.fromTokens(TOKENS, { special: [0] });
const options = { vocabSize: 8, grammars: await Grammars.load(vocabulary) };

test("masks are applied in each format, and forced text is whole characters", () => {
  const sampler = new Sampler({ regex: "aé(a|b)", eos_token_id: 0, think_first: false }, { ...options, dtype: "f16" });
  const [singles, halves, brains] = [new Float32Array(8), new Uint16Array(8), new Uint16Array(8)];
  sampler.applyMasks(singles);
  sampler.applyMasks(halves);
  sampler.applyMasks(brains, { dtype: "bf16" });
  assert.deepEqual(
    [sampler.mask(), singles[2], singles[3], halves[2], brains[2]],
    [Uint32Array.of(8), -Infinity, 0, 0xfc00, 0xff80],
  );
  assert.throws(() => sampler.applyMasks(new Float32Array(7)), { code: "wrong_length" });
  const forced = [3, 6, 7].map((token) => [sampler.forcedText(), sampler.accept(token)][0]);
  assert.deepEqual([...forced, sampler.forcedText()], ["aé", "é", "", ""]);
});

test("a batch's error has its row", () => {
  const rows = Sampler.choices({ n: 2 }, { vocabSize: 1 });
  assert.throws(() => sampleBatch(rows, Float32Array.of(0, Number.NaN)), { code: "invalid_logit", row: 1 });
  assert.throws(() => rows[0].sample(Float32Array.of(Number.NaN)), { row: undefined });
});

test("states that Rust has saved at random steps go on here, and are saved alike", () => {
  const cases = JSON.parse(readFileSync(new URL("../expected/saved.json", import.meta.url), "utf8"));
  assert.ok(cases.length > 20);
  for (const { saved, output, text } of cases) {
    const sampler = Sampler.restore(saved, options);
    const { params, checksum, ...state } = sampler.save();
    assert.deepEqual({ ...saved, ...state }, saved);
    let twin = Sampler.restore(JSON.stringify(sampler.save()), { grammars: options.grammars });
    while (twin.finishReason === null) {
      twin.sample(Float32Array.from(TOKENS, (_, id) => ((id * 5 + twin.output.length * 3) % 7) / 2));
      twin = Sampler.restore(twin.save(), options);
    }
    assert.deepEqual([twin.output, twin.text], [output, text]);
  }
});

test("a state that is damaged, newer or for another vocabulary is refused by name", () => {
  const sampler = new Sampler({}, { ...options, prompt: [3] });
  sampler.reset([1, 3, 2, 5, 4]);
  assert.deepEqual(sampler.reply, { text: "b", reasoning: "a", toolCalls: [] });
  const saved = sampler.save();
  const refuses = (state, given, code, message) =>
    assert.throws(() => Sampler.restore(state, given), { code, message });
  refuses({ ...saved, output: [1] }, options, "invalid_type", /damaged/);
  refuses({ ...saved, version: 2 }, options, "unsupported", /newer release/);
  refuses(saved, { vocabulary: Vocabulary.fromTokens([..."12345678"]) }, "conflict", /another vocabulary/);
  refuses(saved, {}, "missing_requirement", /vocabulary/);
  refuses(undefined, options, "invalid_type", /save\(\)/);
  refuses(saved, { ...options, limits: { temperature: { max: 0.5 } } }, "out_of_range", /temperature/);
});
