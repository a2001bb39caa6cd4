// Runs pages/adapter.js on a tiny model, or on the one that LOGITWISE_MODEL names.

import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { after, before, describe, it } from "node:test";
import * as adapter from "./pages/adapter.js";
import { openWorkbench } from "./support/browser.js";
import { writeTinyModel } from "./support/tiny-model.js";

const isTiny = !process.env.LOGITWISE_MODEL;
const model = process.env.LOGITWISE_MODEL ?? writeTinyModel();
const onCpu = Object.keys(adapter).filter((name) => !["setUp", "logitsStayOnWebGpu"].includes(name));
after(() => isTiny && rmSync(model, { recursive: true }));

describe("the adapter in Node", () => {
  before(() => adapter.setUp(dirname(model), basename(model)));
  for (const [name, check] of Object.entries(adapter)) if (onCpu.includes(name)) it(name, check);
});

describe("the adapter in Chromium", () => {
  let workbench;
  before(async () => {
    workbench = await openWorkbench({ "/models/model": model });
    await workbench.call("/tests/js/pages/adapter.js", "setUp", "/models/", "model");
  });
  after(() => workbench.close());
  // A software adapter is too slow for a real model.
  for (const name of isTiny ? [...onCpu, "logitsStayOnWebGpu"] : onCpu)
    it(name, () => workbench.call("/tests/js/pages/adapter.js", name));
});
