// Runs the adapter's pages on a tiny model, or on the one that LOGITWISE_MODEL names.

import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { after, before, describe, it } from "node:test";
import * as adapter from "./pages/adapter.js";
import { setUp } from "./pages/host.js";
import * as session from "./pages/session.js";
import { openWorkbench } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

const [tiny, lastLogits] = [writeTinyModel(), writeTinyModel({ keepsLastLogits: true })];
const model = process.env.LOGITWISE_MODEL ?? tiny;
after(() => [tiny, lastLogits].map((folder) => rmSync(folder, { recursive: true })));

describe("the adapter in Node", () => {
  before(() => setUp(dirname(model), basename(model)));
  for (const [name, check] of Object.entries({ ...adapter, ...session })) it(name, check);
});

describe("the adapter in Chromium", () => {
  let workbench;
  before(async () => {
    workbench = await openWorkbench({ "/models/model": model, "/models/last-logits": lastLogits });
    await workbench.call("/tests/js/pages/host.js", "setUp", "/models/", "model");
  });
  after(() => workbench.close());
  for (const name of Object.keys(adapter)) it(name, () => workbench.call("/tests/js/pages/adapter.js", name));
  for (const name of Object.keys(session)) it(name, () => workbench.call("/tests/js/pages/session.js", name));

  it("on WebGPU", async (context) => {
    const module = "/tests/js/pages/adapter-webgpu.js";
    const all = await workbench.page.evaluate(async (module) => Object.keys(await import(module)), module);
    // A software adapter takes many seconds for each token of a real model.
    for (const name of model === tiny ? all : ["theTokenNeverLeavesTheDevice"]) {
      await context.test(name, async (test) => {
        const figures = await workbench.call(module, name);
        if (figures) test.diagnostic(figures);
      });
    }
  });
});
