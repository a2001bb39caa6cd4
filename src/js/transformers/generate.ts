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
  warningsOf,
} from "./host.js";
import { encode, type Message } from "./prompt.js";
import { DeviceBuffers, runtimeGpu } from "./webgpu.js";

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
  /** Throws if the loop is to end now. */
  checkSignal(): void;
}

export interface GeneratedStep extends Step {
  /** Which of the request's `n` choices, or which of its beams by rank, this step belongs to. */
  choiceIndex: number;
  /** The seed that replays this generation. Null with beams. */
  seed: bigint | null;
  /** A beam's score, on its last step. */
  score: number | null;
}

/** A step that `JSON.stringify` takes, though its seed is a bigint. */
function storable(step: GeneratedStep): GeneratedStep {
  return Object.defineProperty(step, "toJSON", { value: () => ({ ...step, seed: step.seed?.toString() ?? null }) });
}

/** The text that was held back when the output had `length` tokens. */
function heldText(sampler: Sampler, length: number): string {
  const fork = sampler.fork();
  try {
    fork.rollback(fork.output.length - length);
    return fork.finish();
  } finally {
    fork.free();
  }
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

/** An abort waits for one more step while text is held back, so that a step can deliver it. */
async function* drawn(
  decoder: Decoder,
  sampler: Sampler,
  choiceIndex: number,
  loop: Loop,
): AsyncGenerator<GeneratedStep> {
  const [{ seed }, { signal }] = [sampler, loop];
  let delivered = 0;
  const checkSignal = () => {
    if (signal?.aborted && heldText(sampler, delivered) === "") signal.throwIfAborted();
  };
  for await (const step of steps(decoder, sampler, { ...loop, checkSignal })) {
    const isCutShort = signal?.aborted && step.finishReason === null;
    const text = step.text + (isCutShort ? heldText(sampler, delivered + 1) : "");
    delivered++;
    yield storable({ ...step, text, choiceIndex, seed, score: null });
    if (isCutShort) signal.throwIfAborted();
    if (step.finishReason === null) checkSignal();
  }
}

/** No beam is final before the search is, so their steps all come at the end. */
async function* searched(
  decoder: Decoder,
  input: ParamsInput,
  shared: SamplerOptions,
  given: Loop,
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

async function forward(decoder: Decoder, { signal, checkSignal }: Loop): Promise<void> {
  checkSignal();
  await decoder.forward();
  if (signal) await nextTask();
  checkSignal();
}

async function proceed(decoder: Decoder, given: Loop, tokens: number[], parents?: number[]): Promise<void> {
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
  const { continue_final_message } = input as Record<string, unknown>;
  const ids = encode(tokenizer, prompt, { continue_final_message, ...chosen.chatTemplate });
  if (ids.length === 0) throw invalid("prompt", "at least one token long", prompt, "out_of_range");

  const checkSignal = () => chosen.signal?.throwIfAborted();
  const loop = { ...chosen, runAhead, context: contextLength(model), checkSignal };
  const isSearch = checked.params.num_beams > 1;
  let choices: Sampler[] = [];
  try {
    for (let choiceIndex = 0; choiceIndex < (isSearch ? 1 : checked.params.n); choiceIndex++) {
      const decoder = new Decoder(model, ids, isSearch ? undefined : await DeviceBuffers.of(model));
      try {
        await forward(decoder, loop);
        const whole = { ...shared, vocabSize: decoder.vocabSize, dtype: decoder.dtype, prompt: ids };
        if (isSearch) return yield* searched(decoder, input, whole, loop);
        if (choiceIndex === 0) {
          choices = Sampler.choices(input, whole);
          report(warningsOf(choices[0] as Sampler), loop);
        }
        yield* drawn(decoder, choices[choiceIndex] as Sampler, choiceIndex, loop);
      } finally {
        decoder.dispose();
      }
    }
  } finally {
    for (const sampler of choices) sampler.free();
  }
}
