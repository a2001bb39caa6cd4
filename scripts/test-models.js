// `npm run test:models`: the slow tests, which download real models.

import { dirname, join } from "node:path";
import {
  browser,
  CACHE,
  ggufModel,
  HEAVY,
  installPackage,
  llamaCppTools,
  onnxModel,
  ROOT,
  run,
  seq2seqModel,
  vulkan,
  WITH_HOSTS,
} from "./tools.js";

llamaCppTools();
const gguf = ggufModel("smollm2");
const hostEnv = { LOGITWISE_MODELS: dirname(gguf), MODEL: gguf };
// Each test uses every core, so they take turns.
run("cargo", ["test", "--release", ...WITH_HOSTS, "--", "--test-threads=1", "--include-ignored"], { env: hostEnv });
vulkan();
run("cargo", ["test", ...HEAVY, "--package", "logitwise-burn"]);

const model = onnxModel("smollm2");
onnxModel("smolvlm");
seq2seqModel("t5-small");
seq2seqModel("flan-t5-small");
seq2seqModel("whisper-tiny");
browser();
installPackage("tests/js");
const files = [
  "transformers.test.js",
  "model-kinds.test.js",
  "tools.test.js",
  "session-requests.test.js",
  "long-chats.test.js",
  "media.test.js",
];
run(process.execPath, ["--test", "--test-concurrency=1", "--test-reporter=spec", ...files], {
  cwd: join(ROOT, "tests/js"),
  env: { LOGITWISE_MODEL: model, LOGITWISE_MODELS: join(CACHE, "models") },
});
