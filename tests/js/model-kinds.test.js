// The adapter on models that are not laid out like Llama. With LOGITWISE_MODELS, which names a
// folder of real exports, t5 and Whisper run too.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { after, test } from "node:test";
import { pipeline } from "@huggingface/transformers";
import { init, runtimeInfo } from "logitwise";
import { logitsProcessor, Session } from "logitwise/transformers";
import { z } from "zod";
import { beamsKeepTheirCachesStraight } from "./pages/adapter.js";
import { pipe, run, setUp, watching } from "./pages/host.js";
import { randomTurns } from "./pages/turns.js";
import { writeBart, writeBloom, writeQwen35 } from "./support/pooling-models.js";
import { writeTinyModel } from "./support/tiny-model.js";

const tiny = {
  Llama: writeTinyModel(),
  "Llama that keeps its last logits": writeTinyModel({ keepsLastLogits: true }),
  Bloom: writeBloom(),
  "Qwen3.5": writeQwen35(),
  bart: writeBart(),
};
after(() => Object.values(tiny).map((folder) => rmSync(folder, { recursive: true })));
const load = (task, folder) => pipeline(task, folder, { dtype: "fp32", local_files_only: true });
await init();

for (const kind of ["Bloom", "Qwen3.5", "Llama that keeps its last logits"]) {
  test(`beams on ${kind} equal a search without a cache`, async () => {
    await setUp(dirname(tiny[kind]), basename(tiny[kind]));
    await beamsKeepTheirCachesStraight();
  });

  test(`a session on ${kind} equals fresh runs, and scores as the model does`, async () => {
    await setUp(dirname(tiny[kind]), basename(tiny[kind]));
    await randomTurns(pipe, 60);
    const [{ logprob }] = await new Session(pipe).score([40], [[41, 42, 43]]);
    const parts = [[40], [40, 41], [40, 41, 42]].map((ids) => new Session(pipe).score(ids, [[40 + ids.length]]));
    const sum = (await Promise.all(parts)).reduce((sum, [part]) => sum + part.logprob, 0);
    assert.ok(Math.abs(logprob - sum) < 1e-3, `${logprob} is not ${sum}`);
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

test("generate runs an encoder-decoder model, with its choices and beams", async () => {
  const host = await load("summarization", tiny.bart);
  const stock = await host.model.generate({ ...host.tokenizer("One day"), num_beams: 1, max_new_tokens: 6 });
  const options = { host, prompt: "One day" };
  const { tokens } = await run(
    { num_beams: 1, max_new_tokens: 6, n: 2, temperature: 0 },
    { ...options, onWarning() {} },
  );
  assert.deepEqual(
    tokens,
    [0, 1].flatMap(() => stock.tolist()[0].slice(1).map(Number)),
  );

  // A beam's score is that of its tokens when they are forced one by one.
  const plain = { max_new_tokens: 3, length_penalty: 0, repetition_penalty: 1 };
  const found = await run({ ...plain, num_beams: 3 }, options);
  const lead = (logits, { output }) =>
    void logits.fill(-1e9).fill(0, found.tokens[output.length], found.tokens[output.length] + 1);
  const { steps } = await run({ num_beams: 1, max_new_tokens: 3, logprobs: 0 }, { ...options, processors: [lead] });
  assert.ok(Math.abs(found.steps.at(-1).score - steps.reduce((sum, step) => sum + step.logprob, 0)) < 1e-3);
});

test("a session runs the encoder once for a prompt", async () => {
  const host = await load("summarization", tiny.bart);
  const encoder = host.model.sessions.model;
  const encode = encoder.run.bind(encoder);
  let encodings = 0;
  encoder.run = (...inputs) => ++encodings && encode(...inputs);
  const request = { num_beams: 1, max_new_tokens: 4 };
  const fresh = [
    (await run(request, { host, prompt: "One day" })).tokens,
    (await run(request, { host, prompt: "The sea" })).tokens,
  ];
  encodings = 0;
  const session = new Session(host);
  const first = await session.generate("One day", request).result;
  await session.score("One day", ["a", "b"]);
  await session.count("The sea");
  const again = await session.generate("One day", request).result;
  assert.deepEqual([encodings, first.usage.cachedTokens, again.usage.cachedTokens], [1, 0, first.prompt.length]);
  assert.deepEqual([again.tokens, (await session.generate("The sea", request).result).tokens], fresh);
  await assert.rejects(session.count(Array(1025).fill(40)), { code: "limit_exceeded" });
  await assert.rejects(session.count([99_999]), { code: "invalid_token" });
});

test("a session ends at the context, and its memory is level over 200 turns", async () => {
  await setUp(dirname(tiny.Llama), basename(tiny.Llama));
  const tensors = [];
  const session = new Session(watching(pipe, (outputs) => tensors.push(...Object.values(outputs))));
  const full = await session.generate(Array(1021).fill(40), { max_new_tokens: 99, ignore_eos: true }).result;
  assert.deepEqual([full.tokens.length, full.finishReason], [3, "length"]);
  const levels = [];
  for (let turn = 0; turn < 200; turn++) {
    const request = turn % 2 ? { regex: "[a-z]{2}-yes" } : { max_new_tokens: 4, n: 2, temperature: 1 };
    await session.generate(`Turn ${turn % 10}`, request).result;
    if (turn % 100 === 99)
      levels.push([runtimeInfo().memoryBytes, tensors.filter((one) => one.location !== "none").length]);
  }
  assert.deepEqual(levels[1], levels[0]);
});

test("drafts keep the distribution", async () => {
  await setUp(dirname(tiny.Llama), basename(tiny.Llama));
  // Whichever token comes first, the history has a guess at the next.
  const [session, prompt, runs] = [new Session(pipe), [40, 40, 41, 41, 40, 41, 40], 600];
  const params = { allowed_token_ids: [40, 41], temperature: 4, repetition_penalty: 1, max_new_tokens: 3 };
  const counts = new Map();
  let passes = 0;
  for (let seed = 0; seed < runs; seed++) {
    const { tokens, usage } = await session.generate(prompt, { ...params, seed }, { draft: 2 }).result;
    counts.set(tokens.join(), (counts.get(tokens.join()) ?? 0) + 1);
    passes += usage.forwardPasses;
  }
  let statistic = 0;
  for (let bits = 0; bits < 8; bits++) {
    const tokens = [0, 1, 2].map((at) => 40 + ((bits >> at) & 1));
    let expected = runs;
    for (const [at, token] of tokens.entries()) {
      const [own, other] = await session.score([...prompt, ...tokens.slice(0, at)], [[token], [81 - token]]);
      expected /= 1 + Math.exp((other.logprob - own.logprob) / params.temperature);
    }
    statistic += ((counts.get(tokens.join()) ?? 0) - expected) ** 2 / expected;
  }
  // With seven degrees of freedom, chance passes this once in ten thousand.
  assert.ok(statistic < 29.9 && passes < 1.9 * runs, `chi-squared is ${statistic}, in ${passes} passes`);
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
    for (const params of [{}, { num_beams: 3 }])
      assert.equal((await run(params, { host: pipe, prompt: texts[0] })).text, alone[0]);
  });

  test("flan-t5 scores labels as Python's transformers does, and fills a schema", async (context) => {
    const session = new Session(await load("text2text-generation", join(real, "flan-t5-small")));
    const { prompt, scores } = JSON.parse(readFileSync(join(real, "flan-t5-small/scores.json"), "utf8"));
    const found = await session.score(prompt, Object.keys(scores));
    const errors = Object.values(scores).map((expected, at) => Math.abs(found[at].logprob - expected));
    assert.ok(Math.max(...errors) < 1e-3, `${errors}`);
    const schema = z.object({ sentiment: z.enum(["positive", "negative"]), is_urgent: z.boolean() });
    const { object, text, usage } = await session.generate(prompt, {}, { schema }).result;
    context.diagnostic(`scores within ${Math.max(...errors)}; ${text}`);
    assert.deepEqual([object.sentiment, usage.cachedTokens], ["negative", usage.promptTokens]);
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
