// Uses the installed tarball in each way that people do. Next.js and older bundlers are in slow/.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import webpack from "webpack";
import { TESTS } from "./support/browser.js";
import { assertDraws, exec, project, server, TARBALL } from "./support/project.js";
import { testVite } from "./support/vite.js";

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

await testVite("vite");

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
  tool("attw", TARBALL, "--profile", "esm-only", "--exclude-entrypoints", "core.wasm", "chat.wasm", "grammar.wasm");
});

test("the package needs no CDN and no eval", () => {
  for (const file of readdirSync(dist, { recursive: true }).filter((name) => name.endsWith(".js"))) {
    assert.doesNotMatch(readFileSync(join(dist, file), "utf8"), /https?:\/\/|\beval\(|new Function\(|\bimport\(/, file);
  }
});
