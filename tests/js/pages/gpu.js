// The JavaScript side of the GPU backend, in a page. Each export is one test.

import { Gpu, init, Sampler } from "logitwise";
import { atMost, equal, failure } from "./check.js";
import { download, newDevice, upload, watchWebGpu } from "./device.js";

await init();
const VOCAB_SIZE = 49152;
const logits = new Float32Array(await (await fetch("/fixtures/rows.f32")).arrayBuffer());
const rows = [0, 1, 2, 3].map((row) => logits.subarray(row * VOCAB_SIZE, (row + 1) * VOCAB_SIZE));
const CHAT = { seed: 1, temperature: 1.5, top_k: 40, top_p: 0.95, repetition_penalty: 1.2 };
const chat = (vocabSize = VOCAB_SIZE) => new Sampler(CHAT, { vocabSize, prompt: [0, 1, 3] });
const device = await newDevice();
const gpu = await Gpu.create({ device });

export async function adoptingLeavesNoStandInBehind() {
  equal(await gpu.sample(chat(), { buffer: upload(device, logits), offset: 4 * VOCAB_SIZE }), chat().sample(rows[1]));
  equal(
    [Object.hasOwn(navigator, "gpu"), Object.hasOwn(device, "createBuffer"), gpu.device === device],
    [false, false, true],
  );
}

export async function halfRowsNeedOnlyElementAlignment() {
  const halves = Float16Array.from(logits.subarray(0, 2 * 1001));
  const expected = chat(1001).sample(halves.subarray(1001));
  equal(await gpu.sample(chat(1001), { buffer: upload(device, halves), offset: 2002, dtype: "f16" }), expected);
  equal(await gpu.sample(chat(1001), halves.subarray(1001)), expected);
  equal(await gpu.sample(chat(1001), new Uint16Array(halves.buffer, 2002), { dtype: "f16" }), expected);
}

export async function aSteadyStepIsOneSubmitAndOneSmallReadBack() {
  const [samplers, buffer] = [rows.map(() => chat()), upload(device, logits)];
  equal(
    await gpu.sampleBatch(samplers, { buffer }),
    rows.map((row) => chat().sample(row)),
  );
  const { submits, maps, created, pipelines } = await watchWebGpu(() => gpu.sampleBatch(samplers, { buffer }));
  equal([submits, maps.length, created, pipelines], [1, 1, 0, 0]);
  atMost(maps[0], 64 * rows.length);
}

export async function shardsArePenalisedEachOnItsOwnDevice() {
  const [sampler, row, other] = [chat(10), rows[0].slice(0, 10), await Gpu.create()];
  const shards = [
    [gpu, 0, 3],
    [other, 3, 10],
  ].map(([on, firstToken, end]) => ({ on, firstToken, buffer: upload(on.device, row.subarray(firstToken, end)) }));
  await Promise.all(shards.map(({ on, ...logits }) => on.applyPenalties(sampler, logits)));
  const parts = await Promise.all(
    shards.map(async ({ on, buffer }) => [...new Float32Array(await download(on.device, buffer))]),
  );
  sampler.applyPenalties(row);
  equal(parts.flat(), [...row]);
  other.release();
  equal((await other.device.lost).reason, "destroyed");
}

export async function aSamplerIsBusyUntilItsCallSettles() {
  const [first, second, row] = [chat(), chat(), rows[0].slice()];
  const pending = [gpu.sample(first, row), gpu.sample(second, row)];
  row.fill(Number.NaN);
  const changes = [
    () => gpu.sample(first, rows[0]),
    () => first.sample(rows[0]),
    () => first.accept(1),
    () => first.reset(),
    () => first.free(),
  ];
  equal(
    await Promise.all(changes.map(failure)),
    changes.map(() => "busy"),
  );
  equal(await Promise.all(pending), [chat().sample(rows[0]), chat().sample(rows[0])]);
  equal(first.output.length, 1);
}

export async function faultsAreTypedAndTheCpuGoesOn() {
  const [sampler, row] = [chat(4), new Float32Array([1, 9, 2, 3])];
  const doomed = await Gpu.create({ device: await newDevice() });
  doomed.device.destroy();
  const attempts = {
    invalid_buffer: [
      { buffer: upload(device, row), offset: 4 },
      { buffer: upload(device, row, GPUBufferUsage.UNIFORM) },
      { buffer: upload(await newDevice(), row) },
    ],
    invalid_logit: [{ buffer: upload(device, new Float32Array([1, Number.NaN, 2, 3])) }],
    invalid_type: [{ buffer: row }, [1, 2, 3, 4]],
    wrong_length: [new Float32Array(8)],
  };
  for (const [code, inputs] of Object.entries(attempts)) {
    for (const input of inputs) equal(await failure(() => gpu.sample(sampler, input)), code);
  }
  equal(await failure(() => doomed.sample(sampler, row)), "device_lost");
  equal(sampler.sample(row), chat(4).sample(row));
}

export async function spareBytesAreNotTakenForPartOfAShard() {
  const samplers = [0, 1].map(() => new Sampler({ logit_bias: { 5: 1 } }, { vocabSize: 16 }));
  const buffer = upload(device, new Float32Array(12));
  equal(await failure(() => gpu.applyPenaltiesBatch(samplers, { buffer, firstToken: 4 })), "missing_requirement");
  await gpu.applyPenaltiesBatch(samplers, { buffer, firstToken: 4, length: 4 });
  equal([...new Float32Array(await download(device, buffer))], [0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
}

export async function aDeviceInCompatibilityModeWorks() {
  const limited = await Gpu.create({ device: await newDevice({ featureLevel: "compatibility" }) });
  equal(limited.device.limits.maxComputeInvocationsPerWorkgroup, 128);
  equal(await limited.sample(chat(), { buffer: upload(limited.device, rows[0]) }), chat().sample(rows[0]));
  equal(limited.stats.dispatches, 3);
}

export async function aDeviceFromAnIframeGivesTypedErrors() {
  const { contentWindow } = document.body.appendChild(document.createElement("iframe"));
  const framedDevice = async () => (await contentWindow.navigator.gpu.requestAdapter()).requestDevice();
  const [framed, other] = [await Gpu.create({ device: await framedDevice() }), await framedDevice()];
  const readsBack = () => new Sampler({ typical_p: 0.9 }, { vocabSize: rows[0].length });
  for (const [user, owner] of [
    [framed, other],
    [framed, device],
    [gpu, other],
  ]) {
    for (const sampler of [chat(), readsBack()])
      equal(await failure(() => user.sample(sampler, { buffer: upload(owner, rows[0]) })), "invalid_buffer");
  }
  equal(await framed.sample(chat(), { buffer: upload(framed.device, rows[0]) }), chat().sample(rows[0]));
}

export async function aProcessorCannotEnterItsOwnSampler() {
  const row = new Float32Array([1, 9]);
  for (const input of [row, { buffer: upload(device, row) }]) {
    const codes = [];
    const meddle = () => {
      for (const call of [() => sampler.accept(0), () => sampler.output, () => sampler.fork()])
        codes.push(failure(call));
    };
    const sampler = new Sampler({ temperature: 0 }, { vocabSize: 2, processors: [meddle] });
    equal([(await gpu.sample(sampler, input)).token, await Promise.all(codes)], [1, ["busy", "busy", "busy"]]);
  }
}

export async function anAdapterThatRoundsOtherwiseHasItsRowsReadBack() {
  const faulty = await newDevice();
  const { createShaderModule } = faulty;
  let wasSpoiled = false;
  faulty.createShaderModule = ({ code, ...rest }) => {
    const spoiled = code.replace("^ call.zero", "| 1u");
    wasSpoiled ||= spoiled !== code;
    return createShaderModule.call(faulty, { ...rest, code: spoiled });
  };
  const cautious = await Gpu.create({ device: faulty });
  const buffer = upload(faulty, rows[0]);
  equal([wasSpoiled, await cautious.sample(chat(), { buffer })], [true, chat().sample(rows[0])]);
  equal([cautious.stats.dispatches, cautious.runAhead([chat()]).depth], [0, 1]);
  equal(await failure(() => cautious.applyPenalties(chat(), { buffer })), "gpu_failed");
}

export async function hundredsOfWideRowsComeFromTheHost() {
  const [width, batch] = [151936, 442];
  const wide = new Float32Array(width * batch);
  const best = Array.from({ length: batch }, (_, row) => row * 331);
  for (const [row, token] of best.entries()) wide[row * width + token] = 1;
  const samplers = best.map(() => new Sampler({ temperature: 0 }, { vocabSize: width }));
  equal(
    (await gpu.sampleBatch(samplers, wide)).map(({ token }) => token),
    best,
  );
}

export async function releaseLeavesAnAdoptedDeviceAlone() {
  const second = await Gpu.create({ device });
  const pending = second.sample(chat(), rows[0]);
  second.release();
  second.release();
  equal([await failure(() => pending), await failure(() => second.sample(chat(), rows[0]))], ["freed", "freed"]);
  equal(await gpu.sample(chat(), rows[0]), chat().sample(rows[0]));
}

export async function theOnnxRuntimeRecipeRuns() {
  const ort = await import("onnxruntime-web");
  const { decode } = await import("/examples/onnxruntime-web.js");
  ort.env.wasm.wasmPaths = "/tests/js/node_modules/onnxruntime-web/dist/";
  const session = await ort.InferenceSession.create("/models/model/onnx/model.onnx");
  const run = async (params) => {
    const tokens = [];
    for await (const step of decode(ort, session, { prompt: [5, 6], params, cacheShape: [1, 1, 0, 16] }))
      tokens.push(step.token);
    return tokens;
  };
  const first = await run({ seed: 1, top_p: 0.9, max_new_tokens: 8 });
  equal([first.length, await run({ seed: 1, top_p: 0.9, max_new_tokens: 8 })], [8, first]);
  equal(await run({ allowed_token_ids: [9], max_new_tokens: 2 }), [9, 9]);
}
