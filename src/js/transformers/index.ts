// `logitwise/transformers`: every setting, for models that transformers.js runs.

export { initChat } from "../chat.js";
export { generate } from "./generate.js";
export { type AdapterOptions, type Host, vocabularyOf } from "./host.js";
export { type LogitsProcessor, logitsProcessor, type RowResult } from "./processor.js";
export type { Message, Prompt } from "./prompt.js";
export type { Score } from "./score.js";
export type { GeneratedStep, GenerateOptions } from "./sequences.js";
export { Session, type SessionResult, type SessionRun, type SessionStep } from "./session.js";
export type { SessionDefaults, SessionOptions } from "./session-options.js";
export { loadChatTemplate } from "./template.js";
