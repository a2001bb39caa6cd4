// `logitwise/transformers`: every setting, for models that transformers.js runs.

export { type GeneratedStep, type GenerateOptions, generate } from "./generate.js";
export { type AdapterOptions, type Host, vocabularyOf } from "./host.js";
export { type LogitsProcessor, logitsProcessor, type RowResult } from "./processor.js";
export type { Message } from "./prompt.js";
