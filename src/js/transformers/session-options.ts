// Defines the options of a session and of its calls, and merges the two.

import { allLimits, type ParamsInput } from "../request.js";
import type { GenerateOptions } from "./sequences.js";
import type { Schema } from "./typed.js";

export interface SessionOptions<T = undefined> extends GenerateOptions {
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
