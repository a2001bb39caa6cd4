// Uses the installed tarball in each way that people do. Next.js is in slow/.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import webpack from "webpack";
import { ROOT, TESTS } from "./support/browser.js";
import { assertDraws, exec, project, server, TARBALL } from "./support/project.js";

const dist = join(project, "node_modules/logitwise/dist");
const tool = (name, ...args) => exec(join(TESTS, "node_modules/.bin", name), ...args);

test("Node, without the optional peer", () => {
  assert.deepEqual(
    readdirSync(join(project, "node_modules")).filter((name) => !name.startsWith(".")),
    ["logitwise"],
  );
  assert.equal(exec(process.execPath, "app.js"), "drew b\n");
});

test("a plain module script, under a strict content security policy", () => assertDraws(`${server.url}/plain.html`));

test("a module worker", () => assertDraws(`${server.url}/worker.html`));

for (const name of ["vite6", "vite7", "vite"]) {
  const vite = await import(name);
  test(`Vite ${vite.version}'s dev server`, async () => {
    const optimizeDeps = { entries: "index.html", force: true };
    const dev = await vite.createServer({
      root: project,
      logLevel: "error",
      server: { host: "127.0.0.1" },
      optimizeDeps,
    });
    await dev.listen();
    await assertDraws(dev.resolvedUrls.local[0]).finally(() => dev.close());
  });

  test(`a build by Vite ${vite.version}`, async () => {
    await vite.build({ root: project, base: "./", logLevel: "error", build: { outDir: name } });
    await assertDraws(`${server.url}/${name}/`);
  });
}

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
    import "logitwise/ai-sdk";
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

  for (const scope of ["@huggingface", "@mlc-ai", "ai"])
    symlinkSync(join(TESTS, "node_modules", scope), join(project, "node_modules", scope));
  writeFileSync(
    join(project, "hosts.ts"),
    `import { pipeline } from "@huggingface/transformers";
    import { CreateMLCEngine, type LogitProcessor } from "@mlc-ai/web-llm";
    import { streamText } from "ai";
    import { Gpu, Sampler } from "logitwise";
    import { languageModel } from "logitwise/ai-sdk";
    import { generate, logitsProcessor } from "logitwise/transformers";
    import { logitProcessor } from "logitwise/webllm";
    const pipe = await pipeline("text-generation", "a/model");
    await pipe("Hello", { ...logitsProcessor(pipe, { top_p: 0.9 }) });
    for await (const { text } of generate(pipe, [{ role: "user", content: "Hello" }], { min_p: 0.1 })) text.trim();
    streamText({ model: languageModel(pipe), prompt: "Hello" });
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
    const imports = file.endsWith(".js") ? readFileSync(file, "utf8").matchAll(/(?:from|import) ?"(\.[^"]*)"/g) : [];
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
