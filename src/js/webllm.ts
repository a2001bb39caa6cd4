// `logitwise/webllm`: lets logitwise choose the tokens of WebLLM's engine.

import type { TokenIds } from "./arguments.js";
import { invalid, LogitwiseError } from "./errors.js";
import { leaveOnly } from "./one-hot.js";
import { APP_PARAMS, type ParamsInput, type SamplerOptions, validateParams } from "./request.js";
import { Sampler } from "./sampler.js";

export interface WebLlmProcessor {
  processLogits(logits: Float32Array): Float32Array;
  processSampledToken(token: number): void;
  /** Starts a new reply. WebLLM calls it on `resetChat`. */
  resetState(): void;
  /** Gives the penalties these ids as the prompt, in place of those that the engine has read. */
  setPrompt(ids: TokenIds): void;
  /**
   * Sets the processor up on an `MLCEngine`. It then serves every model of that engine, unless the
   * engine's `logitProcessorRegistry` names the models that it is for.
   */
  attach(engine: object): WebLlmProcessor;
}

/** Describes the internals of WebLLM's per-model pipeline that the adapter uses. */
interface Pipeline {
  logitProcessor?: unknown;
  /** Counts the tokens in the pipeline's KV cache. */
  filledKVCacheLength: number;
  forwardPrefill(...input: unknown[]): Promise<{ promptLen: number; promptTokenIds?: ArrayLike<number> }>;
}

type Request = Record<string, unknown>;
/** Begins a reply. The choices of one request share their `config`. */
type Prefill = (request: Request, pipeline: Pipeline, chat: unknown, config: unknown, ...rest: unknown[]) => unknown;

interface Engine {
  logitProcessorRegistry?: Map<string, unknown>;
  prefill: Prefill;
  samplePrefill?: Prefill;
}

/** The settings of WebLLM's own requests that it would apply only after the token is chosen. */
const REQUEST_SETTINGS = [
  "temperature",
  "top_p",
  "frequency_penalty",
  "presence_penalty",
  "repetition_penalty",
  "logit_bias",
  "seed",
];

function settingsOf(request: Request): Request {
  if (request.logprobs) {
    const message = "logprobs would show only the token that logitwise has left; ask for none, or use no processor";
    throw new LogitwiseError("unsupported", message, { field: "logprobs" });
  }
  return Object.fromEntries(REQUEST_SETTINGS.map((key) => [key, request[key]]).filter(([, value]) => value != null));
}

/**
 * Lets logitwise choose each token, by leaving WebLLM no other. The request or the `defaults` must
 * give an `eos_token_id`: when the sampler finishes, that token tells WebLLM to stop.
 *
 * ```js
 * logitProcessor({ min_p: 0.05, eos_token_id: 2 }).attach(engine);
 * ```
 */
export function logitProcessor(params: ParamsInput, given: Omit<SamplerOptions, "vocabSize"> = {}): WebLlmProcessor {
  const checked = validateParams(params, given);
  if (!checked.ok) throw LogitwiseError.of(checked.errors);
  if (checked.params.token_healing) {
    const message = "WebLLM feeds the whole prompt, so token_healing must be off";
    throw new LogitwiseError("unsupported", message, { field: "token_healing" });
  }
  const ends = checked.params.eos_token_id;
  const [eos] = ends;
  if (eos === undefined) {
    throw new LogitwiseError("missing_requirement", "WebLLM needs an eos_token_id, with which a reply ends", {
      field: "eos_token_id",
    });
  }
  let { prompt } = given;
  /** The ids that the engine's model has read or written. */
  let history: number[] = [];
  /** The settings and the choice of the reply that is under way. Only `attach` learns of one. */
  let reply: { settings: Request; choiceIndex: number; config: unknown } | undefined;
  let sampler: Sampler | undefined;
  /** The token that the sampler has recorded and WebLLM has yet to confirm. */
  let chosen: number | undefined;

  function resetState(): void {
    sampler?.free();
    sampler = chosen = undefined;
  }

  function newSampler(vocabSize: number): Sampler {
    if (!reply) {
      const message = "this processor cannot tell where a reply begins; call processor.attach(engine) first";
      throw new LogitwiseError("missing_requirement", message, { field: "engine" });
    }
    const options = { ...given, prompt: prompt ?? history, choiceIndex: reply.choiceIndex, vocabSize };
    if (Object.keys(reply.settings).length === 0) return new Sampler(params, options);
    return new Sampler(reply.settings, { ...options, [APP_PARAMS]: checked.given });
  }

  const watched = new WeakSet<Pipeline>();

  /** Tracks the whole prompt, since a pipeline prefills only the part of a chat that its KV cache lacks. */
  function watchPrompts(pipeline: Pipeline): void {
    if (watched.has(pipeline)) return;
    watched.add(pipeline);
    const forward = pipeline.forwardPrefill.bind(pipeline);
    pipeline.forwardPrefill = async (...input) => {
      const result = await forward(...input);
      const cached = history.slice(0, Math.max(0, pipeline.filledKVCacheLength - result.promptLen));
      history = cached.concat(Array.from(result.promptTokenIds ?? []));
      return result;
    };
  }

  function beginReply(engine: Engine, request: Request, pipeline: Pipeline, config: unknown): void {
    const isForSomeModels = [...(engine.logitProcessorRegistry?.values() ?? [])].includes(processor);
    if (!isForSomeModels) pipeline.logitProcessor = processor;
    if (pipeline.logitProcessor !== processor) return;
    watchPrompts(pipeline);
    resetState();
    const choiceIndex = reply && reply.config === config ? reply.choiceIndex + 1 : (given.choiceIndex ?? 0);
    reply = { settings: settingsOf(request), choiceIndex, config };
  }

  const processor: WebLlmProcessor = {
    processLogits(logits) {
      sampler ??= newSampler(logits.length);
      if (chosen !== undefined) sampler.rollback(1);
      chosen = undefined;
      if (sampler.finishReason === null) chosen = sampler.sample(logits).token;
      leaveOnly(logits, chosen ?? eos);
      return logits;
    },
    processSampledToken(token) {
      history.push(token);
      if (ends.includes(token)) return resetState();
      if (chosen !== undefined && chosen !== token) {
        sampler?.rollback(1);
        chosen = undefined;
        sampler?.accept(token);
      }
      chosen = undefined;
    },
    resetState,
    setPrompt(ids) {
      resetState();
      prompt = ids;
    },
    attach(target) {
      const engine = target as Engine;
      if (typeof engine?.prefill !== "function")
        throw invalid("engine", "an MLCEngine; with a worker, its handler's `engine`", target);
      for (const name of ["prefill", "samplePrefill"] as const) {
        const prefill = engine[name]?.bind(engine);
        if (!prefill) continue;
        engine[name] = (request, pipeline, chat, config, ...rest) => {
          beginReply(engine, request, pipeline, config);
          return prefill(request, pipeline, chat, config, ...rest);
        };
      }
      return processor;
    },
  };
  return processor;
}
