// Installs the tarball into a fresh project, and uses it in each way that people do.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import * as vite from "vite";
import webpack from "webpack";
import { launch, open, ROOT, serve, TESTS } from "./support/browser.js";

const TARBALL = process.env.LOGITWISE_TARBALL;
const project = mkdtempSync(join(tmpdir(), "logitwise-project-"));
const dist = join(project, "node_modules/logitwise/dist");
const exec = (program, ...args) => execFileSync(program, args, { cwd: project, encoding: "utf8" });
const tool = (name, ...args) => exec(join(TESTS, "node_modules/.bin", name), ...args);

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

const browser = await launch();
const server = await serve(
  { "/": project },
  { "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" },
);
after(async () => {
  await browser.close().finally(server.close);
  rmSync(project, { recursive: true });
});

async function assertDraws(url) {
  const page = await open(browser, url);
  await page.waitForSelector("title", { state: "attached" });
  assert.deepEqual([await page.title(), page.faults], ["drew b", []]);
  await page.close();
}

test("Node, without the optional peer", () => {
  assert.deepEqual(
    readdirSync(join(project, "node_modules")).filter((name) => !name.startsWith(".")),
    ["logitwise"],
  );
  assert.equal(exec(process.execPath, "app.js"), "drew b\n");
});

test("a plain module script, under a strict content security policy", () => assertDraws(`${server.url}/plain.html`));

test("a module worker", () => assertDraws(`${server.url}/worker.html`));

test("Vite's dev server", async () => {
  const dev = await (
    await vite.createServer({
      root: project,
      logLevel: "error",
      server: { host: "127.0.0.1" },
      optimizeDeps: { entries: "index.html" },
    })
  ).listen();
  await assertDraws(dev.resolvedUrls.local[0]).finally(() => dev.close());
});

test("a Vite build", async () => {
  await vite.build({ root: project, base: "./", logLevel: "error", build: { outDir: "vite" } });
  await assertDraws(`${server.url}/vite/`);
});

test("webpack 5", async () => {
  const config = {
    mode: "production",
    context: project,
    entry: "./app.js",
    performance: false,
    output: { path: join(project, "webpack"), publicPath: "/webpack/" },
  };
  const stats = await new Promise((resolve, reject) =>
    webpack(config, (error, stats) => (error ? reject(error) : resolve(stats))),
  );
  assert.deepEqual([...stats.compilation.errors, ...stats.compilation.warnings], []);
  await assertDraws(`${server.url}/webpack.html`);
});

test("strict TypeScript, alone and against the hosts' real types", () => {
  const strict = ["--noEmit", "--strict", "--exactOptionalPropertyTypes", "--module", "nodenext", "--target", "es2022"];
  writeFileSync(
    join(project, "alone.ts"),
    `import { Sampler, type SamplingParams, validateParams } from "logitwise";
    import "logitwise/grammar";
    import "logitwise/transformers";
    const report = validateParams("{}");
    const params: SamplingParams = { top_p: 0.9, seed: 1n, logit_bias: { 1: false }, stop: ["a"] as const };
    using sampler = new Sampler(report.ok ? report.params : params, { vocabSize: 2, dialect: "vllm" });
    export const token: number = sampler.sample(new Float32Array(2)).token;
    // @ts-expect-error A plain array is no row.
    sampler.sample([1, 2]);
    // @ts-expect-error A number is expected.
    new Sampler({ top_p: "high" }, { vocabSize: 2 });`,
  );
  tool("tsc", ...strict, "alone.ts");

  for (const scope of ["@huggingface", "@mlc-ai"])
    symlinkSync(join(TESTS, "node_modules", scope), join(project, "node_modules", scope));
  writeFileSync(
    join(project, "hosts.ts"),
    `import { pipeline } from "@huggingface/transformers";
    import { CreateMLCEngine, type LogitProcessor } from "@mlc-ai/web-llm";
    import { Gpu, Sampler } from "logitwise";
    import { generate, logitsProcessor } from "logitwise/transformers";
    import { logitProcessor } from "logitwise/webllm";
    const pipe = await pipeline("text-generation", "a/model");
    await pipe("Hello", { ...logitsProcessor(pipe, { top_p: 0.9 }) });
    for await (const { text } of generate(pipe, [{ role: "user", content: "Hello" }], { min_p: 0.1 })) text.trim();
    const processor: LogitProcessor = logitProcessor({ eos_token_id: 2 });
    await CreateMLCEngine("a-model", { logitProcessorRegistry: new Map([["a-model", processor]]) });
    declare const device: GPUDevice;
    const gpu = await Gpu.create({ device });
    await gpu.sample(new Sampler({}, { vocabSize: 2 }), { buffer: gpu.device.createBuffer({ size: 8, usage: 4 }) });`,
  );
  tool("tsc", ...strict, "--skipLibCheck", "--moduleResolution", "bundler", "--module", "esnext", "hosts.ts");
});

test("publint and arethetypeswrong", () => {
  tool("publint", "run", TARBALL, "--strict");
  tool("attw", TARBALL, "--profile", "esm-only", "--exclude-entrypoints", "core.wasm", "grammar.wasm");
});

test("the main entry is within its size budget, and needs no CDN and no eval", (context) => {
  const reached = new Set([join(dist, "index.js"), join(dist, "wasm/core.wasm")]);
  for (const file of reached) {
    const imports = file.endsWith(".js") ? readFileSync(file, "utf8").matchAll(/(?:from|import)"(\.[^"]*)"/g) : [];
    for (const [, path] of imports) reached.add(join(dirname(file), path));
  }
  const bytes = [...reached].reduce((sum, file) => sum + gzipSync(readFileSync(file), { level: 9 }).length, 0);
  context.diagnostic(`${reached.size} files, ${bytes} bytes gzipped`);
  assert.ok(
    reached.size > 2 &&
      bytes <= JSON.parse(readFileSync(join(ROOT, "pkg-config/budgets.json"), "utf8")).mainEntryGzipBytes,
    `${bytes} bytes`,
  );
  for (const file of readdirSync(dist, { recursive: true }).filter((name) => name.endsWith(".js"))) {
    assert.doesNotMatch(readFileSync(join(dist, file), "utf8"), /https?:\/\/|\beval\(|new Function\(|\bimport\(/, file);
  }
});
