// `logitwise/grammar`: structured output, in a wasm file that other users never download.

import { packed } from "./arguments.js";
import { fromWasm, invalid } from "./errors.js";
import { Engine } from "./grammar-engine.js";
import { loader, type WasmSource } from "./load.js";
import { grammarEngines } from "./request.js";
import { Vocabulary, vocabularies } from "./vocabulary.js";

const engineModule = loader(
  "grammar",
  () => new URL("./wasm/grammar.wasm", import.meta.url),
  "Grammars.load",
  (module) => module,
);

/** Compiles grammars for one vocabulary, and caches them. Costly to make, so make one for each model. */
export class Grammars {
  readonly #engine: Engine;
  readonly #vocabulary: Vocabulary;

  private constructor(engine: Engine, vocabulary: Vocabulary) {
    if (!(vocabulary instanceof Vocabulary)) throw invalid("a Grammars", "made by Grammars.load", engine);
    this.#engine = engine;
    this.#vocabulary = vocabulary;
    grammarEngines.set(this, {
      vocabulary: () => engine.run(() => vocabulary),
      compile: (spec) => engine.compile(spec),
    });
  }

  /** @param source Where `logitwise/grammar.wasm` is, if not beside this file. */
  static async load(vocabulary: Vocabulary, source?: WasmSource): Promise<Grammars> {
    const own = Vocabulary.wrap(vocabularies.get("vocabulary", vocabulary).read((inner) => inner.share()));
    try {
      const module = await engineModule(source);
      const ids = Array.from({ length: own.size }, (_, id) => id);
      const [bytes, ends] = packed(
        ids.map((id) => own.tokenBytes(id) ?? new Uint8Array()),
        (length) => new Uint8Array(length),
      );
      const special = Uint32Array.from(ids.filter((id) => own.isSpecial(id)));
      return new Grammars(await Engine.start(module, [bytes, ends, special]), own);
    } catch (thrown) {
      own.free();
      throw fromWasm(thrown);
    }
  }

  /** Releases the engine. Samplers that still use it fail afterwards. */
  free(): void {
    this.#engine.free();
    this.#vocabulary.free();
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
