// The facade, from the packed package. The Rust suite covers the engine behind it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { before, test } from "node:test";
import { runInNewContext } from "node:vm";
import * as logitwise from "logitwise";
import { Grammars } from "logitwise/grammar";
import { loadRows } from "../../fixtures/load.js";

const { BeamSearch, Gpu, init, LogitwiseError, Sampler, Vocabulary, validateParams } = logitwise;
const row = (...logits) => new Float32Array(logits);
const GREEDY = { temperature: 0 };

function fails(work, code, field) {
  assert.throws(work, (error) => {
    assert.ok(error instanceof LogitwiseError, error);
    assert.deepEqual([error.code, field && error.field], [code, field], error.message);
    return true;
  });
}

before(async () => {
  fails(() => new Sampler({}, { vocabSize: 2 }), "not_initialized");
  await assert.rejects(init(new URL("missing.wasm", import.meta.url)), {
    code: "load_failed",
    message: /pass its URL/,
  });
  await assert.rejects(init(new Uint8Array(8)), { code: "load_failed" });
  assert.equal(init(), init());
  await init();
});

test("seeds give the tokens that they give in Rust", () => {
  const { rows, vocabSize } = loadRows();
  const toBf16 = (bits) => (bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16;
  const cases = JSON.parse(readFileSync(new URL("../expected/tokens.json", import.meta.url), "utf8"));
  // Node 20 cannot round to f16.
  for (const { params, prompt, dtype, tokens } of cases.filter(({ dtype }) => dtype !== "f16")) {
    const sampler = new Sampler(params, { vocabSize, prompt, dtype });
    const inFormat = ({ logits }) =>
      dtype === "f32" ? logits : Uint16Array.from(new Uint32Array(logits.slice().buffer), toBf16);
    assert.deepEqual(
      tokens.map((_, step) => sampler.sample(inFormat(rows[step % rows.length])).token),
      tokens,
    );
  }
  assert.equal(logitwise.runtimeInfo().simdLevel, "simd128");
});

test("validateParams reports, and never throws", () => {
  const report = validateParams(
    { temp: 0.5, seed: 2n ** 64n - 1n, logit_bias: new Map([[1, Number.NEGATIVE_INFINITY]]), colour: 1 },
    { vocabSize: 2 },
  );
  assert.deepEqual(
    [report.ok, report.dialect, report.features, report.warnings[0].field],
    [true, "default", ["temperature", "logit_bias", "seed"], "colour"],
  );
  assert.deepEqual([report.params.seed, report.params.logit_bias], ["18446744073709551615", { 1: false }]);
  assert.deepEqual(validateParams(JSON.stringify(report.params)).params, report.params);
  assert.deepEqual(
    validateParams(Buffer.from('\uFEFF{"top_k": 3}', "utf16le")).params,
    validateParams({ top_k: 3 }).params,
  );

  const cyclic = {};
  cyclic.custom_params = cyclic;
  let [deep, exponential] = [[], []];
  for (let level = 0; level < 100_000; level++) deep = [deep];
  for (let level = 0; level < 60; level++) exponential = [exponential, exponential];
  const throwing = {
    get top_k() {
      throw new Error("no");
    },
  };
  const bad = [
    cyclic,
    { custom_params: deep },
    { custom_params: exponential },
    throwing,
    5,
    [],
    "{",
    Symbol(),
    { stop: () => "a" },
    { stop: Array(2 ** 32 - 1) },
  ];
  for (const input of bad) assert.equal(validateParams(input).ok, false);
  assert.equal(validateParams({}, { dialect: "klingon" }).errors[0].field, "dialect");
  assert.deepEqual(
    validateParams({ top_p: Number.NaN, Min_P: Number.POSITIVE_INFINITY }).errors.map(({ field }) => field),
    ["top_p", "Min_P"],
  );
  assert.throws(
    () => new Sampler({ top_p: 2, min_p: 2 }, { vocabSize: 2 }),
    (error) => error.errors.length === 2 && error.field === "top_p",
  );
});

test("a request may carry values that are not JSON where nothing reads them", () => {
  const report = validateParams({ messages: [{ image: new Blob([]) }], signal: AbortSignal.abort(), top_p: 0.5 });
  assert.deepEqual([report.features, report.warnings.map(({ field }) => field)], [["top_p"], ["signal"]]);
  assert.equal(validateParams({ options: { top_p: new Blob([]) } }).ok, false);
  assert.equal(validateParams({ use_beam_search: true }).errors[0].code, "unsupported");
});

test("canonical parameters keep the order of a schema's keys, even of numbers", () => {
  const json_schema = '{"properties":{"b":{},"2":{},"1":{}}}';
  const { params } = validateParams({ json_schema });
  assert.equal(params.json_schema.replaceAll(" ", ""), json_schema);
  assert.deepEqual(validateParams(JSON.stringify(params)).params, params);
});

test("mirostat refuses tokens that come without their logits", () => {
  const sampler = new Sampler({ mirostat: 2 }, { vocabSize: 2 });
  assert.throws(() => sampler.reset([1]), { code: "missing_requirement" });
});

test("arguments are checked before wasm could wrap them", () => {
  const sampler = new Sampler({ presence_penalty: 1 }, { vocabSize: 3, prompt: BigInt64Array.of(-1n, 2n) });
  for (const logits of [[1, 2, 3], new Float64Array(3), new ArrayBuffer(12), null])
    fails(() => sampler.sample(logits), "invalid_type", "logits");
  fails(() => sampler.sample(new Uint16Array(3)), "invalid_type", "dtype");
  fails(() => sampler.sample(new Float32Array(6)), "wrong_length", "logits");
  fails(() => sampler.applyPenalties(new Float32Array(2)), "wrong_length", "logits");
  fails(() => sampler.sample(row(1, Number.NaN, 2)), "invalid_logit", "logits");
  fails(() => sampler.sample(row(1, 2, 3), { penalised: true }), "unknown_field", "penalised");
  for (const token of [-1, 3, 2 ** 32, 2n ** 40n]) fails(() => sampler.accept(token), "invalid_token", "token");
  for (const token of [1.5, "1", undefined]) fails(() => sampler.accept(token), "invalid_type", "token");
  fails(() => sampler.setPrompt([0, -2]), "invalid_token", "prompt");
  fails(() => sampler.rollback(-1), "out_of_range", "n");
  fails(() => new Sampler({}), "invalid_type", "vocabSize");
  fails(() => new Sampler({}, { vocabSize: 3, temperature: 0 }), "unknown_field", "temperature");
  fails(() => new Sampler({}, { vocabSize: 3, vocabulary: {} }), "invalid_type", "vocabulary");
  assert.deepEqual([sampler.prompt, sampler.output], [[2], []]);
  assert.equal(sampler.sample(runInNewContext("new Float32Array([0, 99, 0])")).token, 1);
  sampler[Symbol.dispose]();
  sampler.free();
  fails(() => sampler.output, "freed");
});

test("penalties apply in place, in each format and on shards", () => {
  const sampler = new Sampler({ repetition_penalty: 2, ...GREEDY }, { vocabSize: 3, prompt: [1, 2], dtype: "f16" });
  const [singles, halves, shard] = [row(1, 2, -2), Uint16Array.of(0x3c00, 0x4000, 0xc000), row(-2)];
  assert.equal(new Sampler(GREEDY, { vocabSize: 3, dtype: "f16" }).sample(halves).token, 1);
  sampler.applyPenalties(singles);
  sampler.applyPenalties(halves);
  sampler.applyPenalties(shard, { firstToken: 2 });
  assert.deepEqual([singles, halves, shard], [row(1, 1, -4), Uint16Array.of(0x3c00, 0x3c00, 0xc400), row(-4)]);
  assert.equal(sampler.sample(row(1, 1.5, 0), { penalized: true }).token, 1);
  sampler.setPromptMask([true, false, false]);
  sampler.setOutputCounts([0, 0, 2]);
  assert.deepEqual([sampler.promptMask(), sampler.outputCounts()], [Uint8Array.of(1, 0, 0), Uint32Array.of(0, 0, 2)]);
});

test("steps carry text, stops and logprobs, and survive JSON", () => {
  const vocabulary = Vocabulary.fromTokens(["<s>", "ab", Uint8Array.of(0x63), "d"], { special: [0] });
  const sampler = new Sampler({ stop: "bc", logprobs: 4, seed: 9 }, { vocabSize: 4, vocabulary });
  vocabulary.free();
  const masked = Number.NEGATIVE_INFINITY;
  const step = sampler.sample(row(masked, 0, masked, masked));
  assert.deepEqual(JSON.parse(JSON.stringify(step)), {
    token: 1,
    text: "a",
    finishReason: null,
    stopReason: null,
    logprob: 0,
    topLogprobs: [{ token: 1, logprob: 0 }],
  });
  assert.equal(sampler.fork().finish(), "b");
  assert.deepEqual(
    [sampler.accept(2n).stopReason, sampler.text, sampler.finishReason, sampler.seed],
    ["bc", "a", "stop", 9n],
  );
  assert.equal(sampler.rollback(2), "a");
  assert.deepEqual([0, 1].map(sampler.explain(row(masked, 0, 0, 0)).removedBy), ["logits", null]);
  const tokenizer = { model: { vocab: { "▁Hi": 0 } }, decoder: { type: "Metaspace" } };
  for (const form of [tokenizer, JSON.stringify(tokenizer)])
    assert.deepEqual(Vocabulary.fromTokenizerJson(form).tokenBytes(0), new TextEncoder().encode(" Hi"));
});

test("batches take strides, and change all rows or none", () => {
  const samplers = Sampler.choices({ n: 2, presence_penalty: 1, top_p: 0.1 }, { vocabSize: 2 });
  fails(() => logitwise.sampleBatch(samplers, row(0, 1, Number.NaN, 0)), "invalid_logit");
  fails(() => logitwise.sampleBatch([samplers[0], samplers[0]], row(0, 1, 1, 0)), "conflict", "samplers");
  fails(() => logitwise.sampleBatch(samplers, row(0, 1, 1, 0, 0, 0)), "wrong_length", "logits");
  const logits = row(0, 1, Number.NaN, 1, 0);
  assert.deepEqual(
    logitwise.sampleBatch(samplers, logits, { rowStride: 3 }).map(({ token }) => token),
    [1, 0],
  );
  logitwise.applyPenaltiesBatch(samplers, logits, { rowStride: 3 });
  assert.deepEqual(logits, row(0, 0, Number.NaN, 0, 0));
  const shard = row(5, 5);
  logitwise.applyPenaltiesBatch(samplers, shard, { firstToken: 1 });
  assert.deepEqual(shard, row(4, 5));

  logitwise.setPromptBatch(samplers, [
    [-1, 0],
    [1, 1],
  ]);
  logitwise.resetBatch(samplers);
  logitwise.acceptBatch(samplers, [1, 0]);
  assert.equal(
    logitwise.acceptBatch(samplers, [
      [0, 0],
      [1, -1],
    ])[0].length,
    2,
  );
  assert.deepEqual(
    samplers.map(({ prompt, output }) => [prompt, output]),
    [
      [[0], [1, 0, 0]],
      [
        [1, 1],
        [0, 1],
      ],
    ],
  );
});

test("processors get the history and custom_params, and may fail safely", () => {
  const cause = new Error("on purpose");
  const processor = (logits, { prompt, output, customParams }) => {
    if (output.length === 1) throw cause;
    if (output.length === 2) sampler.free();
    logits[prompt[0]] += customParams.boost;
  };
  const sampler = new Sampler(
    { ...GREEDY, custom_params: { boost: 5 } },
    { vocabSize: 3, prompt: [2], processors: [processor] },
  );
  const logits = row(1, 0, 0);
  assert.deepEqual([sampler.sample(logits).token, logits], [2, row(1, 0, 0)]);
  assert.throws(() => sampler.sample(logits), { code: "callback_failed", cause });
  sampler.accept(0);
  assert.throws(
    () => sampler.sample(logits),
    (error) => error.cause.code === "busy",
  );
  assert.deepEqual(sampler.output, [2, 0]);
});

test("grammars, a caller's constraint, beams and drafts", async () => {
  const grammars = await Grammars.load(Vocabulary.fromTokens(["</s>", "a", "b", "x"], { special: [0] }));
  const options = { vocabSize: 4, grammars, defaults: { eos_token_id: 0 } };
  const sampler = new Sampler({ ebnf: 'root ::= "a" "b"' }, { ...options, prompt: [3] });
  fails(() => sampler.accept(3), "forbidden_token");
  assert.deepEqual(
    sampler
      .fork()
      .verify([1, 2], new Float32Array(12))
      .map(({ token, text }) => [token, text]),
    [
      [1, "a"],
      [2, "b"],
      [0, ""],
    ],
  );
  fails(
    () => new Sampler({ json_schema: { type: "string", pattern: "^($" } }, options),
    "invalid_grammar",
    "json_schema",
  );

  const beams = new BeamSearch({ choice: ["ab", "b"], num_beams: 2, n: 2 }, options);
  assert.deepEqual([beams.running, beams.step(row(0, 1, 0, 0))], [[[]], { tokens: [1, 2], parents: [0, 0] }]);
  while (!beams.done) beams.step(new Float32Array(4 * beams.running.length));
  assert.deepEqual(
    beams.results().map(({ text }) => text),
    ["ab", "b"],
  );
  grammars.free();
  fails(() => sampler.sample(row(0, 0, 0, 0)), "freed");

  let live = 0;
  const twoOfTokenThree = (count) => ({
    fillMask: (mask) => mask.fill(count < 2 ? 1 << 3 : 0),
    isComplete: () => count === 2,
    accept: (token) => token === 3 && ++count > 0,
    rollback(tokens) {
      count -= tokens;
    },
    fork: () => ++live && twoOfTokenThree(count),
    free: () => live--,
  });
  const own = new Sampler({ eos_token_id: 0 }, { vocabSize: 4, constraint: twoOfTokenThree(0) });
  assert.deepEqual(
    [0, 1, 2].map(() => own.sample(row(9, 9, 9, 0)).token),
    [3, 3, 0],
  );
  own.free();
  assert.equal(live, 0);
});

test("a processor may return a plain array, and has custom_params to itself", () => {
  const counting = (logits, { customParams }) => {
    const token = customParams.calls++;
    return Array.from(logits, (_, id) => Number(id === token));
  };
  const counter = new Sampler({ ...GREEDY, custom_params: { calls: 0 } }, { vocabSize: 3, processors: [counting] });
  const next = (one) => one.sample(row(0, 0, 9)).token;
  assert.equal(next(counter), 0);
  const fork = counter.fork();
  assert.deepEqual([next(counter), next(counter), next(fork)], [1, 2, 1]);
  fails(() => next(new Sampler({}, { vocabSize: 3, processors: [() => [1]] })), "callback_failed");
});

test("each method of a constraint must be synchronous", () => {
  for (const method of ["fillMask", "isComplete", "accept", "rollback", "fork"]) {
    const plain = { fillMask: (mask) => mask.fill(2), isComplete: () => false, accept: () => true, rollback() {} };
    const constraint = { ...plain, fork: () => constraint, [method]: async () => false };
    const work = () => {
      const sampler = new Sampler({ eos_token_id: 0 }, { vocabSize: 2, constraint });
      sampler.sample(row(0, 0));
      sampler.rollback(1);
    };
    assert.throws(work, { code: "callback_failed", message: new RegExp(`${method} must be synchronous`) });
  }
});

test("2,048 choices share a prompt of 50,000 tokens", (context) => {
  const prompt = Array.from({ length: 50_000 }, (_, at) => (at * at) % 49_139);
  const request = { n: 2048, repetition_penalty: 1.1, no_repeat_ngram_size: 3 };
  const [choices, logits] = [Sampler.choices(request, { vocabSize: 49_152, prompt }), new Float32Array(49_152)];
  for (const choice of choices) for (let step = 0; step < 2; step++) choice.sample(logits);
  const { memoryBytes } = logitwise.runtimeInfo();
  context.diagnostic(`${memoryBytes} bytes`);
  assert.ok(memoryBytes < 200e6, `${memoryBytes} bytes`);
  for (const choice of choices) choice.free();
});

test("without WebGPU there is a typed error", () => assert.rejects(Gpu.create(), { code: "no_adapter" }));

test("wasm memory stays flat over 100,000 steps and 10,000 samplers", () => {
  const logits = loadRows().rows[0].logits.subarray(0, 4000);
  const vocabulary = Vocabulary.fromTokens(Array.from(logits, (_, id) => ` ${id}`));
  const make = () =>
    new Sampler(
      { top_p: 0.9, repetition_penalty: 1.1, logprobs: 2, stop: "never", no_repeat_ngram_size: 3 },
      { vocabSize: 4000, vocabulary, prompt: [1, 2] },
    );
  const work = (steps, samplers) => {
    const sampler = make();
    for (let step = 1; step <= steps; step++) {
      sampler.sample(logits);
      if (step % 1000 === 0) sampler.reset();
    }
    sampler.free();
    for (let count = 0; count < samplers; count++) make().free();
    return logitwise.runtimeInfo().memoryBytes;
  };
  const warm = work(3000, 100);
  assert.equal(work(100_000, 10_000), warm);
});

test("every call that reads a request takes limits, and the report foretells the constructor", async () => {
  const limits = { temperature: { max: 2 }, num_beams: { max: 2 } };
  const options = { vocabSize: 2, limits };
  const { errors } = validateParams({ dialect: "canonical", temp: 50 }, { limits, dialect: "openai" });
  assert.deepEqual(errors, [{ field: "temp", code: "out_of_range", message: errors[0].message, max: 2 }]);
  fails(() => new Sampler({ temp: 3 }, options), "out_of_range", "temp");
  fails(() => Sampler.choices({ temp: 3 }, options), "out_of_range", "temp");
  fails(() => new BeamSearch({ num_beams: 3 }, options), "out_of_range", "num_beams");
  for (const faulty of [5, { temperature: () => 2 }, { temperature: { max: Number.NaN } }, "{"]) {
    assert.match(validateParams({}, { limits: faulty }).errors[0].message, /the app's limits are at fault/);
  }

  const grammars = await Grammars.load(Vocabulary.fromTokens(["</s>", "a"], { special: [0] }));
  const verdict = (request, given) => {
    const { errors, missing } = validateParams({ eos_token_id: 0, ...request }, { vocabSize: 2, ...given });
    return [errors, missing].map((faults) => faults.map(({ field }) => field).join());
  };
  assert.deepEqual(verdict({ regex: "(" }), ["", "regex"]);
  assert.deepEqual(verdict({ regex: "(" }, { grammars }), ["regex", ""]);
  assert.deepEqual(verdict({ regex: "a", stop: "b" }, { grammars }), ["", ""]);
  assert.deepEqual(verdict({ n: 2 }, { choiceIndex: 1, prompt: [2] }), ["prompt", ""]);
});

test("a processor's context stays as it was, however late it is read", () => {
  const kept = [];
  const processors = [(_, context) => void kept.push(context)];
  const sampler = new Sampler({ temperature: 0 }, { vocabSize: 3, prompt: [2], processors });
  const step = (on, token) => on.sample(Float32Array.from([0, 1, 2], (id) => Number(id === token)));
  for (const token of [0, 1, 2]) step(sampler, token);
  const fork = sampler.fork();
  sampler.rollback(2);
  sampler.accept(2);
  sampler.setPrompt([1, 1]);
  step(sampler, 0);
  step(fork, 0);
  sampler.reset([1]);
  step(sampler, 0);
  for (const each of [sampler, fork]) each.free();
  assert.deepEqual(
    kept.map(({ prompt, output }) => `${prompt}|${output}`),
    ["2|", "2|0", "2|0,1", "1,1|0,2", "2|0,1,2", "1,1|1"],
  );
});
