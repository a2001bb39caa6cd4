// Builds the playground on the packed package, and drives it as a visitor would.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, open, ROOT, serve } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

execFileSync("npm", ["exec", "--", "vite", "build", "--logLevel", "error"], { cwd: join(ROOT, "www") });
const [server, browser, model] = [await serve({ "/": join(ROOT, "www/dist") }), await launch(), writeTinyModel()];
after(() =>
  browser
    .close()
    .finally(server.close)
    .finally(() => rmSync(model, { recursive: true })),
);

async function visit(options, url = server.url) {
  const page = await open(browser, url, options);
  await page.waitForSelector("#chart tbody tr");
  return page;
}

const shows = (page, selector, text) =>
  page.locator(selector).filter({ hasText: text }).first().waitFor({ timeout: 60_000 });
const request = (page, params) => page.fill("#request", JSON.stringify(params, null, 1));

test("controls, the request and the chart follow each other", async () => {
  const page = await visit();
  await request(page, { options: { topK: 3 } });
  await shows(page, "#stages li", /^top_k 3$/);
  assert.equal(await page.inputValue("#field-top_k"), "3");
  assert.deepEqual([...new Set(await page.locator("#chart .tag").allTextContents())], ["top_k"]);
  await page.getByLabel("top_k slider").press("ArrowRight");
  await shows(page, "#stages li", /^top_k 4$/);
  assert.deepEqual(JSON.parse(await page.inputValue("#request")), { options: { topK: 4 } });
  await page.selectOption("#dialect", "llama.cpp");
  await shows(page, "#stages li", "min_p");
  await request(page, { regex: " wise| young" });
  await shows(page, "#stages li", "grammar");
  assert.deepEqual(page.faults, []);
});

test("errors stand beside their fields, and text stays text", async () => {
  const page = await visit();
  await request(page, { "Top-P": 7, dry_base: 0, "<img src=x>": 1 });
  await shows(page, "#field-top_p-finding", "Top-P must be a number in (0, 1], got 7");
  await shows(page, "#field-dry_base-finding", ">= 1");
  await shows(page, "#findings", "Line 4: <img src=x> is not a known setting");
  assert.equal(await page.locator("img").count(), 0);
  await page.fill("#request", "{'a'");
  await shows(page, "#findings", "double quotes");
  assert.ok(await page.isDisabled("#field-top_k"));
});

test("a link brings back the settings, and WebGPU draws the CPU's token", async () => {
  const page = await visit();
  await request(page, { temperature: 2, seed: 5, stop: "a&b#c" });
  await page.selectOption("#dialect", "vllm");
  await page.selectOption("#scene", "3");
  await page.getByRole("button", { name: "Copy link" }).press("Enter");
  await shows(page, "#status", "link");
  const second = await visit({}, page.url());
  for (const id of ["#request", "#dialect", "#scene"])
    assert.equal(await second.inputValue(id), await page.inputValue(id));
  await second.getByRole("radio", { name: "CPU" }).press("ArrowRight");
  await shows(second, "#recorded-note", "Drawn on WebGPU");
  assert.equal(await second.textContent("#drawn"), await page.textContent("#drawn"));
});

test("without WebGPU it says so, and it fits a phone", async () => {
  const page = await visit({ viewport: { width: 360, height: 700 }, before: () => delete Navigator.prototype.gpu });
  await page.getByText("WebGPU", { exact: true }).click();
  await shows(page, "#status", "the CPU is used");
  assert.ok(await page.getByRole("radio", { name: "CPU" }).isChecked());
  for (const view of ["Recorded logits", "Live model"]) {
    await page.getByText(view).click();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
});

test("a failed wasm or model load says what to do", async () => {
  const page = await visit();
  await page.getByText("Live model").click();
  // The test's page cannot reach the hub.
  await page.click("#generate");
  await shows(page, "#model-note.error", "choose a folder");
  await page.route("**/*.wasm", (route) => route.fulfill({ status: 404 }));
  await page.reload();
  await shows(page, "#status.error", "Reload the page");
});

test("a local model streams, stops, and shows alternatives", async () => {
  const page = await visit();
  await page.getByText("Live model").click();
  await page.setInputFiles("#model-folder", model);
  await request(page, { choice: ["<b>bold</b>"], seed: 3 });
  await page.click("#generate");
  await shows(page, "#model-note", "Finished after 12 tokens; seed 3");
  assert.deepEqual([await page.textContent("#output"), await page.locator("#output b").count()], ["<b>bold</b>", 0]);
  await page.locator(".token").first().press("ArrowRight");
  assert.deepEqual(
    [await page.locator(":focus").textContent(), await page.locator("#alternatives tr").count()],
    ["b", 5],
  );

  await request(page, { num_beams: 3, n: 2, max_new_tokens: 4 });
  await page.click("#generate");
  await shows(page, "#model-note", "Cut off");
  assert.equal(await page.locator("#output p").count(), 2);

  await page.getByText("WebGPU", { exact: true }).click();
  await page.waitForFunction(() => document.getElementById("recorded-note").textContent.includes("beam"));
  await request(page, { ignore_eos: true, max_new_tokens: 100_000, temperature: 1 });
  await page.waitForFunction(() => document.getElementById("recorded-note").textContent.includes("WebGPU"));
  await page.click("#generate");
  await page.locator(".token").nth(2).waitFor({ timeout: 120_000 });
  await page.click("#stop");
  await shows(page, "#model-note", "Stopped.");
  assert.deepEqual(page.faults, []);
});
