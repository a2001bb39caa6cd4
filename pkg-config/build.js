// Builds the npm package into dist/: two wasm files, their bindings, and the TypeScript facade.

import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ROOT, run, TARGET, WASM, wasmBindgen, wasmToolchain } from "../scripts/tools.js";

const BINDINGS = join(ROOT, "src/js/wasm");
const FEATURES = ["simd", "bulk-memory", "nontrapping-float-to-int", "sign-ext", "reference-types", "multivalue"];
// Similar functions compress better left apart than merged.
const PASSES = ["--skip-pass=merge-similar-functions", "--zero-filled-memory", "--flatten", "--rereloop", "-Oz", "-Oz"];
// They do so only within gzip's window, and namesakes are the most similar.
const ORDER = ["--reorder-functions-by-name", "--strip-debug"];
const WASM_OPT_FLAGS = [...PASSES, ...ORDER, ...FEATURES.map((name) => `--enable-${name}`)];
// Panic messages would otherwise name folders of the machine that built them.
const REGISTRY = join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), "registry/src");
const RUST_FLAGS = ["-Ctarget-feature=+simd128", `--remap-path-prefix=${REGISTRY}=`].join("\x1f");
const env = wasmToolchain();
wasmBindgen();

/** @param {string} program @param {string[]} args */
function runDependency(program, args) {
  run(process.execPath, [join(ROOT, "node_modules", program), ...args]);
}

/**
 * wasm-bindgen ends each import's name with a hash, which cannot be compressed. A count of the same
 * length tells namesakes apart as well, and leaves the binary's layout alone.
 * @param {string[]} files
 */
function countImportsInsteadOfHashing(files) {
  /** @type {Map<string, string[]>} */
  const namesakes = new Map();
  const rename = (/** @type {string} */ _, /** @type {string} */ stem, /** @type {string} */ hash) => {
    const hashes = [...new Set([...(namesakes.get(stem) ?? []), hash])];
    namesakes.set(stem, hashes);
    return stem + String(hashes.indexOf(hash)).padStart(hash.length, "0");
  };
  for (const file of files) {
    writeFileSync(file, readFileSync(file, "latin1").replace(/(__wbg_\w+?_)([0-9a-f]{16})/g, rename), "latin1");
  }
}

/** Overwrites the shaders' comments with spaces, which compress to nothing. @param {string} file */
function blankShaderComments(file) {
  const [wasm, folder] = [readFileSync(file), join(ROOT, "src/gpu/shaders")];
  for (const shader of readdirSync(folder).map((name) => readFileSync(join(folder, name), "latin1"))) {
    const at = wasm.indexOf(shader, 0, "latin1");
    if (at >= 0)
      wasm.write(
        shader.replace(/\/\/.*/g, (comment) => " ".repeat(comment.length)),
        at,
        "latin1",
      );
  }
  writeFileSync(file, wasm);
}

/** Writes `name`.wasm and its bindings. @param {string} name @param {string} feature @param {string} profile @param {string[]} bindgenFlags */
function buildWasm(name, feature, profile, bindgenFlags) {
  const flags = ["--target", WASM, "--profile", profile, "--no-default-features", "--features", feature];
  run("cargo", ["rustc", "--lib", "--crate-type", "cdylib", "--locked", ...flags], {
    env: { ...env, CARGO_ENCODED_RUSTFLAGS: RUST_FLAGS },
  });
  const built = join(env.CARGO_TARGET_DIR ?? TARGET, WASM, profile, "logitwise.wasm");
  const small = ["--remove-producers-section", "--omit-default-module-path"];
  run("wasm-bindgen", [built, "--out-dir", BINDINGS, "--out-name", name, ...small, ...bindgenFlags]);
  const bound = join(BINDINGS, `${name}_bg.wasm`);
  countImportsInsteadOfHashing([join(BINDINGS, `${name}.js`), bound]);
  blankShaderComments(bound);

  // wasm-opt is slow, so its results are kept by the hash of their input.
  const hash = createHash("sha256").update(readFileSync(bound)).update(WASM_OPT_FLAGS.join()).digest("hex");
  const optimised = join(TARGET, "wasm-opt", `${hash}.wasm`);
  if (!existsSync(optimised)) {
    runDependency("binaryen/bin/wasm-opt", [bound, ...WASM_OPT_FLAGS, "-o", bound]);
    mkdirSync(join(optimised, ".."), { recursive: true });
    cpSync(bound, optimised);
  }
  cpSync(optimised, join(BINDINGS, `${name}.wasm`));
  rmSync(bound);
  rmSync(`${bound}.d.ts`, { force: true });
}

rmSync(BINDINGS, { recursive: true, force: true });
buildWasm("core", "js", "npm", ["--target", "web"]);
buildWasm("grammar", "js-grammar", "npm-grammar", ["--target", "no-modules", "--no-typescript"]);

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
