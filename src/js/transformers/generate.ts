import { options, whole } from "../arguments.js";
import { BeamSearch } from "../beams.js";
import { invalid, LogitwiseError } from "../errors.js";
import { init } from "../init.js";
import { type ParamsInput, type SamplerOptions, validateParams } from "../request.js";
import { Sampler, type Step } from "../sampler.js";
import { stepsAhead } from "./ahead.js";
import { Decoder } from "./decoder.js";
import {
  ADAPTER_OPTIONS,
  type AdapterOptions,
  contextLength,
  type Host,
  partsOf,
  report,
  samplerOptions,
  type Tokenizer,
} from "./host.js";
import { DeviceBuffers, runtimeGpu } from "./webgpu.js";

export interface Message {
  role: string;
  content: unknown;
}

export interface GenerateOptions extends AdapterOptions {
  /** Ends the generation between two steps, by throwing the signal's reason. */
  signal?: AbortSignal | undefined;
  /** More arguments for `tokenizer.apply_chat_template`, such as `tools`. */
  chatTemplate?: object | undefined;
  /** On WebGPU, the most steps that the model runs ahead of the text. The default is 8; 1 waits for each. */
  runAhead?: number | undefined;
}

/** The options, with what the loop needs of the model. */
interface Loop extends GenerateOptions {
  runAhead: number;
  context: number | undefined;
}

export interface GeneratedStep extends Step {
  /** Which of the request's `n` choices, or which of its beams by rank, this step belongs to. */
  choiceIndex: number;
  /** The seed that replays this generation. Null with beams. */
  seed: bigint | null;
  /** A beam's score, on its last step. */
  score: number | null;
}

function encode(tokenizer: Tokenizer, prompt: unknown, chatTemplate: object | undefined): number[] {
  if (typeof prompt === "string") return tokenizer.encode(prompt, { add_special_tokens: true });
  if (!Array.isArray(prompt) || prompt.some((message) => typeof message?.role !== "string")) {
    throw invalid("prompt", "a string or an array of messages", prompt);
  }
  const text = tokenizer.apply_chat_template(prompt, { add_generation_prompt: true, ...chatTemplate, tokenize: false });
  return tokenizer.encode(text, { add_special_tokens: false });
}

/** Yields steps until the sampler has finished. Once logits are on the device, it runs ahead if it can. */
async function* steps(decoder: Decoder, sampler: Sampler, loop: Loop): AsyncGenerator<Step> {
  let mayRunAhead = loop.runAhead > 1;
  while (sampler.finishReason === null) {
    const { buffers } = decoder;
    if (mayRunAhead && buffers && decoder.isOnDevice) {
      const run = (await runtimeGpu()).runAhead([sampler]);
      const pass = async () => {
        await decoder.advanceOnDevice(buffers);
        await forward(decoder, loop);
        // A collection that has arrived is noticed only between tasks.
        await nextTask();
      };
      const pace = { most: loop.runAhead, context: loop.context, pass };
      try {
        if (run.depth > 1) return yield* stepsAhead(decoder, sampler, run, buffers.ids, pace);
      } finally {
        await run.close();
      }
      mayRunAhead = false;
    }
    const step = await decoder.sample(sampler);
    yield step;
    if (step.finishReason === null) await proceed(decoder, loop, [step.token]);
  }
}

async function* drawn(
  decoder: Decoder,
  input: ParamsInput,
  shared: SamplerOptions,
  loop: Loop,
): AsyncGenerator<GeneratedStep> {
  const sampler = new Sampler(input, shared);
  try {
    const { seed } = sampler;
    const choiceIndex = shared.choiceIndex ?? 0;
    if (choiceIndex === 0) report(sampler.warnings, loop);
    for await (const step of steps(decoder, sampler, loop)) {
      yield { ...step, choiceIndex, seed, score: null };
      if (step.finishReason === null) loop.signal?.throwIfAborted();
    }
  } finally {
    sampler.free();
  }
}

/** No beam is final before the search is, so their steps all come at the end. */
async function* searched(
  decoder: Decoder,
  input: ParamsInput,
  shared: SamplerOptions,
  given: GenerateOptions,
): AsyncGenerator<GeneratedStep> {
  const beams = new BeamSearch(input, shared);
  try {
    report(beams.warnings, given);
    while (!beams.done) {
      const { tokens, parents } = beams.step(await decoder.rows());
      if (!beams.done) await proceed(decoder, given, tokens, parents);
    }
    for (const [choiceIndex, { tokens, text, finishReason, score }] of beams.results().entries()) {
      const blank = {
        text: "",
        finishReason: null,
        stopReason: null,
        logprob: null,
        choiceIndex,
        seed: null,
        score: null,
      };
      for (const [index, token] of tokens.entries()) {
        yield {
          token,
          topLogprobs: [],
          ...blank,
          ...(index === tokens.length - 1 ? { text, finishReason, score } : {}),
        };
      }
    }
  } finally {
    beams.free();
  }
}

/** Lets pending events run: the wasm backend never does, so no abort could arrive. */
function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    // A timer would be slowed to one a second in a background tab.
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

async function forward(decoder: Decoder, { signal }: GenerateOptions): Promise<void> {
  signal?.throwIfAborted();
  await decoder.forward();
  if (signal) await nextTask();
  signal?.throwIfAborted();
}

async function proceed(decoder: Decoder, given: GenerateOptions, tokens: number[], parents?: number[]): Promise<void> {
  await decoder.advance(tokens, parents);
  await forward(decoder, given);
}

/**
 * Generates with a decoder-only model, one step at a time. Messages go through the chat template,
 * and the model's own config gives the defaults. On WebGPU the logits stay on the device,
 * and the model runs ahead of the text where the settings allow.
 *
 * The `n` choices come one after the other. However the loop ends, every tensor is disposed.
 */
export async function* generate(
  host: Host,
  prompt: string | readonly Message[],
  params?: ParamsInput | null,
  given?: GenerateOptions,
): AsyncGenerator<GeneratedStep, void, undefined> {
  const chosen = options(given, [...ADAPTER_OPTIONS, "signal", "chatTemplate", "runAhead"]);
  const runAhead = whole("runAhead", chosen.runAhead ?? 8);
  if (runAhead < 1) throw invalid("runAhead", "at least 1", runAhead, "out_of_range");
  const { model, tokenizer } = partsOf(host);
  if (model.config.is_encoder_decoder) {
    throw new LogitwiseError("unsupported", "generate runs decoder-only models; use logitsProcessor with this one", {
      field: "model",
    });
  }
  await init();
  const [input, shared] = [params ?? {}, samplerOptions(host, chosen)];
  const checked = validateParams(input, shared);
  if (!checked.ok) throw LogitwiseError.of(checked.errors);
  const ids = encode(tokenizer, prompt, chosen.chatTemplate);
  if (ids.length === 0) throw invalid("prompt", "at least one token long", prompt, "out_of_range");

  const isSearch = checked.params.num_beams > 1;
  for (let choiceIndex = 0; choiceIndex < (isSearch ? 1 : checked.params.n); choiceIndex++) {
    const decoder = new Decoder(model, ids, isSearch ? undefined : await DeviceBuffers.of(model));
    try {
      await forward(decoder, chosen);
      const { vocabSize, dtype } = decoder;
      yield* (isSearch ? searched : drawn)(
        decoder,
        input,
        { ...shared, vocabSize, dtype, prompt: ids, choiceIndex },
        { ...chosen, runAhead, context: contextLength(model) },
      );
    } finally {
      decoder.dispose();
    }
  }
}
