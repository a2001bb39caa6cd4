// `npm run test:models`: the slow tests, which download real models.

import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  browser,
  CACHE,
  HEAVY,
  hostModels,
  installPackage,
  llamaCppTools,
  pythonWithPeers,
  ROOT,
  run,
  smolLm2,
  vulkan,
  WITH_HOSTS,
} from "./tools.js";

llamaCppTools();
const hostEnv = { LOGITWISE_MODELS: hostModels(), MODEL: join(hostModels(), "smollm2.gguf") };
// Each test uses every core, so they take turns.
run("cargo", ["test", "--release", ...WITH_HOSTS, "--", "--test-threads=1", "--include-ignored"], { env: hostEnv });
vulkan();
run("cargo", ["test", ...HEAVY, "--package", "logitwise-burn"]);

const model = smolLm2();
if (!existsSync(join(CACHE, "models/whisper-tiny/onnx"))) {
  // optimum needs an older transformers, so it gets a folder of its own.
  const [{ python, env }, folder] = [pythonWithPeers(), join(CACHE, "optimum")];
  run(python, ["-m", "venv", "--system-site-packages", folder], { env });
  run(join(folder, "bin/python"), ["-m", "pip", "install", "--quiet", "optimum-onnx"], { env });
  run(join(folder, "bin/python"), ["scripts/export_seq2seq.py", join(CACHE, "models")], { env });
}
browser();
installPackage("tests/js");
const files = ["transformers.test.js", "model-kinds.test.js", "tools.test.js", "session-requests.test.js"];
run(process.execPath, ["--test", "--test-concurrency=1", "--test-reporter=spec", ...files], {
  cwd: join(ROOT, "tests/js"),
  env: { LOGITWISE_MODEL: model, LOGITWISE_MODELS: join(CACHE, "models") },
});
