// The types of what build.js makes of src/wasm/grammar.rs.

export interface Matcher {
  fillMask(mask: Uint32Array): void;
  isComplete(): boolean;
  accept(token: number): boolean;
  rollback(tokens: number): void;
  forcedBytes(): Uint8Array;
  rest(): Uint32Array;
  limitMask(mask: Uint32Array, most: number): void;
  fork(): Matcher;
  free(): void;
}

export interface Compiler {
  compile(spec: string): Matcher;
}

export interface Bindings {
  (options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
  initSync(options: { module: WebAssembly.Module }): unknown;
  Engine: new (bytes: Uint8Array, ends: Uint32Array, special: Uint32Array) => Compiler;
}

export function createBindings(registry: new (free: (held: unknown) => void) => object): Bindings;
