// Builds a session's steps and choices from what the decoding loop returns.

import { type Diagnostic, LogitwiseError } from "../errors.js";
import { partialJson } from "../json.js";
import { extended, type Reply, withLazy } from "../reply.js";
import type { FinishReason, Step } from "../sampler.js";
import { jsonSchemaOf, type Schema } from "../schema.js";
import type { Ending, Origin, StepAction, Usage } from "./generation.js";
import type { Message } from "./prompt.js";
import { constantsOf, type DeepPartial, objectOf } from "./typed.js";

export interface SessionStep<T = undefined> extends Step {
  /** Which of the request's `n` choices, or which of its beams by rank, this step belongs to. */
  choiceIndex: number;
  /** The seed that replays this generation, in digits. Null with beams. */
  seed: string | null;
  /** A beam's score, on its last step. */
  score: number | null;
  /** This choice's reply so far. */
  reply: Reply;
  /** What this step adds to the answer and to the thought, without any marker or call. */
  delta: { text: string; reasoning: string };
  origin: Origin;
  /** Under `schema`, as much of the object as there is so far. */
  partial?: DeepPartial<T> | undefined;
}

export interface Choice<T = undefined> extends Reply {
  /** Under `schema`, the validated answer. There is none after a `break` or `stop`, or beside calls. */
  object: T;
  /** Why this choice has no `object`, when another one has. */
  error?: LogitwiseError;
  /** By JSON pointer, where each quote in the answer first stands in its source, in UTF-16 units. */
  quotes: Record<string, { start: number; end: number }>;
  /** False if the reply was cut off or stopped. An output that `close_at_limit` has closed is whole. */
  isWhole: boolean;
  /** The reply with its thought and its calls, ready to append to the chat. */
  message: Message & { role: "assistant"; content: string };
  /** With any stop token. */
  tokens: number[];
  /** Null after a `break` or `stop`. */
  finishReason: FinishReason | null;
  /** The stop string or the stop token's id, when one ended the reply. */
  stopReason: string | number | null;
  /** One entry for each token, if the request asks for `logprobs`. */
  logprobs: Array<Pick<Step, "token" | "topLogprobs"> & { logprob: number }>;
  /** A beam's score. */
  score: number | null;
}

/** The first choice that has no `error`, with all of them in `choices`. */
export interface SessionResult<T = undefined> extends Choice<T> {
  choices: Choice<T>[];
  /** The ids that the model was given, of which the first `usage.cachedTokens` were in its cache. */
  prompt: number[];
  /** The seed that replays this generation, in digits. Null with beams. */
  seed: string | null;
  usage: Usage;
  /** The settings that did nothing. */
  warnings: Diagnostic[];
}

/** Follows the choices of one generation. */
export class Replies<T> {
  readonly #replies: Reply[] = [];
  readonly #logprobs: Choice["logprobs"][] = [];

  #constants: string[] | undefined;

  constructor(private readonly schema: Schema<T> | undefined) {}

  step(action: StepAction, seed: string | null): SessionStep<T> {
    const { choiceIndex, origin, score, parts } = action;
    const { text, reasoning } = parts;
    const { token, logprob, topLogprobs } = action.step;
    const reply = extended(this.#replies[choiceIndex], parts);
    this.#replies[choiceIndex] = reply;
    this.#logprobs[choiceIndex] ??= [];
    if (logprob !== null) this.#logprobs[choiceIndex].push({ token, logprob, topLogprobs });
    const step = { ...action.step, choiceIndex, seed, score, reply, delta: { text, reasoning }, origin };
    const { schema } = this;
    if (!schema) return step;
    // Parsing takes time in proportion to the answer, so a step pays for it only if `partial` is read.
    return withLazy(step, "partial", () => {
      this.#constants ??= constantsOf(jsonSchemaOf("schema", schema));
      return partialJson(reply.text, this.#constants) as DeepPartial<T> | undefined;
    });
  }

  /** Fails only if every choice does. */
  async choices(endings: Ending[]): Promise<Choice<T> & { choices: Choice<T>[] }> {
    const choices: Choice<T>[] = [];
    for (const [index, ending] of endings.entries()) choices.push(await this.#choice(ending, index));
    const first = choices.find((choice) => !choice.error);
    if (!first) throw choices[0]?.error;
    return { ...first, choices };
  }

  async #choice(ending: Ending, index: number): Promise<Choice<T>> {
    const { tokens, finishReason, stopReason, score, isWhole } = ending;
    const reply = extended(undefined, ending.parts);
    const { text, reasoning, toolCalls } = reply;
    const message = {
      role: "assistant" as const,
      content: text,
      ...(reasoning && { reasoning }),
      ...(toolCalls.length > 0 && { toolCalls }),
    };
    const logprobs = this.#logprobs[index] ?? [];
    const quotes = Object.fromEntries(ending.quotes.map(([pointer, start, end]) => [pointer, { start, end }]));
    const answer = { ...reply, message, tokens, finishReason, stopReason, isWhole, logprobs, score, quotes };
    const schema = finishReason !== null && toolCalls.length === 0 ? this.schema : undefined;
    try {
      return { ...answer, object: (schema && (await objectOf(schema, answer, isWhole))) as T };
    } catch (error) {
      if (!(error instanceof LogitwiseError)) throw error;
      return { ...answer, object: undefined as T, error };
    }
  }
}
