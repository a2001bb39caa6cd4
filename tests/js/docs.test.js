// Runs each JavaScript example of the README and the docs. (`cargo test` runs the Rust ones.)
// An example may use what the prelude defines; one that needs a page says "js browser".

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { openWorkbench, ROOT, TESTS } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

const model = writeTinyModel();
after(() => rmSync(model, { recursive: true }));

const PRELUDE = `const tokenizerJson = process.getBuiltinModule("node:fs").readFileSync(${JSON.stringify(join(model, "tokenizer.json"))});`;

/** What the `// prints` comments promise. */
const promised = (code) => [...code.matchAll(/\/\/ prints (.*)/g)].map(([, line]) => line);

for (const page of [
  "README.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
]) {
  const examples = [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```js( browser)?\n(.*?)^```/gms)];
  for (const [index, [, inBrowser, code]] of examples.entries()) {
    test(`${page}, example ${index + 1}`, async () => {
      let printed;
      if (inBrowser) {
        const workbench = await openWorkbench();
        const run = async (code) => {
          const lines = [];
          console.log = (...parts) => lines.push(parts.join(" "));
          await import(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
          return lines;
        };
        printed = await workbench.page.evaluate(run, code).finally(workbench.close);
      } else {
        // The tiny model stands in for the hub's.
        const input = PRELUDE + code.replaceAll('"HuggingFaceTB/SmolLM2-135M-Instruct"', JSON.stringify(model));
        printed = execFileSync(process.execPath, ["--input-type=module"], {
          cwd: TESTS,
          input,
          encoding: "utf8",
        }).split("\n");
      }
      assert.notEqual(promised(code).length, 0, "an example must promise something that it prints");
      assert.deepEqual(
        printed.filter((line) => promised(code).includes(line)),
        promised(code),
      );
    });
  }
}
