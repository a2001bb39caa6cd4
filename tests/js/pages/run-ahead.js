// `gpu.runAhead` in a page. Each export is one test.

import { Gpu, init, Sampler, Vocabulary } from "logitwise";
import { Grammars } from "logitwise/grammar";
import { atMost, equal, failure } from "./check.js";
import { download, newDevice, upload, watchWebGpu } from "./device.js";

await init();
const gpu = await Gpu.create();
const { device } = gpu;
const ROW = new Float32Array([1, 2, 1.5, 0.5]);
const logits = { buffer: upload(device, ROW) };
const chat = (more) => new Sampler({ seed: 3, top_p: 0.95, frequency_penalty: 0.7, ...more }, { vocabSize: 4 });
const repeat = (times, work) => Array.from({ length: times }, (_, at) => work(at));
const onCpu = (steps, sampler = chat()) => repeat(steps, () => sampler.sample(ROW));

export async function sixteenStepsTakeOneWaitAndLeaveTheirIds() {
  const samplers = [chat(), chat({ seed: 4, max_new_tokens: 5 })];
  const expected = [onCpu(16), onCpu(5, samplers[1].fork())];
  const [buffer, ids] = [
    upload(device, new Float32Array([...ROW, ...ROW])),
    upload(device, new BigInt64Array(32).fill(-1n)),
  ];
  const { result, maps, otherWaits, left } = await watchWebGpu(async () => {
    const run = gpu.runAhead(samplers);
    repeat(16, (step) => run.enqueue({ buffer }, { buffer: ids, offset: 16 * step, dtype: "i64" }));
    return run.collect().finally(() => run.close());
  });
  equal([result, maps.length + otherWaits, left.size], [expected, 1, 0]);
  const written = new BigInt64Array(await download(device, ids));
  equal([...written], repeat(16, (step) => expected.map((steps) => steps[step]?.token ?? 0)).flat());
}

export async function collectionsMayOverlapAndKeepTheirOrder() {
  const run = gpu.runAhead([chat()]);
  const pending = [1, 3, 0, 2].map((steps) => {
    repeat(steps, () => run.enqueue(logits));
    return run.collect();
  });
  const closed = run.close();
  const found = (await Promise.all(pending)).map(([steps]) => steps);
  equal([found.map((steps) => steps.length), found.flat()], [[1, 3, 0, 2], onCpu(6)]);
  await closed;
  await run.close();
  equal([await failure(() => run.enqueue(logits)), await failure(() => run.collect())], ["freed", "freed"]);
}

export async function theSamplersAreBorrowedUntilTheRunIsClosed() {
  const sampler = chat();
  const { left, created } = await watchWebGpu(async () => {
    const run = gpu.runAhead([sampler]);
    run.enqueue(ROW);
    await run.collect();
    run.enqueue(logits);
    const changes = [
      () => sampler.accept(0),
      () => sampler.free(),
      () => gpu.runAhead([sampler]),
      () => gpu.sample(sampler, ROW),
    ];
    equal([await Promise.all(changes.map(failure)), sampler.output.length], [changes.map(() => "busy"), 1]);
    await run.close();
  });
  atMost(1, created);
  equal([left.size, sampler.sample(ROW)], [0, onCpu(2)[1]]);
}

export async function aGrammarHasADepthOfOne() {
  const grammars = await Grammars.load(Vocabulary.fromTokens(["</s>", "a", "b", "c"], { special: [0] }));
  const run = gpu.runAhead([new Sampler({ regex: "cab", eos_token_id: 0 }, { vocabSize: 4, grammars })]);
  const ids = { buffer: upload(device, new Uint32Array(1)), dtype: "u32" };
  for (const token of [3, 1, 2, 0]) {
    run.enqueue(logits, ids);
    equal([run.depth, await failure(() => run.enqueue(logits, ids))], [1, "busy"]);
    const [[step]] = await run.collect();
    equal([step.token, ...new Uint32Array(await download(device, ids.buffer))], [token, token]);
  }
  await run.close();
}

export async function badIdsAreRefusedAndTheRunGoesOn() {
  const [run, buffer] = [gpu.runAhead([chat()]), upload(device, new Uint32Array(2))];
  const attempts = {
    invalid_type: [buffer, { buffer: ROW, dtype: "u32" }, { buffer, dtype: "u32", offset: 0.5 }],
    out_of_range: [{ buffer }, { buffer, dtype: "f32" }, { buffer, dtype: "u32", offset: -4 }],
    unknown_field: [{ buffer, dtype: "u32", ofset: 4 }],
    invalid_buffer: [
      { buffer, dtype: "i64", offset: 8 },
      { buffer, dtype: "i64", offset: 4 },
      { buffer: upload(device, ROW, GPUBufferUsage.STORAGE), dtype: "u32" },
    ],
  };
  for (const [code, inputs] of Object.entries(attempts)) {
    for (const ids of inputs) equal(await failure(() => run.enqueue(logits, ids)), code);
  }
  run.enqueue(logits, { buffer, dtype: "i64" });
  equal(await run.collect(), [onCpu(1)]);
  await run.close();
}

export async function theStepsBeforeAFaultAreKept() {
  const foreign = upload(await newDevice(), ROW);
  const faults = [
    ["invalid_logit", { buffer: upload(device, new Float32Array([1, Number.NaN, 2, 3])) }],
    ["invalid_buffer", { buffer: foreign }],
    ["invalid_buffer", logits, { buffer: foreign, dtype: "u32" }],
  ];
  for (const [code, ...bad] of faults) {
    const sampler = chat();
    const run = gpu.runAhead([sampler]);
    for (const step of [[logits], [logits], bad, [logits]]) run.enqueue(...step);
    equal([await run.collect(), await failure(() => run.collect())], [[onCpu(2)], code]);
    await run.close();
    equal(onCpu(6, sampler), onCpu(8).slice(2));
  }
}

export async function aLostDeviceLosesNoCollectedStep() {
  const [doomed, sampler] = [await Gpu.create(), chat()];
  const [run, buffer] = [doomed.runAhead([sampler]), upload(doomed.device, ROW)];
  repeat(3, () => run.enqueue({ buffer }));
  await run.collect();
  repeat(3, () => run.enqueue({ buffer }));
  const pending = run.collect();
  doomed.device.destroy();
  equal(await failure(() => pending), "device_lost");
  await run.close();
  equal(onCpu(5, sampler), onCpu(8).slice(3));
}
