// The JavaScript side of the GPU backend, in a page. Each export is one test.

import { Gpu, init, Sampler } from "logitwise";
import { equal, failure } from "./check.js";

await init();
const VOCAB_SIZE = 49152;
const logits = new Float32Array(await (await fetch("/fixtures/rows.f32")).arrayBuffer());
const rows = [0, 1, 2, 3].map((row) => logits.subarray(row * VOCAB_SIZE, (row + 1) * VOCAB_SIZE));
const CHAT = { seed: 1, temperature: 1.5, top_k: 40, top_p: 0.95, repetition_penalty: 1.2 };
const chat = (vocabSize = VOCAB_SIZE) => new Sampler(CHAT, { vocabSize, prompt: [0, 1, 3] });
const newDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
const device = await newDevice();
const gpu = await Gpu.create({ device });

function upload(array, on = device, usage = GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST) {
  const buffer = on.createBuffer({ size: Math.ceil(array.byteLength / 4) * 4, usage, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
  buffer.unmap();
  return buffer;
}

async function download(buffer, on = device) {
  const copy = on.createBuffer({ size: buffer.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const encoder = on.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
  on.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return copy.getMappedRange();
}

export async function adoptingLeavesNoStandInBehind() {
  equal(await gpu.sample(chat(), { buffer: upload(logits), offset: 4 * VOCAB_SIZE }), chat().sample(rows[1]));
  equal(
    [Object.hasOwn(navigator, "gpu"), Object.hasOwn(device, "createBuffer"), gpu.device === device],
    [false, false, true],
  );
}

export async function halfRowsNeedOnlyElementAlignment() {
  const halves = Float16Array.from(logits.subarray(0, 2 * 1001));
  const expected = chat(1001).sample(halves.subarray(1001));
  equal(await gpu.sample(chat(1001), { buffer: upload(halves), offset: 2002, dtype: "f16" }), expected);
  equal(await gpu.sample(chat(1001), halves.subarray(1001)), expected);
  equal(await gpu.sample(chat(1001), new Uint16Array(halves.buffer, 2002), { dtype: "f16" }), expected);
}

export async function aSteadyStepIsOneSubmitAndOneSmallReadBack() {
  const [samplers, buffer] = [rows.map(() => chat()), upload(logits)];
  equal(
    await gpu.sampleBatch(samplers, { buffer }),
    rows.map((row) => chat().sample(row)),
  );
  // Counted at the browser's own API, not by the library.
  const calls = [];
  const watched = [
    [GPUQueue, "submit"],
    [GPUBuffer, "mapAsync"],
    [GPUDevice, "createBuffer"],
    [GPUDevice, "createComputePipeline"],
  ];
  const originals = watched.map(([kind, name]) => kind.prototype[name]);
  watched.forEach(([kind, name], at) => {
    kind.prototype[name] = function (...args) {
      calls.push(name === "mapAsync" ? `${name} ${args[2] <= 64 * rows.length}` : name);
      return originals[at].apply(this, args);
    };
  });
  await gpu.sampleBatch(samplers, { buffer });
  for (const [at, [kind, name]] of watched.entries()) kind.prototype[name] = originals[at];
  equal(calls, ["submit", "mapAsync true"]);
}

export async function shardsArePenalisedEachOnItsOwnDevice() {
  const [sampler, row, other] = [chat(10), rows[0].slice(0, 10), await Gpu.create()];
  const shards = [
    [gpu, 0, 3],
    [other, 3, 10],
  ].map(([on, firstToken, end]) => ({ on, firstToken, buffer: upload(row.subarray(firstToken, end), on.device) }));
  await Promise.all(shards.map(({ on, ...logits }) => on.applyPenalties(sampler, logits)));
  const parts = await Promise.all(
    shards.map(async ({ on, buffer }) => [...new Float32Array(await download(buffer, on.device))]),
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
      { buffer: upload(row), offset: 4 },
      { buffer: upload(row, device, GPUBufferUsage.STORAGE) },
      { buffer: upload(row, await newDevice()) },
    ],
    invalid_logit: [{ buffer: upload(new Float32Array([1, Number.NaN, 2, 3])) }],
    invalid_type: [{ buffer: row }, [1, 2, 3, 4]],
    wrong_length: [new Float32Array(8)],
  };
  for (const [code, inputs] of Object.entries(attempts)) {
    for (const input of inputs) equal(await failure(() => gpu.sample(sampler, input)), code);
  }
  equal(await failure(() => doomed.sample(sampler, row)), "device_lost");
  equal(sampler.sample(row), chat(4).sample(row));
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
