// What a Session and the AI SDK adapter make of a client's request, on a tiny model or on LOGITWISE_MODEL.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { after, before, test } from "node:test";
import { generateText } from "ai";
import { languageModel } from "logitwise/ai-sdk";
import { generate, Session } from "logitwise/transformers";
import { z } from "zod";
import { answering, CHAT, pipe, setUp, watching } from "./pages/host.js";
import { TESTS } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

const tiny = writeTinyModel();
const folder = process.env.LOGITWISE_MODEL ?? tiny;
before(() => setUp(dirname(folder), basename(folder)));
after(() => rmSync(tiny, { recursive: true }));

const chat_template = "{{ messages[0].content }}|{{ enable_thinking }}|{{ reasoning_effort }}|{{ mood }}";
const neverRuns = () => watching(pipe, () => assert.fail("the model ran"));

test("a template's switches reach it in any spelling", async () => {
  const session = new Session(pipe, { chatTemplate: { chat_template }, params: { max_new_tokens: 1 } });
  for (const [request, switches] of [
    ['{"chat_template_kwargs": {"mood": "glad"}}', "||glad"],
    [{ extra_body: { chat_template_kwargs: { enable_thinking: false } } }, "False||"],
    [{ think: false }, "False||"],
    [{ reasoning_effort: "low" }, "True|low|"],
  ]) {
    const { prompt } = await session.generate(CHAT, request).result;
    assert.equal(pipe.tokenizer.decode(prompt), `${CHAT[0].content}|${switches}`);
  }
  const warnings = [];
  await session.generate(CHAT, { chat_template_kwargs: { colour: 1 } }, { onWarning: (one) => warnings.push(one) })
    .result;
  assert.deepEqual(
    warnings.map(({ code, field }) => [code, field]),
    [["no_effect", "chat_template_kwargs"]],
  );
});

test("a request cannot replace the prompt, and nothing in it is dropped", async () => {
  const session = new Session(neverRuns());
  for (const [request, code, message, options] of [
    [{ chat_template_kwargs: { messages: [] } }, "unsupported", /"messages"/],
    [{ chat_template_kwargs: { chat_template: "x" } }, "unsupported", /"chat_template"/],
    [{ chat_template: "x" }, "unsupported", /option chatTemplate/],
    [{ think: true }, "out_of_range", /must be off/, { limits: { chat_template_kwargs: false } }],
    [{ think: true }, "conflict", /enable_thinking/, { chatTemplate: { enable_thinking: false } }],
    [{ system: "Be brief." }, "unsupported", /role "system"/],
    ['{"extra_body": {"instructions": "Be brief."}}', "unsupported", /role "system"/],
    [{ documents: [{ text: "a" }] }, "unsupported", /in a message/],
    [{ schema: z.object({}) }, "unknown_field", /is an option/],
    [{ signal: AbortSignal.abort() }, "unknown_field", /is an option/],
    ['{"draft": 4}', "unknown_field", /is an option/],
    [{ max_length: 2 }, "limit_exceeded", /max_length is 2/],
  ]) {
    await assert.rejects(session.generate(CHAT, request, options).result, { code, message });
    await assert.rejects(generate(neverRuns(), CHAT, request, options).next(), { code, message });
  }
});

test("a session's options and params hold for each call, which cannot loosen its limits", async () => {
  const limits = { max_new_tokens: { max: 5 } };
  const params = { temperature: 2, seed: 1, ignore_eos: true };
  const session = new Session(pipe, { limits, params });
  const tokens = async (...call) => (await session.generate(CHAT, ...call).result).tokens;
  const alone = async (request) => (await new Session(pipe).generate(CHAT, { ...params, ...request }).result).tokens;
  assert.deepEqual(await tokens(), await alone({ max_new_tokens: 5 }));
  assert.deepEqual(
    await tokens({ seed: 2 }, { limits: { max_new_tokens: { max: 3 } } }),
    await alone({ seed: 2, max_new_tokens: 3 }),
  );
  await assert.rejects(tokens({ max_tokens: 6 }, { limits: { max_new_tokens: { max: 99 } } }), {
    code: "out_of_range",
  });
  assert.throws(() => new Session(pipe, { limit: limits }), { code: "unknown_field", field: "limit" });

  const model = languageModel(pipe, { limits, params });
  assert.equal((await generateText({ model, prompt: "Hi" })).usage.outputTokens, 5);
  await assert.rejects(generateText({ model, prompt: "Hi", maxOutputTokens: 6 }), { code: "out_of_range" });
});

test("the AI SDK's own settings and the provider's do not override each other", async () => {
  const call = (logitwise) =>
    generateText({
      model: languageModel(neverRuns()),
      prompt: "Hi",
      maxOutputTokens: 4,
      providerOptions: { logitwise },
    });
  await assert.rejects(call({ max_new_tokens: 12 }), { code: "conflict" });
  await assert.rejects(call({ maxTokens: 12 }), { code: "conflict" });
  await assert.rejects(call({ n: 2 }), { code: "unsupported", field: "n" });
});

test("a timeout ends a call of the AI SDK that is waiting behind another", async () => {
  let finish;
  const blocked = new Promise((resolve) => {
    finish = resolve;
  });
  const model = languageModel(watching(pipe, () => blocked));
  const first = generateText({ model, prompt: "Hi", maxOutputTokens: 1 });
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 50);
  await assert.rejects(generateText({ model, prompt: "Hi", abortSignal: controller.signal }), { name: "AbortError" });
  finish();
  assert.equal((await first).usage.outputTokens, 1);
});

test("an object that is made of several is closed as a whole", async () => {
  const Base = { type: "object", properties: { a: { type: "boolean" } }, required: ["a"] };
  const json = {
    $defs: { Base },
    allOf: [{ $ref: "#/$defs/Base" }, { properties: { b: { const: 1 } }, required: ["b"] }],
  };
  const schema = { "~standard": { validate: (value) => ({ value }), jsonSchema: { input: () => json } } };
  const { object } = await new Session(pipe).generate(CHAT, { temperature: 2, seed: 1 }, { schema }).result;
  assert.deepEqual(Object.keys(object), ["a", "b"]);
});

test("after a pass that gave NaN, the same prompt is right", async () => {
  const { tokens } = await new Session(pipe).generate(CHAT, { max_new_tokens: 4 }).result;
  let isSick = true;
  const session = new Session(
    watching(pipe, (outputs) => {
      for (const tensor of isSick ? Object.values(outputs) : []) tensor.data.fill(Number.NaN);
      isSick = false;
    }),
  );
  await assert.rejects(session.generate(CHAT, { max_new_tokens: 4 }).result, { code: "invalid_logit" });
  assert.deepEqual((await session.generate(CHAT, { max_new_tokens: 4 }).result).tokens, tokens);
});

test("each step's delta and reply add up to the result", async () => {
  const say = '<think>Hm.</think>So.<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>';
  const request = { tools: [{ name: "f" }] };
  const { prompt } = await new Session(pipe).generate(CHAT, { ...request, max_new_tokens: 0 }).result;
  const run = new Session(answering(prompt.length, say)).generate(CHAT, request);
  const sum = { text: "", reasoning: "" };
  let last;
  for await (const { delta, reply } of run) {
    sum.text += delta.text;
    sum.reasoning += delta.reasoning;
    assert.deepEqual([sum.text, sum.reasoning], [reply.text, reply.reasoning]);
    last = reply;
  }
  const { text, reasoning, toolCalls } = await run.result;
  assert.deepEqual([last, text, reasoning, toolCalls.length], [{ text, reasoning, toolCalls }, "So.", "Hm.", 1]);
});

test("the memory of a reply whose steps nobody reads grows with its length", (context) => {
  const { stdout, stderr } = spawnSync(
    process.execPath,
    ["--expose-gc", "support/long-reply.js", tiny, "2000", "8000"],
    { cwd: TESTS, encoding: "utf8" },
  );
  const [short, long] = JSON.parse(stdout || assert.fail(stderr));
  context.diagnostic(stdout.trim());
  assert.ok(long.bytes < 6 * short.bytes, stdout);
});

test("an uncaught error prints its message and its stack, and no page of source", () => {
  const input = 'import { init, Sampler } from "logitwise"; await init(); new Sampler({ top_p: 7 }, { vocabSize: 2 });';
  const { stderr } = spawnSync(process.execPath, ["--input-type=module"], { cwd: TESTS, input, encoding: "utf8" });
  assert.match(stderr, /LogitwiseError: top_p must be.*\n.*at new Sampler/s);
  assert.ok(stderr.length < 2000, stderr);
});
