// Manages the grammar engine's wasm instance. A trap fails only the call that caused it: the instance is replaced, and
// each sequence restores its state in the new one by replaying its tokens.

import type { Constraint } from "./callbacks.js";
import { fromWasm, LogitwiseError, messageOf } from "./errors.js";
import { type Compiler, createBindings, type Matcher } from "./wasm/grammar.js";

/** A vocabulary's bytes end to end, where each token ends, and the special ids. */
export type PackedTokens = [Uint8Array, Uint32Array, Uint32Array];

/** Freeing an object of a trapped instance may trap again, and that would end a Node process. */
class QuietRegistry<T> extends FinalizationRegistry<T> {
  constructor(free: (held: T) => void) {
    super((held) => {
      try {
        free(held);
      } catch {}
    });
  }
}

export class Engine {
  #parts: { module: WebAssembly.Module; tokens: PackedTokens } | undefined;
  #compiler: Compiler | undefined;

  static async start(module: WebAssembly.Module, tokens: PackedTokens): Promise<Engine> {
    const engine = new Engine();
    const bindings = createBindings(QuietRegistry);
    await bindings({ module_or_path: module });
    engine.#parts = { module, tokens };
    engine.#compiler = new bindings.Engine(...tokens);
    return engine;
  }

  /** Runs `call` on the wasm instance, after making a new instance if the last one trapped. */
  run<T>(call: (compiler: Compiler) => T): T {
    if (!this.#parts) throw new LogitwiseError("freed", "this Grammars has been freed");
    try {
      if (!this.#compiler) {
        const bindings = createBindings(QuietRegistry);
        bindings.initSync({ module: this.#parts.module });
        this.#compiler = new bindings.Engine(...this.#parts.tokens);
      }
      return call(this.#compiler);
    } catch (thrown) {
      if (typeof thrown === "string") throw fromWasm(thrown);
      this.#compiler = undefined;
      const [code, what] =
        thrown instanceof RangeError
          ? (["limit_exceeded", "is past the limit of the JavaScript engine's stack or memory"] as const)
          : (["invalid_grammar", "has crashed its engine"] as const);
      throw new LogitwiseError(code, `the grammar ${what} (${messageOf(thrown)})`, { cause: thrown });
    }
  }

  /** Compiles a grammar, and returns a constraint in its initial state. */
  compile(spec: string): Constraint {
    const start = (compiler: Compiler) => compiler.compile(spec);
    return this.run((compiler) => new GrammarState(this, start, [], compiler, start(compiler)));
  }

  free(): void {
    this.#parts = this.#compiler = undefined;
  }
}

/** Holds one sequence's grammar state, with the accepted tokens from which it is rebuilt after a trap. */
class GrammarState implements Constraint {
  constructor(
    private readonly engine: Engine,
    private readonly start: (compiler: Compiler) => Matcher,
    private readonly tokens: number[],
    /** The instance that `matcher` lives in. */
    private compiler: Compiler,
    private matcher: Matcher,
  ) {}

  #run<T>(call: (matcher: Matcher) => T): T {
    return this.engine.run((compiler) => {
      if (compiler !== this.compiler) {
        const matcher = this.start(compiler);
        for (const token of this.tokens) matcher.accept(token);
        this.compiler = compiler;
        this.matcher = matcher;
      }
      return call(this.matcher);
    });
  }

  fillMask(mask: Uint32Array): void {
    this.#run((matcher) => matcher.fillMask(mask));
  }

  isComplete(): boolean {
    return this.#run((matcher) => matcher.isComplete());
  }

  accept(token: number): boolean {
    const isAllowed = this.#run((matcher) => matcher.accept(token));
    if (isAllowed) this.tokens.push(token);
    return isAllowed;
  }

  rollback(tokens: number): void {
    this.#run((matcher) => matcher.rollback(tokens));
    this.tokens.length -= tokens;
  }

  forcedBytes(): Uint8Array {
    return this.#run((matcher) => matcher.forcedBytes());
  }

  rest(): Uint32Array {
    return this.#run((matcher) => matcher.rest());
  }

  limitMask(mask: Uint32Array, most: number): void {
    this.#run((matcher) => matcher.limitMask(mask, most));
  }

  fork(): GrammarState {
    return this.#run(
      (matcher) => new GrammarState(this.engine, this.start, [...this.tokens], this.compiler, matcher.fork()),
    );
  }

  free(): void {
    this.engine.run((compiler) => compiler === this.compiler && this.matcher.free());
  }
}
