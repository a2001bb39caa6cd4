// The playground's chat, on a tiny model from a folder or from a stand-in for the hub.

import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { after, test } from "node:test";
import { isSeen, request, server, shows, visit, visitLinkOf, written } from "./support/playground.js";
import { writeTinyModel } from "./support/tiny-model.js";

const folders = [];
after(() => folders.map((folder) => rmSync(folder, { recursive: true })));

function newModel(options) {
  folders.push(writeTinyModel(options));
  return folders.at(-1);
}
const model = newModel({ context: 4096 });

async function visitModel(folder = model, options = {}) {
  const page = await visit(options);
  await page.getByText("Live model").click();
  if (folder) await page.setInputFiles("#model-folder", folder);
  return page;
}

const idle = (page) => page.waitForSelector("#generate:enabled", { timeout: 60_000 });
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();
const texts = (page, selector) => page.locator(selector).allTextContents();

async function say(page, text) {
  await page.fill("#prompt", text);
  await page.press("#prompt", "Enter");
  await idle(page);
}

/** Sends the message, and clicks a button when the note matches. The page clicks, so that the model cannot get ahead. */
function clickOnNote(page, button, pattern) {
  const inPage = ([button, pattern]) =>
    new Promise((resolve) => {
      const note = document.querySelector("#model-note");
      const observer = new MutationObserver(() => {
        if (!pattern.test(note.textContent)) return;
        observer.disconnect();
        resolve(document.querySelector(button).click());
      });
      observer.observe(note, { childList: true });
      document.querySelector("#generate").click();
    });
  return page.evaluate(inPage, [button, pattern]);
}

/** Returns a function that gives every text that the element has had since. */
async function recording(page, selector) {
  const seen = await page.evaluateHandle((selector) => {
    const seen = new Set();
    const note = () => seen.add([...document.querySelectorAll(selector)].at(-1)?.textContent ?? "");
    new MutationObserver(note).observe(document.body, { subtree: true, childList: true });
    return seen;
  }, selector);
  return () => seen.evaluate((seen) => [...seen]);
}

test("a failed load says what to do, keeps the message, and does not outlast its cause", async () => {
  const page = await visit();
  await page.getByText("Live model").click();
  // The test's page cannot reach the hub.
  await say(page, "Hello");
  await shows(page, "#source-note.error", "choose a folder");
  assert.equal(await page.inputValue("#prompt"), "Hello");
  await page.setInputFiles("#model-folder", model);
  await request(page, { max_tokens: 2, ignore_eos: true });
  await page.click("#generate");
  await shows(page, "#model-note", "Cut off");
  assert.deepEqual([await page.textContent("#source-note"), await page.locator(".turn").count()], ["", 2]);

  await request(page, { logit_bias: { 50256: 1 } });
  await say(page, "Again");
  await shows(page, "#field-logit_bias-finding", "50256");
  assert.deepEqual([await page.inputValue("#prompt"), await page.locator(".turn").count()], ["Again", 2]);

  await page.route("**/*.wasm", (route) => route.fulfill({ status: 404 }));
  await page.reload();
  await shows(page, "#status.error", "Reload the page");
});

test("a chat of two turns shows what was cached, forced and drafted, and a link brings it back", async () => {
  const page = await visitModel();
  await request(page, { choice: ["<b>bold</b>"], seed: 3 });
  await say(page, "Tell me a story");
  await shows(page, "#model-note", "Finished.");
  await shows(page, ".again", "seed 3");
  const reply = page.locator(".turn.assistant").last();
  assert.deepEqual([await reply.locator(".said").textContent(), await reply.locator("b").count()], ["<b>bold</b>", 0]);
  await shows(page, ".usage summary", /^11 tokens in 2 passes: 11 forced, 0 drafted, 9 passes saved\. 0 of the prompt/);
  assert.equal((await reply.locator(".forced").allTextContents()).join(""), "<b>bold</b>");
  await reply.locator(".token").first().press("ArrowRight");
  assert.deepEqual(
    [await page.locator(":focus").textContent(), await page.locator("#alternatives tr").count()],
    ["b", 5],
  );

  await request(page, { allowed_token_ids: [70], max_tokens: 20 });
  await say(page, "One day");
  await shows(page, ".usage summary", `${await reply.locator(".drafted").count()} drafted`);
  assert.ok((await reply.locator(".drafted").count()) > 5);
  assert.deepEqual(await reply.locator(".cached, .fed").allTextContents(), [
    "user: Tell me a story\n",
    "assistant: <b>bold</b>\nuser: One day\nbot:",
  ]);

  await page.fill("#prompt", "Not sent yet");
  const second = await visitLinkOf(page);
  assert.deepEqual(await second.locator(".said").allTextContents(), await page.locator(".said").allTextContents());
  assert.deepEqual([await second.inputValue("#prompt"), await second.isVisible("#model")], ["Not sent yet", true]);
  const unanswered = new URLSearchParams({ view: "model", prompt: "", chat: '[{"role":"user","content":"Why?"}]' });
  const third = await visit({}, `${server.url}/#${unanswered}`);
  assert.deepEqual([await third.inputValue("#prompt"), await third.locator(".turn").count()], ["Why?", 0]);
  assert.deepEqual(page.faults, []);
});

test("each example takes one click, and keeps the chat and the unsent message", async () => {
  const page = await visitModel();
  await page.fill("#prompt", "Not sent yet");
  const example = async (name) => {
    await press(page, name);
    await idle(page);
    return page.locator(".turn").last();
  };
  const object = JSON.parse(await (await example("Structured output")).locator(".said").textContent());
  assert.deepEqual(Object.keys(object), ["city", "country", "is_capital"]);

  const quoting = await example("Quotes");
  const quotes = Object.values(JSON.parse(await quoting.locator(".said").textContent()));
  const marked = (await quoting.locator(".quoted mark").allTextContents()).join("");
  assert.ok(quotes.length === 2 && quotes.every((quote) => marked.includes(quote)), marked);
  const chances = await (await example("Decision")).locator(".verdict .figure").allTextContents();
  assert.deepEqual(
    [chances.length, Math.round(chances.reduce((sum, cell) => sum + (Number.parseFloat(cell) || 0), 0))],
    [4, 100],
  );

  const calls = await recording(page, ".call");
  await example("Tool call");
  await shows(page, ".call", /^Calls get_weather\(\{"city":".*"\}\)$/s);
  assert.ok((await calls()).includes("Calls get_weather({})"), "the call is shown before its arguments");
  assert.equal(await page.inputValue("#prompt"), "Not sent yet");
  await request(page, { ...(await written(page)), max_tokens: 5 });
  await say(page, "18 degrees");
  assert.match(await page.locator(".usage p").last().textContent(), /18 degrees/);
  assert.deepEqual([await page.locator(".call").count(), await page.textContent("#prompt-label")], [1, "Message"]);

  const notes = await recording(page, "#model-note");
  await example("Long prompt");
  assert.match((await notes()).join("\n"), /Reading the prompt: \d+ of .*tokens of context left/s);
  const second = await visitLinkOf(page);
  for (const selector of [".turn h2", ".quoted mark", ".verdict td"])
    assert.deepEqual(await texts(second, selector), await texts(page, selector));
  assert.equal(await page.locator(".turn").count(), 12);
});

test("the controls show the model's own settings, and alternatives show bytes", async () => {
  const page = await visitModel();
  await request(page, { choice: ["世"] });
  await say(page, "Hello");
  const inForce = (field) => page.getAttribute(`#field-${field}`, "placeholder");
  assert.deepEqual([await inForce("temperature"), await inForce("repetition_penalty")], ["0", "1.3"]);
  assert.equal(await page.getByLabel("temperature slider").inputValue(), "0");

  await request(page, { choice: ["世"], logprobs: 5, logprobs_mode: "processed" });
  await say(page, "Again");
  await page.locator(".turn").last().locator(".token").first().focus();
  assert.deepEqual(await page.locator("#alternatives th").allTextContents(), ["\\xE4"]);
});

test("beams are shown apart, and a run that is stopped on WebGPU shows its seed", async () => {
  const page = await visitModel();
  await request(page, { num_beams: 3, n: 2, max_new_tokens: 4 });
  await say(page, "Hello");
  await shows(page, "#model-note", "Cut off");
  assert.equal(await page.locator(".assistant .said p").count(), 2);

  await page.click("#new-chat");
  await page.getByText("Recorded logits").click();
  await page.getByText("WebGPU", { exact: true }).click();
  await shows(page, "#recorded-note", "WebGPU");
  await page.getByText("Live model").click();
  await request(page, { ignore_eos: true, max_new_tokens: 100_000, temperature: 1 });
  await page.fill("#prompt", "Hello");
  await page.click("#generate");
  await page.locator("#output .token").nth(2).waitFor({ timeout: 120_000 });
  await page.click("#stop");
  await shows(page, "#model-note", /^Stopped\./);
  await shows(page, ".again", /seed \d+$/);
  assert.deepEqual(page.faults, []);
});

test("a folder's fault names its file", async () => {
  const page = await visitModel(null);
  const halved = (file) => writeFileSync(file, readFileSync(file).subarray(0, readFileSync(file).length >> 1));
  for (const [file, damage, message] of [
    ["tokenizer_config.json", rmSync, "has no tokenizer_config.json"],
    ["generation_config.json", halved, "generation_config.json is not valid JSON"],
    ["onnx/model.onnx", halved, /onnx.model.onnx .* cut off/],
  ]) {
    const folder = newModel();
    damage(join(folder, file));
    await page.setInputFiles("#model-folder", folder);
    await say(page, "Hello");
    await shows(page, "#source-note.error", message);
    assert.equal(await page.inputValue("#prompt"), "Hello");
  }
});

test("a model from the hub shows its download, which can fail and can be stopped", async (context) => {
  let weights = "half";
  const hub = createServer(({ url }, response) => {
    const file = join(model, url.split("/resolve/main/")[1].replace("_quantized", ""));
    response.setHeader("access-control-allow-origin", "*").setHeader("access-control-expose-headers", "*");
    const isWeights = file.endsWith(".onnx");
    if (!existsSync(file) || (isWeights && weights === "none")) return response.writeHead(404).end();
    const bytes = readFileSync(file);
    response.writeHead(200, { "content-length": bytes.length });
    if (isWeights && weights === "half") response.write(bytes.subarray(0, bytes.length >> 1));
    else response.end(bytes);
  });
  await new Promise((resolve) => hub.listen(0, "127.0.0.1", resolve));
  context.after(() => hub.close().closeAllConnections());
  const page = await visitModel(null);
  await page.context().route("https://huggingface.co/**", (route) => {
    const location = `http://127.0.0.1:${hub.address().port}${new URL(route.request().url()).pathname}`;
    return route.fulfill({ status: 302, headers: { location, "access-control-allow-origin": "*" } });
  });
  await request(page, { max_tokens: 2, ignore_eos: true });

  await page.fill("#prompt", "Hello");
  await page.click("#generate");
  await page.waitForFunction(() => Math.abs(document.querySelector("#progress:not([hidden])")?.value - 50) < 1);
  await page.click("#stop");
  await shows(page, "#model-note", "Stopped.");
  assert.equal(await page.inputValue("#prompt"), "Hello");
  weights = "none";
  await page.click("#generate");
  await shows(page, "#source-note.error", /model_quantized.onnx .* Check the name/);
  weights = "all";
  await page.click("#generate");
  await shows(page, "#model-note", "Cut off");
  assert.deepEqual(page.faults, []);
});

test("the controls follow the folder that is loaded, also when it is chosen a second time", async () => {
  const sampling = newModel({ generation: { do_sample: true, temperature: 0.6 } });
  const page = await visitModel(sampling);
  await request(page, { max_tokens: 2 });
  await say(page, "Hello");
  const shown = [];
  for (const folder of [model, sampling]) {
    await page.setInputFiles("#model-folder", folder);
    shown.push(await page.getAttribute("#field-temperature", "placeholder"));
  }
  assert.deepEqual(shown, ["0", "0.6"]);
});

test("New chat and Stop keep the model, and a long prompt shows its progress", async () => {
  const page = await visitModel();
  await request(page, { ignore_eos: true, max_tokens: 3000 });
  await page.fill("#prompt", "Hello");
  await clickOnNote(page, "#new-chat", /^Generating/);
  const notes = await recording(page, "#model-note");
  assert.deepEqual([await page.locator(".turn").count(), await page.inputValue("#prompt")], [0, "Hello"]);

  await request(page, { ignore_eos: true, max_tokens: 2 });
  const long = "xq".repeat(1800);
  await page.fill("#prompt", long);
  await clickOnNote(page, "#stop", /^Reading the prompt: \d+ of 3,6/);
  await shows(page, "#model-note", "Stopped.");
  assert.equal(await page.inputValue("#prompt"), long);
  await say(page, "Hello");
  await shows(page, "#model-note", /^Cut off by the length limit\. 4,0\d\d tokens of context left\.$/);
  assert.deepEqual(
    (await notes()).filter((note) => note.includes("Loading")),
    [],
  );
  assert.equal(await page.locator("#output .token").count(), 2);
});

test("each reply keeps its seed and its choices, and can be made again without loss", async () => {
  const page = await visitModel();
  await request(page, { temperature: 2, n: 2, max_tokens: 6, ignore_eos: true });
  await say(page, "One");
  await say(page, "Two");
  const [seeds, said] = [await texts(page, ".again"), await texts(page, ".said p")];
  assert.ok(seeds.every((seed) => /seed \d+$/.test(seed)) && seeds[0] !== seeds[1] && said.length === 6, `${seeds}`);
  const second = await visitLinkOf(page);
  assert.deepEqual([await texts(second, ".again"), await texts(second, ".said p")], [seeds, said]);

  await page.locator(".regenerate").first().click();
  await idle(page);
  assert.equal(await page.locator(".turn").count(), 2);
  assert.notEqual((await texts(page, ".again"))[0], seeds[0]);
  await press(page, "New chat");
  await press(page, "Previous chat");
  await press(page, "Previous chat");
  assert.deepEqual(await texts(page, ".said p"), said);
});

test("a stored chat opens at its end, asks for its folder, and tells two calls apart", async () => {
  const filler = Array.from({ length: 30 }, (_, at) => ({
    role: at % 2 ? "assistant" : "user",
    content: `Turn ${at}`,
  }));
  const toolCalls = ["Oslo", "Rome"].map((city) => ({ id: city, name: "weather", arguments: { city } }));
  const chat = JSON.stringify([
    ...filler,
    { role: "user", content: "Both?" },
    { role: "assistant", content: "", toolCalls },
  ]);
  // These are all the keys that links had before `folder`.
  const keys = {
    request: '{"max_tokens": 40, "ignore_eos": true}',
    dialect: "",
    scene: "2",
    model: "a/b",
    prompt: "Cold",
  };
  const more = { draw: "3", luck: "k3x9", view: "model", backend: "cpu", draft: "off", chat };
  const page = await visit(
    { viewport: { width: 1280, height: 800 } },
    `${server.url}/#${new URLSearchParams({ ...keys, ...more })}`,
  );
  assert.deepEqual([await page.textContent("#status"), await page.locator(".turn").count()], ["", 32]);
  assert.ok(await page.locator(".call").last().evaluate(isSeen));
  await shows(page, "#prompt-label", 'weather({"city":"Oslo"})');
  await page.press("#prompt", "Enter");
  await shows(page, "#prompt-label", 'weather({"city":"Rome"})');
  const link = Object.fromEntries(new URLSearchParams(await page.evaluate(() => location.hash.slice(1))));
  assert.deepEqual({ ...link, chat, prompt: "Cold" }, { ...keys, ...more, folder: "" });

  await page.setInputFiles("#model-folder", model);
  await page.$eval("#output", (output) => output.scrollTo(0, 0));
  await say(page, "Warm");
  const token = page.locator("#output .token").last();
  assert.ok(await token.evaluate(isSeen));
  await token.hover();
  const rows = await page.$$eval("#alternatives tr", (rows) => rows.map((row) => row.getBoundingClientRect()));
  assert.deepEqual(
    rows.map(({ top, bottom }) => top >= 0 && bottom <= 800),
    Array(5).fill(true),
  );

  await page.reload();
  await shows(page, "#source-note", `the folder "${basename(model)}"`);
  await say(page, "More");
  await shows(page, "#source-note.error", "Choose it again");
  assert.deepEqual([await page.inputValue("#prompt"), page.faults], ["More", []]);
});
