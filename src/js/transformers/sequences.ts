// Generates all the sequences of one request: its choices one after the other, or its beams.

import { whole } from "../arguments.js";
import { BeamSearch } from "../beams.js";
import { invalid } from "../errors.js";
import type { CanonicalParams } from "../generated.js";
import { type ParamsInput, type SamplerOptions, SESSION } from "../request.js";
import { Sampler, type Step } from "../sampler.js";
import { ADAPTER_OPTIONS, type AdapterOptions, checkNeeds, checkRoom, report } from "./host.js";
import { decode, type Loop, nextTask } from "./loop.js";
import { int64 } from "./passes.js";
import type { Past } from "./past.js";

export interface GenerateOptions extends AdapterOptions {
  /** Ends the generation between two steps, by throwing the signal's reason. */
  signal?: AbortSignal | undefined;
  /** More variables for the chat template, such as `documents`, or a `chat_template` to use in its place. */
  chatTemplate?: object | undefined;
  /** On WebGPU, the most steps that the model runs ahead of the text. The default is 8; 1 waits for each. */
  runAhead?: number | undefined;
}

export const GENERATE_OPTIONS = [...ADAPTER_OPTIONS, "signal", "chatTemplate", "runAhead"] as const;

export function runAheadOf(given: GenerateOptions): number {
  const runAhead = whole("runAhead", given.runAhead ?? 8);
  if (runAhead < 1) throw invalid("runAhead", "at least 1", runAhead, "out_of_range");
  return runAhead;
}

export interface GeneratedStep extends Step {
  /** Which of the request's `n` choices, or which of its beams by rank, this step belongs to. */
  choiceIndex: number;
  /** The seed that replays this generation. Null with beams. */
  seed: bigint | null;
  /** A beam's score, on its last step. */
  score: number | null;
}

/** Lets `JSON.stringify` take an object whose seed is a bigint. */
export function storable<T extends { seed: bigint | null }>(value: T): T {
  return Object.defineProperty(value, "toJSON", { value: () => ({ ...value, seed: value.seed?.toString() ?? null }) });
}

/** A request that is known to be valid. */
export interface Job {
  input: ParamsInput;
  params: CanonicalParams;
  options: Omit<SamplerOptions, "vocabSize"> & { prompt: number[] };
  adapter: AdapterOptions;
  /** Counts the prompt's ids that the chat's next turn will share. */
  sharedWithNextTurn?: (() => number) | undefined;
}

/**
 * Holds one choice or beam. Its sampler lives until the next one is asked for, and may be ahead of the yielded steps.
 */
export interface Sequence {
  sampler: Sampler;
  steps: AsyncIterable<GeneratedStep>;
}

async function* choiceSteps(sampler: Sampler, choiceIndex: number, loop: Loop): AsyncGenerator<GeneratedStep> {
  const { seed } = sampler;
  for await (const step of decode(sampler, loop)) yield storable({ ...step, choiceIndex, seed, score: null });
}

/** Runs a beam search to its end, and reorders the KV cache to follow the beams at each step. */
async function search(beams: BeamSearch, { cache, signal, onStart }: Loop): Promise<void> {
  let logits = await (await cache.startAt(beams.prompt, false)).lastOfEach();
  onStart?.(cache.reused);
  let past = (cache.past as Past).shared();
  let sequences = 1;
  try {
    for (;;) {
      if (signal) await nextTask();
      signal?.throwIfAborted();
      const { tokens, parents } = beams.step(logits);
      if (beams.done) return;
      const before = await past.reordered(sequences, parents);
      const ids = int64(tokens, [tokens.length, 1]);
      const [after, rows] = await cache.passes.run(ids, before, 1, false).finally(() => before.release());
      past.release();
      past = after;
      sequences = tokens.length;
      logits = await rows.lastOfEach().finally(() => rows.dispose());
    }
  } finally {
    past.release();
  }
}

/** No beam is final before the search is, so their steps all come at the end. */
async function* beamSequences(job: Job, options: SamplerOptions, loop: Loop): AsyncGenerator<Sequence> {
  const beams = new BeamSearch(job.input, options);
  try {
    report(beams.warnings, job.adapter);
    if (!beams.done) await search(beams, loop);
    for (const [choiceIndex, { tokens, text, finishReason, score }] of beams.results().entries()) {
      // The canonical parameters hold all that the defaults and the limits have given.
      const bare = { ...options, defaults: undefined, limits: undefined, [SESSION]: undefined };
      const sampler = new Sampler({ ...beams.params, num_beams: 1, n: 1 }, bare);
      const blank = { text: "", finishReason: null, stopReason: null, logprob: null, seed: null, score: null };
      async function* steps(): AsyncGenerator<GeneratedStep> {
        for (const [index, token] of tokens.entries()) {
          const last = index === tokens.length - 1 ? { text, finishReason, score } : {};
          sampler.accept(token);
          yield { token, topLogprobs: [], choiceIndex, ...blank, ...last };
        }
      }
      try {
        yield { sampler, steps: steps() };
      } finally {
        sampler.free();
      }
    }
  } finally {
    beams.free();
  }
}

export async function* sequences(job: Job, loop: Loop): AsyncGenerator<Sequence> {
  const { cache } = loop;
  const { passes } = loop.cache;
  loop.signal?.throwIfAborted();
  if (job.sharedWithNextTurn && cache.needsSnapshots) {
    checkNeeds(job.input, job.options);
    if (await cache.keepTurnStart(job.options.prompt, job.sharedWithNextTurn())) loop.onStart?.(cache.reused);
  }
  // The prefill comes first if only it can tell `vocabSize`, or if a recurrent state must be saved at the prompt's end.
  if (passes.vocabSize === undefined || passes.isRecurrent) {
    checkNeeds(job.input, job.options);
    const { prompt } = job.options;
    const certain = job.params.token_healing && prompt.length > 1 ? prompt.slice(0, -1) : prompt;
    await cache.startAt(certain, job.params.num_beams === 1);
    loop.onStart?.(cache.reused);
  }
  const options = { ...job.options, vocabSize: passes.vocabSize as number, dtype: passes.dtype };
  if (job.params.num_beams > 1) return yield* beamSequences(job, options, loop);
  const choices = Sampler.choices(job.input, options);
  try {
    checkRoom(choices[0] as Sampler);
    report((choices[0] as Sampler).warnings, job.adapter);
    for (const [index, sampler] of choices.entries()) yield { sampler, steps: choiceSteps(sampler, index, loop) };
  } finally {
    for (const sampler of choices) sampler.free();
  }
}
