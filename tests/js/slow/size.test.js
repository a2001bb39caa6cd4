import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { ROOT, TESTS } from "../support/browser.js";

const dist = join(TESTS, "node_modules/logitwise/dist");

test("the main entry is within its size budget", (context) => {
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
});
