// Sessions on public chat templates, which `npm test -- templates` installs, on a model whose cache cannot be cut.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { after, test } from "node:test";
import { pipeline } from "@huggingface/transformers";
import { Session } from "logitwise/transformers";
import { scripted } from "../support/any-vocabulary.js";
import { tokenizerWith } from "../support/byte-tokenizer.js";
import { writeQwen35 } from "../support/pooling-models.js";

const { special_tokens, cases, templates } = JSON.parse(readFileSync(process.env.LOGITWISE_TEMPLATES, "utf8"));
const folder = writeQwen35();
after(() => rmSync(folder, { recursive: true }));
const { model: recurrent } = await pipeline("text-generation", folder, { dtype: "fp32" });

function hostOf(name) {
  const { source, markers } = templates[name];
  const tokenizer = tokenizerWith(markers, { ...special_tokens, chat_template: source });
  const host = { tokenizer, ...scripted(recurrent, tokenizer.get_vocab().size) };
  const encode = (text) => tokenizer.encode(text, { add_special_tokens: false });
  return { ...host, encode };
}

test("a conversation that needs no fitting gives the ids of Python's prompt", async (context) => {
  let compared = 0;
  for (const [name, { prompts }] of Object.entries(templates)) {
    const host = hostOf(name);
    const session = new Session(host, { onWarning() {} });
    for (const [title, { messages, tools, variables }] of Object.entries(cases)) {
      if (prompts[title] === null) continue;
      const chatTemplate = { ...variables, tools };
      const { prompt } = await session.generate(messages, { max_new_tokens: 0 }, { chatTemplate }).result;
      assert.deepEqual(prompt, host.encode(prompts[title]), `${name}, ${title}`);
      compared++;
    }
    await session.dispose();
  }
  context.diagnostic(`${compared} prompts`);
  assert.ok(compared >= 800);
});

const shared = (a, b) => a.findIndex((id, at) => id !== b[at]);

for (const name of [
  "qwen3",
  "qwen3_5_think",
  "qwen3_6",
  "nemotron_3_nano",
  "lfm2_2_5",
  "gemma4",
  "gptoss",
  "smollm2",
]) {
  test(`five turns on ${name} feed nothing that two prompts share`, async () => {
    const session = new Session(hostOf(name));
    const messages = [];
    let before;
    for (let turn = 0; turn < 5; turn++) {
      messages.push({ role: "user", content: `Question ${turn}?` });
      const { prompt, usage } = await session.generate(messages, { max_new_tokens: 1 }).result;
      messages.push({ role: "assistant", content: "Yes.", reasoning: "Hm." });
      if (before) assert.ok(usage.cachedTokens >= shared([...before, -1], prompt), `turn ${turn}`);
      before = prompt;
    }
    await session.dispose();
  });
}

const CALLS = {
  qwen3: '<think>\nHm.\n</think>\n\n<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
  qwen3_5_think:
    "Hm.\n</think>\n\n<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
  gptoss:
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.weather " +
    '<|constrain|>json<|message|>{"city": "Oslo"}',
  phi4_mini: '<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]<|/tool_call|>',
  llama3_1: '<|python_tag|>{"type": "function", "name": "weather", "parameters": {"city": "Oslo"}}',
  mistral_7b_v0_3: '[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Oslo"}}]',
};

for (const [name, call] of Object.entries(CALLS)) {
  test(`a tool loop of three steps on ${name} keeps each prompt, and then the turn's start`, async () => {
    const host = hostOf(name);
    const params = { tools: cases["a tool"].tools, temperature: 0, max_new_tokens: 400 };
    const session = new Session(host, { params, fastForward: false });
    const messages = [{ role: "user", content: "Question?" }];
    const prompts = [];
    const ask = async (reply) => {
      const script = host.encode(reply);
      const say = (logits, { output }) => logits.map((_, id) => (id === (script[output.length] ?? 1) ? 50 : 0));
      const result = await session.generate(messages, {}, { processors: [say] }).result;
      const { usage } = result;
      if (prompts.length > 0) {
        const least = Math.min(...prompts.map((prompt) => shared([...prompt, -1], result.prompt)));
        const isInLoop = messages.at(-1).role === "tool";
        assert.ok(usage.cachedTokens >= (isInLoop ? prompts.at(-1).length : least), JSON.stringify([usage, least]));
      }
      prompts.push(result.prompt);
      messages.push(result.message);
      return result;
    };
    for (let step = 0; step < 3; step++) {
      const { toolCalls, text, reasoning } = await ask(call);
      assert.deepEqual([text, toolCalls.map((one) => one.arguments)], ["", [{ city: "Oslo" }]]);
      assert.equal(reasoning.trim(), call.includes("Hm.") ? "Hm." : "");
      messages.push({ role: "tool", tool_call_id: toolCalls[0].id, content: { sky: null } });
    }
    if (name === "gptoss") {
      const { text, reasoning } = await ask(`${call.split("commentary")[0]}final<|message|>Hello!`);
      assert.deepEqual([reasoning, text], ["Hm.", "Hello!"]);
    }
    if (name === "qwen3_5_think") {
      await ask("Hm.\n</think>\n\nSunny.");
      messages.push({ role: "user", content: "Thanks" });
      await ask("Hm.\n</think>\n\nBye.");
    }
    await session.dispose();
  });
}
