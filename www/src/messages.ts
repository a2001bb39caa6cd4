// What the page and the model's worker say to each other.

import type { Dialect } from "logitwise";

export interface Job {
  /** A name on the hub, or a folder's files by their paths within it. */
  source: string | Map<string, File>;
  onGpu: boolean;
  prompt: string;
  request: string;
  dialect: Dialect | undefined;
}

export interface Token {
  text: string;
  choiceIndex: number;
  /** Null with beams. */
  probability: number | null;
  alternatives: Array<{ text: string; probability: number; isDrawn: boolean }>;
}

export type ToWorker = Job | "stop";

export type FromWorker =
  | { kind: "progress"; percent: number }
  | { kind: "token"; token: Token }
  | { kind: "end"; message: string; isError: boolean };
