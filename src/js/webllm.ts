// `logitwise/webllm`: an entry for WebLLM's `logitProcessorRegistry`.

import type { TokenIds } from "./arguments.js";
import { invalid, LogitwiseError } from "./errors.js";
import { leaveOnly } from "./one-hot.js";
import { type ParamsInput, type SamplerOptions, validateParams } from "./request.js";
import { Sampler } from "./sampler.js";

export interface WebLlmProcessor {
  processLogits(logits: Float32Array): Float32Array;
  processSampledToken(token: number): void;
  /** Starts a new reply. WebLLM calls it on `resetChat`; call it too after cutting a reply short. */
  resetState(): void;
  /** Starts a new reply to this prompt. WebLLM never shows a processor the prompt. */
  setPrompt(ids: TokenIds): void;
  /**
   * Has an `MLCEngine` say when each reply begins, which it never tells a processor. Then a reply
   * starts afresh however the last one ended, and a request's `n` choices differ.
   */
  attach(engine: object): void;
}

interface Engine {
  /** Begins a reply. The choices of one request share their `config`. */
  prefill(request: unknown, pipeline: { logitProcessor?: unknown }, chat: unknown, config: unknown): unknown;
}

/**
 * Lets logitwise choose each token, by leaving WebLLM no other. The request or the `defaults` must
 * give an `eos_token_id`: when the sampler finishes, that token tells WebLLM to stop.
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
  let sampler: Sampler | undefined;
  /** The token that the sampler has recorded and WebLLM has yet to confirm. */
  let chosen: number | undefined;
  /** Of the reply that comes next, unless an engine says otherwise. */
  let choiceIndex = given.choiceIndex ?? 0;
  const { n } = checked.params;

  function resetState(): void {
    sampler?.free();
    sampler = chosen = undefined;
  }

  const processor: WebLlmProcessor = {
    processLogits(logits) {
      if (!sampler) {
        sampler = new Sampler(params, { ...given, prompt, choiceIndex, vocabSize: logits.length });
        choiceIndex = given.choiceIndex ?? (choiceIndex + 1) % n;
      }
      if (chosen !== undefined) sampler.rollback(1);
      chosen = undefined;
      if (sampler.finishReason === null) chosen = sampler.sample(logits).token;
      leaveOnly(logits, chosen ?? eos);
      return logits;
    },
    processSampledToken(token) {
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
      const prefill = engine.prefill.bind(engine);
      let [latest, choice]: [unknown, number] = [undefined, 0];
      engine.prefill = (request, pipeline, chat, config) => {
        if (pipeline.logitProcessor === processor) {
          resetState();
          [latest, choice] = [config, config === latest ? choice + 1 : (given.choiceIndex ?? 0)];
          choiceIndex = choice;
        }
        return prefill(request, pipeline, chat, config);
      };
    },
  };
  return processor;
}
