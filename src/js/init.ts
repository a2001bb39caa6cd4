// Loads the core wasm module, which every other call needs.

import { LogitwiseError } from "./errors.js";
import { loader, type WasmSource } from "./load.js";
import instantiate, { simd_level } from "./wasm/core.js";

let memory: WebAssembly.Memory | undefined;

const load = loader(
  "core",
  () => new URL("./wasm/core.wasm", import.meta.url),
  "init",
  async (module) => {
    memory = (await instantiate({ module_or_path: module })).memory;
  },
);

/**
 * Loads the wasm module. Await it once before anything else; later calls return the same promise,
 * unless the first one failed.
 *
 * @param source Where `logitwise/core.wasm` is, if not beside this file.
 */
export function init(source?: WasmSource): Promise<void> {
  return load(source);
}

export function requireInit(): WebAssembly.Memory {
  if (memory) return memory;
  throw new LogitwiseError("not_initialized", "logitwise is not loaded yet; call `await init()` first");
}

/** The instruction set in use, and how much memory the wasm module holds. */
export function runtimeInfo(): { simdLevel: string; memoryBytes: number } {
  return { memoryBytes: requireInit().buffer.byteLength, simdLevel: simd_level() };
}
