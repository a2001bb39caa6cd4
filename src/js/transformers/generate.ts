// Defines `generate`, which runs one request on a transformers.js model with a KV cache of its own.

import { options } from "../arguments.js";
import { LogitwiseError } from "../errors.js";
import { init } from "../init.js";
import type { ParamsInput } from "../request.js";
import { Cache } from "./cache.js";
import { configured, contextLength, type Host, type Model, partsOf, samplerOptions } from "./host.js";
import { applyTemplateArguments, readForModel } from "./job.js";
import { Passes } from "./passes.js";
import { encode, type Prompt } from "./prompt.js";
import { GENERATE_OPTIONS, type GeneratedStep, type GenerateOptions, runAheadOf, sequences } from "./sequences.js";

/** Returns the token that the decoder of an encoder-decoder model begins with. */
function decoderStart(model: Model): number {
  if ((model.main_input_name ?? "input_ids") !== "input_ids") {
    const message = `generate gives a model text, but this one takes ${model.main_input_name}; use logitsProcessor with it`;
    throw new LogitwiseError("unsupported", message, { field: "model" });
  }
  return Number(configured(model, "decoder_start_token_id") ?? configured(model, "bos_token_id"));
}

/**
 * Generates one step at a time, and keeps nothing afterwards. Messages go through the chat
 * template, and the model's own config gives the defaults. On WebGPU the logits stay on the device,
 * and the model runs ahead of the text where the settings allow.
 *
 * The `n` choices come one after the other. However the loop ends, every tensor is disposed.
 */
export async function* generate(
  host: Host,
  prompt: Prompt,
  params?: ParamsInput | null,
  given?: GenerateOptions,
): AsyncGenerator<GeneratedStep, void, undefined> {
  const adapter = options(given, GENERATE_OPTIONS);
  const runAhead = runAheadOf(adapter);
  const { model } = partsOf(host);
  const start = model.config.is_encoder_decoder ? [decoderStart(model)] : undefined;
  await init();
  const input = params ?? {};
  const shared = samplerOptions(host, adapter);
  const { params: canonical, chat } = await readForModel(input, shared, { host, prompt, adapter });
  const { ids } = await encode(host, prompt, chat);
  const switched = applyTemplateArguments(shared, { host, prompt, params: canonical, adapter });
  const job = { input, params: canonical, options: { ...switched, prompt: start ?? ids }, adapter };

  adapter.signal?.throwIfAborted();
  const cache = new Cache(await Passes.of(model, start && ids));
  const loop = {
    cache,
    context: contextLength(model),
    runAhead,
    draft: 0,
    forcedTokenizer: undefined,
    signal: adapter.signal,
  };
  try {
    for await (const { steps } of sequences(job, loop)) yield* steps;
  } finally {
    cache.dispose();
  }
}
