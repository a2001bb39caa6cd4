// `Session.decide`, `calibrate` and the AI SDK's `experimental_decide`, on tiny models.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { after, test } from "node:test";
import { pipeline } from "@huggingface/transformers";
import { experimental_decide } from "ai";
import { decisionModel } from "logitwise/ai-sdk";
import { Session } from "logitwise/transformers";
import { watching } from "./pages/host.js";
import { writeQwen35 } from "./support/pooling-models.js";
import { writeTinyModel } from "./support/tiny-model.js";

const folders = [writeTinyModel(), writeQwen35()];
after(() => folders.map((folder) => rmSync(folder, { recursive: true })));
const [pipe, hybrid] = await Promise.all(
  folders.map((folder) => pipeline("text-generation", folder, { dtype: "fp32", local_files_only: true })),
);

const TEXT = "My card has not come.";
const intent = { type: "choice", question: "What is it?", options: ["a refund", "a new card", "no", "not now"] };
const urgent = { type: "boolean", question: "Urgent?" };
const anger = { type: "score", question: "How angry?", levels: ["calm", "annoyed", "furious"] };
const sum = (values) => values.reduce((total, value) => total + value);
const assertNear = (a, b) => assert.ok(Math.abs(a - b) < 1e-4, `${a} is not ${b}`);

/** The probability that the reply begins with each option, from one whole pass for each. */
async function chancesOf(text, { question, options }) {
  const prompt = pipe.tokenizer.encode(`user: ${text}\n\n${question}\nbot:`);
  const chances = [];
  for (const option of options) {
    const ids = pipe.tokenizer.encode(option, { add_special_tokens: false });
    const { logits } = await pipe.model(pipe.tokenizer(`user: ${text}\n\n${question}\nbot:${option}`));
    const rows = logits.tolist()[0].slice(prompt.length - 1);
    chances.push(Math.exp(sum(ids.map((id, at) => rows[at][id] - Math.log(sum(rows[at].map(Math.exp)))))));
  }
  return chances;
}

test("an answer is the model's own probability for each option, over that after an empty text", async () => {
  const { answers } = await new Session(pipe).decide(TEXT, { intent, urgent, anger });
  const [given, prior] = [await chancesOf(TEXT, intent), await chancesOf("", intent)];
  // "not now" begins with "no", which therefore does not count it.
  for (const chances of [given, prior]) chances[2] -= chances[3];
  const weights = given.map((chance, at) => Math.sqrt(chance / prior[at]));
  for (const [at, weight] of weights.entries()) assertNear(answers.intent.probabilities[at], weight / sum(weights));
  assert.equal(answers.intent.value, intent.options[weights.indexOf(Math.max(...weights))]);
  assertNear(Math.log(answers.intent.coverage), Math.log(sum(given)));
  assert.equal(answers.urgent.value, answers.urgent.probability > 0.5);
  assertNear(answers.anger.value, answers.anger.probabilities[1] + 2 * answers.anger.probabilities[2]);

  const reversed = { ...intent, options: intent.options.toReversed() };
  const { answers: again } = await new Session(pipe).decide([{ role: "user", content: TEXT }], {
    intent: reversed,
    urgent,
    anger,
  });
  assert.deepEqual(again.intent.probabilities.toReversed(), answers.intent.probabilities);
});

test("five questions feed a long text once, also to a cache that cannot be cut, and priors are kept", async () => {
  for (const host of [pipe, hybrid]) {
    let fed = 0;
    const session = new Session(watching(host, (_, inputs) => (fed += inputs.input_ids.dims[1])));
    const questions = Object.fromEntries([..."ABCDE"].map((name) => [name, { type: "boolean", question: `${name}?` }]));
    await session.decide("Hi", questions);
    const text = "xq".repeat(250);
    fed = 0;
    const { usage } = await session.decide(text, questions);
    assert.ok(fed > 500 && fed < 600, `${fed} tokens were fed`);
    assert.ok(usage.promptTokens > 2500 && usage.cachedTokens >= 2000);
  }
});

test("options that begin alike share their passes", async () => {
  let fed = 0;
  const session = new Session(watching(pipe, (_, inputs) => (fed += inputs.input_ids.dims[1])));
  const stem = "xq".repeat(20);
  await session.score([5], [`${stem}1z`, "b", `${stem}2z`, `${stem}3z`]);
  assert.equal(fed, 1 + 40 + 3);
});

test("a calibration follows its examples, survives JSON, and belongs to its options", async () => {
  const session = new Session(pipe);
  const examples = Array.from({ length: 40 }, (_, at) => ({ text: `Text ${at}`, value: at % 4 === 0 ? 0 : "no" }));
  const fitted = JSON.parse(JSON.stringify(await session.calibrate(intent, examples)));
  const chances = [];
  for (const { text } of examples) chances.push((await session.decide(text, { fitted })).answers.fitted.probabilities);
  const means = intent.options.map((_, at) => sum(chances.map((row) => row[at])) / examples.length);
  assert.ok(
    [0.25, 0, 0.75, 0].every((share, at) => Math.abs(means[at] - share) < 0.07),
    `${means}`,
  );
  await assert.rejects(session.decide(TEXT, { a: { ...fitted, options: ["no", "yes"] } }), {
    code: "conflict",
    message: /calibrate again/,
  });
  await assert.rejects(session.calibrate(intent, [examples[0], { text: "x", value: "yes" }]), {
    message: /examples\[1\]\.value/,
  });
});

test("faulty questions and a text that is too long are refused by name", async () => {
  const session = new Session(pipe);
  const many = (count) => Array.from({ length: count }, (_, at) => `${at}`);
  for (const [text, questions, code, message] of [
    [TEXT, {}, "invalid_type", /1 to 64 questions/],
    [TEXT, Object.fromEntries(many(65).map((name) => [name, urgent])), "limit_exceeded", /got 65/],
    [TEXT, { a: { ...intent, options: [] } }, "out_of_range", /questions\.a\.options must have 2 to 256/],
    [TEXT, { a: { ...intent, options: many(257) } }, "limit_exceeded", /got 257/],
    [TEXT, { a: { ...intent, options: ["x", "x "] } }, "conflict", /twice/],
    [TEXT, { a: { ...anger, options: ["x"] } }, "unknown_field", /levels/],
    [7, { urgent }, "invalid_type", /text must be text or messages/],
    ["xq".repeat(600), { urgent }, "limit_exceeded", /context/],
  ]) {
    await assert.rejects(session.decide(text, questions), { code, message });
  }
  const { answers } = await session.decide(TEXT, { a: { ...intent, options: many(256) } });
  assertNear(sum(answers.a.probabilities), 1);
});

test("the AI SDK gets the session's answers", async () => {
  const questions = {
    intent: {
      type: "choice",
      instructions: intent.question,
      criteria: { refund: "a refund", card: "a new card", no: null, "not now": null },
    },
    urgent: { type: "boolean", instructions: urgent.question },
    anger: { type: "score", instructions: anger.question, criteria: anger.levels },
  };
  const { answers } = await experimental_decide({ model: decisionModel(pipe), state: TEXT, questions });
  const own = (await new Session(pipe).decide(TEXT, { intent, urgent, anger })).answers;
  assert.deepEqual(Object.values(answers.intent.probabilities), own.intent.probabilities);
  assert.deepEqual([answers.urgent.probability, answers.anger.score], [own.urgent.probability, own.anger.value]);
});
