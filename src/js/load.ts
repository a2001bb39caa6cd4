// Fetches and compiles a wasm file, in browsers, workers, Node, Deno and Bun.

import { classOf, LogitwiseError, messageOf } from "./errors.js";

/** Where a wasm file is, its bytes, or the compiled module. */
export type WasmSource = string | URL | Response | Promise<Response> | BufferSource | WebAssembly.Module;

interface NodeProcess {
  getBuiltinModule?(name: "node:fs/promises"): { readFile(path: URL | string): Promise<BufferSource> };
}

async function fetchOrRead(place: string | URL): Promise<Response | BufferSource> {
  // Asking for the module this way hides it from bundlers.
  const files = (globalThis as { process?: NodeProcess }).process?.getBuiltinModule?.("node:fs/promises");
  const text = String(place);
  if (files && text.startsWith("file:")) return files.readFile(new URL(text));
  const isPath = !/^[a-z][a-z\d+.-]+:/i.test(text) && !("document" in globalThis);
  return files && isPath ? files.readFile(text) : fetch(text);
}

export async function compile(source: WasmSource, remedy: string): Promise<WebAssembly.Module> {
  const place = typeof source === "string" || source instanceof URL ? source : undefined;
  try {
    const loaded = await (place === undefined ? source : fetchOrRead(place));
    if (loaded instanceof WebAssembly.Module) return loaded;
    if (classOf(loaded) !== "Response") return await WebAssembly.compile(loaded as BufferSource);
    const response = loaded as Response;
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const canStream = response.headers.get("content-type") === "application/wasm" && "compileStreaming" in WebAssembly;
    return await (canStream
      ? WebAssembly.compileStreaming(response)
      : WebAssembly.compile(await response.arrayBuffer()));
  } catch (cause) {
    const from = place === undefined ? "" : ` from ${String(place).slice(0, 200)}`;
    const needs = "It needs WebAssembly SIMD, and 'wasm-unsafe-eval' under a content security policy.";
    throw new LogitwiseError(
      "load_failed",
      `logitwise could not load its wasm${from}: ${messageOf(cause)}. ${remedy} ${needs}`,
      { cause },
    );
  }
}
