// The recipe in examples/worker, bundled by Vite. Local files stand in for the hub and for onnxruntime's CDN.

import assert from "node:assert/strict";
import { cpSync, existsSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { after, test } from "node:test";
import { build } from "vite";
import { launch, open, ROOT, serve, TESTS } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

// The copy lies where the installed packages are found.
const root = join(TESTS, "node_modules/.worker-recipe");
const model = writeTinyModel({ generation: { min_new_tokens: 400 } });
cpSync(join(ROOT, "examples/worker"), root, { recursive: true });
await build({ root, logLevel: "error", worker: { format: "es" }, build: { chunkSizeWarningLimit: 2000 } });
const [server, browser] = [await serve({ "/": join(root, "dist") }), await launch()];
after(async () => {
  await browser.close().finally(server.close);
  for (const folder of [root, model]) rmSync(folder, { recursive: true });
});

function standIn(route) {
  const name = basename(new URL(route.request().url()).pathname);
  const folder = name.startsWith("ort-") ? join(TESTS, "node_modules/onnxruntime-web/dist") : model;
  const path = join(folder, name.endsWith(".onnx") ? "onnx/model.onnx" : name);
  const headers = { "access-control-allow-origin": "*" };
  return route.fulfill(existsSync(path) ? { path, headers } : { status: 404, headers });
}

test("a page streams from a worker, and Stop keeps the reply", async () => {
  const page = await open(browser, "about:blank");
  await page.context().route(({ protocol }) => protocol === "https:", standIn);
  await page.goto(server.url);
  const say = async (text) => {
    await page.fill("input", text);
    await page.click("#send");
  };
  const status = (text) => page.waitForSelector(`#status:text-is("${text}")`);
  const lastReply = () => page.textContent("#chat p:last-child");

  // Stop is pressed as soon as the first text is shown.
  await page.evaluate(() => {
    const watcher = new MutationObserver(() => {
      if (!document.querySelector("#chat p:nth-child(2)")?.textContent) return;
      document.getElementById("stop").click();
      watcher.disconnect();
    });
    watcher.observe(document.getElementById("chat"), { childList: true, subtree: true });
  });
  await say("Tell me a story.");
  await status("Stopped");
  const stopped = await lastReply();
  await say("<b>Go on.</b>");
  await status("Done");
  const whole = await lastReply();
  assert.ok(stopped.length > 0 && stopped.length < whole.length / 2, `${stopped.length} and ${whole.length}`);
  assert.deepEqual([await page.locator("#chat b").count(), page.faults], [0, []]);
});
