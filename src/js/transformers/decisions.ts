// Declares the questions and answers of `Session.decide`. `src/session/decide` has the method.

import type { Usage } from "./generation.js";
import type { Message } from "./prompt.js";

/** What `Session.calibrate` has fitted. Store it as JSON, and use it only with the same model. */
export interface Calibration {
  version: number;
  temperature: number;
  biases: Record<string, number>;
}

export type Question = { question: string; calibration?: Calibration | undefined } & (
  | { type: "choice"; options: readonly string[] }
  | { type: "boolean" }
  | { type: "score"; levels: readonly string[] }
);

/** `coverage` is the share of the model's probability that the options took. A score's `value` is the expected level, from 0. */
export type Answer<Q extends Question = Question> = { coverage: number } & (Q extends {
  options: readonly (infer Option)[];
}
  ? { value: Option; probabilities: number[] }
  : Q extends { type: "boolean" }
    ? { value: boolean; probability: number }
    : { value: number; probabilities: number[] });

export interface Decision<Questions extends Record<string, Question>> {
  answers: { -readonly [Name in keyof Questions]: Answer<Questions[Name]> };
  /** The tokens and passes of all the questions together. */
  usage: Usage;
}

export interface Example {
  text: string | readonly Message[];
  /** An option's or a level's text or index, or true or false. */
  value: string | number | boolean;
}

/** One scoring that a decision needs. `Job` in `src/session/decide/mod.rs` explains it. */
export interface DecisionJob {
  prompt: string | Message[];
  sibling: string | Message[];
  options: string[];
}
