// Tools in a Session and through the real `ai` package, on a tiny model or on LOGITWISE_MODEL.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { after, before, test } from "node:test";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import Ajv from "ajv";
import { Sampler } from "logitwise";
import { languageModel } from "logitwise/ai-sdk";
import { Session, vocabularyOf } from "logitwise/transformers";
import { z } from "zod";
import { answering, pipe, setUp, watching } from "./pages/host.js";
import { writeTinyModel } from "./support/tiny-model.js";

const tiny = writeTinyModel();
const folder = process.env.LOGITWISE_MODEL ?? tiny;
before(() => setUp(dirname(folder), basename(folder)));
after(() => rmSync(tiny, { recursive: true }));
globalThis.AI_SDK_LOG_WARNINGS = false;

const FORMATS = ["hermes", "llama3", "mistral", "qwen-xml", "lfm2", "gemma4", "phi", "harmony"];
const ASK = [{ role: "user", content: "What is the weather in Paris?" }];
const PLACE = { type: "object", properties: { city: { enum: ["Paris", "Oslo"] } }, required: ["city"] };
const tools = [{ type: "function", function: { name: "weather", description: "Looks outside", parameters: PLACE } }];
const ONE_CALL = { tools, tool_choice: "required", parallel_tool_calls: false };
const TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}";

/** The text that the model reads before its first token. */
async function promptOf(messages, params, chat_template) {
  const ids = [];
  const session = new Session(watching(pipe, (_, { input_ids }) => ids.push(...[...input_ids.data].map(Number))));
  await session.generate(messages, { ...params, max_new_tokens: 1 }, { chatTemplate: { chat_template } }).result;
  await session.dispose();
  return pipe.tokenizer.decode(ids, { clean_up_tokenization_spaces: false });
}

test("each format gives a valid call, most of which takes no pass", async () => {
  const session = new Session(pipe);
  for (const tool_format of FORMATS) {
    const { toolCalls, text, finishReason, usage } = await session.generate(ASK, {
      ...ONE_CALL,
      tool_format,
      think_first: false,
    }).result;
    assert.deepEqual([text, finishReason, toolCalls.map(({ name }) => name)], ["", "stop", ["weather"]]);
    assert.ok(new Ajv().validate({ ...PLACE, additionalProperties: false }, toolCalls[0].arguments));
    assert.ok(usage.forwardPasses < usage.outputTokens, `${tool_format}: ${JSON.stringify(usage)}`);
  }
  await session.dispose();
});

const CALLED = [
  ...ASK,
  { role: "assistant", content: null, toolCalls: [{ id: "a", name: "weather", arguments: { city: "Paris" } }] },
  { role: "tool", tool_call_id: "a", content: { sky: "blue" } },
  { role: "tool", tool_call_id: "a", content: "warm" },
];

test("a template that ignores tools gets them, the calls and the results as plain turns", async () => {
  const prompt = await promptOf(CALLED, { tools }, `${TURNS}{% endfor %}`);
  assert.match(prompt, /^\[system\].*\n{"name":"weather","description":"Looks outside","parameters":{"type":"object"/);
  assert.equal(
    prompt.slice(prompt.indexOf("[assistant]")),
    '[assistant]<tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call>' +
      '[user]The call of weather is done. Its result: {"sky":"blue"}\n' +
      "The call of weather is done. Its result: warm\nTell me what that means.",
  );
  const final = await promptOf(CALLED, { tools, tool_choice: "none" }, `${TURNS}{% endfor %}`);
  const [beginning] = prompt.split("[assistant]");
  assert.ok(final.startsWith(`${beginning}[assistant]I asked weather about city: Paris.[user]The call`), final);
});

test("a template that knows tools gets them as they are, and tells the format", async () => {
  const listing = "{{ tools[0].function.description }} Call with <|tool_call_start|>.";
  const start = `Looks outside Call with <|tool_call_start|>.[user]${ASK[0].content}[assistant]`;
  const end = '[tool]{"sky":"blue"}[tool]warm';
  assert.equal(
    await promptOf(CALLED, { tools }, `${listing}${TURNS}{% endfor %}`),
    `${start}<|tool_call_start|>[weather(city="Paris")]<|tool_call_end|>${end}`,
  );
  const calls = (opener) =>
    `{% for call in m.tool_calls %}${opener}{{ call.function.name }}[ARGS]{{ call.function.arguments | tojson }}{% endfor %}`;
  const asOpenAi = [{ id: "a", type: "function", function: { name: "weather", arguments: '{"city":"Oslo"}' } }];
  const messages = CALLED.with(1, { role: "assistant", tool_calls: asOpenAi });
  assert.equal(
    await promptOf(messages, { tools }, `${listing}${TURNS}${calls("[TOOL_CALLS]")}{% endfor %}`),
    `${start}[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}${end}`,
  );
  const unknown = await promptOf(
    messages,
    { tools },
    `{% if tools %}${listing}{% endif %}${TURNS}${calls("[RUN]")}{% endfor %}`,
  );
  assert.match(unknown, /^\[system\]You can call these tools:.*\[assistant\]<tool_call>/s);
});

test("a call that the session writes into a prompt reads back as that call", async () => {
  const values = { text: 'a "b"\n\\ é', list: [1.5, true, null, "x"], nested: { key: ["y"] } };
  const messages = [{ role: "assistant", toolCalls: [{ name: "f", arguments: values }] }];
  const vocabulary = vocabularyOf(pipe.tokenizer);
  // A call in harmony is a message of its own, which only its template can write.
  for (const tool_format of FORMATS.filter((format) => format !== "harmony")) {
    const prompt = await promptOf(messages, { tool_format, tools }, `${TURNS}{% endfor %}`);
    const text = prompt.split("[assistant]")[1];
    const sampler = new Sampler({ tool_format }, { vocabSize: vocabulary.size, vocabulary });
    sampler.reset(pipe.tokenizer.encode(text, { add_special_tokens: false }));
    assert.deepEqual(sampler.reply.toolCalls[0]?.arguments, values, text);
  }
});

test("faulty tools and calls are named, and cost no pass", async () => {
  const session = new Session(watching(pipe, () => assert.fail("the model ran")));
  const fails = (messages, params, message) => assert.rejects(session.generate(messages, params).result, { message });
  await fails(ASK, { tools: [...tools, ...tools] }, /two tools named "weather"/);
  await fails(ASK, { tools: [{ name: "f", parameters: { $ref: "#/x" } }] }, /"f" #/);
  await fails([{ role: "assistant", tool_calls: [{ name: "f", arguments: "{" }] }], {}, /call 0 of message 0/);
});

const weather = tool({
  description: "The weather in a city",
  inputSchema: z.object({ city: z.enum(["Oslo", "Paris"]) }),
  execute: ({ city }) => `It is snowing in ${city}.`,
});
const WEATHER = { type: "tool", toolName: "weather" };
const CALL_THEN_ANSWER = {
  prompt: ASK[0].content,
  tools: { weather },
  maxOutputTokens: 90,
  stopWhen: stepCountIs(2),
  prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber ? "none" : WEATHER }),
};

test("the AI SDK runs a call, and the model answers from its result", async (context) => {
  const model = languageModel(pipe);
  const { steps, text } = await generateText({ model, ...CALL_THEN_ANSWER });
  assert.equal(steps[0].finishReason, "tool-calls");
  assert.match(steps[0].toolResults[0].output, /snowing in (Oslo|Paris)/);
  assert.match(text, folder === tiny ? /./ : /^[^<]*snow/);
  context.diagnostic(text);

  const streamed = streamText({ model, ...CALL_THEN_ANSWER });
  const types = [];
  for await (const { type } of streamed.fullStream) if (types.at(-1) !== type) types.push(type);
  assert.equal(
    types.filter((type) => /^(text|tool)/.test(type)).join(" "),
    "tool-input-start tool-input-delta tool-input-end tool-call tool-result text-start text-delta text-end",
  );
  assert.equal(await streamed.text, text);

  const again = await generateText({ model, ...CALL_THEN_ANSWER, prepareStep: () => ({ toolChoice: WEATHER }) });
  assert.ok(again.steps[1].usage.inputTokenDetails.cacheReadTokens > 0.95 * again.steps[0].usage.inputTokens);
  await model.dispose();
});

test("a zod object streams", async () => {
  const schema = z.object({ mood: z.enum(["glad", "sad"]), is_question: z.boolean() });
  const run = streamText({ model: languageModel(pipe), prompt: "I won!", output: Output.object({ schema }) });
  const partials = [];
  for await (const partial of run.partialOutputStream) partials.push(partial);
  assert.ok(partials.length > 1);
  assert.deepEqual(partials.at(-1), schema.parse(await run.output));
});

test("thoughts arrive as reasoning, and settings reach the sampler or warn", async () => {
  const model = languageModel(pipe);
  const { usage } = await generateText({ model, prompt: "Is it?", maxOutputTokens: 1 });
  const scripted = answering(usage.inputTokens, "<think>Hm.</think>Yes.");
  const run = streamText({ model: languageModel(scripted), prompt: "Is it?" });
  assert.deepEqual([await run.reasoningText, await run.text, await run.finishReason], ["Hm.", "Yes.", "stop"]);

  const hot = { model, prompt: "Hi", maxOutputTokens: 6, temperature: 2 };
  const [a, b, c] = await Promise.all([1, 1, 2].map((seed) => generateText({ ...hot, seed })));
  assert.deepEqual(
    [a.text === b.text, a.text === c.text, a.finishReason, a.usage.outputTokens],
    [true, false, "length", 6],
  );
  const { warnings } = await generateText({
    ...hot,
    reasoning: "high",
    providerOptions: { logitwise: { sparkle: 0.1 } },
  });
  assert.match(JSON.stringify(warnings), /"feature":"reasoning".*sparkle/);
  await assert.rejects(generateText({ ...hot, topP: 2 }), { code: "out_of_range", field: "top_p" });
  const errors = [];
  await streamText({ ...hot, topP: 2, onError: ({ error }) => errors.push(error.code) }).consumeStream();
  assert.deepEqual(errors, ["out_of_range"]);
});

test("an abort or a cancelled stream stops the model, and the next call is right", async () => {
  let passes = 0;
  const model = languageModel(watching(pipe, () => passes++));
  const endless = { maxOutputTokens: 200, providerOptions: { logitwise: { ignore_eos: true } } };
  const short = { model, prompt: "Hi", maxOutputTokens: 5 };
  const expected = (await generateText(short)).text;

  const controller = new AbortController();
  const run = streamText({ ...short, ...endless, abortSignal: controller.signal });
  for await (const _ of run.textStream) controller.abort();
  const { stream } = await model.doStream({ prompt: [{ role: "user", content: "Hi" }], ...endless });
  for await (const _ of stream) break;
  assert.equal((await generateText(short)).text, expected);
  assert.ok(passes < 40, `${passes} passes`);
});
