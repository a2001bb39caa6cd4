// Loads the conversation layer, which is a wasm file of its own, so that only programs with a chat download it.

import { LogitwiseError } from "./errors.js";
import { compile, compileOwn, type WasmSource } from "./load.js";
import instantiate from "./wasm/chat.js";

let loading: Promise<void> | undefined;

/**
 * Loads the code that renders chat templates. The first chat does that by itself, so call this only to load it early,
 * or from elsewhere.
 * @param source Where `logitwise/chat.wasm` is, if not beside this file.
 */
export function initChat(source?: WasmSource): Promise<void> {
  const remedy = "Serve logitwise/chat.wasm yourself, and pass its URL or its bytes to initChat().";
  loading ??= (
    source ? compile(source, remedy) : compileOwn(new URL("./wasm/chat.wasm", import.meta.url), "chat", remedy)
  )
    .then(async (module) => {
      await instantiate({ module_or_path: module });
    })
    .catch((cause: unknown) => {
      loading = undefined;
      throw cause instanceof LogitwiseError
        ? cause
        : new LogitwiseError("load_failed", `this is not logitwise's chat.wasm. ${remedy}`, { cause });
    });
  return loading;
}
