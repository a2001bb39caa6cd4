// Builds the playground on the packed package, and drives it as a visitor would.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { launch, open, ROOT, serve } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

execFileSync("npm", ["exec", "--", "vite", "build", "--logLevel", "error"], { cwd: join(ROOT, "www") });
const [server, browser] = [await serve({ "/": join(ROOT, "www/dist") }), await launch()];
const [model, damaged] = [writeTinyModel(), writeTinyModel()];
const PHONE = { viewport: { width: 360, height: 640 } };
const LOOP_SCENE = "1";

afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
after(async () => {
  await browser.close().finally(server.close);
  for (const folder of [model, damaged]) rmSync(folder, { recursive: true });
});

async function visit(options, url = server.url) {
  const page = await open(browser, url, options);
  await page.waitForSelector("#chart tbody tr, #model:not([hidden])");
  return page;
}

// `page.url()` can lag behind `history.replaceState`, so the page itself is asked.
const visitLinkOf = async (page) => visit({}, await page.evaluate(() => location.href));

async function visitModel(folder = model) {
  const page = await visit();
  await page.getByText("Live model").click();
  await page.setInputFiles("#model-folder", folder);
  return page;
}

const shows = (page, selector, text) =>
  page.locator(selector).filter({ hasText: text }).first().waitFor({ timeout: 60_000 });
const request = (page, params) => page.fill("#request", JSON.stringify(params, null, 1));
const written = async (page) => JSON.parse(await page.inputValue("#request"));
const nudge = (page, field) => page.getByLabel(`${field} slider`, { exact: true }).press("ArrowRight");
const openGroup = (page, title) => page.locator("summary").getByText(title, { exact: true }).click();
const hasChart = async (page) => !(await page.getAttribute("#recorded", "class")).includes("stale");

async function say(page, text) {
  await page.fill("#prompt", text);
  await page.press("#prompt", "Enter");
  await page.waitForSelector("#generate:enabled", { timeout: 120_000 });
}

test("controls, the request and the chart follow each other", async () => {
  const page = await visit();
  await request(page, { options: { topK: 3 } });
  await shows(page, "#stages li", /^top_k 3$/);
  assert.equal(await page.inputValue("#field-top_k"), "3");
  assert.deepEqual([...new Set(await page.locator("#chart .tag").allTextContents())], ["top_k"]);
  await nudge(page, "top_k");
  await shows(page, "#stages li", /^top_k 4$/);
  assert.deepEqual(await written(page), { options: { topK: 4 } });
  await page.selectOption("#dialect", "llama.cpp");
  await shows(page, "#stages li", "min_p");
  assert.equal(await page.getAttribute("#field-min_p", "placeholder"), "0.05");
  await request(page, { regex: " wise| young" });
  await shows(page, "#stages li", "grammar");
  assert.deepEqual(page.faults, []);
});

test("each field of the schema has a control, and the automatic dialect is named", async () => {
  const page = await visit();
  const { dialect, ...fields } = JSON.parse(readFileSync(join(ROOT, "docs/params.schema.json"))).properties;
  assert.deepEqual((await page.locator(".control label").allTextContents()).sort(), Object.keys(fields).sort());
  await shows(page, "#dialect", "automatic (default)");
  await request(page, { transformers_version: "4.40" });
  await shows(page, "#dialect", "automatic (huggingface)");
});

test("errors stand beside their fields, and text stays text", async () => {
  const page = await visit();
  await request(page, { "Top-P": 7, dry_base: 0, "<img src=x>": 1 });
  await shows(page, "#field-top_p-finding", "Top-P must be a number in (0, 1], got 7");
  await shows(page, "#field-dry_base-finding", ">= 1");
  await shows(page, "#findings", "Line 4: <img src=x> is not a known setting");
  assert.equal(await page.locator("img").count(), 0);
  await request(page, { regex: "a(" });
  await shows(page, "#field-regex-finding", "unclosed group");
  await page.fill("#request", "{'a'");
  await shows(page, "#findings", "double quotes");
  assert.ok(await page.isDisabled("#field-top_k"));
  assert.equal(await page.inputValue("#request"), "{'a'");
});

test("another model's ids are left out with a note, and the rest stays in force", async () => {
  const page = await visit();
  const config = { bos_token_id: 128000, do_sample: true, top_k: 5, transformers_version: "4.42.3" };
  await request(page, { ...config, eos_token_id: [128001, 128008, 128009] });
  await shows(page, "#left-out", "Another model's token ids were left out of eos_token_id.");
  await shows(page, "#stages li", /^top_k 5$/);
  // Token 1 is "<|im_start|>", which the model would never say here.
  await request(page, { logit_bias: { 50256: -100, 1: 100 } });
  await shows(page, "#left-out", "left out of logit_bias.");
  await shows(page, "#drawn", "<|im_start|>");
  assert.equal(await page.locator("#findings .error").count(), 0);
  await request(page, { logit_bias: { " brave": 100 }, eos_token_id: 128001, tools: [{ name: "f" }] });
  await shows(page, "#drawn", " brave");
  await shows(page, "#findings", "tools are left out");
});

test("any valid request gives a chart", async () => {
  const page = await visit();
  await page.selectOption("#scene", LOOP_SCENE);
  const tools = [{ name: "f", parameters: { type: "object" } }];
  for (const [params, note, stage] of [
    [{ mirostat: 2 }, "whole passage counts as the prompt", "mirostat"],
    [{ max_tokens: 16, stop: "mat", top_k: 2 }, /cannot show it: max_new_tokens, stop\.$/, "top_k"],
    [{ adaptive_target: 0.3, max_tokens: 0 }, "cannot show it: max_new_tokens", "adaptive"],
    [{ num_beams: 3, n: 2 }, "num_beams", "vocabulary"],
    [{ token_healing: true, top_p: 0.5 }, "token_healing", "top_p"],
    [{ bad_words_ids: [[5, 99999]], allowed_token_ids: [99999] }, "allowed_token_ids, bad_words_ids", "vocabulary"],
    [{ repetition_detection: { max_pattern_size: 8, min_count: 2 } }, "repetition_detection", "vocabulary"],
    [{ tools, tool_format: "hermes", tool_choice: "required" }, "whole passage", "grammar"],
  ]) {
    await request(page, params);
    await shows(page, "#left-out", note);
    await shows(page, "#stages li", stage);
    assert.ok(await hasChart(page), JSON.stringify(params));
  }
  assert.deepEqual(page.faults, []);
});

test("the chart adds up, and holds the drawn token's text", async () => {
  const page = await visit();
  for (const params of [{ top_p: 0.95 }, { temperature: 2, seed: 1 }, { temperature: 5, seed: 2 }]) {
    await request(page, params);
    for (const column of [3, 4]) {
      const cells = await page.locator(`#chart td:nth-child(${column})`).allTextContents();
      const sum = cells.reduce((total, cell) => total + (Number.parseFloat(cell) || 0), 0);
      assert.ok(Math.abs(sum - 100) < 1, `${JSON.stringify(params)} adds up to ${sum}`);
    }
    const drawn = await page.textContent("#drawn");
    assert.doesNotMatch(drawn, /^‹\d+›$|^$/);
    assert.equal(await page.textContent("tr.drawn th"), drawn.replaceAll(" ", "·"));
  }
});

test("a control edits the request in place, and leaves the rest of its text", async () => {
  const page = await visit();
  await page.fill("#request", '\uFEFF{"seed": 18446744073709551557, "top_k": 3}');
  await nudge(page, "top_k");
  assert.equal(await page.inputValue("#request"), '{"seed": 18446744073709551557, "top_k": 4}');
  await nudge(page, "min_p");
  assert.match(await page.inputValue("#request"), /"seed": 18446744073709551557,.*"min_p": 0.005/s);

  for (const wrapper of ["options", "sampling_config", "search"]) {
    await request(page, { model: "m", metadata: { top_k: 9 }, [wrapper]: { top_k: 3 } });
    await nudge(page, "top_k");
    await nudge(page, "min_p");
    assert.deepEqual(await written(page), {
      model: "m",
      metadata: { top_k: 9 },
      [wrapper]: { top_k: 4, min_p: 0.005 },
    });
  }
  const preset = (value) => ({ operation: { fields: [{ key: "llm.prediction.topKSampling", value }] } });
  await request(page, preset(3));
  await nudge(page, "top_k");
  assert.deepEqual(await written(page), preset(4));

  const retype = async (field, text) => {
    await page.fill(`#field-${field}`, "");
    await page.locator(`#field-${field}`).pressSequentially(text);
  };
  await request(page, preset(3));
  await retype("top_k", "35");
  assert.deepEqual(await written(page), preset(35));
  await request(page, { options: { temp: 0.5 }, Temperature: 0.5, temperature: null });
  await retype("temperature", "0.75");
  assert.deepEqual(await written(page), { options: { temp: 0.75 }, Temperature: 0.75, temperature: null });
});

test("controls keep line breaks", async () => {
  const page = await visit();
  const ebnf = 'root ::= word\nword ::= " wise"';
  await request(page, { ebnf, stop: "\n" });
  for (const title of ["Grammars", "Length, stops and text"]) await openGroup(page, title);
  assert.deepEqual([await page.inputValue("#field-ebnf"), await page.inputValue("#field-stop")], [ebnf, '"\\n"']);
  await page.fill("#field-ebnf", `${ebnf} | " old"`);
  await page.fill("#field-stop", "a\nb");
  assert.deepEqual(await written(page), { ebnf: `${ebnf} | " old"`, stop: "a\nb" });
  await page.fill("#field-stop", "42");
  assert.equal((await written(page)).stop, "42");
});

test("a click on a heading is not lost to the help of a value box", async () => {
  const page = await visit({ viewport: { width: 1280, height: 1400 } });
  const heading = page.locator("summary").filter({ hasText: "Bias and penalties" });
  const before = await heading.boundingBox();
  await page.click("#field-adaptive_decay");
  assert.ok(await page.isVisible("#field-adaptive_decay-help"));
  assert.deepEqual(await heading.boundingBox(), before);
  await page.mouse.click(before.x + 40, before.y + before.height / 2, { delay: 50 });
  assert.ok(await page.isVisible("#field-presence_penalty"));
});

test("a link or a reload brings back the screen, and WebGPU draws the CPU's token", async () => {
  const page = await visit();
  await request(page, { temperature: 2, stop: "a&b#c" });
  await page.selectOption("#dialect", "vllm");
  await page.selectOption("#scene", "3");
  for (let draw = 0; draw < 3; draw++) await page.click("#draw");
  await nudge(page, "top_p");
  await page.getByRole("button", { name: "Copy link" }).press("Enter");
  await shows(page, "#status", "link");
  const state = async (page) => [
    ...(await Promise.all(["#request", "#dialect", "#scene"].map((id) => page.inputValue(id)))),
    await page.textContent("#drawn"),
  ];
  const second = await visitLinkOf(page);
  assert.deepEqual(await state(second), await state(page));
  await second.getByRole("radio", { name: "CPU" }).press("ArrowRight");
  await shows(second, "#recorded-note", "Drawn on WebGPU");
  assert.deepEqual(await state(second), await state(page));

  await nudge(page, "min_p");
  const edited = await state(page);
  await page.reload();
  await page.waitForSelector("#chart tbody tr");
  assert.deepEqual(await state(page), edited);
});

test("a stored link opens whole, with its token", async () => {
  const fragment =
    "request=%7B%22temperature%22%3A+1.5%2C+%22seed%22%3A+13%2C+%22stop%22%3A+%22a%26b%22%7D&dialect=vllm&scene=3";
  const page = await visit({}, `${server.url}/#${fragment}`);
  assert.deepEqual(
    [await page.inputValue("#request"), await page.inputValue("#dialect"), await page.inputValue("#scene")],
    ['{"temperature": 1.5, "seed": 13, "stop": "a&b"}', "vllm", "3"],
  );
  assert.deepEqual([await page.textContent("#drawn"), await page.textContent("#status")], [" ", ""]);
});

test("a faulty link names its faults, and keeps the rest", async () => {
  const page = await visit({}, `${server.url}/#request={"top_k":2}&scene=9&dialect=<b>x&chat=[{"role":"us`);
  await shows(page, "#status.error", /dialect was left out: it is "<b>x".*scene was left out.*chat was left out/);
  await shows(page, "#stages li", /^top_k 2$/);
  assert.deepEqual(page.faults, []);
});

test("without WebGPU it says so; on a phone, each slider is in view with the chart", async () => {
  const page = await visit({ ...PHONE, before: () => delete Navigator.prototype.gpu });
  await page.getByText("WebGPU", { exact: true }).click();
  await shows(page, "#status", "the CPU is used");
  assert.ok(await page.getByRole("radio", { name: "CPU" }).isChecked());

  const isSeen = (node) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  await page.$$eval("#controls details", (groups) => groups.map((group) => Object.assign(group, { open: true })));
  for (const field of ["temperature", "logprobs", "presence_penalty", "top_k"]) {
    const slider = page.getByLabel(`${field} slider`, { exact: true });
    await slider.focus();
    assert.ok(await slider.evaluate(isSeen), field);
    assert.ok(await page.locator("#chart tbody tr").nth(3).evaluate(isSeen), field);
  }
  const brokenOrTooWide = await page.$$eval(".control label", (labels) =>
    labels
      .filter((label) => {
        const lines = (word) => {
          const range = new Range();
          range.selectNode(word);
          return range.getClientRects().length;
        };
        return label.scrollWidth > label.clientWidth || [...label.childNodes].some((word) => lines(word) > 1);
      })
      .map((label) => label.textContent),
  );
  assert.deepEqual(brokenOrTooWide, []);
  for (const view of ["Recorded logits", "Live model"]) {
    await page.getByText(view).click();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
});

test("a failed load says what to do, keeps the message, and does not outlast its cause", async () => {
  const page = await visit();
  await page.getByText("Live model").click();
  // The test's page cannot reach the hub.
  await say(page, "Hello");
  await shows(page, "#source-note.error", "choose a folder");
  for (const file of ["onnx/model.onnx", "tokenizer.json"]) {
    writeFileSync(join(damaged, file), "damaged");
    await page.setInputFiles("#model-folder", damaged);
    await page.click("#generate");
    await shows(page, "#source-note.error", "could not be loaded");
    assert.equal(await page.inputValue("#prompt"), "Hello");
  }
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
  await shows(page, "#model-note", "Finished; seed 3");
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
  assert.ok((await reply.locator(".drafted").count()) > 10);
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

test("the examples give an object, and a call whose result goes back", async () => {
  const page = await visitModel();
  await page.getByRole("button", { name: "Structured output" }).click();
  await say(page, "Paris");
  const object = JSON.parse(await page.textContent(".assistant .said"));
  assert.deepEqual(Object.keys(object), ["city", "country", "is_capital"]);

  await page.getByRole("button", { name: "Tool call" }).click();
  await say(page, "Weather?");
  await shows(page, ".call", /^Calls get_weather\(\{"city":".*"\}\)$/s);
  await shows(page, "#prompt-label", "The result of get_weather");
  await request(page, { ...(await written(page)), max_tokens: 5 });
  await say(page, "18 degrees");
  assert.deepEqual(await page.locator(".turn h2").allTextContents(), ["You", "Model", "Tool", "Model"]);
  assert.match(await page.locator(".usage p").last().textContent(), /18 degrees/);
  assert.deepEqual([await page.locator(".call").count(), await page.textContent("#prompt-label")], [1, "Message"]);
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
  assert.equal(await page.locator(".said p").count(), 2);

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
  await shows(page, "#model-note", /^Stopped; seed \d+\.$/);
  assert.deepEqual(page.faults, []);
});
