// Chromium, and a static server on the loopback interface.

import { createReadStream, existsSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const TESTS = fileURLToPath(new URL("..", import.meta.url));
export const ROOT = join(TESTS, "../..");
const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
};

export function launch() {
  const { args } = JSON.parse(readFileSync(join(ROOT, "webdriver.json"), "utf8"))["goog:chromeOptions"];
  return chromium.launch({ executablePath: process.env.CHROME, args });
}

/** Serves each folder under its prefix; the first that matches wins. */
export async function serve(folders, headers = {}) {
  const server = createServer((request, response) => {
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const [prefix, folder] = Object.entries(folders).find(([prefix]) => path.startsWith(prefix));
    const file = join(folder, path.slice(prefix.length));
    if (!existsSync(file) || !statSync(file).isFile()) return response.writeHead(404).end();
    response.writeHead(200, {
      "content-type": TYPES[extname(file)] ?? "application/octet-stream",
      "content-length": statSync(file).size,
      ...headers,
    });
    createReadStream(file).pipe(response);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

/** A page that may reach only this machine. `page.faults` collects its uncaught errors and its tries to go further. */
export async function open(browser, url, { before, ...options } = {}) {
  const page = await browser.newPage(options);
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.message));
  const isElsewhere = (url) => url.protocol.startsWith("http") && url.hostname !== "127.0.0.1";
  await page.context().route(isElsewhere, (route) => {
    page.faults.push(`asked for ${route.request().url()}`);
    return route.abort();
  });
  if (before) await page.addInitScript(before);
  await page.goto(url);
  return page;
}

/** A page with an import map for the installed packages. `call` runs an export of a module there. */
export async function openWorkbench(folders = {}) {
  // Isolation gives the page a precise clock.
  const isolation = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };
  const [server, browser] = [await serve({ ...folders, "/": ROOT }, isolation), await launch()];
  const page = await open(browser, `${server.url}/tests/js/pages/index.html`);
  const call = (module, name, ...args) =>
    page.evaluate(async ([module, name, args]) => (await import(module))[name](...args), [module, name, args]);
  return { page, call, close: () => browser.close().finally(server.close) };
}
