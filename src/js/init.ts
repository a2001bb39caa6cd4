// Loads the core wasm module, which every other call needs.

import { LogitwiseError } from "./errors.js";
import { compile, compileOwn, type WasmSource } from "./load.js";
import instantiate, { simd_level } from "./wasm/core.js";

let loading: Promise<void> | undefined;
let memory: WebAssembly.Memory | undefined;

/**
 * Loads the wasm module. Await it once before anything else; later calls return the same promise,
 * unless the first one failed.
 *
 * @param source Where `logitwise/core.wasm` is, if not beside this file.
 */
export function init(source?: WasmSource): Promise<void> {
  const remedy = "Serve logitwise/core.wasm yourself, and pass its URL or its bytes to init().";
  loading ??= (
    source ? compile(source, remedy) : compileOwn(new URL("./wasm/core.wasm", import.meta.url), "core", remedy)
  )
    .then(async (module) => {
      memory = (await instantiate({ module_or_path: module })).memory;
    })
    .catch((cause: unknown) => {
      loading = undefined;
      throw cause instanceof LogitwiseError
        ? cause
        : new LogitwiseError("load_failed", `this is not logitwise's wasm. ${remedy}`, { cause });
    });
  return loading;
}

export function requireInit(): WebAssembly.Memory {
  if (memory) return memory;
  throw new LogitwiseError("not_initialized", "logitwise is not loaded yet; call `await init()` first");
}

/** The instruction set in use, and how much memory the wasm module holds. */
export function runtimeInfo(): { simdLevel: string; memoryBytes: number } {
  return { memoryBytes: requireInit().buffer.byteLength, simdLevel: simd_level() };
}
