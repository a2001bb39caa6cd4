// Builds a session's steps and choices from what the decoding loop returns.

import type { Diagnostic } from "../errors.js";
import type { FinishReason, Reply, Step } from "../sampler.js";
import type { Ending, Origin, ReplyParts, StepAction, Usage } from "./generation.js";
import { partialJson } from "./partial-json.js";
import type { Message } from "./prompt.js";
import { type DeepPartial, objectOf, type Schema } from "./typed.js";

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

/** The first choice, with all of them in `choices`. */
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

/** Appends `parts` to a reply. JavaScript engines join strings without copying, so all steps share one text. */
function extended(reply: Reply | undefined, { text, reasoning, calls }: ReplyParts): Reply {
  const before = reply ?? { text: "", reasoning: "", toolCalls: [] };
  const toolCalls = calls ? [...before.toolCalls, ...JSON.parse(calls)] : before.toolCalls;
  return { text: before.text + text, reasoning: before.reasoning + reasoning, toolCalls };
}

/** A step's `partial` is parsed only when it is read, since parsing takes time in proportion to the answer. */
const PARTIAL: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: { reply: Reply }) {
    const value = partialJson(this.reply.text);
    Object.defineProperty(this, "partial", { value, writable: true });
    return value;
  },
};

/** Follows the choices of one generation. */
export class Replies<T> {
  readonly #replies: Reply[] = [];
  readonly #logprobs: Choice["logprobs"][] = [];

  constructor(private readonly schema: Schema<T> | undefined) {}

  step(action: StepAction, seed: string | null): SessionStep<T> {
    const { choiceIndex, origin, score, text, reasoning } = action;
    const { token, logprob, topLogprobs } = action.step;
    const reply = extended(this.#replies[choiceIndex], action);
    this.#replies[choiceIndex] = reply;
    this.#logprobs[choiceIndex] ??= [];
    if (logprob !== null) this.#logprobs[choiceIndex].push({ token, logprob, topLogprobs });
    const step = { ...action.step, choiceIndex, seed, score, reply, delta: { text, reasoning }, origin };
    return this.schema ? Object.defineProperty(step, "partial", PARTIAL) : step;
  }

  async choice(ending: Ending, index: number): Promise<Choice<T>> {
    const { tokens, finishReason, stopReason, score } = ending;
    const { text, reasoning, toolCalls } = extended(undefined, ending);
    const message = {
      role: "assistant" as const,
      content: text,
      ...(reasoning && { reasoning }),
      ...(toolCalls.length > 0 && { toolCalls }),
    };
    const logprobs = this.#logprobs[index] ?? [];
    const answer = { text, reasoning, toolCalls, message, tokens, finishReason, stopReason, logprobs, score };
    const schema = finishReason !== null && toolCalls.length === 0 ? this.schema : undefined;
    return { ...answer, object: (schema && (await objectOf(schema, answer))) as T };
  }
}
