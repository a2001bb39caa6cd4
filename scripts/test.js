// `npm test`: sets up whatever this machine lacks, then runs the linters and every quick test.
// `npm test -- rust package` runs only the stages that it names.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  ask,
  browser,
  fail,
  HEAVY,
  installPackage,
  nodeModules,
  ROOT,
  run,
  TARGET,
  vulkan,
  WASM,
  wasmBindgen,
  wasmToolchain,
} from "./tools.js";

const NATIVE = ["--features", "gpu,grammar,clap,serde"];
const FUZZ = ["--manifest-path", "fuzz/Cargo.toml"];

/** @param {string[]} args @param {Record<string, string>} [env] */
function clippy(args, env = {}) {
  run("cargo", ["clippy", "--locked", ...args, "--", "-D", "warnings"], { env });
}

function lint() {
  if (ask("cargo", ["clippy", "--version"]) === undefined || ask("cargo", ["fmt", "--version"]) === undefined) {
    run("rustup", ["component", "add", "clippy", "rustfmt"]);
  }
  nodeModules(".");
  run("npm", ["exec", "--", "biome", "ci", "--error-on-warnings"]);
  for (const where of [[], ["--all", ...HEAVY], FUZZ]) run("cargo", ["fmt", "--check", ...where]);
  clippy(["--all-targets", ...NATIVE]);
  for (const features of ["", "threads", "gpu", "gpu-wgpu30", "gpu,gpu-wgpu30", "grammar", "clap", "serde"]) {
    clippy(["--no-default-features", "--features", features]);
  }
  const wasm = wasmToolchain();
  for (const feature of ["", "js", "js-grammar", "gpu-wgpu30"]) {
    clippy(["--target", WASM, "--lib", "--test", "suite", "--features", feature], wasm);
  }
  clippy(["--all-targets", "--workspace", ...HEAVY]);
  // Nothing is linked, so libFuzzer need not be compiled.
  clippy(FUZZ, { CUSTOM_LIBFUZZER_PATH: join(TARGET, "libfuzzer.a") });
  run("cargo", ["doc", "--no-deps", ...NATIVE], { env: { RUSTDOCFLAGS: "-D warnings" } });
}

function rust() {
  vulkan();
  run("cargo", ["test", ...NATIVE]);
  run("cargo", ["run", "--example", "quickstart", ...NATIVE]);
}

function rustInChromium() {
  browser();
  wasmBindgen();
  const capabilities = JSON.parse(readFileSync(join(ROOT, "webdriver.json"), "utf8"));
  Object.assign(capabilities["goog:chromeOptions"], { binary: process.env.CHROME });
  // Chromium refuses to start as root with its sandbox on.
  if (process.getuid?.() === 0) capabilities["goog:chromeOptions"].args.push("--no-sandbox");
  mkdirSync(TARGET, { recursive: true });
  writeFileSync(join(TARGET, "webdriver.json"), JSON.stringify(capabilities));
  const env = {
    ...wasmToolchain(),
    CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER: "wasm-bindgen-test-runner",
    WASM_BINDGEN_TEST_WEBDRIVER_JSON: join(TARGET, "webdriver.json"),
    WASM_BINDGEN_TEST_TIMEOUT: "1200",
  };
  run("cargo", ["test", "--target", WASM, "--test", "suite", "--features", "gpu"], { env });
}

function packedPackage() {
  browser();
  installPackage("tests/js", "www");
  run("npm", ["exec", "--", "tsc", "--project", "www"]);
  const files = readdirSync(join(ROOT, "tests/js")).filter((name) => name.endsWith(".test.js"));
  run(process.execPath, ["--test", "--test-concurrency=1", "--test-reporter=spec", ...files], {
    cwd: join(ROOT, "tests/js"),
  });
}

/** @type {Record<string, () => void>} */
const STAGES = { lint, rust, wasm: rustInChromium, package: packedPackage };

const named = process.argv.slice(2);
const unknown = named.find((name) => !Object.hasOwn(STAGES, name));
if (unknown !== undefined) fail(`a stage must be one of ${Object.keys(STAGES).join(", ")}, got ${unknown}`);
// The three workspaces then share what they have in common.
process.env.CARGO_TARGET_DIR = TARGET;
// Mesa complains on each start without it.
process.env.XDG_RUNTIME_DIR ??= TARGET;

for (const name of named.length > 0 ? named : Object.keys(STAGES)) {
  console.log(`\n== ${name} (${Math.round(process.uptime())} s in)`);
  STAGES[name]?.();
}
console.log(`\n== All passed (${Math.round(process.uptime())} s in)`);
