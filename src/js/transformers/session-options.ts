// Defines the options of a session and of its calls, and merges the two.

import { whole } from "../arguments.js";
import { invalid } from "../errors.js";
import { allLimits, type ParamsInput } from "../request.js";
import { ADAPTER_OPTIONS, type AdapterOptions } from "./host.js";
import type { Schema } from "./typed.js";

export interface SessionOptions<T = undefined> extends AdapterOptions {
  /** Ends the generation between two steps, by throwing the signal's reason. */
  signal?: AbortSignal | undefined;
  /** More variables for the chat template, such as `documents`, or a `chat_template` to use in its place. */
  chatTemplate?: object | undefined;
  /** On WebGPU, the most steps that the model runs ahead of the text. The default is 8; 1 waits for each. */
  runAhead?: number | undefined;
  /** Constrains the answer, and gives the result a typed `object` and each step a `partial`. */
  schema?: Schema<T> | undefined;
  /** Goes on with the last message, which is the assistant's. */
  continue?: boolean | undefined;
  /** Guesses up to this many tokens a pass from the history. The tokens stay the same. */
  draft?: number | undefined;
  /** `false` spends a pass on each token that the grammar has decided. */
  fastForward?: boolean | undefined;
}

/** The options of every call of a session, unless the call gives its own. Both sets of `limits` hold. */
export interface SessionDefaults<T = undefined> extends SessionOptions<T> {
  /** Settings that lie between the model's config and each request. */
  params?: ParamsInput | undefined;
}

export const CALL_OPTIONS = [
  ...ADAPTER_OPTIONS,
  "signal",
  "chatTemplate",
  "runAhead",
  "schema",
  "continue",
  "draft",
  "fastForward",
] as const;

export function runAheadOf(given: SessionOptions<unknown>): number {
  const runAhead = whole("runAhead", given.runAhead ?? 8);
  if (runAhead < 1) throw invalid("runAhead", "at least 1", runAhead, "out_of_range");
  return runAhead;
}

/** Merges a call's options over the session's. Both sets of limits and both signals stay in force. */
export function mergeOptions<T>(own: SessionOptions<T>, defaults: SessionDefaults<unknown>): SessionDefaults<T> {
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  return {
    ...(defaults as SessionDefaults<T>),
    ...given,
    limits: allLimits(defaults.limits, own.limits),
    chatTemplate: { ...defaults.chatTemplate, ...own.chatTemplate },
    ...(own.signal && defaults.signal && { signal: AbortSignal.any([own.signal, defaults.signal]) }),
  };
}
