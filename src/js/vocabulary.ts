// Defines `Vocabulary`, which maps token ids to their bytes.

import { list, options, packed, type TokenIds, tokenId, tokenIds } from "./arguments.js";
import { classOf, invalid, inWasm, LogitwiseError, messageOf } from "./errors.js";
import { LIMITS } from "./generated.js";
import { Handle, Registry } from "./handle.js";
import { requireInit } from "./init.js";
import { fileBytes } from "./stringify.js";
import { VocabularyHandle } from "./wasm/core.js";

export const vocabularies = new Registry<Handle<VocabularyHandle>>("a Vocabulary");

interface TokenizerJson {
  added_tokens?: unknown;
  decoder?: unknown;
  model?: { vocab?: unknown };
}

/** Serialises only the parts of a tokenizer that decoding needs, because the merges are most of the file. */
function essentials(json: unknown): string {
  if (classOf(json) !== "Object" && classOf(json) !== "Module")
    throw invalid("tokenizer.json", "JSON text, bytes or an object", json);
  try {
    const { added_tokens, decoder, model } = json as TokenizerJson;
    const vocab = model?.vocab instanceof Map ? Object.fromEntries(model.vocab) : model?.vocab;
    return JSON.stringify({ added_tokens, decoder, model: model && { vocab } });
  } catch (cause) {
    throw new LogitwiseError("invalid_tokenizer", `tokenizer.json is not JSON: ${messageOf(cause)}`, { cause });
  }
}

/** The text of each token, for streaming, stop strings and grammars. */
export class Vocabulary {
  readonly #handle: Handle<VocabularyHandle>;

  private constructor(inner: VocabularyHandle) {
    if (!(inner instanceof VocabularyHandle))
      throw invalid("a Vocabulary", "made by fromTokenizerJson or fromTokens", inner);
    this.#handle = new Handle("Vocabulary", inner);
    vocabularies.set(this, this.#handle);
  }

  /** @internal */
  static wrap(inner: VocabularyHandle): Vocabulary {
    return new Vocabulary(inner);
  }

  /** Reads a Hugging Face `tokenizer.json`: its text, its bytes or the parsed object. */
  static fromTokenizerJson(json: string | Uint8Array | ArrayBuffer | object): Vocabulary {
    requireInit();
    const read = (file: unknown) => fileBytes("tokenizer.json", file, LIMITS.tokenizerBytes);
    const bytes = read(json) ?? (read(essentials(json)) as Uint8Array);
    return new Vocabulary(inWasm(() => VocabularyHandle.from_tokenizer_json(bytes)));
  }

  /** Takes each token's literal text or bytes, in order of id. */
  static fromTokens(
    pieces: ReadonlyArray<string | Uint8Array>,
    given?: { special?: TokenIds | undefined },
  ): Vocabulary {
    requireInit();
    const special = tokenIds("special", options(given, ["special"]).special ?? [], false);
    let room = LIMITS.tokenizerBytes;
    const rows = Array.from(list("pieces", pieces, "strings or Uint8Arrays", LIMITS.vocabulary), (piece, id) => {
      const bytes = fileBytes("pieces", piece, LIMITS.tokenizerBytes);
      if (!bytes) throw invalid(`pieces[${id}]`, "a string or a Uint8Array", piece);
      room -= bytes.length;
      if (room < 0)
        throw new LogitwiseError("limit_exceeded", `pieces is past the limit of ${LIMITS.tokenizerBytes} bytes`, {
          field: "pieces",
        });
      return bytes;
    });
    const [bytes, ends] = packed(rows, (length) => new Uint8Array(length));
    return new Vocabulary(inWasm(() => VocabularyHandle.unpack(bytes, ends, special)));
  }

  /** One more than the highest id. */
  get size(): number {
    return this.#handle.read((inner) => inner.size());
  }

  /** What a token adds in the middle of a text, which may be part of a character. */
  tokenBytes(token: number | bigint): Uint8Array | null {
    return this.#handle.read((inner) => inner.token_bytes(tokenId("token", token))) ?? null;
  }

  /** Whether `skip_special_tokens` leaves the token out. */
  isSpecial(token: number | bigint): boolean {
    return this.#handle.read((inner) => inner.is_special(tokenId("token", token)));
  }

  /** Gives the memory back. Samplers that use this vocabulary keep working. */
  free(): void {
    this.#handle.free();
  }

  [Symbol.dispose](): void {
    this.free();
  }
}
