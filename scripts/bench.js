// `npm run bench`: records real rows, then times logitwise beside its peers, as Markdown.

import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import {
  browser,
  CACHE,
  ggufModel,
  installPackage,
  llamaCppTools,
  onnxModel,
  pythonWithPeers,
  ROOT,
  run,
  vulkan,
  WITH_HOSTS,
} from "./tools.js";

const { prefix, python, env: pythonEnv } = pythonWithPeers();
const libllama = readdirSync(join(prefix, "lib")).find((name) => /^libllama\.(so|dylib)$/.test(name)) ?? "libllama.so";
const env = {
  LOGITWISE_ROWS: join(CACHE, "rows/smollm2.f32"),
  LOGITWISE_GPT2_ROWS: join(CACHE, "rows/gpt2.f32"),
  LOGITWISE_LIBLLAMA: join(prefix, "lib", libllama),
  // Mesa complains on each start without it.
  XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR ?? CACHE,
};
mkdirSync(join(CACHE, "rows"), { recursive: true });
browser();
vulkan();
installPackage("tests/js");
llamaCppTools();
run("cargo", ["build", "--release", "--bins", "--examples", ...WITH_HOSTS]);
const programs = process.env.CARGO_TARGET_DIR ?? join(ROOT, "hosts/target");
if (!existsSync(env.LOGITWISE_GPT2_ROWS))
  run(python, ["benches/record_gpt2.py", env.LOGITWISE_GPT2_ROWS], { env: pythonEnv });

console.log("## A real decode\n");
run(join(programs, "release/examples/record-rows"), [env.LOGITWISE_ROWS]);

// conda-forge's libllama needs the C++ runtime beside it.
const peersEnv = { ...env, LD_LIBRARY_PATH: pythonEnv.LD_LIBRARY_PATH ?? "" };
// Most laptops have AVX2, so the figures are taken with that, and only the workloads again with the machine's best.
/** @type {Record<string, string>} */
const usual = process.arch === "x64" ? { LOGITWISE_SIMD: "avx2" } : {};
run("cargo", ["bench", "--quiet", "--bench", "cpu"], { env: { ...env, ...usual } });
run(join(programs, "release/logitwise-peers"), [], { env: { ...peersEnv, ...usual } });
if (process.arch === "x64") run("cargo", ["bench", "--quiet", "--bench", "cpu", "--", "workloads"], { env });
run("cargo", ["bench", "--quiet", "--features", "gpu", "--bench", "gpu"], { env });
run(process.execPath, ["benches/js/run.js"], { env });
console.log("\n## Grammars in wasm: µs a step along a JSON answer\n");
run(process.execPath, ["benches/js/grammars.js", onnxModel("smollm2")]);
console.log("\n## A session\n");
run(process.execPath, ["benches/js/session.js", onnxModel("smollm2")]);
console.log("\n## A session in llama.cpp\n");
run(join(programs, "release/examples/beside-llama-cpp"), [ggufModel("smollm2")]);
console.log("\n## Drafts\n");
run(process.execPath, ["benches/js/pass-costs.js", onnxModel("smollm2-360m")]);
run(process.execPath, ["benches/js/pass-costs.js", onnxModel("smollm2"), "wasm"]);
run(process.execPath, ["benches/js/drafts.js", onnxModel("smollm2-360m")]);
for (const part of ["costs", "drafts"])
  run(join(programs, "release/examples/beside-llama-cpp"), [ggufModel("smollm2-360m"), part]);
console.log("\n## A prompt of 200 messages: ms\n");
run(process.execPath, ["benches/js/prompts.js", onnxModel("smollm2")]);
