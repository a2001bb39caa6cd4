// A fresh project with the tarball installed, and a small program in each form that people use.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { launch, open, serve } from "./browser.js";

export const TARBALL = process.env.LOGITWISE_TARBALL;
export const project = mkdtempSync(join(tmpdir(), "logitwise-project-"));
export const exec = (program, ...args) => execFileSync(program, args, { cwd: project, encoding: "utf8" });

const program = (main, grammar) => `
  import { init, Sampler, Vocabulary } from "${main}";
  import { Grammars } from "${grammar}";
  init().then(async () => {
    const grammars = await Grammars.load(Vocabulary.fromTokens(["</s>", "a", "b"], { special: [0] }));
    const sampler = new Sampler({ regex: "b", eos_token_id: 0 }, { vocabSize: 3, grammars });
    return "drew " + sampler.sample(new Float32Array([9, 9, 0])).text;
  }).catch(String).then((result) => {
    if (typeof document !== "undefined") document.title = result;
    else if (typeof WorkerGlobalScope !== "undefined") postMessage(result);
    else console.log(result);
  });`;
const html = (script) => `<!doctype html><script type="module" src="${script}"></script>`;
const startWorker = (file) =>
  `new Worker(new URL("./${file}", import.meta.url), { type: "module" }).onmessage = ({ data }) => { document.title = data; };`;
const files = {
  "package.json": '{ "private": true, "type": "module" }',
  "app.js": program("logitwise", "logitwise/grammar"),
  "index.html": html("./app.js"),
  "plain.js": program("./node_modules/logitwise/dist/index.js", "./node_modules/logitwise/dist/grammar.js"),
  "plain.html": html("./plain.js"),
  "starter.js": startWorker("plain.js"),
  "worker.html": html("./starter.js"),
  "webpack.html": html("./webpack/main.js"),
};
for (const [name, text] of Object.entries(files)) writeFileSync(join(project, name), text);
exec("npm", "install", "--no-audit", "--no-fund", TARBALL);

export const browser = await launch();
export const server = await serve(
  { "/": project },
  { "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" },
);
after(async () => {
  await browser.close().finally(server.close);
  rmSync(project, { recursive: true });
});

export async function assertDraws(url) {
  const page = await open(browser, url);
  await page.waitForSelector("title", { state: "attached" });
  assert.deepEqual([await page.title(), page.faults], ["drew b", []]);
  await page.close();
}
