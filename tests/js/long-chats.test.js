// Chats that outgrow the context, and long prompts, on a tiny model or on LOGITWISE_MODEL.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { after, before, test } from "node:test";
import { Tensor } from "@huggingface/transformers";
import { runtimeInfo } from "logitwise";
import { Session } from "logitwise/transformers";
import { pipe, setUp, watching } from "./pages/host.js";
import { writeTinyModel } from "./support/tiny-model.js";

const tiny = writeTinyModel();
const folder = process.env.LOGITWISE_MODEL ?? tiny;
before(() => setUp(dirname(folder), basename(folder)));
after(() => rmSync(tiny, { recursive: true }));

const SYSTEM = { role: "system", content: "You are Ada. Answer in one short sentence." };
const user = (content) => ({ role: "user", content });
const textOf = (ids) => pipe.tokenizer.decode(ids, { clean_up_tokenization_spaces: false });
const limits = { max_total_tokens: { max: 1024 } };

test("a chat of 200 turns keeps its system message, and feeds at most twice what it adds", async (context) => {
  const params = { max_new_tokens: 12 };
  let [fed, live] = [0, []];
  const host = watching(pipe, (outputs, { input_ids }) => {
    fed += input_ids.dims[1];
    live = [...live.filter(({ location }) => location !== "none"), ...Object.values(outputs)];
  });
  const session = new Session(host, { limits, params, overflow: "drop_oldest" });
  const [messages, levels] = [[SYSTEM], []];
  let last;
  for (let turn = 1; turn <= 200; turn++) {
    messages.push(user(`Tell me fact number ${turn} about the sea.`));
    last = await session.generate(messages).result;
    const text = textOf(last.prompt);
    assert.ok(text.includes(SYSTEM.content) && text.includes(`number ${turn} `) && last.prompt.length <= 1012, text);
    assert.match(text, new RegExp(`^\\D*${last.usage.droppedMessages / 2 + 1} about`));
    messages.push(last.message);
    if (turn % 50 === 0)
      levels.push([runtimeInfo().memoryBytes, live.filter(({ location }) => location !== "none").length]);
  }
  const added = pipe.tokenizer.apply_chat_template(messages, { return_tensor: false, return_dict: false }).length;
  context.diagnostic(`fed ${fed} tokens for ${added} added; wasm bytes and tensors: ${levels.join(" | ")}`);
  assert.ok(fed <= 2 * added, `${fed} for ${added}`);
  assert.deepEqual(levels.slice(1), Array(3).fill(levels[0]));

  // The prompt depends only on the messages.
  const fresh = await new Session(pipe, { limits, params }).count(
    messages.slice(0, -1),
    {},
    { overflow: "drop_oldest" },
  );
  const { promptTokens, droppedMessages } = last.usage;
  assert.deepEqual(fresh, { promptTokens, room: 1024 - promptTokens, droppedMessages });
  await assert.rejects(session.generate(messages, {}, { overflow: "error" }).result, { code: "limit_exceeded" });
});

test("a call stays with its results, and a last turn that is too long is an error", async () => {
  const session = new Session(pipe, { overflow: "drop_oldest", limits: { max_total_tokens: { max: 300 } } });
  const turn = (index) => [
    user(`Question ${index}`),
    { role: "assistant", toolCalls: [{ id: `c${index}`, name: "f", arguments: { index } }] },
    { role: "tool", tool_call_id: `c${index}`, content: `Result ${index}` },
    { role: "assistant", content: "Done." },
  ];
  const messages = [
    SYSTEM,
    ...Array.from({ length: 20 }, (_, index) => turn(index))
      .flat()
      .slice(0, -1),
  ];
  const { prompt, usage } = await session.generate(messages, { max_new_tokens: 0 }).result;
  assert.ok(usage.droppedMessages > 0 && usage.droppedMessages % 4 === 0, `${usage.droppedMessages}`);
  assert.match(textOf(prompt), /Ada.*Question 19.*Result 19/s);
  await assert.rejects(session.count([...messages, turn(0)[3], user("a b ".repeat(300))]), {
    code: "limit_exceeded",
    field: "prompt",
  });
  await assert.rejects(session.count(messages, {}, { overflow: "drop" }), { code: "out_of_range", field: "overflow" });
});

test("dropping heeds max_length and a call that is waiting, and a limit bounds every kind of call", async () => {
  const session = new Session(pipe, { overflow: "drop_oldest" });
  const call = { role: "assistant", toolCalls: [{ id: "c", name: "f", arguments: {} }] };
  const first = [user("a b ".repeat(120)), call, user("Hurry."), { role: "tool", tool_call_id: "c", content: "Done" }];
  const messages = [...first, { role: "assistant", content: "Yes." }, user("Thanks.")];
  assert.equal((await session.count(messages, { max_length: 200 })).droppedMessages, 5);
  const limited = new Session(pipe, { limits: { max_total_tokens: { max: 9 } } });
  await assert.rejects(limited.preload(Array(10).fill(40)), { code: "limit_exceeded" });
  await assert.rejects(limited.score(Array(10).fill(40), ["a"]), { code: "limit_exceeded" });
});

test("a long prompt is read in chunks, and an abort keeps what was fed", async (context) => {
  const length = folder === tiny ? 1000 : 6000;
  const text = Array.from({ length }, (_, at) => `On day ${at} the sea was ${["calm", "grey", "wild"][at % 3]}.`).join(
    " ",
  );
  const prompt = pipe.tokenizer.encode(text).slice(0, length);
  let [largest, passes] = [0, 0];
  const session = new Session(
    watching(pipe, ({ logits }) => {
      largest = Math.max(largest, logits.size);
      passes++;
    }),
  );
  const [controller, seen] = [new AbortController(), []];
  const onProgress = (progress) => seen.push(progress) === 2 && controller.abort();
  await assert.rejects(session.generate(prompt, {}, { onProgress, signal: controller.signal }).result, {
    name: "AbortError",
  });
  assert.deepEqual([seen, passes], [[256, 512].map((fed) => ({ fed, total: length })), 2]);
  const ofShort = largest;

  const { tokens, usage } = await session.generate(prompt, { max_new_tokens: 8, repetition_penalty: 1 }).result;
  assert.deepEqual([usage.cachedTokens, largest], [512, ofShort]);
  context.diagnostic(`${(4 * largest) / 1e6} MB of logits at most`);
  const tensor = (values) => new Tensor("int64", values.map(BigInt), [1, length]);
  const inputs = { input_ids: tensor(prompt), attention_mask: tensor(prompt.map(() => 1)) };
  const stock = await pipe.model.generate({ ...inputs, max_new_tokens: 8, do_sample: false, repetition_penalty: 1 });
  assert.deepEqual(tokens, stock.tolist()[0].slice(length).map(Number));
});

test("what was preloaded is not fed again", async () => {
  const session = new Session(pipe);
  const tools = [{ name: "weather", description: "Looks outside" }];
  const loaded = await session.preload([SYSTEM], { tools });
  const { usage, prompt } = await session.generate([SYSTEM, user("Why?")], { tools, max_new_tokens: 1 }).result;
  assert.equal(usage.cachedTokens, loaded.promptTokens);
  assert.match(textOf(prompt.slice(usage.cachedTokens)), /^ ?Why\?/);
  const whole = await session.preload([SYSTEM, user("How?")]);
  const next = await session.generate([SYSTEM, user("How?")], { max_new_tokens: 1 }).result;
  assert.deepEqual([next.usage.cachedTokens, next.usage.forwardPasses], [whole.promptTokens, 0]);
});

test("count fails as generate would, and runs no pass", async () => {
  const session = new Session(
    watching(pipe, () => assert.fail("the model ran")),
    { limits },
  );
  for (const [prompt, request] of [
    [[user("Hi")], { top_p: 2 }],
    [[user("Hi")], { regex: "(" }],
    [[{ role: "robot", content: "Hi" }], {}],
    [Array(1016).fill(40), { min_tokens: 20 }],
  ]) {
    const { code, message } = await session.generate(prompt, request).result.catch((error) => error);
    await assert.rejects(session.count(prompt, request), { name: "LogitwiseError", code, message });
  }
  const { code, field, errors } = await session.count(Array(1016).fill(40), { min_tokens: 20 }).catch((error) => error);
  assert.deepEqual([code, field, errors[0].max], ["limit_exceeded", "prompt", 1004]);
});

test("a thousand labels do not encode the prompt again", async () => {
  let characters = 0;
  const encode = (text, options) => {
    characters += text.length;
    return pipe.tokenizer.encode(text, options);
  };
  const tokenizer = new Proxy(pipe.tokenizer, { get: (own, key) => (key === "encode" ? encode : own[key]) });
  const prompt = "The sea is a story. ".repeat(50);
  await new Session({ model: pipe.model, tokenizer }).score(prompt, Array(1000).fill("a"));
  assert.ok(characters < prompt.length + 10_000, `${characters}`);
});

if (folder !== tiny) {
  test("a continued reply heals its last token, and a label ends where the reply would", async () => {
    const session = new Session(pipe);
    const question = user("What is the capital of France?");
    for (const [content, rest] of [
      ["The capital of France is ", /^Paris\./],
      ["The capital of France is Par", /^is\./],
    ]) {
      const begun = [question, { role: "assistant", content }];
      assert.match((await session.generate(begun, { max_new_tokens: 3 }, { continue: true }).result).text, rest);
    }
    const begun = [question, { role: "assistant", content: "The capital of France is" }];
    const [paris] = await session.score(begun, [" Paris"], { continue: true });
    assert.ok(paris.logprob > -0.5, `${paris.logprob}`);
    const [one, ten] = await session.score([user("What is 5 + 5? Answer with a number.")], ["1", "10"]);
    assert.ok(ten.logprob > one.logprob);
  });
}
