// The WebLLM processor, inside WebLLM's own engine.

import assert from "node:assert/strict";
import { test } from "node:test";
import { init, Sampler, Vocabulary } from "logitwise";
import { logitProcessor } from "logitwise/webllm";
import { engineWith, TOKENS } from "./support/webllm-engine.js";

await init();
const ROW = [-99, -99, 0, 0, 0, 0, 0, 0, 0, 0];
const PARAMS = { seed: 3, frequency_penalty: 1, max_new_tokens: 6, eos_token_id: 0 };
const messages = [{ role: "user", content: "Hi" }];

/** A choice's text, from a sampler alone. */
function expected(choiceIndex, params = PARAMS, row = ROW) {
  const vocabulary = Vocabulary.fromTokens(TOKENS, { special: [0, 1] });
  const sampler = new Sampler(params, { vocabSize: row.length, vocabulary, choiceIndex });
  while (sampler.finishReason === null) sampler.sample(Float32Array.from(row));
  return sampler.text;
}

function attached(params = PARAMS, row = ROW) {
  const engine = engineWith(undefined, row);
  logitProcessor(params).attach(engine);
  return engine;
}

async function replies(engine, request) {
  const { choices } = await engine.chat.completions.create({ messages, ...request });
  return choices.map(({ message }) => message.content);
}

const nextTurn = (content) => [...messages, { role: "assistant", content }, ...messages];

test("a reply is the sampler's, whole and streamed, and the seed repeats it", async () => {
  const engine = attached();
  assert.deepEqual(await replies(engine), [expected(0)]);
  let text = "";
  for await (const chunk of await engine.chat.completions.create({ messages, stream: true })) {
    text += chunk.choices[0].delta.content ?? "";
  }
  assert.equal(text, expected(0));
});

test("a turn starts afresh after WebLLM's own stop string", async () => {
  const engine = attached();
  const [first] = await replies(engine, { stop: [expected(0).slice(1, 3)] });
  assert.equal(first, expected(0)[0]);
  assert.deepEqual(await replies(engine, { messages: nextTurn(first) }), [expected(0)]);
});

test("a turn starts afresh after a stop token that the sampler does not know", async () => {
  const params = { temperature: 0, presence_penalty: 2, max_new_tokens: 6, eos_token_id: 0 };
  const engine = attached(params, [-99, 0.5, 1, 0, 0, 0, 0, 0, 0, 0]);
  assert.deepEqual(await replies(engine), ["a"]);
  assert.deepEqual(await replies(engine, { messages: nextTurn("a") }), ["a"]);
});

test("choices differ, and the seed repeats them", async () => {
  const choices = [0, 1, 2].map((index) => expected(index));
  assert.equal(new Set(choices).size, 3);
  for (const engine of [attached(), attached({ ...PARAMS, n: 3 })]) {
    assert.deepEqual(await replies(engine, { n: 3 }), choices);
    assert.deepEqual(await replies(engine, { n: 3 }), choices);
  }
  assert.throws(() => logitProcessor(PARAMS).attach({}), { code: "invalid_type", field: "engine" });
});

test("a processor that is not attached says so, and one in the registry serves its own models", async () => {
  const processor = logitProcessor(PARAMS);
  await assert.rejects(replies(engineWith(processor, ROW)), { code: "missing_requirement", message: /attach/ });

  const [named, other] = [engineWith(processor, ROW), engineWith(undefined, ROW)];
  for (const engine of [named, other]) {
    engine.setLogitProcessorRegistry(new Map([["another", processor]]));
    processor.attach(engine);
  }
  assert.deepEqual([await replies(named), await replies(other, { max_tokens: 3 })], [[expected(0)], ["aaa"]]);
});

test("the settings of WebLLM's own request lie over the processor's", async () => {
  const [engine, own] = [attached(), { seed: 9, logit_bias: { 4: 3 } }];
  assert.deepEqual(await replies(engine, own), [expected(0, { ...PARAMS, ...own })]);
  assert.deepEqual(await replies(engine), [expected(0)]);
  await assert.rejects(replies(engine, { logprobs: true }), { code: "unsupported", field: "logprobs" });
});

test("the penalties see the whole chat, of which the engine reads only the new turn", async () => {
  const prompts = [];
  const processors = [(_, { prompt, output }) => output.length === 0 && prompts.push([...prompt])];
  const engine = engineWith(undefined, ROW);
  logitProcessor(PARAMS, { processors }).attach(engine);
  const [first] = await replies(engine);
  await replies(engine, { messages: nextTurn(first) });
  const reply = [...first].map((letter) => TOKENS.indexOf(letter));
  assert.ok(prompts[0].length > 0);
  assert.deepEqual(prompts[1].slice(0, prompts[0].length + reply.length), [...prompts[0], ...reply]);
});

test("the sampler's finish ends a reply with EOS, which it must be given", async () => {
  const engine = attached({ temperature: 0, presence_penalty: 2, max_new_tokens: 2, eos_token_id: 0 }, [
    -9,
    -9,
    1,
    ...ROW.slice(3),
  ]);
  assert.deepEqual([await replies(engine), await replies(engine)], [["ab"], ["ab"]]);
  assert.throws(() => logitProcessor({}), { code: "missing_requirement", field: "eos_token_id" });
});
