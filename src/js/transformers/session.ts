// Defines `Session`, which keeps a KV cache between the turns of a conversation.

import { options, type TokenIds } from "../arguments.js";
import { type Diagnostic, LogitwiseError } from "../errors.js";
import { init } from "../init.js";
import type { ParamsInput } from "../request.js";
import { Call } from "./call.js";
import { Driver } from "./driver.js";
import type { Generation, Score } from "./generation.js";
import { decoderStart, type Host, partsOf, report } from "./host.js";
import type { Prompt } from "./prompt.js";
import { type Choice, Replies, type SessionResult, type SessionStep, storable } from "./replies.js";
import { type Deliver, type Run, startRun } from "./run.js";
import {
  CALL_OPTIONS,
  mergeOptions,
  runAheadOf,
  type SessionDefaults,
  type SessionOptions,
} from "./session-options.js";

export type SessionRun<T = undefined> = Run<SessionStep<T>, SessionResult<T>>;

/** A generation that is ready to run. */
interface Started {
  generation: Generation;
  driver: Driver;
  /** What the generation will not warn of. */
  warnings: Diagnostic[];
}

/**
 * A conversation with one model. It keeps a KV cache, and feeds the model only what follows the
 * longest beginning of a prompt that is in it.
 */
export class Session<Default = undefined> {
  readonly #host: Host;
  readonly #defaults: SessionDefaults<Default>;
  /** The first token of the decoder, if the model has an encoder too. */
  readonly #decoderStart: number | undefined;
  #driver: Driver | undefined;
  /** Ends the work that is under way, and resolves once it is over. */
  #interrupt: (() => Promise<unknown>) | undefined;
  #isDisposed = false;

  /**
   * @param host A text-generation pipeline, or `{ model, tokenizer }`.
   * @param defaults The options and the `params` of every call. A call cannot loosen their `limits`.
   */
  constructor(host: Host, defaults?: SessionDefaults<Default>) {
    this.#decoderStart = decoderStart(partsOf(host).model);
    this.#host = host;
    this.#defaults = { ...options(defaults, [...CALL_OPTIONS, "params"]) };
  }

  #checkAlive(): void {
    if (this.#isDisposed) throw new LogitwiseError("freed", "this Session has been disposed");
  }

  /** Gives `work` sole use of the KV cache. `dispose` calls `hurry` so that the work stops waiting for its reader. */
  async #exclusively<T>(work: () => Promise<T>, hurry?: () => unknown): Promise<T> {
    this.#checkAlive();
    if (this.#interrupt) {
      throw new LogitwiseError("busy", "this Session is generating; await that result or abort it first");
    }
    const result = init().then(work);
    this.#interrupt = () => Promise.allSettled([result, hurry?.()]);
    try {
      return await result;
    } finally {
      this.#interrupt = undefined;
    }
  }

  /** An encoder's output serves one prompt, and so does all that the decoder has cached. */
  async #driverFor(source: number[] | undefined): Promise<Driver> {
    if (this.#driver && `${this.#driver.passes.source}` === `${source}`) return this.#driver;
    this.#driver?.dispose();
    this.#driver = undefined;
    this.#driver = await Driver.of(this.#host, source);
    return this.#driver;
  }

  /** Checks a call, encodes its prompt, and has `start` make its generation. */
  async #start(
    prompt: Prompt,
    input: ParamsInput,
    chosen: SessionDefaults<unknown>,
    start: (call: Call, ids: number[], driver: Driver) => Generation | Promise<Generation>,
  ): Promise<Started> {
    const call = await Call.check(this.#host, prompt, input, chosen);
    try {
      const first = this.#decoderStart;
      const looksAhead = first === undefined && !(await this.#driverFor(undefined)).record.can_cut();
      const { ids } = await call.encode(prompt, looksAhead);
      const driver = await this.#driverFor(first === undefined ? undefined : ids);
      chosen.signal?.throwIfAborted();
      const generation = await start(call, first === undefined ? ids : [first], driver);
      return { generation, driver, warnings: call.warnings };
    } finally {
      call.free();
    }
  }

  /** Starts to generate after text, messages or ids. Any error comes from the steps and from `result`. */
  generate<T = Default>(prompt: Prompt, params?: ParamsInput | null, given?: SessionOptions<T>): SessionRun<T> {
    // The prompt is copied because the caller may add to its messages during the generation.
    const now = Array.isArray(prompt) ? ([...prompt] as Prompt) : prompt;
    const run: SessionRun<T> = startRun((deliver) =>
      this.#exclusively(
        async () => {
          const chosen = mergeOptions<T>(options(given, CALL_OPTIONS), this.#defaults);
          const started = await this.#start(now, params ?? {}, chosen, (call, ids, driver) =>
            call.generation(ids, driver),
          );
          return this.#generate(started, chosen, deliver).finally(() => started.generation.free());
        },
        () => run.result,
      ),
    );
    return run;
  }

  async #generate<T>(
    { generation, driver, warnings: early }: Started,
    chosen: SessionDefaults<T>,
    deliver: Deliver<SessionStep<T>>,
  ): Promise<SessionResult<T>> {
    const { signal } = chosen;
    const check = () => {
      this.#checkAlive();
      // An abort waits for one more step while text is held back, so that a step can deliver it.
      if (signal?.aborted && !generation.heldText) signal.throwIfAborted();
    };
    let warnings: Diagnostic[] | undefined;
    const warn = () => {
      warnings = [...early, ...generation.warnings];
      report(warnings, chosen);
      return warnings;
    };
    const replies = new Replies(chosen.schema);
    for await (const action of driver.steps(generation, { runAhead: runAheadOf(chosen), afterPass: check })) {
      this.#checkAlive();
      if (!warnings) warn();
      const step = replies.step(action, generation.seed);
      const isCutOff = signal?.aborted && step.finishReason === null;
      if (isCutOff) step.text += generation.heldText;
      const wantsMore = await deliver(step);
      if (isCutOff) signal.throwIfAborted();
      if (!wantsMore) break;
      if (step.finishReason === null) check();
    }
    const choices: Choice<T>[] = [];
    for (const [index, ending] of generation.stop().entries()) choices.push(await replies.choice(ending, index));
    const { prompt, seed, usage } = generation;
    return storable({ ...(choices[0] as Choice<T>), choices, prompt, seed, usage, warnings: warnings ?? warn() });
  }

  /**
   * The model's log-probability of each continuation of `prompt`, which it reads once. After messages, each is scored
   * as the whole reply, with its end.
   */
  score(
    prompt: Prompt,
    continuations: ReadonlyArray<string | TokenIds>,
    given?: Pick<SessionOptions, "chatTemplate" | "continue" | "signal">,
  ): Promise<Score[]> {
    return this.#exclusively(async () => {
      const merged = mergeOptions(options(given, ["chatTemplate", "continue", "signal"]), this.#defaults);
      const chosen = { ...merged, schema: undefined };
      const { generation, driver } = await this.#start(prompt, {}, chosen, (call, ids, driver) =>
        call.scoring(ids, driver, continuations),
      );
      const afterPass = () => {
        this.#checkAlive();
        chosen.signal?.throwIfAborted();
      };
      try {
        await driver.steps(generation, { runAhead: 1, afterPass }).next();
        return generation.scores;
      } finally {
        generation.free();
      }
    });
  }

  /** Ends any generation, which then fails with `freed`, and frees every tensor. The model stays. */
  async dispose(): Promise<void> {
    this.#isDisposed = true;
    await this.#interrupt?.();
    this.#driver?.dispose();
    this.#driver = undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}
