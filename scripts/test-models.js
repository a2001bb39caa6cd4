// `npm run test:models`: the slow tests, which download real models.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { browser, CACHE, HEAVY, installPackage, pythonWithPeers, ROOT, run } from "./tools.js";

run("cargo", ["test", "--release", "--tests", ...HEAVY]);

const model = join(CACHE, "models/smollm2");
if (!existsSync(join(model, "onnx/model.onnx"))) {
  const { python, env } = pythonWithPeers();
  run(python, ["scripts/export_onnx.py", model], { env });
}
browser();
installPackage("tests/js");
run(process.execPath, ["--test", "--test-reporter=spec", "transformers.test.js"], {
  cwd: join(ROOT, "tests/js"),
  env: { LOGITWISE_MODEL: model },
});
