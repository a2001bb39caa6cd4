// Typed output and calls in a session and through the AI SDK, on a tiny model whose words a test can choose.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { after, before, test } from "node:test";
import { generateText, jsonSchema, Output, streamText, tool } from "ai";
import { languageModel } from "logitwise/ai-sdk";
import { Session, vocabularyOf } from "logitwise/transformers";
import { z } from "zod";
import { pipe, setUp } from "./pages/host.js";
import { writeTinyModel } from "./support/tiny-model.js";

const folder = writeTinyModel();
before(() => setUp(dirname(folder), basename(folder)));
after(() => rmSync(folder, { recursive: true }));
globalThis.AI_SDK_LOG_WARNINGS = false;

const ask = (content) => [{ role: "user", content }];
const promptOf = ({ prompt }) => pipe.tokenizer.decode(prompt, { clean_up_tokenization_spaces: false });

/** Options with which the model writes each of `texts` in turn, wherever the grammar lets it. */
function saying(...texts) {
  const vocabulary = vocabularyOf(pipe.tokenizer);
  const bytesOf = (id) => Buffer.from(vocabulary.tokenBytes(id) ?? []);
  let turn = -1;
  const processor = (logits, { output }) => {
    if (output.length === 0) turn++;
    const rest = Buffer.from(texts[turn % texts.length]).subarray(Buffer.concat(output.map(bytesOf)).length);
    const isNext = (id) =>
      rest.length > 0 ? bytesOf(id).equals(rest.subarray(0, 1)) : id === pipe.tokenizer.eos_token_id;
    return logits.map((_, id) => (isNext(id) ? 50 : 0));
  };
  return { processors: [processor], fastForward: false };
}

const generate = (...call) => new Session(pipe).generate(...call);
const stepsOf = async (run) => {
  const steps = [];
  for await (const step of run) steps.push(step);
  return steps;
};

test("the model sees the schema and its descriptions, but not what only costs tokens", async () => {
  const schema = z.object({ pattern: z.int().describe("How many"), at: z.email().optional() });
  const options = { schema, ...saying('{"pattern": 3}') };
  const shown = promptOf(await generate(ask("Count"), {}, options).result);
  const expected =
    '{"type":"object","properties":{"pattern":{"type":"integer","description":"How many"},"at":{"type":"string","format":"email"}},"required":["pattern"]}';
  assert.ok(shown.includes(`${expected}\n\nCount`), shown);
  assert.equal(
    promptOf(await generate(ask("Count"), {}, { ...options, describeSchema: false }).result),
    "user: Count\nbot:",
  );

  const model = languageModel(pipe, saying('{"pattern": 3}'));
  const { output, usage } = await generateText({ model, prompt: "Count", output: Output.object({ schema }) });
  assert.deepEqual([output, usage.inputTokens > 100], [{ pattern: 3 }, true]);
});

test("either kind of schema works as `schema` and as a tool's parameters, and a skipped key can follow", async () => {
  const schema = z.object({ amount: z.number().default(0), id: z.number().default(0) });
  const plain = { type: "object", properties: { amount: { type: "number" }, id: { type: "number" } } };
  const text = '{"id": 7, "amount": 5}';
  for (const one of [schema, plain]) {
    assert.deepEqual((await generate(ask("Pay"), {}, { schema: one, ...saying(text) }).result).object, {
      id: 7,
      amount: 5,
    });
    const request = { tools: [{ name: "pay", parameters: one }], tool_choice: "required" };
    const call = (written) => saying(`<tool_call>\n{"name": "pay", "arguments": ${written}}\n</tool_call>`.repeat(2));
    // This template has no tools, so the model makes one call and no more.
    const { toolCalls } = await generate(ask("Pay"), request, call(text)).result;
    assert.deepEqual(
      toolCalls.map((made) => made.arguments),
      [{ id: 7, amount: 5 }],
    );
    const wrong = await generate(ask("Pay"), { ...request, max_new_tokens: 70 }, call('{"id": "x"}')).result;
    assert.notEqual((wrong.toolCalls[0] ?? wrong.pendingCall).arguments.id, "x");
  }
});

test("quotes come from the last user message, with offsets in UTF-16 units", async () => {
  const name = z.string().meta({ "x-quote": true });
  const schema = z.object({ people: z.array(z.object({ name, boss: name.nullable() })) });
  const source = '🙂 Adam met Ada "the Countess".';
  const messages = [...ask("Bo"), { role: "assistant", content: "Yes" }, ...ask([{ type: "text", text: source }])];
  const text = '{"people": [{"name": "Ada", "boss": null}, {"name": "Adam", "boss": "\\"the Countess\\""}]}';
  const { quotes } = await generate(messages, {}, { schema, ...saying(text) }).result;
  assert.deepEqual(quotes, {
    "/people/0/name": { start: 12, end: 15 },
    "/people/1/name": { start: 3, end: 7 },
    "/people/1/boss": { start: 16, end: 30 },
  });
  const own = await generate(messages, { quote_source: "Cy" }, { schema: name }).result;
  assert.deepEqual([own.object, own.quotes], ["Cy", { "": { start: 0, end: 2 } }]);
  await assert.rejects(generate([5, 6], {}, { schema }).result, {
    code: "missing_requirement",
    message: /quote_source/,
  });
});

test("close_at_limit gives an object where the limit or a loop would lose it", async () => {
  const schema = z.object({ name: z.string(), age: z.int() });
  const looping = { schema, ...saying(`{"name": "${"Inc. ".repeat(100)}`) };
  await assert.rejects(generate(ask("Who?"), {}, looping).result, { code: "invalid_json", message: /looped/ });
  for (const [max_new_tokens, reason] of [
    [30, "length"],
    [300, "repetition"],
  ]) {
    const { object, finishReason, isWhole } = await generate(
      ask("Who?"),
      { max_new_tokens, close_at_limit: true },
      looping,
    ).result;
    assert.deepEqual([object.name.slice(0, 7), finishReason, isWhole], ["Inc. In", reason, true]);
  }
  await assert.rejects(generate(ask("Who?"), { max_new_tokens: 5, close_at_limit: true }, looping).result, {
    code: "out_of_range",
    message: /at least 22 tokens/,
  });

  const providerOptions = { logitwise: { close_at_limit: true } };
  const call = { prompt: "Who?", output: Output.object({ schema }), maxOutputTokens: 30, providerOptions };
  const { output, rawFinishReason } = await generateText({
    model: languageModel(pipe, { ...looping, schema: undefined }),
    ...call,
  });
  assert.deepEqual([typeof output.age, rawFinishReason], ["number", "length"]);
});

const NOTE =
  '<tool_call>\n{"name": "note", "arguments": {"text": "Hi \\"you\\"", "id": 1234567890123456789}}\n</tool_call>';
const parameters = { type: "object", properties: { text: { type: "string" }, id: { type: "integer" } } };

test("a call streams, keeps every digit, and stays out of the text when it is cut off", async () => {
  const request = { tools: [{ name: "note", parameters }] };
  const run = generate(ask("Note"), request, saying(NOTE));
  const pending = (await stepsOf(run)).flatMap((step) => step.reply.pendingCall ?? []);
  const { toolCalls, message, pendingCall } = await run.result;
  assert.deepEqual([toolCalls[0].arguments, pendingCall], [{ text: 'Hi "you"', id: 1234567890123456789n }, undefined]);
  assert.deepEqual(pending.at(-1), toolCalls[0]);
  assert.deepEqual([...new Set(pending.map((call) => call.arguments.text))].slice(0, 4), [undefined, "", "H", "Hi"]);
  const next = [...ask("Note"), message, { role: "tool", tool_call_id: toolCalls[0].id, content: "ok" }];
  assert.match(promptOf(await generate(next, { ...request, max_new_tokens: 1 }).result), /"id": 1234567890123456789\}/);

  const cut = await generate(ask("Note"), { ...request, max_new_tokens: NOTE.length + 54 }, saying(NOTE + NOTE)).result;
  assert.deepEqual([cut.text, cut.toolCalls.length, cut.pendingCall.arguments], ["", 1, { text: "Hi" }]);
});

test("the AI SDK gets input deltas, and no rounded integer", async () => {
  const tools = { note: tool({ inputSchema: jsonSchema(parameters) }) };
  const parts = await stepsOf(
    streamText({ model: languageModel(pipe, saying(NOTE)), prompt: "Note", tools }).fullStream,
  );
  const deltas = parts.filter((part) => part.type === "tool-input-delta").map((part) => part.delta);
  assert.deepEqual([deltas.length > 10, deltas.join("")], [true, '{"text":"Hi \\"you\\"","id":1234567890123456789}']);
  assert.equal(parts.find((part) => part.type === "tool-call").input.id, "1234567890123456789");
  const output = Output.object({ schema: jsonSchema(parameters) });
  const model = languageModel(pipe, saying('{"id": 1234567890123456789}'));
  await assert.rejects(generateText({ model, prompt: "Note", output }), {
    code: "invalid_type",
    message: /would round/,
  });
});

test("an integer under a schema is whole or an error", async () => {
  const said = saying('{"id": 1234567890123456789}');
  assert.equal((await generate(ask("?"), {}, { schema: parameters, ...said }).result).object.id, 1234567890123456789n);
  await assert.rejects(generate(ask("?"), {}, { schema: z.object({ id: z.number() }), ...said }).result, {
    code: "invalid_type",
  });
});

test("a choice that is cut off leaves the others standing", async () => {
  const options = { schema: z.string(), ...saying('"far too long for this"', '"b"', '"c"') };
  const { object, choices } = await generate(ask("?"), { n: 3, max_new_tokens: 9 }, options).result;
  assert.deepEqual(
    [object, choices.map((choice) => choice.object ?? choice.error.code)],
    ["b", ["invalid_json", "b", "c"]],
  );
});

test("`partial` holds back half of an enum's value, and faults name their field", async () => {
  const schema = z.object({ state: z.enum(["overdue", "paid"]), note: z.string() });
  const steps = await stepsOf(generate(ask("?"), {}, { schema, ...saying('{"state": "overdue", "note": "hi"}') }));
  assert.deepEqual([...new Set(steps.map((step) => step.partial?.state))], [undefined, "overdue"]);
  assert.ok(steps.some((step) => step.partial?.note === "h"));
  await assert.rejects(generate(ask("?"), {}, { schema: z.object({ due: z.coerce.date() }) }).result, {
    code: "invalid_grammar",
    message: /#\/properties\/due.*z\.iso\.date/,
  });
  await assert.rejects(generate(ask("?"), { stop: "," }, { schema }).result, { code: "conflict", field: "stop" });
});
