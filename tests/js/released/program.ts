// A program that uses all that version 0.1 offered in JavaScript, but for the hosts' adapters,
// which it only names. It is never edited to suit a later release.

import * as lw from "logitwise";
import { Grammars } from "logitwise/grammar";
import type * as hf from "logitwise/transformers";
import { logitProcessor, type WebLlmProcessor } from "logitwise/webllm";

const seen: unknown[] = [];
const source: lw.WasmSource | undefined = undefined;
await lw.init(source);
const row = (...logits: number[]): lw.Logits => new Float32Array(logits);

const vocabulary = lw.Vocabulary.fromTokens(["</s>", "a", Uint8Array.of(98)], { special: [0] });
const grammars = await Grammars.load(vocabulary);
const dialect: lw.Dialect = "vllm";
const reading: lw.ValidateOptions = { vocabSize: 3, dialect, defaults: { eos_token_id: 0 }, vocabulary };
const request: lw.SamplingParams = { temperature: 0, presence_penalty: 1, logprobs: 1, seed: 1n, stop: ["bb"] };
const report: lw.Report = lw.validateParams(request, reading);
const stored: lw.CanonicalParams | null = report.params;
const input: lw.ParamsInput = stored ?? "{}";
seen.push(report.ok, report.dialect, report.features, report.errors, report.warnings);

const nothing: lw.Processor = (_, { prompt, output, customParams }: lw.ProcessorContext) => {
  if (customParams !== null || prompt.length + output.length > 9) throw new Error("unexpected context");
};
const [prompt, dtype]: [lw.TokenIds, lw.Dtype] = [[1n], "f32"];
const options: lw.SamplerOptions = { ...reading, vocabSize: 3, tokenCount: 3, prompt, dtype, requestId: "a", grammars };
const sampler = new lw.Sampler(input, { ...options, choiceIndex: 0, processors: [nothing] }).fork({ choiceIndex: 1 });
const logits = row(0, 1, 0.5);
seen.push(sampler.sample(logits).text);
sampler.applyPenalties(logits, { firstToken: 0, dtype });
seen.push(sampler.sample(logits, { penalized: true, dtype }).token, sampler.accept(2, logits).stopReason);
seen.push(sampler.finishReason satisfies lw.FinishReason | null, sampler.rollback(1), sampler.finish(), sampler.text);
sampler.reset([1]);
sampler.setPrompt([-1, 2]);
const explanation: lw.Explanation = sampler.explain(logits);
seen.push(explanation.removedBy(0), explanation.stages, [...explanation.logits], [...sampler.probabilities(logits)]);
seen.push(sampler.verify([2], row(0, 0, 1, 0, 3, 0), { draftProbabilities: Float32Array.of(0, 0, 1) }).length);
seen.push(
  sampler.prompt,
  sampler.output,
  String(sampler.seed),
  sampler.params.stop,
  sampler.warnings,
  sampler.vocabSize,
);
sampler.free();

const batch = lw.Sampler.choices({ n: 2, top_p: 0.1, presence_penalty: 2 }, { vocabSize: 2 });
const layout: lw.BatchOptions & lw.ShardOptions = { rowStride: 2, firstToken: 0, length: 2, dtype };
lw.setPromptBatch(batch, [[0], [1]]);
lw.resetBatch(batch);
lw.acceptBatch(batch, [0, 1]);
const rows = row(0, 0, 0, 0);
lw.applyPenaltiesBatch(batch, rows, layout);
seen.push(lw.sampleBatch(batch, rows, { rowStride: 2 }).map((step: lw.Step) => step.token));
for (const one of batch) {
  one.setPromptMask([true, false]);
  one.setOutputCounts([0, 2]);
  seen.push([...one.promptMask()], [...one.outputCounts()]);
  one[Symbol.dispose]();
}

const beams = new lw.BeamSearch({ num_beams: 2, choice: ["a", "b"] }, options);
while (!beams.done) seen.push(beams.step(new Float32Array(3 * beams.running.length)) satisfies lw.BeamStep);
seen.push(
  beams.results().map((result: lw.BeamResult) => [result.tokens, result.text, result.finishReason]),
  beams.params.num_beams,
  beams.warnings,
);
beams.free();

// Objects that a program makes itself need no member that came later.
const ones: lw.Constraint = {
  fillMask: (mask) => void mask.fill(2),
  isComplete: () => false,
  accept: (token) => token === 1,
  rollback() {},
  fork: () => ones,
};
const top: lw.TokenLogprob = { token: 0, logprob: 0 };
const step: lw.Step = { token: 0, text: "", finishReason: null, stopReason: null, logprob: null, topLogprobs: [top] };
const code: lw.ErrorCode = "busy";
const diagnostic: lw.Diagnostic = { field: null, code, message: "" };
export const stats: lw.GpuStats = {
  submits: 0,
  readBacks: 0,
  bytesReadBack: 0,
  buffersCreated: 0,
  pipelinesCreated: 0,
};
export const generated: hf.GeneratedStep = { ...step, choiceIndex: 0, seed: 1n, score: null };
seen.push(new lw.Sampler({ eos_token_id: 0 }, { vocabSize: 2, constraint: ones }).sample(row(9, 0)).token);
seen.push(new lw.LogitwiseError(code, "", { field: "a", errors: [diagnostic] }).errors, lw.runtimeInfo().simdLevel);

const processor: WebLlmProcessor = logitProcessor({ temperature: 0, eos_token_id: 0 });
processor.setPrompt([1]);
seen.push(processor.processLogits(Float32Array.of(0, 1)).findIndex(Number.isFinite));
processor.processSampledToken(1);
processor.resetState();

export async function onAGpu(device: GPUDevice, buffer: GPUBuffer, one: lw.Sampler): Promise<lw.Step[]> {
  const gpu = await lw.Gpu.create({ device });
  const given: lw.GpuOptions = { penalized: true, dtype, rowStride: 3 };
  const onDevice: lw.GpuLogits = { buffer, offset: 0, ...given };
  await Promise.all([gpu.applyPenalties(one, onDevice), gpu.applyPenaltiesBatch([one], logits, layout)]);
  const steps = [await gpu.sample(one, logits, given), ...(await gpu.sampleBatch([one], onDevice))];
  if (gpu.stats.submits > 0 && gpu.device === device) gpu.release();
  return steps;
}

export async function inTransformers(adapter: typeof hf, host: hf.Host, messages: hf.Message[]): Promise<unknown> {
  const shared: hf.AdapterOptions = {
    dialect,
    requestId: "a",
    grammars,
    constraint: ones,
    processors: [],
    onWarning() {},
  };
  const given: hf.GenerateOptions = { ...shared, signal: AbortSignal.abort(), chatTemplate: {} };
  const run: AsyncGenerator<hf.GeneratedStep, void, undefined> = adapter.generate(host, messages, request, given);
  const stock: hf.LogitsProcessor = adapter.logitsProcessor(host, null, shared);
  stock.free();
  return [await run.next(), stock.rows satisfies hf.RowResult[], adapter.vocabularyOf(host.tokenizer).size];
}

seen.push([...(vocabulary.tokenBytes(2) ?? [])], vocabulary.isSpecial(0), vocabulary.size);
grammars.free();
vocabulary.free();
console.log(JSON.stringify(seen));
