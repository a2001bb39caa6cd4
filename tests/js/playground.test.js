// The playground's settings, chart and links.

import assert from "node:assert/strict";
import { test } from "node:test";
import { init, validateParams } from "logitwise";
import { isSeen, request, server, shows, visit, visitLinkOf, written } from "./support/playground.js";

const PHONE = { viewport: { width: 360, height: 640 } };
const LOOP_SCENE = "1";

const nudge = (page, field) => page.getByLabel(`${field} slider`, { exact: true }).press("ArrowRight");
const openGroup = (page, title) => page.locator("summary").getByText(title, { exact: true }).click();
const openAll = (page) =>
  page.$$eval("#controls details", (groups) => groups.map((group) => Object.assign(group, { open: true })));
const hasChart = async (page) => !(await page.getAttribute("#recorded", "class")).includes("stale");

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

test("each canonical field has a control, and the automatic dialect is named", async () => {
  const page = await visit();
  await init();
  const { dialect, ...fields } = validateParams({}).params;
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
  assert.equal(await page.inputValue("#request"), '\uFEFF{"seed": 18446744073709551557, "top_k": 4}');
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

  await openAll(page);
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

test("a control writes a setting as the request's engine reads it", async () => {
  const page = await visit();
  await openAll(page);
  await request(page, { model: "m", prompt: "hi", options: { num_ctx: 4096 } });
  await page.fill("#field-temperature", ".5");
  await page.fill("#field-max_new_tokens", "64");
  assert.deepEqual((await written(page)).options, { num_ctx: 4096, temperature: 0.5, num_predict: 64 });

  const preset = { sampler_order: [6], temp: 0.7, dynatemp: true, min_temp: 0.5, max_temp: 1.5, eta_cutoff: 3 };
  await request(page, preset);
  const shown = ["temperature", "dynatemp_range", "eta_cutoff"].map((field) => page.inputValue(`#field-${field}`));
  assert.deepEqual(await Promise.all(shown), ["1", "0.5", "0.0003"]);
  await page.fill("#field-dynatemp_range", "0.25");
  await page.fill("#field-eta_cutoff", "0.0005");
  assert.deepEqual(await written(page), { ...preset, min_temp: 0.75, max_temp: 1.25, eta_cutoff: 5 });
  await page.fill("#field-penalty_window", "0");
  await shows(page, "#field-penalty_window-finding", "cannot be set so in dialect sillytavern");

  await request(page, { do_sample: true, logprobs: true, top_logprobs: 2 });
  await page.selectOption("#field-greedy", "true");
  await page.fill("#field-logprobs", "4");
  assert.deepEqual(await written(page), { do_sample: false, logprobs: true, top_logprobs: 4 });
  assert.equal(await page.locator("#findings .error").count(), 0);

  await page.selectOption("#dialect", "vllm");
  await request(page, { transformers_version: "4.40" });
  await shows(page, "#findings", "looks like a request for huggingface, but is read as vllm");
});

test("undo brings back what was typed, after a slider or Clear", async () => {
  const page = await visit();
  const typed = '{ "top_k":  3,\n"stop": "mine" }';
  await page.fill("#request", typed);
  await nudge(page, "top_k");
  await page.click("#clear");
  await page.keyboard.press("ControlOrMeta+z");
  assert.equal(await page.inputValue("#request"), typed.replace("3", "4"));
  await page.press("#request", "ControlOrMeta+z");
  assert.equal(await page.inputValue("#request"), typed);
  await shows(page, "#stages li", /^top_k 3$/);
  await page.press("#request", "ControlOrMeta+Shift+z");
  await page.click("#undo");
  assert.equal(await page.inputValue("#request"), typed);
});

test("a fault is on its own line, and leaves no chart of another scene", async () => {
  const page = await visit();
  const tool = '{ "name": "f", "parameters": { "properties": { "top_p": {} } } }';
  await page.fill("#request", `\n{\n"tools": [${tool}],\n"n": 1,\n"top_p": 7 }`);
  await shows(page, "#findings", "Line 5: top_p");
  await page.fill("#request", "\n\n{ 'a' }");
  await shows(page, "#findings", "line 3,");
  assert.notEqual(await page.locator("#chart tbody tr").count(), 0);
  await page.selectOption("#scene", LOOP_SCENE);
  assert.equal(await page.locator("#chart tbody tr, #stages li").count(), 0);
});

test("on a phone, a box that gets the focus is not under the chart, which shows that it scrolls", async () => {
  const page = await visit(PHONE);
  await request(page, { top_k: 12, stop: Array.from({ length: 9 }, (_, at) => `stop ${at}`) });
  await page.focus("#controls summary");
  await page.evaluate(() => scrollTo(0, 600));
  await page.keyboard.press("Shift+Tab");
  await page.waitForFunction(() => {
    const [box, chart] = [document.activeElement, document.querySelector("#recorded")];
    const { top, bottom } = box.getBoundingClientRect();
    return box.id === "request" && top >= chart.getBoundingClientRect().bottom && bottom <= innerHeight + 1;
  });
  await page.waitForSelector(".scroller.has-more");
  await page.$eval(".scroller", (scroller) => scroller.scrollTo(0, 9999));
  await page.waitForSelector(".scroller:not(.has-more)");
});

test("the note on a link goes with a change, a link needs no seed, and a newline can be seen", async () => {
  const page = await visit({}, `${server.url}/#request={"temperature":9}`);
  const drawn = await page.textContent("#drawn");
  await page.reload();
  await page.waitForSelector("#chart tbody tr");
  assert.equal(await page.textContent("#drawn"), drawn);
  await page.click("#share");
  await shows(page, "#status", "link");
  await request(page, { logit_bias: { "\n": 100 } });
  await shows(page, "#drawn", "↵");
  assert.equal(await page.textContent("#status"), "");
});
