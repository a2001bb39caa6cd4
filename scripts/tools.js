// Finds the programs that building and testing need, and installs those that are missing.
// What is installed here goes to a cache outside the checkout.

import { spawn as spawnAsync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const CACHE =
  process.env.LOGITWISE_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "logitwise");
export const TARGET = process.env.CARGO_TARGET_DIR ?? join(ROOT, "target");
export const WASM = "wasm32-unknown-unknown";

/** @typedef {{ cwd?: string, env?: Record<string, string> }} Where */

/** @param {string} command @param {string[]} args @param {Where} where @param {import("node:child_process").StdioOptions} stdio */
function spawn(command, args, { cwd = ROOT, env = {} }, stdio) {
  // On Windows, npm is a batch file.
  const shell = process.platform === "win32" && command === "npm";
  return spawnSync(command, args, { cwd, env: { ...process.env, ...env }, stdio, shell, encoding: "utf8" });
}

/**
 * Runs a command, and ends this process if it fails. Its output goes to stderr, because that of
 * `npm pack` must be only the tarball's name.
 * @param {string} command @param {string[]} args @param {Where} [where]
 */
export function run(command, args, where = {}) {
  const { status, error } = spawn(command, args, where, [
    "inherit",
    process.env.npm_lifecycle_event === "prepare" ? 2 : 1,
    2,
  ]);
  if (status !== 0) fail(`${[command, ...args].join(" ")} failed${error ? `: ${error.message}` : ""}`);
}

/**
 * Like `run`, but other work can go on until the command has ended.
 * @param {string} command @param {string[]} args @param {Where} [where] @returns {Promise<void>}
 */
export function start(command, args, { cwd = ROOT, env = {} } = {}) {
  return new Promise((resolve) => {
    const line = [command, ...args].join(" ");
    spawnAsync(command, args, { cwd, env: { ...process.env, ...env }, stdio: ["ignore", 2, 2] })
      .on("error", (error) => fail(`${line} failed: ${error.message}`))
      .on("close", (status) => (status === 0 ? resolve() : fail(`${line} failed`)));
  });
}

/** What a command prints, or undefined if it fails. @param {string} command @param {string[]} args @param {Where} [where] */
export function ask(command, args, where = {}) {
  const { status, stdout } = spawn(command, args, where, "pipe");
  return status === 0 ? stdout.trim() : undefined;
}

/** @param {string} message @returns {never} */
export function fail(message) {
  console.error(`\nlogitwise: ${message}`);
  process.exit(1);
}

/** @param {string} folder */
function putOnPath(folder) {
  process.env.PATH = `${folder}${delimiter}${process.env.PATH}`;
}

/** The first of `names` that is on the PATH. @param {string[]} names */
export function which(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** A conda-forge environment in the cache. @param {string} name @param {string[]} packages @param {string} purpose */
export function condaEnvironment(name, packages, purpose) {
  const prefix = join(CACHE, name);
  if (!existsSync(join(prefix, "conda-meta"))) {
    const conda =
      which("micromamba", "mamba", "conda") ?? fail(`${purpose} needs micromamba, mamba or conda on the PATH`);
    run(conda, ["create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", ...packages]);
  }
  return prefix;
}

/** The environment in which cargo can build for wasm. @returns {Record<string, string>} */
export function wasmToolchain() {
  const libraries =
    ask("rustc", ["--print", "target-libdir", "--target", WASM]) ??
    fail("building needs Rust 1.95 or later: see https://rustup.rs");
  // A RUSTFLAGS meant for native code would otherwise replace the flags in .cargo/config.toml.
  const env = {
    CARGO_TARGET_DIR: TARGET,
    ...(process.env.RUSTFLAGS ? { RUSTFLAGS: "-Ctarget-feature=+simd128" } : {}),
  };
  if (existsSync(libraries) || ask("rustup", ["target", "add", WASM]) !== undefined) return env;
  const prefix = condaEnvironment(
    "rust-wasm",
    ["rust=1.96.0", `rust-std-${WASM}=1.96.0`],
    `rustup could not add ${WASM}, so building`,
  );
  return {
    ...env,
    PATH: `${join(prefix, "bin")}${delimiter}${process.env.PATH}`,
    CARGO_TARGET_DIR: join(TARGET, "conda"),
  };
}

/** Puts wasm-bindgen and its test runner on the PATH, in the version of the crate. A ready-built one will do. */
export function wasmBindgen() {
  const lock = readFileSync(join(ROOT, "Cargo.lock"), "utf8");
  const version =
    /name = "wasm-bindgen"\s+version = "(.*)"/.exec(lock)?.[1] ?? fail("Cargo.lock names no wasm-bindgen");
  const root = join(CACHE, `wasm-bindgen-${version}`);
  putOnPath(join(root, "bin"));
  if (ask("wasm-bindgen", ["--version"])?.includes(version)) return;
  console.error(`logitwise: installing wasm-bindgen ${version} into ${root}; this takes a few minutes, once`);
  // It runs for seconds, so optimising it would cost more than it saves. Its one feature is TLS, for remote browsers.
  const parts = ["--bin", "wasm-bindgen", "--bin", "wasm-bindgen-test-runner", "--no-default-features"];
  run("cargo", ["install", "wasm-bindgen-cli", "--version", version, "--root", root, ...parts], {
    env: { CARGO_PROFILE_RELEASE_OPT_LEVEL: "0" },
  });
}

/** Puts wasm-pack on the PATH: conda-forge's build if there is a conda, since compiling it takes minutes. */
export function wasmPack() {
  putOnPath(join(CACHE, "wasm-pack/bin"));
  if (which("wasm-pack", "wasm-pack.exe")) return;
  if (which("micromamba", "mamba", "conda")) {
    condaEnvironment("wasm-pack", ["wasm-pack=0.14"], "wasm-pack");
  } else {
    run("cargo", ["install", "wasm-pack", "--version", "^0.14", "--debug", "--root", join(CACHE, "wasm-pack")]);
  }
}

/** @param {string[]} packages @param {string} purpose */
function debianPackages(packages, purpose) {
  if (!which("apt-get")) fail(`${purpose} need ${packages.join(" and ")}, or their like for this system`);
  const apt = (/** @type {string[]} */ args) =>
    process.getuid?.() === 0
      ? run("apt-get", args, { env: { DEBIAN_FRONTEND: "noninteractive" } })
      : run("sudo", ["apt-get", ...args]);
  apt(["update", "-qq"]);
  apt(["install", "-y", "-qq", "--no-install-recommends", ...packages]);
}

/** Sets CHROME and CHROMEDRIVER, unless they are set already. */
export function browser() {
  const find = () => {
    const chrome = process.env.CHROME ?? which("chromium", "chromium-browser", "google-chrome");
    const driver = process.env.CHROMEDRIVER ?? which("chromedriver");
    return chrome && driver && Object.assign(process.env, { CHROME: chrome, CHROMEDRIVER: driver });
  };
  if (find()) return;
  debianPackages(["chromium", "chromium-driver", "chromium-sandbox"], "the browser tests");
  find();
}

/** On Linux, makes sure that there is a Vulkan adapter even without a GPU. */
export function vulkan() {
  if (process.platform === "linux" && !existsSync("/usr/share/vulkan/icd.d")) {
    debianPackages(["mesa-vulkan-drivers", "libvulkan1"], "the GPU tests");
  }
}

/** Installs what llama-cpp-2 is built with. */
export function llamaCppTools() {
  if (!which("cmake") || !which("clang")) debianPackages(["cmake", "clang", "libclang-dev"], "the tests of llama.cpp");
}

/** Installs a folder's npm dependencies, without their install scripts. @param {string} folder @param {string[]} extra */
export function nodeModules(folder, ...extra) {
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
  run("npm", ["install", ...flags, ...(extra.length > 0 ? ["--no-save", ...extra] : [])], { cwd: join(ROOT, folder) });
}

/** Builds and packs the npm package, and installs the tarball into each of `folders`. @param {string[]} folders */
export function installPackage(...folders) {
  nodeModules(".");
  run(process.execPath, ["pkg-config/build.js"]);
  const packed = join(TARGET, "packed");
  mkdirSync(packed, { recursive: true });
  const name = ask("npm", ["pack", "--ignore-scripts", "--pack-destination", packed]) ?? fail("npm pack failed");
  process.env.LOGITWISE_TARBALL = join(packed, name);
  for (const folder of folders) {
    // npm would keep an older build of the same version.
    rmSync(join(ROOT, folder, "node_modules/logitwise"), { recursive: true, force: true });
    nodeModules(folder, process.env.LOGITWISE_TARBALL);
  }
}

/** Cargo's arguments for the programs that need a model runtime. */
export const HEAVY = ["--manifest-path", "hosts/Cargo.toml"];
export const WITH_HOSTS = [...HEAVY, "--workspace", "--exclude", "logitwise-burn", "--features", "logitwise-chat/gguf"];

/** A Python with PyTorch, transformers and llama.cpp. @returns {{ prefix: string, python: string, env: Record<string, string> }} */
export function pythonWithPeers() {
  const prefix = condaEnvironment(
    "peers",
    ["python=3.11", "pip", "pytorch-cpu", "llama.cpp=*=cpu*"],
    "running transformers and llama.cpp",
  );
  const [python, env] = [
    join(prefix, "bin", "python"),
    { LD_LIBRARY_PATH: join(prefix, "lib"), PYTHONDONTWRITEBYTECODE: "1" },
  ];
  if (ask(python, ["-c", "import transformers, onnxruntime_genai"], { env }) === undefined) {
    run(
      python,
      [
        "-m",
        "pip",
        "install",
        "--quiet",
        "transformers",
        "onnx",
        "onnx_ir",
        "onnxruntime",
        "onnxruntime-genai",
        "tqdm",
      ],
      { env },
    );
  }
  return { prefix, python, env };
}

/** The folder of a model that is exported for transformers.js. @param {"smollm2" | "smollm2-360m" | "smolvlm"} name */
export function onnxModel(name) {
  const model = join(CACHE, "models", name);
  if (!existsSync(join(model, "config.json"))) {
    const { python, env } = pythonWithPeers();
    run(python, ["scripts/export_onnx.py", name, model], { env });
  }
  return model;
}

/** The folder of an encoder-decoder model. @param {"t5-small" | "flan-t5-small" | "flan-t5-base" | "whisper-tiny"} name */
export function seq2seqModel(name) {
  const model = join(CACHE, "models", name);
  if (existsSync(join(model, "onnx/decoder_model_merged.onnx"))) return model;
  // optimum needs an older transformers, so it gets a folder of its own.
  const { python, env } = pythonWithPeers();
  const folder = join(CACHE, "optimum");
  run(python, ["-m", "venv", "--system-site-packages", folder], { env });
  run(join(folder, "bin/python"), ["-m", "pip", "install", "--quiet", "optimum-onnx"], { env });
  run(join(folder, "bin/python"), ["scripts/export_seq2seq.py", name, model], { env });
  return model;
}

/** A GGUF file, beside the other models that the tests of `hosts/` run. @param {"smollm2" | "smollm2-360m"} name */
export function ggufModel(name) {
  const file = join(CACHE, "models/hosts", `${name}.gguf`);
  if (!existsSync(file)) {
    const { python, env } = pythonWithPeers();
    run(python, ["-m", "pip", "install", "--quiet", "gguf"], { env });
    run(python, ["scripts/export_hosts.py", dirname(file), ...(name === "smollm2" ? [] : ["360m"])], { env });
  }
  return file;
}

/** Renders public chat templates in Python's transformers, and returns the file that holds them and their prompts. */
export function chatTemplates() {
  const python = join(condaEnvironment("templates", ["python=3.11", "pip"], "rendering chat templates"), "bin/python");
  if (ask(python, ["-m", "pip", "show", "trl"]) === undefined) {
    run(python, ["-m", "pip", "install", "--quiet", "transformers", "jinja2"]);
    // Only its files of templates are read.
    run(python, ["-m", "pip", "install", "--quiet", "--no-deps", "trl==1.21.0"]);
  }
  // Some templates write today's date, so the prompts are not kept.
  const file = join(CACHE, "templates/prompts.json");
  run(python, ["conformance/chat_templates.py", file]);
  return file;
}
