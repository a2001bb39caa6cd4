// `logitwise/transformers`: every setting, for models that transformers.js runs.

export { initChat } from "../chat.js";
export type { Answer, Calibration, Decision, Example, Question } from "./decisions.js";
export { type GeneratedStep, type GenerateOptions, generate } from "./generate.js";
export type { Score, Usage } from "./generation.js";
export { type AdapterOptions, type Host, vocabularyOf } from "./host.js";
export { type LogitsProcessor, logitsProcessor, type RowResult } from "./processor.js";
export type { Message, Prompt } from "./prompt.js";
export type { SessionResult, SessionStep } from "./replies.js";
export { type Count, Session, type SessionRun } from "./session.js";
export type { SessionDefaults, SessionOptions } from "./session-options.js";
export { loadChatTemplate } from "./template.js";
