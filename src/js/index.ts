/// <reference lib="esnext.disposable" preserve="true" />

export type { Dtype, Logits, TokenIds } from "./arguments.js";
export type { BatchOptions, ShardOptions } from "./batch.js";
export { acceptBatch, applyPenaltiesBatch, resetBatch, sampleBatch, setPromptBatch } from "./batch.js";
export { type BeamResult, BeamSearch, type BeamStep } from "./beams.js";
export type { Constraint, Processor, ProcessorContext } from "./callbacks.js";
export {
  type EditOptions,
  editRequest,
  type FieldName,
  type Outline,
  outlineRequest,
  type WrittenSetting,
} from "./edit.js";
export { type Diagnostic, type ErrorCode, LogitwiseError } from "./errors.js";
export type { CanonicalParams, Dialect, SamplingParams } from "./generated.js";
export { Gpu, type GpuStats } from "./gpu.js";
export type { GpuLogits, GpuOptions } from "./gpu-logits.js";
export { init, runtimeInfo } from "./init.js";
export type { WasmSource } from "./load.js";
export type { Reply, ToolCall } from "./reply.js";
export {
  type Limits,
  type ParamsInput,
  type Report,
  type SamplerOptions,
  type ValidateOptions,
  validateParams,
} from "./request.js";
export type { GpuIds, RunAhead, RunAheadOptions } from "./run-ahead.js";
export {
  type Explanation,
  type FinishReason,
  Sampler,
  type SavedSampler,
  type Step,
  type TokenLogprob,
} from "./sampler.js";
export { Vocabulary } from "./vocabulary.js";
