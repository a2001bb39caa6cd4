// Runs a generation for its reader, until it ends, is stopped or is aborted, and gathers its result.

import type { Diagnostic } from "../errors.js";
import type { Call } from "./call.js";
import type { Driver } from "./driver.js";
import type { Generation, Usage } from "./generation.js";
import { report } from "./host.js";
import { Replies, type SessionResult, type SessionStep } from "./replies.js";
import { type Deliver, STOPPED } from "./run.js";
import type { ChosenOptions } from "./session-options.js";

/** A generation that has its turn. */
export interface Running {
  call: Call;
  driver: Driver;
  generation: Generation;
  /** Is aborted by the caller's signal, by `stop` and by `dispose`. */
  interrupt: AbortSignal;
  /** The prompt and the usage so far, as the caller sees them. */
  account(): { prompt: number[]; usage: Usage };
}

/** A generation that is over. Its result is made apart from it, since validating an object runs the caller's code. */
export type Outcome<T> = () => Promise<SessionResult<T>>;

/** The result of a run that was stopped before it began. */
export async function emptyResult<T>(): Promise<SessionResult<T>> {
  const ending = {
    parts: { text: "", reasoning: "", calls: [], pending: null },
    quotes: [],
    isWhole: false,
    tokens: [],
    finishReason: null,
    stopReason: null,
    score: null,
  };
  const choices = await new Replies<T>(undefined).choices([ending]);
  const usage = {
    promptTokens: 0,
    cachedTokens: 0,
    outputTokens: 0,
    forwardPasses: 0,
    draftedTokens: 0,
    acceptedTokens: 0,
    droppedMessages: 0,
  };
  return { ...choices, prompt: [], seed: null, usage, warnings: [] };
}

/** Runs a generation that has no steps. */
export async function runToEnd({ driver, generation, interrupt }: Running, options: ChosenOptions): Promise<void> {
  const afterPass = () => interrupt.throwIfAborted();
  afterPass();
  await driver.steps(generation, { ...options, afterPass }).next();
}

export async function stream<T>(
  { call, driver, generation, interrupt, account }: Running,
  options: ChosenOptions<T>,
  deliver: Deliver<SessionStep<T>>,
): Promise<Outcome<T>> {
  const isAbortedByCaller = () => interrupt.aborted && interrupt.reason === options.signal?.reason;
  // An abort waits for one more step while text is held back, so that a step can deliver it.
  const check = () => (isAbortedByCaller() && generation.heldText ? undefined : interrupt.throwIfAborted());
  let warnings: Diagnostic[] = [];
  // Where a graph does not declare its width, the sampler's own warnings come only after the first pass.
  const warn = () => {
    const reported = warnings.length;
    warnings = [...call.warnings, ...generation.warnings];
    report(warnings.slice(reported), options);
  };
  let isFirstStep = true;
  const replies = new Replies(options.schema);
  try {
    warn();
    check();
    const { runAhead, onProgress } = options;
    for await (const action of driver.steps(generation, {
      runAhead,
      onProgress,
      braces: call.braces,
      afterPass: check,
    })) {
      if (isFirstStep) warn();
      isFirstStep = false;
      const step = replies.step(action, generation.seed);
      const isCutOff = isAbortedByCaller() && step.finishReason === null;
      if (isCutOff) step.text += generation.heldText;
      const wantsMore = await deliver(step);
      if (isCutOff) interrupt.throwIfAborted();
      if (!wantsMore) break;
      if (step.finishReason === null || interrupt.reason === STOPPED) check();
    }
  } catch (thrown) {
    if (thrown !== STOPPED) throw thrown;
  }
  warn();
  const endings = generation.stop();
  const rest = { ...account(), seed: generation.seed, warnings };
  return async () => ({ ...(await replies.choices(endings)), ...rest });
}
