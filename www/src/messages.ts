// What the page and the model's worker say to each other.

import type { Diagnostic, Dialect, FinishReason, ToolCall } from "logitwise";
import type { SessionResult, SessionStep } from "logitwise/transformers";

export interface Turn {
  role: "user" | "assistant" | "tool";
  content: string;
  toolCalls?: ToolCall[];
  tool_call_id?: string;
}

export interface Job {
  /** A name on the hub, or a folder's files by their paths within it. */
  source: string | Map<string, File>;
  onGpu: boolean;
  turns: Turn[];
  request: string;
  dialect: Dialect | undefined;
  drafts: boolean;
}

export interface Token extends Pick<SessionStep, "text" | "choiceIndex" | "origin"> {
  /** Null with beams. */
  probability: number | null;
  alternatives: Array<{ text: string; probability: number; isDrawn: boolean }>;
}

export interface Ending extends Pick<SessionResult, "seed" | "usage"> {
  turn: Turn;
  /** Null after Stop. */
  finishReason: FinishReason | null;
  /** The prompt's text, in the part that was in the cache and the part that the model read. */
  prompt: [cached: string, fed: string];
}

export type ToWorker = Job | "stop";

export type FromWorker =
  | { kind: "progress"; percent: number }
  | { kind: "loaded"; defaults: object }
  | { kind: "token"; token: Token }
  | { kind: "end"; ending: Ending }
  | { kind: "stopped" }
  | { kind: "failed"; cause: "model" | "request"; message: string; errors: Diagnostic[] };

/** What lies under each request: the model's generation config, a `Session`'s defaults, and a length. */
export function liveDefaults(config: object): object {
  return { ...config, dialect: "huggingface", json_whitespace: "spaced", max_new_tokens: 256 };
}
