// The installed tarball in Next.js, on the server and in the page, with each of its bundlers.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { open } from "../support/browser.js";
import { browser, exec, project } from "../support/project.js";

process.env.NEXT_TELEMETRY_DISABLED = "1";
exec("npm", "install", "--no-audit", "--no-fund", "next@16", "react@19", "react-dom@19");
const next = join(project, "node_modules/next/dist/bin/next");
const files = {
  "draw.js": `import { init, Sampler, Vocabulary } from "logitwise";
    import { Grammars } from "logitwise/grammar";
    export async function draw() {
      await init();
      const grammars = await Grammars.load(Vocabulary.fromTokens(["</s>", "a", "b"], { special: [0] }));
      return new Sampler({ regex: "b", eos_token_id: 0 }, { vocabSize: 3, grammars }).sample(new Float32Array(3)).text;
    }`,
  "layout.js": "export default function Layout({ children }) { return <html><body>{children}</body></html>; }",
  "client.js": `"use client";
    import { useEffect, useState } from "react";
    import { draw } from "./draw.js";
    export function Client() {
      const [text, setText] = useState();
      useEffect(() => void draw().catch(String).then(setText), []);
      return text && <p id="client">{text}</p>;
    }`,
  "page.js": `import { Client } from "./client.js";
    import { draw } from "./draw.js";
    export const dynamic = "force-dynamic";
    export default async function Page() { return <><p id="server">{await draw().catch(String)}</p><Client /></>; }`,
};
mkdirSync(join(project, "app"));
for (const [name, text] of Object.entries(files)) writeFileSync(join(project, "app", name), text);

async function assertServes(...args) {
  const child = spawn(process.execPath, [next, ...args, "--hostname", "127.0.0.1", "--port", "0"], { cwd: project });
  try {
    let printed = "";
    await new Promise((resolve, reject) => {
      child.stdout.on("data", (chunk) => {
        printed += chunk;
        if (printed.includes("Ready")) resolve();
      });
      child.on("exit", () => reject(new Error(printed)));
    });
    const url = /http:\/\/127[\d.:]+/.exec(printed)[0];
    // The dev server compiles on the first request.
    await fetch(url);
    const page = await open(browser, url);
    assert.deepEqual([await page.textContent("#server"), await page.textContent("#client")], ["b", "b"]);
    await page.close();
  } finally {
    child.kill();
    await new Promise((resolve) => child.once("exit", resolve));
  }
}

for (const bundler of ["--turbopack", "--webpack"]) {
  test(`next dev ${bundler}`, () => assertServes("dev", bundler));
  test(`next build ${bundler}`, () => {
    exec(process.execPath, next, "build", bundler);
    return assertServes("start");
  });
}
