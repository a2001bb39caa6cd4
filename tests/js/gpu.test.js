// Runs pages/gpu.js and pages/run-ahead.js in Chromium.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { after, test } from "node:test";
import { openWorkbench } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

const model = writeTinyModel();
const workbench = await openWorkbench({ "/models/model": model });
after(() => workbench.close().finally(() => rmSync(model, { recursive: true })));

for (const module of ["/tests/js/pages/gpu.js", "/tests/js/pages/run-ahead.js"]) {
  test(module, async (context) => {
    const names = await workbench.page.evaluate(async (module) => Object.keys(await import(module)), module);
    for (const name of names) await context.test(name, () => workbench.call(module, name));
    assert.deepEqual(workbench.page.faults, []);
  });
}
