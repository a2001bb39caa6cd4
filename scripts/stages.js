// The stages of `npm test` and `npm run test:full`. Each can run by itself, and installs what it needs.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  ask,
  browser,
  chatTemplates,
  HEAVY,
  installPackage,
  llamaCppTools,
  nodeModules,
  ROOT,
  run,
  TARGET,
  vulkan,
  WASM,
  wasmBindgen,
  wasmPack,
  wasmToolchain,
} from "./tools.js";

const NATIVE = ["--features", "gpu,session,clap,serde"];
const FUZZ = ["--manifest-path", "fuzz/Cargo.toml"];

function linters() {
  if (ask("cargo", ["clippy", "--version"]) === undefined || ask("cargo", ["fmt", "--version"]) === undefined) {
    run("rustup", ["component", "add", "clippy", "rustfmt"]);
  }
  nodeModules(".");
}

/** Installs everything at once, so that stages which run side by side do not race to install it. */
export function setUp() {
  linters();
  browser();
  vulkan();
  wasmToolchain();
  wasmPack();
  wasmBindgen();
}

/** @param {string[]} args @param {Record<string, string>} [env] */
function clippy(args, env = {}) {
  run("cargo", ["clippy", "--locked", ...args, "--", "-D", "warnings"], { env });
}

/** @param {string[]} args @param {Record<string, string>} [env] */
function nodeTests(args, env = {}) {
  run(process.execPath, ["--test", "--test-concurrency=1", "--test-reporter=spec", ...args], {
    cwd: join(ROOT, "tests/js"),
    env,
  });
}

/** @param {string[]} args @param {Record<string, string>} [env] */
function wasmPackTest(args, env = {}) {
  const toolchain = wasmToolchain();
  wasmPack();
  wasmBindgen();
  run("wasm-pack", ["test", ...args], { env: { ...toolchain, ...env } });
}

function lint() {
  linters();
  run("npm", ["exec", "--", "biome", "ci", "--error-on-warnings"]);
  for (const where of [[], ["--all", ...HEAVY], FUZZ]) run("cargo", ["fmt", "--check", ...where]);
  clippy(["--all-targets", "--test", "templates", ...NATIVE]);
  clippy(["--target", WASM, "--lib", "--tests", "--features", "js,js-grammar,js-chat"], wasmToolchain());
}

function rust() {
  vulkan();
  run("cargo", ["test", ...NATIVE]);
  run("cargo", ["run", "--example", "quickstart", ...NATIVE]);
}

/** The suite in Chromium, on the CPU and on WebGPU, with the features of the npm package. */
function wasm() {
  browser();
  const capabilities = JSON.parse(readFileSync(join(ROOT, "webdriver.json"), "utf8"));
  Object.assign(capabilities["goog:chromeOptions"], { binary: process.env.CHROME });
  mkdirSync(TARGET, { recursive: true });
  writeFileSync(join(TARGET, "webdriver.json"), JSON.stringify(capabilities));
  const chrome = ["--headless", "--chrome", "--chromedriver", `${process.env.CHROMEDRIVER}`];
  wasmPackTest([...chrome, ".", "--features", "js", "--test", "browser"], {
    WASM_BINDGEN_TEST_WEBDRIVER_JSON: join(TARGET, "webdriver.json"),
  });
}

/** Building the package runs the type checker on its source. */
function packedPackage() {
  browser();
  installPackage("tests/js", "www");
  run("npm", ["exec", "--", "tsc", "--project", "www"]);
  nodeTests(readdirSync(join(ROOT, "tests/js")).filter((name) => name.endsWith(".test.js")));
}

/** Each feature by itself, the API's documentation, and the tests of wgpu 30. */
function features() {
  linters();
  for (const names of [
    "",
    "threads",
    "gpu",
    "gpu-wgpu30",
    "gpu,gpu-wgpu30",
    "grammar",
    "chat",
    "session",
    "clap",
    "serde",
  ]) {
    clippy(["--no-default-features", "--features", names]);
  }
  for (const name of ["", "js", "js-grammar", "js-chat", "gpu-wgpu30"]) {
    clippy(["--target", WASM, "--lib", "--tests", "--features", name], wasmToolchain());
  }
  run("cargo", ["doc", "--no-deps", ...NATIVE], { env: { RUSTDOCFLAGS: "-D warnings" } });
  vulkan();
  run("cargo", ["test", "--features", "gpu-wgpu30", "--test", "suite", "wgpu30"]);
}

/** The examples and benchmarks that need a model runtime, and the fuzz target. */
function workspaces() {
  linters();
  llamaCppTools();
  clippy(["--all-targets", "--workspace", "--all-features", ...HEAVY]);
  // Nothing is linked, so libFuzzer need not be compiled.
  clippy(FUZZ, { CUSTOM_LIBFUZZER_PATH: join(TARGET, "libfuzzer.a") });
}

/** Older bundlers, the size budget, and ten times as many random outputs of each format. */
function packageSlow() {
  browser();
  installPackage("tests/js");
  nodeTests(["slow/old-bundlers.test.js", "slow/size.test.js"]);
  nodeTests(["--test-name-pattern=what each format gives", "grammars.test.js"], { LOGITWISE_CASES: "10" });
}

/** Public chat templates beside Python's transformers, natively and in the packed package. */
function templates() {
  const env = { LOGITWISE_TEMPLATES: chatTemplates() };
  run("cargo", ["test", ...NATIVE, "--test", "templates"], { env });
  installPackage("tests/js");
  nodeTests(["slow/templates.test.js"], env);
}

// The longest stages come first, so that the two cores end at about the same time.
export const QUICK = { package: packedPackage, wasm, rust, lint };
export const SLOW = {
  workspaces,
  features,
  node: () => wasmPackTest(["--node"]),
  "package-slow": packageSlow,
  templates,
};
/** These install the package into the same folder as `package` does, so each must run alone. */
export const ALONE = ["package-slow", "templates"];
