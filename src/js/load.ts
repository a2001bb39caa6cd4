// Fetches and compiles a wasm file, in browsers, workers, Node, Deno and Bun.

import { classOf, LogitwiseError, messageOf } from "./errors.js";

/** Where a wasm file is, its bytes, or the compiled module. */
export type WasmSource = string | URL | Response | Promise<Response> | BufferSource | WebAssembly.Module;

interface NodeModules {
  "node:fs/promises": { readFile(path: URL | string): Promise<BufferSource> };
  "node:module": { createRequire(from: string): { resolve(name: string): string } };
}

interface NodeProcess {
  cwd(): string;
  /** Asking for a module this way hides it from bundlers. */
  getBuiltinModule?<Name extends keyof NodeModules>(name: Name): NodeModules[Name];
}

const node = (globalThis as { process?: NodeProcess }).process;

async function fetchOrRead(place: string | URL): Promise<Response | BufferSource> {
  const files = node?.getBuiltinModule?.("node:fs/promises");
  const text = String(place);
  if (files && text.startsWith("file:")) return files.readFile(new URL(text));
  const isPath = !/^[a-z][a-z\d+.-]+:/i.test(text) && !("document" in globalThis);
  return files && isPath ? files.readFile(text) : fetch(text);
}

/** Compiles wasm from any source. `remedy` is the advice that a `load_failed` error gives. */
async function compile(source: WasmSource, remedy: string): Promise<WebAssembly.Module> {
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

/** Compiles one of the package's own files, which a bundler may have moved this code away from. */
async function compileOwn(beside: URL, name: string, remedy: string): Promise<WebAssembly.Module> {
  // The dev server of Vite 6 and 7 copies the code alone into a folder of its own.
  const place = String(beside).replace(/\/\.vite\/deps\/wasm\//, "/logitwise/dist/wasm/");
  const modules = node?.getBuiltinModule?.("node:module");
  const line = modules
    ? 'In Next.js, add `serverExternalPackages: ["logitwise"]` to its config.'
    : 'In Vite, add `optimizeDeps: { exclude: ["logitwise"] }` to its config.';
  try {
    return await compile(place, `${line} ${remedy}`);
  } catch (failure) {
    // A server's bundle gives the file's address in the browser, but the package is still installed.
    try {
      const installed = modules?.createRequire(`${node?.cwd()}/`).resolve(`logitwise/${name}.wasm`);
      if (installed) return await compile(installed, remedy);
    } catch {}
    throw failure;
  }
}

/**
 * Makes the function that loads one of the package's wasm files. It loads once, and again only after a failure.
 * @param name The file's name, without `.wasm`.
 * @param beside Gives the file's own URL, which must be written out where a bundler can see it.
 * @param call The public call that takes another source.
 * @param start Makes the result from the compiled module.
 */
export function loader<T>(
  name: string,
  beside: () => URL,
  call: string,
  start: (module: WebAssembly.Module) => T | Promise<T>,
): (source: WasmSource | undefined) => Promise<T> {
  const remedy = `Serve logitwise/${name}.wasm yourself, and pass its URL or its bytes to ${call}().`;
  let loading: Promise<T> | undefined;
  return (source) => {
    loading ??= (source ? compile(source, remedy) : compileOwn(beside(), name, remedy))
      .then(start)
      .catch((cause: unknown) => {
        loading = undefined;
        if (cause instanceof LogitwiseError) throw cause;
        throw new LogitwiseError("load_failed", `this is not logitwise's ${name}.wasm. ${remedy}`, { cause });
      });
    return loading;
  };
}
