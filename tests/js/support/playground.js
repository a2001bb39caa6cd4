// Builds the playground on the packed package, and has the steps that a visitor takes on it.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { launch, open, ROOT, serve } from "./browser.js";

// Test files may run side by side, so each has a build of its own.
const built = mkdtempSync(join(tmpdir(), "logitwise-playground-"));
execFileSync("npm", ["exec", "--", "vite", "build", "--logLevel", "error", "--outDir", built], {
  cwd: join(ROOT, "www"),
});
export const server = await serve({ "/": built });
const browser = await launch();

afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
after(() => browser.close().finally(server.close));
after(() => rmSync(built, { recursive: true }));

export async function visit(options, url = server.url) {
  const page = await open(browser, url, options);
  await page.waitForSelector("#chart tbody tr, #model:not([hidden])");
  return page;
}

// `page.url()` can lag behind `history.replaceState`, so the page itself is asked.
export const visitLinkOf = async (page) => visit({}, await page.evaluate(() => location.href));

export const shows = (page, selector, text) =>
  page.locator(selector).filter({ hasText: text }).first().waitFor({ timeout: 30_000 });
export const request = (page, params) => page.fill("#request", JSON.stringify(params, null, 1));
export const written = async (page) => JSON.parse(await page.inputValue("#request"));

/** Runs in the page: whether the node's middle is in view, and nothing lies over it. */
export function isSeen(node) {
  const { x, y, width, height } = node.getBoundingClientRect();
  return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}
