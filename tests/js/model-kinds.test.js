// The adapter on models that are not laid out like Llama. With LOGITWISE_MODELS, which names a
// folder of real exports, t5 and Whisper run too.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { after, test } from "node:test";
import { pipeline } from "@huggingface/transformers";
import { init } from "logitwise";
import { logitsProcessor } from "logitwise/transformers";
import { beamsKeepTheirCachesStraight } from "./pages/adapter.js";
import { setUp } from "./pages/host.js";
import { writeBart, writeBloom, writeQwen35 } from "./support/pooling-models.js";

const tiny = { Bloom: writeBloom(), "Qwen3.5": writeQwen35(), bart: writeBart() };
after(() => Object.values(tiny).map((folder) => rmSync(folder, { recursive: true })));
const load = (task, folder) => pipeline(task, folder, { dtype: "fp32", local_files_only: true });
await init();

for (const kind of ["Bloom", "Qwen3.5"]) {
  test(`beams on ${kind} equal a search on stock calls`, async () => {
    await setUp(dirname(tiny[kind]), basename(tiny[kind]));
    await beamsKeepTheirCachesStraight();
  });
}

test("logitsProcessor warns of a config's beams, and follows one sequence", async () => {
  const pipe = await load("summarization", tiny.bart);
  const fields = [];
  const ours = (params) => logitsProcessor(pipe, params, { onWarning: ({ field }) => fields.push(field) });
  const expected = await pipe("One day", { num_beams: 1, max_new_tokens: 6 });
  assert.deepEqual(await pipe("One day", { ...ours({ max_new_tokens: 6 }) }), expected);
  assert.deepEqual(await pipe("One day", { ...ours({ max_new_tokens: 6, num_beams: 1 }) }), expected);
  assert.deepEqual(fields, ["num_beams"]);
  assert.throws(() => ours({ num_beams: 2 }), { code: "unsupported", message: /set num_beams to 1/ });
});

const real = process.env.LOGITWISE_MODELS;
if (real) {
  test("logitsProcessor on t5", async () => {
    const pipe = await load("text2text-generation", join(real, "t5-small"));
    const texts = ["translate English to German: The house is small.", "translate English to French: Good morning"];
    const processor = logitsProcessor(pipe, {});
    await pipe(texts, { ...processor });
    const alone = [await pipe(texts[0]), await pipe(texts[1])].map(([answer]) => answer.generated_text);
    assert.deepEqual(
      processor.rows.map((row) => row.text),
      alone,
    );
    assert.equal(alone[0], "Das Haus ist klein.");
  });

  test("logitsProcessor on Whisper, with and without timestamps", async () => {
    const pipe = await load("automatic-speech-recognition", join(real, "whisper-tiny"));
    const tune = Float32Array.from({ length: 48_000 }, (_, at) => Math.sin(at * (0.1 + (at >> 12) / 90)) / 4);
    const processor = logitsProcessor(pipe, {});
    for (const return_timestamps of [false, true, false]) {
      const options = { language: "en", return_timestamps };
      const expected = await pipe(tune, options);
      assert.notEqual(expected.text, "");
      assert.deepEqual(await pipe(tune, { ...processor, ...options }), expected);
      assert.equal(processor.rows[0].finishReason, "stop");
    }
    const short = logitsProcessor(pipe, { max_new_tokens: 1 });
    await pipe(tune, { ...short, language: "en" });
    assert.deepEqual([short.rows[0].steps.length, short.rows[0].finishReason], [1, "length"]);
  });
}
