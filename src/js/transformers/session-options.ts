// Defines the options of a session and of its calls, and merges the two.

import { flag, whole } from "../arguments.js";
import { invalid } from "../errors.js";
import { SESSION_OPTIONS } from "../generated.js";
import { allLimits, type Limits, limitsBytes, type ParamsInput } from "../request.js";
import type { Schema } from "../schema.js";
import { requestBytes } from "../stringify.js";
import { ADAPTER_OPTIONS, type AdapterOptions } from "./host.js";
import { jsonText } from "./prompt.js";

export interface SessionOptions<T = undefined> extends AdapterOptions {
  /** Ends the call, or its wait for earlier ones, by throwing the signal's reason. */
  signal?: AbortSignal | undefined;
  /** More variables for the chat template, such as `documents`, or a `chat_template` to use in its place. */
  chatTemplate?: object | undefined;
  /** On WebGPU, the most steps that the model runs ahead of the text. The default is 8; 1 waits for each. */
  runAhead?: number | undefined;
  /** Constrains the answer, and gives the result a typed `object` and each step a `partial`. */
  schema?: Schema<T> | undefined;
  /** Whether the model is shown the answer's schema. By default it is shown `schema`, and not a `json_schema`. */
  describeSchema?: boolean | undefined;
  /** Goes on with the last message, which is the assistant's. */
  continue?: boolean | undefined;
  /** How many tokens a pass guesses. The default is `"auto"`, and `false` is none. The tokens stay the same. */
  draft?: "auto" | number | false | undefined;
  /** `false` spends a pass on each token that the grammar has decided. */
  fastForward?: boolean | undefined;
  /** What to do with a chat that does not fit in the context. The default is `"error"`. */
  overflow?: "error" | "drop_oldest" | undefined;
  /** Is called after each chunk of a prompt. Tokens that were cached count in neither number. */
  onProgress?: ((progress: { fed: number; total: number }) => void) | undefined;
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
  "describeSchema",
  "continue",
  "draft",
  "fastForward",
  "overflow",
  "onProgress",
] as const;

/** A call's options, checked and copied, so that a later change to them does nothing. */
export interface ChosenOptions<T = unknown> extends SessionDefaults<T> {
  /** It is undefined for `"auto"`. */
  draft: number | undefined;
  runAhead: number;
  fastForward: boolean;
  continue: boolean;
}

/** The bytes of a request. The core refuses an option among the settings by its name, but an option need not be JSON. */
export function copyRequest(input: ParamsInput): Uint8Array {
  const misplaced = SESSION_OPTIONS.filter((name) => (input as Record<string, unknown>)[name] !== undefined);
  return requestBytes(
    "params",
    misplaced.length > 0 ? Object.fromEntries(misplaced.map((name) => [name, true])) : input,
  ).slice();
}

function draftLength(draft: unknown = "auto"): number | undefined {
  if (draft === "auto") return undefined;
  if (draft === false) return 0;
  if (typeof draft !== "number") throw invalid("draft", '"auto", a whole number or false', draft);
  return whole("draft", draft);
}

/** Merges a call's options over the session's. Both sets of limits and both signals stay in force. */
export function chooseOptions<T>(own: SessionOptions<T>, defaults: SessionDefaults<unknown>): ChosenOptions<T> {
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  const merged = { ...defaults, ...given } as SessionDefaults<T>;
  const { overflow = "error", onProgress, processors } = merged;
  const runAhead = whole("runAhead", merged.runAhead ?? 8);
  if (runAhead < 1) throw invalid("runAhead", "at least 1", runAhead, "out_of_range");
  if (overflow !== "error" && overflow !== "drop_oldest") {
    throw invalid("overflow", '"error" or "drop_oldest"', overflow, "out_of_range");
  }
  if (onProgress !== undefined && typeof onProgress !== "function")
    throw invalid("onProgress", "a function", onProgress);
  const limits = allLimits(defaults.limits, own.limits);
  return {
    ...merged,
    runAhead,
    draft: draftLength(merged.draft),
    fastForward: flag("fastForward", merged.fastForward ?? true),
    describeSchema: merged.describeSchema === undefined ? undefined : flag("describeSchema", merged.describeSchema),
    continue: flag("continue", merged.continue),
    params: merged.params && copyRequest(merged.params),
    limits: limits && (limitsBytes(limits).slice() as Limits),
    processors: Array.isArray(processors) ? [...processors] : processors,
    chatTemplate: JSON.parse(jsonText("chatTemplate", { ...defaults.chatTemplate, ...own.chatTemplate })),
    ...(own.signal && defaults.signal && { signal: AbortSignal.any([own.signal, defaults.signal]) }),
  };
}
