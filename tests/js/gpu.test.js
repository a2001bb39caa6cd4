// Runs pages/gpu.js in Chromium.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { after, test } from "node:test";
import { openWorkbench } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

const [MODULE, model] = ["/tests/js/pages/gpu.js", writeTinyModel()];
const workbench = await openWorkbench({ "/models/model": model });
after(() => workbench.close().finally(() => rmSync(model, { recursive: true })));

test("the GPU facade", async (context) => {
  const names = await workbench.page.evaluate(async (module) => Object.keys(await import(module)), MODULE);
  for (const name of names) await context.test(name, () => workbench.call(MODULE, name));
  assert.deepEqual(workbench.page.faults, []);
});
