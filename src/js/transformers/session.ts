// Defines `Session`, which keeps a KV cache between the turns of a conversation.

import { flag, options, type TokenIds, whole } from "../arguments.js";
import { invalid, LogitwiseError } from "../errors.js";
import { init } from "../init.js";
import type { ParamsInput } from "../request.js";
import type { FinishReason, Reply } from "../sampler.js";
import { Cache } from "./cache.js";
import { ForcedTokenizer } from "./forced.js";
import { checked, contextLength, type Host, partsOf, vocabularyOf } from "./host.js";
import { templateArguments } from "./job.js";
import type { Origin } from "./loop.js";
import { partialJson } from "./partial-json.js";
import { Passes } from "./passes.js";
import { encode, isChat, type Message, type Prompt } from "./prompt.js";
import { type Deliver, type Run, startRun } from "./run.js";
import { continuationIds, type Score, scored } from "./score.js";
import { GENERATE_OPTIONS, type GeneratedStep, runAheadOf, type Sequence, sequences, storable } from "./sequences.js";
import { prepare, roomAfter } from "./session-job.js";
import { mergeOptions, type SessionDefaults, type SessionOptions } from "./session-options.js";
import { type DeepPartial, objectOf, type Schema } from "./typed.js";

export interface SessionStep<T = undefined> extends GeneratedStep {
  /** This choice's reply so far. */
  reply: Reply;
  /** What this step adds to the answer and to the thought, without any marker or call. */
  delta: { text: string; reasoning: string };
  origin: Origin;
  /** Under `schema`, as much of the object as there is so far. */
  partial?: DeepPartial<T> | undefined;
}

export interface Choice<T = undefined> extends Reply {
  /** Under `schema`, the validated answer. There is none after a `break`, or beside calls. */
  object: T;
  /** The reply with its thought and its calls, ready to append to the chat. */
  message: Message & { role: "assistant"; content: string };
  /** With any stop token. */
  tokens: number[];
  /** Null after a `break`. */
  finishReason: FinishReason | null;
  /** A beam's score. */
  score: number | null;
}

export interface Usage {
  promptTokens: number;
  /** The prompt tokens that were in the KV cache, and so needed no prefill. */
  cachedTokens: number;
  /** The output tokens of all choices together. */
  outputTokens: number;
  forwardPasses: number;
}

/** The first choice, with all of them in `choices`. */
export interface SessionResult<T = undefined> extends Choice<T> {
  choices: Choice<T>[];
  /** The ids that the model was given, of which the first `usage.cachedTokens` were in its cache. */
  prompt: number[];
  /** The seed that replays this generation. Null with beams. */
  seed: bigint | null;
  usage: Usage;
}

export type SessionRun<T = undefined> = Run<SessionStep<T>, SessionResult<T>>;

const CALL_OPTIONS = [...GENERATE_OPTIONS, "schema", "continue", "draft", "fastForward"] as const;

/** Appends `gain` to a reply. JavaScript engines join strings without copying, so all steps share one text. */
function extended(reply: Reply, gain: Reply): Reply {
  const toolCalls = gain.toolCalls.length > 0 ? [...reply.toolCalls, ...gain.toolCalls] : reply.toolCalls;
  return { text: reply.text + gain.text, reasoning: reply.reasoning + gain.reasoning, toolCalls };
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

/** Delivers a sequence's steps. Returns the choice as far as it was delivered, and whether the reader wants more. */
async function deliverSequence<T>(
  { sampler, steps }: Sequence,
  schema: Schema<T> | undefined,
  deliver: Deliver<Omit<SessionStep<T>, "origin">>,
): Promise<[Choice<T>, boolean]> {
  let length = 0;
  let score: number | null = null;
  let wantsMore = true;
  let reply: Reply = { text: "", reasoning: "", toolCalls: [] };
  for await (const step of steps) {
    length = length + 1;
    score = step.score;
    const gain = sampler.replyGain(length);
    reply = extended(reply, gain);
    if (schema) Object.defineProperty(step, "partial", PARTIAL);
    wantsMore = await deliver(Object.assign(step, { reply, delta: { text: gain.text, reasoning: gain.reasoning } }));
    if (!wantsMore) break;
  }
  // A sampler that ran ahead has steps that nobody has seen.
  sampler.rollback(sampler.output.length - length);
  const { finishReason, output: tokens } = sampler;
  sampler.finish();
  const { text, reasoning, toolCalls } = sampler.reply;
  const message = {
    role: "assistant" as const,
    content: text,
    ...(reasoning && { reasoning }),
    ...(toolCalls.length > 0 && { toolCalls }),
  };
  const answer = { text, reasoning, toolCalls, message, tokens, finishReason, score };
  const hasObject = schema && finishReason !== null && answer.toolCalls.length === 0;
  return [{ ...answer, object: (hasObject ? await objectOf(schema, answer) : undefined) as T }, wantsMore];
}

/**
 * A conversation with one model. It keeps a KV cache, and feeds the model only what follows the
 * longest beginning of a prompt that is in it.
 */
export class Session<Default = undefined> {
  readonly #host: Host;
  readonly #defaults: SessionDefaults<Default>;
  #cache: Cache | undefined;
  /** Ends the work that is under way, and resolves once it is over. */
  #interrupt: (() => Promise<unknown>) | undefined;
  #isDisposed = false;

  /**
   * @param host A text-generation pipeline, or `{ model, tokenizer }`.
   * @param defaults The options and the `params` of every call. A call cannot loosen their `limits`.
   */
  constructor(host: Host, defaults?: SessionDefaults<Default>) {
    if (partsOf(host).model.config.is_encoder_decoder) {
      const message = "a Session needs a decoder-only model, whose cache can go on; use generate() with this one";
      throw new LogitwiseError("unsupported", message, { field: "model" });
    }
    this.#host = host;
    this.#defaults = { ...options(defaults, [...CALL_OPTIONS, "params"]) };
  }

  /**
   * Gives `work` sole use of the KV cache. `check` throws once `dispose` has been called, and `dispose` calls `hurry`
   * so that the work stops waiting for its reader.
   */
  async #exclusively<T>(work: (cache: Cache, check: () => void) => Promise<T>, hurry?: () => unknown): Promise<T> {
    const check = () => {
      if (this.#isDisposed) throw new LogitwiseError("freed", "this Session has been disposed");
    };
    check();
    if (this.#interrupt) {
      throw new LogitwiseError("busy", "this Session is generating; await that result or abort it first");
    }
    const result = init().then(async () => {
      this.#cache ??= new Cache(await Passes.of(partsOf(this.#host).model));
      return work(this.#cache, check);
    });
    this.#interrupt = () => Promise.allSettled([result, hurry?.()]);
    try {
      return await result;
    } catch (error) {
      // Whatever made the model's row unusable may have got into its KV cache too.
      if (error instanceof LogitwiseError && ["invalid_logit", "no_token_left"].includes(error.code))
        this.#cache?.clear();
      throw error;
    } finally {
      this.#interrupt = undefined;
    }
  }

  /** Starts to generate after text, messages or ids. Any error comes from the steps and from `result`. */
  generate<T = Default>(prompt: Prompt, params?: ParamsInput | null, given?: SessionOptions<T>): SessionRun<T> {
    // The prompt is copied because the caller may add to its messages during the generation.
    const now = Array.isArray(prompt) ? ([...prompt] as Prompt) : prompt;
    const run: SessionRun<T> = startRun((deliver) =>
      this.#exclusively(
        (cache, check) =>
          this.#generate(cache, now, params ?? {}, given, (step) => {
            check();
            return deliver(step);
          }),
        () => run.result,
      ),
    );
    return run;
  }

  async #generate<T>(
    cache: Cache,
    prompt: Prompt,
    input: ParamsInput,
    given: SessionOptions<T> | undefined,
    deliver: Deliver<SessionStep<T>>,
  ): Promise<SessionResult<T>> {
    const chosen = mergeOptions<T>(options(given, CALL_OPTIONS), this.#defaults);
    if (flag("continue", chosen.continue) && !(isChat(prompt) && prompt.at(-1)?.role === "assistant")) {
      throw invalid("prompt", "messages that end with the assistant's, to continue it", prompt);
    }
    const { model, tokenizer } = partsOf(this.#host);
    const job = await prepare(this.#host, prompt, input, chosen);
    const skipsForced = flag("fastForward", chosen.fastForward ?? true) && job.isConstrained;
    let cachedTokens: number | undefined;
    const shortcuts: Origin[] = [];
    const loop = {
      cache,
      context: contextLength(model),
      runAhead: runAheadOf(chosen),
      draft: whole("draft", chosen.draft ?? 0),
      forcedTokenizer: skipsForced ? new ForcedTokenizer(tokenizer, vocabularyOf(tokenizer)) : undefined,
      signal: chosen.signal,
      onStart(tokens: number) {
        cachedTokens ??= tokens;
      },
      onShortcut: (origin: Origin) => shortcuts.push(origin),
    };

    const choices: Choice<T>[] = [];
    const passesBefore = cache.passes.count;
    let seed: bigint | null = null;
    let ids: number[] = [];
    for await (const sequence of sequences(job, loop)) {
      seed = job.params.num_beams > 1 ? null : sequence.sampler.seed;
      ids = sequence.sampler.prompt;
      const [choice, wantsMore] = await deliverSequence(sequence, chosen.schema, (step) =>
        deliver(Object.assign(step, { origin: shortcuts.pop() ?? "drawn" })),
      );
      choices.push(choice);
      if (!wantsMore) break;
    }
    const outputTokens = choices.reduce((sum, choice) => sum + choice.tokens.length, 0);
    const forwardPasses = cache.passes.count - passesBefore;
    const usage = { promptTokens: ids.length, cachedTokens: cachedTokens ?? 0, outputTokens, forwardPasses };
    return storable({ ...(choices[0] as Choice<T>), choices, prompt: ids, seed, usage });
  }

  /** The model's log-probability of each continuation of `prompt`, which it reads once. */
  score(
    prompt: Prompt,
    continuations: ReadonlyArray<string | TokenIds>,
    given?: Pick<SessionOptions, "chatTemplate" | "signal">,
  ): Promise<Score[]> {
    return this.#exclusively(async (cache, check) => {
      const { chatTemplate, signal } = mergeOptions(options(given, ["chatTemplate", "signal"]), this.#defaults);
      const { tokenizer } = partsOf(this.#host);
      const { params } = checked(this.#defaults.params, { vocabulary: vocabularyOf(tokenizer) });
      const { ids, text } = await encode(this.#host, prompt, { variables: templateArguments(params, chatTemplate) });
      const all = continuationIds(tokenizer, text, continuations);
      for (const tokens of all) roomAfter(this.#host, ids.length, tokens.length);
      const scores: Score[] = [];
      for (const tokens of all) {
        check();
        signal?.throwIfAborted();
        scores.push(await scored(cache, ids, tokens));
      }
      return scores;
    });
  }

  /** Ends any generation, which then fails with `freed`, and frees every tensor. The model stays. */
  async dispose(): Promise<void> {
    this.#isDisposed = true;
    await this.#interrupt?.();
    this.#cache?.dispose();
    this.#cache = undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}
