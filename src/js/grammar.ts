// `logitwise/grammar`: structured output, in a wasm file that other users never download.

import { packed } from "./arguments.js";
import { type Constraint, guarded } from "./callbacks.js";
import { fromWasm, invalid, LogitwiseError, messageOf } from "./errors.js";
import { compile, type WasmSource } from "./load.js";
import { grammarEngines } from "./request.js";
import { Vocabulary, vocabularies } from "./vocabulary.js";
import { createBindings } from "./wasm/grammar.js";

interface Engine {
  compile(field: string, source: string): Constraint;
}

let compiled: Promise<WebAssembly.Module> | undefined;

function engineModule(source: WasmSource | undefined): Promise<WebAssembly.Module> {
  const remedy = "Serve logitwise/grammar.wasm yourself, and pass its URL or its bytes to Grammars.load().";
  compiled ??= compile(source ?? new URL("./wasm/grammar.wasm", import.meta.url), remedy).catch((error: unknown) => {
    compiled = undefined;
    throw error;
  });
  return compiled;
}

/** Compiles grammars for one vocabulary, and caches them. Costly to make, so make one for each model. */
export class Grammars {
  /** In a wasm instance of its own, so that a trap retires this engine and no other. */
  #engine: Engine | LogitwiseError;
  readonly #vocabulary: Vocabulary;

  private constructor(engine: Engine, vocabulary: Vocabulary) {
    if (!(vocabulary instanceof Vocabulary)) throw invalid("a Grammars", "made by Grammars.load", engine);
    this.#engine = engine;
    this.#vocabulary = vocabulary;
    grammarEngines.set(this, {
      vocabulary: () => this.#run(() => vocabulary),
      compile: (field, source) =>
        guarded(
          this.#run((inner) => inner.compile(field, source)),
          (call) => this.#run(call),
        ),
    });
  }

  /** @param source Where `logitwise/grammar.wasm` is, if not beside this file. */
  static async load(vocabulary: Vocabulary, source?: WasmSource): Promise<Grammars> {
    const own = Vocabulary.wrap(vocabularies.get("vocabulary", vocabulary).read((inner) => inner.share()));
    try {
      const bindings = createBindings();
      await bindings({ module_or_path: await engineModule(source) });
      const ids = Array.from({ length: own.size }, (_, id) => id);
      const [bytes, ends] = packed(
        ids.map((id) => own.tokenBytes(id) ?? new Uint8Array()),
        (length) => new Uint8Array(length),
      );
      return new Grammars(
        new bindings.Engine(bytes, ends, Uint32Array.from(ids.filter((id) => own.isSpecial(id)))),
        own,
      );
    } catch (thrown) {
      own.free();
      throw fromWasm(thrown);
    }
  }

  #run<T>(call: (engine: Engine) => T): T {
    if (this.#engine instanceof LogitwiseError) throw this.#engine;
    try {
      return call(this.#engine);
    } catch (thrown) {
      if (typeof thrown === "string") throw fromWasm(thrown);
      const message = `the grammar engine crashed (${messageOf(thrown)}), so this Grammars is retired; load another`;
      this.#engine = new LogitwiseError("invalid_grammar", message, { cause: thrown });
      throw this.#engine;
    }
  }

  /** Lets go of the engine. Samplers that still use it fail from now on. */
  free(): void {
    this.#engine = new LogitwiseError("freed", "this Grammars has been freed");
    this.#vocabulary.free();
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
