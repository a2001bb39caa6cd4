// `npm test`: sets up whatever this machine lacks, then runs the linters and every quick test.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  ask,
  browser,
  HEAVY,
  installPackage,
  ROOT,
  run,
  TARGET,
  vulkan,
  WASM,
  wasmBindgen,
  wasmPack,
  wasmToolchain,
} from "./tools.js";

const NATIVE = ["--features", "gpu,grammar,clap,serde"];
const DENY = ["--", "-D", "warnings"];

/** @param {string} title */
function step(title) {
  console.log(`\n== ${title} (${Math.round(process.uptime())} s in)`);
}

step("Set-up");
if (ask("cargo", ["clippy", "--version"]) === undefined || ask("cargo", ["fmt", "--version"]) === undefined) {
  run("rustup", ["component", "add", "clippy", "rustfmt"]);
}
browser();
vulkan();
wasmBindgen();
wasmPack();
const env = wasmToolchain();
installPackage("tests/js", "www");
// Mesa complains on each start without it.
process.env.XDG_RUNTIME_DIR ??= TARGET;

step("Linters");
run("cargo", ["fmt", "--check"]);
run("cargo", ["fmt", "--check", "--all", "--manifest-path", "examples/real-model/Cargo.toml"]);
run("cargo", ["fmt", "--check", "--manifest-path", "fuzz/Cargo.toml"]);
run("cargo", ["clippy", "--locked", "--all-targets", ...NATIVE, ...DENY]);
for (const feature of ["", "threads", "gpu", "grammar", "clap", "serde"]) {
  run("cargo", ["clippy", "--no-default-features", "--features", feature, ...DENY]);
}
for (const feature of ["", "js", "js-grammar"]) {
  run("cargo", ["clippy", "--target", WASM, "--lib", "--test", "suite", "--features", feature, ...DENY], { env });
}
run("cargo", ["clippy", "--locked", "--all-targets", ...HEAVY, ...DENY]);
run("cargo", ["clippy", "--manifest-path", "fuzz/Cargo.toml", ...DENY]);
run("cargo", ["doc", "--no-deps", ...NATIVE], { env: { RUSTDOCFLAGS: "-D warnings" } });
run("npm", ["exec", "--", "biome", "ci", "--error-on-warnings"]);
run("npm", ["exec", "--", "tsc", "--project", "www"]);

step("Rust, natively");
run("cargo", ["test", ...NATIVE]);
run("cargo", ["run", "--example", "quickstart", ...NATIVE]);

step("Rust, in Chromium");
// Chromium refuses to start as root with its sandbox on.
const capabilities = JSON.parse(readFileSync(join(ROOT, "webdriver.json"), "utf8"));
Object.assign(capabilities["goog:chromeOptions"], { binary: process.env.CHROME });
if (process.getuid?.() === 0) capabilities["goog:chromeOptions"].args.push("--no-sandbox");
mkdirSync(TARGET, { recursive: true });
writeFileSync(join(TARGET, "webdriver.json"), JSON.stringify(capabilities));
const runner = { WASM_BINDGEN_TEST_WEBDRIVER_JSON: join(TARGET, "webdriver.json"), WASM_BINDGEN_TEST_TIMEOUT: "1200" };
const chrome = ["--headless", "--chrome", "--chromedriver", process.env.CHROMEDRIVER ?? "", "--mode", "no-install"];
run("wasm-pack", ["test", ...chrome, "--test", "suite", "--features", "gpu"], { env: { ...env, ...runner } });

step("The packed package, in Node and Chromium");
const files = readdirSync(join(ROOT, "tests/js")).filter((name) => name.endsWith(".test.js"));
run(process.execPath, ["--test", "--test-concurrency=1", "--test-reporter=spec", ...files], {
  cwd: join(ROOT, "tests/js"),
});
step("All passed");
