// Builds the npm package into dist/: three wasm files, their bindings, and the TypeScript facade.

import { cpSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ROOT, run, start, TARGET, WASM, wasmBindgen, wasmToolchain } from "../scripts/tools.js";

const BINDINGS = join(ROOT, "src/js/wasm");
// Panic messages would otherwise name folders of the machine that built them.
const REGISTRY = join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), "registry/src");
const RUST_FLAGS = ["-Ctarget-feature=+simd128", `--remap-path-prefix=${REGISTRY}=`].join("\x1f");
const env = wasmToolchain();
wasmBindgen();

/** @param {string} program @param {string[]} args */
function runDependency(program, args) {
  run(process.execPath, [join(ROOT, "node_modules", program), ...args]);
}

/** Writes `name`.wasm and its bindings. @param {string} name @param {string} feature @param {string} profile @param {string[]} bindgenFlags */
async function buildWasm(name, feature, profile, bindgenFlags) {
  const flags = ["--target", WASM, "--profile", profile, "--no-default-features", "--features", feature];
  await start("cargo", ["rustc", "--lib", "--crate-type", "cdylib", "--locked", ...flags], {
    env: { ...env, CARGO_ENCODED_RUSTFLAGS: RUST_FLAGS },
  });
  const built = join(env.CARGO_TARGET_DIR ?? TARGET, WASM, profile, "logitwise.wasm");
  const options = ["--remove-name-section", "--remove-producers-section", "--omit-default-module-path"];
  await start("wasm-bindgen", [built, "--out-dir", BINDINGS, "--out-name", name, ...options, ...bindgenFlags]);
  const bound = join(BINDINGS, `${name}_bg.wasm`);
  renameSync(bound, join(BINDINGS, `${name}.wasm`));
  rmSync(`${bound}.d.ts`, { force: true });
}

rmSync(BINDINGS, { recursive: true, force: true });
await Promise.all([
  buildWasm("core", "js", "npm", ["--target", "web"]),
  buildWasm("chat", "js-chat", "npm-chat", ["--target", "web"]),
  buildWasm("grammar", "js-grammar", "npm-grammar", ["--target", "no-modules", "--no-typescript"]),
]);

// Inside a function, the grammar engine's bindings can be made anew for each instance.
const script = readFileSync(join(BINDINGS, "grammar.js"), "utf8");
writeFileSync(
  join(BINDINGS, "grammar.js"),
  `export function createBindings(FinalizationRegistry) {\n${script}\nreturn wasm_bindgen;\n}\n`,
);
cpSync(join(ROOT, "pkg-config/grammar-bindings.d.ts"), join(BINDINGS, "grammar.d.ts"));

rmSync(join(ROOT, "dist"), { recursive: true, force: true });
runDependency("typescript/bin/tsc", ["--project", "pkg-config/tsconfig.json"]);
cpSync(BINDINGS, join(ROOT, "dist/wasm"), { recursive: true, filter: (path) => !path.endsWith(".js") });
// Shared chunks land in dist/ itself, so that `new URL("./wasm/…", import.meta.url)` still holds.
buildSync({
  absWorkingDir: join(ROOT, "src/js"),
  entryPoints: ["index.ts", "grammar.ts", "webllm.ts", "transformers/index.ts", "ai-sdk/index.ts"],
  outdir: join(ROOT, "dist"),
  external: ["@huggingface/transformers"],
  format: "esm",
  target: "es2022",
  bundle: true,
  splitting: true,
  // Node prints the line that an uncaught error was thrown from, so nothing is minified.
  keepNames: true,
  sourcemap: true,
});
