// `generate` on onnxruntime's WebGPU device, against the wasm device. Each export is one test.
//
// The prompts are short, because on SwiftShader onnxruntime's attention is wrong from 32 tokens up.

import { Grammars } from "logitwise/grammar";
import { generate, Session, vocabularyOf } from "logitwise/transformers";
import { atMost, differ, equal, failure } from "./check.js";
import { watchWebGpu } from "./device.js";
import { load, pipe, run, watching } from "./host.js";
import { randomTurns } from "./turns.js";

const prompt = "One day";
const PENALTIES = { repetition_penalty: 1.1, frequency_penalty: 0.1, presence_penalty: 0.2 };
const STORY = { temperature: 0.8, top_k: 40, top_p: 0.95, seed: 5, max_new_tokens: 24, ...PENALTIES };
const onGpu = await load({ device: "webgpu" });
// The first call has the trial's wait too.
await run({ max_new_tokens: 1 }, { host: onGpu, prompt });

/** Checks the steps against the wasm device's, and returns what was asked of WebGPU. */
async function compared(params, { host = onGpu, ...options } = {}) {
  const seen = await watchWebGpu(() => run(params, { host, prompt, ...options }));
  equal(seen.result.steps, (await run(params, { prompt, ...options })).steps);
  return { ...seen, waits: seen.maps.length + seen.otherWaits, bytes: seen.maps.reduce((sum, size) => sum + size, 0) };
}

export async function theTokenNeverLeavesTheDevice() {
  const { result, waits, bytes } = await compared(STORY);
  equal(result.tokens.length, 24);
  atMost(waits, 12, "waits");
  atMost(bytes, 24 * 64, "bytes read back");
  return `${waits} waits, ${bytes} bytes read back`;
}

export async function anyDepthAndAnyFinishGiveTheSameSteps() {
  const { tokens, text } = await run(STORY, { prompt });
  equal((await compared({ ...STORY, max_new_tokens: 6 }, { runAhead: 1 })).waits, 6);
  await compared({ ...STORY, stop_token_ids: [tokens[6]] }, { runAhead: 3 });
  await compared({ ...STORY, stop: text.slice(8, 11), n: 2, max_new_tokens: 12 }, { runAhead: 1000 });
  equal(await failure(() => run(STORY, { host: onGpu, runAhead: 0 })), "out_of_range");
}

export async function theFirstTokenComesAtOnceAndNoPassIsWastedAtTheLimit() {
  let passes = 0;
  const [passesBefore, host] = [[], watching(onGpu, () => passes++)];
  for await (const _ of generate(host, prompt, { ...STORY, max_new_tokens: 11 })) passesBefore.push(passes);
  equal([passesBefore[0], passes], [1, 11]);
}

export async function guessesKeepItRunningAheadUnderBadWordsAndABudget() {
  const long = { ...STORY, ignore_eos: true, max_new_tokens: 64 };
  const [thinking_start_ids, thinking_end_ids] = [pipe.tokenizer.encode(prompt).at(-1), 40];
  const { text } = await run(long, { prompt });
  const words = Array.from({ length: 99 }, (_, at) => `${"etaoinshrd"[at % 10]}${"uclmwfgypb"[Math.floor(at / 10)]}k`);
  const counts = [];
  for (const guard of [
    { bad_words: [...words, text.slice(20, 26)] },
    { thinking_budget: 10, thinking_start_ids, thinking_end_ids },
  ]) {
    const { result, waits } = await compared({ ...long, ...guard });
    differ(result.text, text);
    equal(result.tokens.length, 64);
    atMost(waits, 24, "waits");
    counts.push(waits);
  }
  return `${counts.join(" and ")} waits`;
}

export async function whereGuessesKeepFailingFewPassesAreWasted() {
  let passes = 0;
  const allowed_token_ids = Array.from({ length: 24 }, (_, at) => 40 + at);
  const params = { temperature: 0, seed: 1, allowed_token_ids, no_repeat_ngram_size: 2, max_new_tokens: 20 };
  await compared(params, { host: watching(onGpu, () => passes++), draft: false, onWarning() {} });
  atMost(passes, 20 + 16 + 8 + 2, "passes");
  return `${passes} passes`;
}

export async function whatCannotRunAheadWaitsForEachToken() {
  const grammars = await Grammars.load(vocabularyOf(pipe.tokenizer));
  const { result, waits, maps } = await compared({ ...STORY, regex: "[0-9]{3}-(yes|no)" }, { grammars });
  equal(waits, result.steps.filter(({ origin }) => origin === "drawn").length);
  atMost(Math.max(...maps), 64);
  await compared({ ...STORY, typical_p: 0.9, max_new_tokens: 4 });
}

export async function leavingEarlyLeaksNothing() {
  const tensors = [];
  const host = watching(onGpu, (outputs) => tensors.push(...Object.values(outputs)));
  const controller = new AbortController();
  const { left } = await watchWebGpu(async () => {
    let count = 0;
    for await (const _ of generate(host, prompt, STORY)) if (++count === 3) break;
    const aborted = async () => {
      for await (const _ of generate(host, prompt, STORY, { signal: controller.signal }))
        if (++count === 6) controller.abort();
    };
    equal([await failure(aborted), count], ["AbortError", 6]);
  });
  // The others are in onnxruntime's own cache of buffers.
  equal([...left].filter(({ label }) => label.startsWith("logitwise")).length, 0);
  equal(tensors.filter((tensor) => tensor.location !== "none").length, 0);
}

export async function theModelIsStillFitForOthers() {
  const stock = async (host) => (await host(prompt, { max_new_tokens: 6, do_sample: false }))[0].generated_text;
  const alone = await Promise.all([
    stock(pipe),
    ...[1, 2].map((seed) => run({ ...STORY, seed, max_new_tokens: 9 }, { prompt })),
  ]);
  const together = await Promise.all([
    stock(onGpu),
    ...[1, 2].map((seed) => run({ ...STORY, seed, max_new_tokens: 9 }, { prompt, host: onGpu })),
  ]);
  equal([together, Object.hasOwn(onGpu.model.sessions.model, "run")], [alone, false]);
}

export async function aGraphThatKeepsItsLastLogitsRunsAheadToo() {
  const { waits, bytes } = await compared(STORY, { host: await load({ device: "webgpu" }, "last-logits") });
  atMost(waits, 12, "waits");
  atMost(bytes, 24 * 64, "bytes read back");
}

export async function soDoesAModelWhoseOutputsAllStayOnTheDevice() {
  const session_options = { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer" };
  const host = await load({ device: "wasm", session_options });
  atMost((await compared(STORY, { host })).waits, 12, "waits");
  const search = { num_beams: 2, max_new_tokens: 4 };
  for (const each of [host, onGpu])
    equal((await run(search, { host: each, prompt })).tokens, (await run(search, { prompt })).tokens);
}

export async function aSessionKeepsAndCutsItsCacheOnTheDevice() {
  const session = new Session(onGpu);
  const { left, maps } = await watchWebGpu(async () => {
    const first = await session.generate(prompt, { ...STORY, max_new_tokens: 12 }).result;
    const edited = [...pipe.tokenizer.encode(prompt), ...first.tokens.slice(0, 6), 40];
    const { tokens, usage } = await session.generate(edited, { ...STORY, max_new_tokens: 12 }).result;
    equal(
      [tokens, usage.cachedTokens],
      [(await run({ ...STORY, max_new_tokens: 12 }, { prompt: edited })).tokens, edited.length - 1],
    );
    await session.dispose();
  });
  atMost(maps.length, 12, "waits");
  atMost(Math.max(...maps), 512, "bytes read back at once");
  equal([...left].filter(({ label }) => label.startsWith("logitwise")).length, 0);
}

export const randomTurnsOnTheDeviceEqualFreshRuns = () => randomTurns(onGpu, 24, { longest: 16 });

export async function forcedTextWithLogprobsReadsItsRowsFromTheDevice() {
  const request = { regex: "The sea is (blue|grey)\\.", logprobs: 0, max_new_tokens: 2 };
  const texts = [];
  for (const host of [pipe, onGpu]) texts.push((await new Session(host).generate(prompt, request).result).text);
  equal(texts, ["The sea", "The sea"]);
}
