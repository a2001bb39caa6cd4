// Defines `Session`, which keeps a KV cache between the turns of a conversation.

import { list, options, type TokenIds, tokenIds } from "../arguments.js";
import { inWasm, LogitwiseError } from "../errors.js";
import { init } from "../init.js";
import type { ParamsInput } from "../request.js";
import { DecidingHandle, PriorsHandle } from "../wasm/core.js";
import { Call, type CallInput } from "./call.js";
import type { Calibration, Decision, DecisionJob, Example, Question } from "./decisions.js";
import { Driver } from "./driver.js";
import type { Generation, Score, Usage } from "./generation.js";
import { decoderStart, type Host, partsOf } from "./host.js";
import type { Medium } from "./media.js";
import { copyPrompt, jsonText, type Prompt } from "./prompt.js";
import { Queue, type Turn } from "./queue.js";
import type { SessionResult, SessionStep } from "./replies.js";
import { type Run, STOPPED, startRun } from "./run.js";
import {
  CALL_OPTIONS,
  chooseOptions,
  copyRequest,
  type SessionDefaults,
  type SessionOptions,
} from "./session-options.js";
import { emptyResult, type Running, runToEnd, stream } from "./stream.js";
import { templateSource } from "./template.js";

export type SessionRun<T = undefined> = Run<SessionStep<T>, SessionResult<T>>;

export interface Count {
  promptTokens: number;
  /** The tokens that the context has left, or null if it has no limit. */
  room: number | null;
  /** The oldest messages that are left out, under `overflow: "drop_oldest"`. */
  droppedMessages: number;
}

const SCORE_OPTIONS = ["chatTemplate", "continue", "overflow", "onProgress", "signal"] as const;

const DECISION_OPTIONS = ["chatTemplate", "signal"] as const;
type DecisionOptions = Pick<SessionOptions, (typeof DECISION_OPTIONS)[number]>;

const disposed = () => new LogitwiseError("freed", "this Session has been disposed");

/**
 * A conversation with one model. It keeps a KV cache, and feeds the model only what follows the
 * longest beginning of a prompt that is in it. Calls that overlap take turns.
 */
export class Session<Default = undefined> {
  readonly #host: Host;
  readonly #hasEncoder: boolean;
  readonly #defaults: SessionDefaults<Default>;
  readonly #queue = new Queue();
  /** Counting needs no model, so it does not wait for the other calls. */
  readonly #counts = new Queue();
  #driver: Promise<Driver> | undefined;
  /** The images and the audio of the latest call that had any. */
  #media: Medium[] = [];
  /** What the model says to each question without a text. */
  #priors: PriorsHandle | undefined;
  #isDisposed = false;

  /**
   * @param host A text-generation pipeline, or `{ model, tokenizer }`, with a `processor` for images and audio.
   * @param defaults The options and the `params` of every call. A call cannot loosen their `limits`.
   */
  constructor(host: Host, defaults?: SessionDefaults<Default>) {
    this.#hasEncoder = decoderStart(partsOf(host).model) !== undefined;
    this.#host = host;
    this.#defaults = { ...options(defaults, [...CALL_OPTIONS, "params"]) };
  }

  /** Copies a call, because the caller may change its messages or settings before its turn comes. */
  #copy<T>(prompt: Prompt, params: ParamsInput | null | undefined, given: SessionOptions<T> | undefined): CallInput<T> {
    if (this.#isDisposed) throw disposed();
    const chosen = chooseOptions<T>(options(given, CALL_OPTIONS), this.#defaults);
    return { prompt: copyPrompt(this.#host, prompt), request: copyRequest(params ?? {}), options: chosen };
  }

  /** Once its turn in `queue` has come, checks a call and encodes its prompt, for `use`. */
  #withCall<R>(
    queue: Queue,
    turn: Turn,
    input: CallInput,
    use: (call: Call, driver: Driver) => Promise<R>,
  ): Promise<R> {
    turn.signal = input.options.signal;
    return queue.run(turn, () => this.#useCall(turn, input, use));
  }

  async #useCall<R>(turn: Turn, input: CallInput, use: (call: Call, driver: Driver) => Promise<R>): Promise<R> {
    await init();
    this.#driver ??= Driver.of(this.#host).catch((error) => {
      this.#driver = undefined;
      throw error;
    });
    const driver = await this.#driver;
    const known = [...this.#media, ...driver.passes.media.placed.map(({ medium }) => medium)];
    const call = await Call.of(this.#host, driver, input, known, turn.interrupt.signal);
    if (call.media.length > 0) this.#media = call.media;
    return use(call, driver).finally(() => call.free());
  }

  /** Gives `work` the generation that `start` makes of the call, with the model to itself. */
  async #withModel<R>(
    call: Call,
    driver: Driver,
    turn: Turn,
    generation: Generation,
    work: (running: Running) => Promise<R>,
  ): Promise<R> {
    try {
      const { ids, droppedMessages } = call.prompt;
      driver.setMedia(call.promptMedia());
      const isEncoded = this.#hasEncoder && driver.setSource(ids);
      const ofEncoder = this.#hasEncoder && { promptTokens: ids.length, cachedTokens: isEncoded ? ids.length : 0 };
      const account = () => ({
        prompt: this.#hasEncoder ? ids : generation.prompt,
        usage: { ...generation.usage, ...ofEncoder, droppedMessages },
      });
      return await work({ call, driver, generation, interrupt: turn.interrupt.signal, account });
    } finally {
      generation.free();
    }
  }

  /** Runs a generation that has no steps, once its turn has come. */
  #runSilently<R>(
    input: CallInput,
    start: (call: Call) => Generation | undefined,
    read: (running?: Running) => R,
  ): Promise<R> {
    const turn = { interrupt: new AbortController() };
    const work = async (running: Running) => {
      await runToEnd(running, input.options);
      return read(running);
    };
    return this.#withCall(this.#queue, turn, input, async (call, driver) => {
      const generation = start(call);
      return generation ? this.#withModel(call, driver, turn, generation, work) : read();
    });
  }

  /** Starts to generate after text, messages or ids. Any error comes from the steps and from `result`. */
  generate<T = Default>(prompt: Prompt, params?: ParamsInput | null, given?: SessionOptions<T>): SessionRun<T> {
    return startRun(async (deliver, turn) => {
      const input = this.#copy(prompt, params, given);
      const work = (running: Running) => stream(running, input.options, deliver);
      const outcome = await this.#withCall(this.#queue, turn, input, async (call, driver) =>
        this.#withModel(call, driver, turn, await call.generation(), work),
      ).catch((thrown) => (thrown === STOPPED ? emptyResult<T> : Promise.reject(thrown)));
      return outcome();
    });
  }

  /**
   * The model's log-probability of each continuation of `prompt`, which it reads once. After messages, each is scored
   * as the whole reply, with its end.
   */
  async score(
    prompt: Prompt,
    continuations: ReadonlyArray<string | TokenIds>,
    given?: Pick<SessionOptions, (typeof SCORE_OPTIONS)[number]>,
  ): Promise<Score[]> {
    const input = this.#copy(prompt, {}, options(given, SCORE_OPTIONS));
    input.options.schema = input.options.describeSchema = undefined;
    const copies = Array.from(list("continuations", continuations, "texts or lists of ids"), (one, index) =>
      typeof one === "string" ? one : tokenIds(`continuations[${index}]`, one, false).slice(),
    );
    return this.#runSilently(
      input,
      (call) => call.scoring(copies),
      (running) => running?.generation.scores ?? [],
    );
  }

  /** Answers named questions about a text or messages, which the model reads once. No token is drawn. */
  async decide<const Questions extends Record<string, Question>>(
    text: Example["text"],
    questions: Questions,
    given?: DecisionOptions,
  ): Promise<Decision<Questions>> {
    const texts = [jsonText("text", text ?? null), jsonText("questions", questions ?? null)] as const;
    const [answers, usage] = await this.#runDecision(
      () => DecidingHandle.of_questions(...texts),
      (done) => done.answers(),
      given,
    );
    return { answers: JSON.parse(answers), usage };
  }

  /** Fits a question's probabilities to labelled examples, and returns it with that `calibration`. */
  async calibrate<const Q extends Question>(
    question: Q,
    examples: readonly Example[],
    given?: DecisionOptions,
  ): Promise<Q & { calibration: Calibration }> {
    const texts = [jsonText("question", question ?? null), jsonText("examples", examples ?? null)] as const;
    const [calibration] = await this.#runDecision(
      () => DecidingHandle.of_examples(...texts),
      (done) => done.calibration(),
      given,
    );
    return { ...JSON.parse(texts[0]), calibration: JSON.parse(calibration) };
  }

  /** Runs all the scorings of a decision in one turn, so that no other call takes the cache between them. */
  #runDecision(
    make: () => DecidingHandle,
    read: (done: DecidingHandle) => string,
    given?: DecisionOptions,
  ): Promise<[string, Usage]> {
    if (this.#isDisposed) throw disposed();
    const { chatTemplate, limits, onProgress, signal } = this.#defaults;
    const chosen = chooseOptions(options(given, DECISION_OPTIONS), { chatTemplate, limits, onProgress, signal });
    chosen.chatTemplate = { ...chosen.chatTemplate, enable_thinking: false };
    const turn: Turn = { interrupt: new AbortController(), signal: chosen.signal };
    const inputOf = (prompt: Prompt) => ({
      prompt: copyPrompt(this.#host, prompt),
      request: copyRequest({}),
      options: chosen,
    });
    return this.#queue.run(turn, async () => {
      await init();
      this.#priors ??= new PriorsHandle();
      const priors = this.#priors;
      const deciding = inWasm(make);
      const { usage } = await emptyResult();
      const work = async (running: Running) => {
        await runToEnd(running, chosen);
        running.generation.report(deciding, priors);
        for (const [name, count] of Object.entries(running.account().usage)) usage[name as keyof Usage] += count;
      };
      try {
        const hasTemplate = templateSource(this.#host, chosen.chatTemplate, false) !== undefined;
        deciding.start(hasTemplate, this.#hasEncoder, JSON.stringify(chosen.chatTemplate), priors);
        for (let next = deciding.next_job(); next !== undefined; next = deciding.next_job()) {
          const job: DecisionJob = JSON.parse(next);
          await this.#useCall(turn, inputOf(job.prompt), async (call, driver) => {
            if (!driver.record.can_cut()) {
              call.keepWhatIsSharedWith(
                await this.#useCall(turn, inputOf(job.sibling), async (other) => other.prompt.ids),
              );
            }
            await this.#withModel(call, driver, turn, call.scoring(job.options, true), work);
          });
        }
        return [read(deciding), usage];
      } finally {
        deciding.free();
      }
    });
  }

  /**
   * Feeds the beginning of a later prompt now, such as the system message while the user types. Give it the settings
   * that the prompt will have, since tools are a part of it.
   */
  async preload<T = Default>(prompt: Prompt, params?: ParamsInput | null, given?: SessionOptions<T>): Promise<Usage> {
    // A template may begin with the user's own text, and then nothing can be fed yet.
    const start = (call: Call) => (call.prompt.ids.length > 0 ? call.prefill() : undefined);
    const usage = await this.#runSilently(
      { ...this.#copy(prompt, params, given), isBeginning: true },
      start,
      (running) => running?.account().usage,
    );
    return usage ?? (await emptyResult()).usage;
  }

  /** Counts a prompt's tokens. It fails as `generate` would before its first pass, and waits for no other call. */
  async count<T = Default>(prompt: Prompt, params?: ParamsInput | null, given?: SessionOptions<T>): Promise<Count> {
    const input = this.#copy(prompt, params, given);
    return this.#withCall(this.#counts, { interrupt: new AbortController() }, input, async (call) => {
      const { ids, droppedMessages } = call.prompt;
      call.promptMedia();
      const generation = await call.generation();
      const promptTokens = this.#hasEncoder ? ids.length : generation.prompt.length;
      generation.free();
      return { promptTokens, room: call.room(promptTokens), droppedMessages };
    });
  }

  /** Ends every call, which then fails with `freed`, and frees every tensor. The model stays. */
  async dispose(): Promise<void> {
    this.#isDisposed = true;
    await Promise.all([this.#queue, this.#counts].map((queue) => queue.interruptAll(disposed())));
    const driver = this.#driver;
    this.#driver = undefined;
    this.#media = [];
    this.#priors?.free();
    this.#priors = undefined;
    (await driver)?.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}
