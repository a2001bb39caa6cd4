// Loads the conversation layer, which is a wasm file of its own, so that only programs with a chat download it.

import { loader, type WasmSource } from "./load.js";
import instantiate from "./wasm/chat.js";

const load = loader(
  "chat",
  () => new URL("./wasm/chat.wasm", import.meta.url),
  "initChat",
  async (module) => {
    await instantiate({ module_or_path: module });
  },
);

/**
 * Loads the code that renders chat templates. The first chat does that by itself, so call this only to load it early,
 * or from elsewhere.
 * @param source Where `logitwise/chat.wasm` is, if not beside this file.
 */
export function initChat(source?: WasmSource): Promise<void> {
  return load(source);
}
