// `logitwise/webllm`: an entry for WebLLM's `logitProcessorRegistry`.

import type { TokenIds } from "./arguments.js";
import { LogitwiseError } from "./errors.js";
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
}

/**
 * Lets logitwise choose each token, by leaving WebLLM no other. The request or the `defaults` must
 * give an `eos_token_id`: when the sampler finishes, that token tells WebLLM to stop.
 */
export function logitProcessor(params: ParamsInput, given: Omit<SamplerOptions, "vocabSize"> = {}): WebLlmProcessor {
  const checked = validateParams(params, given);
  if (!checked.ok) throw LogitwiseError.of(checked.errors);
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

  function resetState(): void {
    sampler?.free();
    sampler = chosen = undefined;
  }

  return {
    processLogits(logits) {
      sampler ??= new Sampler(params, { ...given, prompt, vocabSize: logits.length });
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
  };
}
