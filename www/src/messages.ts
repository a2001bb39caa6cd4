// What the page and the model's worker say to each other.

import type { Diagnostic, Dialect, FinishReason, ToolCall } from "logitwise";
import type { Question, SessionResult, SessionStep } from "logitwise/transformers";

/** One question of a decision, with each option's probability. */
export interface Verdict {
  question: string;
  chances: Array<[option: string, probability: number]>;
}

/** A turn, as a link stores it. The model gets only the first four members. */
export interface Turn {
  role: "user" | "assistant" | "tool";
  content: string;
  toolCalls?: ToolCall[];
  tool_call_id?: string;
  seed?: string;
  /** The texts of the choices after the first. */
  others?: string[];
  /** The source that the reply quotes, and where each quote begins and ends in it. */
  quoted?: { source: string; spans: Array<[start: number, end: number]> };
  verdicts?: Verdict[];
}

export interface Job {
  /** A name on the hub, or a folder's files by their paths within it. */
  source: string | Map<string, File>;
  onGpu: boolean;
  turns: Turn[];
  request: string;
  dialect: Dialect | undefined;
  drafts: boolean;
  /** With these, the job is a decision about the last turn. */
  questions?: Record<string, Question> | undefined;
}

export interface Token extends Pick<SessionStep, "text" | "choiceIndex" | "origin"> {
  /** Null with beams. */
  probability: number | null;
  alternatives: Array<{ text: string; probability: number; isDrawn: boolean }>;
  /** The calls so far, of which the last may be unfinished. */
  calls: ToolCall[];
}

export interface Ending extends Pick<SessionResult, "usage"> {
  turn: Turn;
  /** Null after Stop. */
  finishReason: FinishReason | null;
  /** The prompt's text, in the part that was in the cache and the part that the model read. A decision has none. */
  prompt?: [cached: string, fed: string];
  /** The tokens of context that are left, if the model has a limit. */
  room?: number | null;
}

export type ToWorker = { id: number; job: Job } | "stop";

export type Report =
  | { kind: "downloading"; percent: number }
  | { kind: "loaded"; defaults: object }
  | { kind: "reading"; fed: number; total: number }
  | { kind: "token"; token: Token }
  | { kind: "end"; ending: Ending }
  | { kind: "stopped" }
  | { kind: "failed"; cause: "model" | "request"; message: string; errors: Diagnostic[] };

/** `id` is that of the job. */
export type FromWorker = Report & { id: number };

/** What lies under each request: the model's generation config, a `Session`'s defaults, and a length. */
export function liveDefaults(config: object): object {
  return { ...config, dialect: "huggingface", json_whitespace: "spaced", max_new_tokens: 256 };
}
