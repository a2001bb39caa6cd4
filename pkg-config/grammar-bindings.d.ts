// The types of what build.js makes of src/wasm/grammar.rs.

export interface Matcher {
  fillMask(mask: Uint32Array): void;
  isComplete(): boolean;
  accept(token: number): boolean;
  rollback(tokens: number): void;
  fork(): Matcher;
  free(): void;
}

export interface Bindings {
  (options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
  Engine: new (
    bytes: Uint8Array,
    ends: Uint32Array,
    special: Uint32Array,
  ) => { compile(field: string, source: string): Matcher };
}

export function createBindings(): Bindings;
