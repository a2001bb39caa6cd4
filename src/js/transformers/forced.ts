// Tokenizes the text that a grammar forces, so that those tokens need no forward pass of their own.

import type { Sampler } from "../sampler.js";
import type { Vocabulary } from "../vocabulary.js";
import type { Tokenizer } from "./host.js";

export interface Forced {
  token: number;
  /** Counts the bytes of the forced text from this token on. */
  rest: number;
}

function* allowedBy(mask: Uint32Array): Generator<number> {
  for (let index = 0; index < mask.length; index++) {
    for (let word = mask[index] as number; word !== 0; word &= word - 1)
      yield 32 * index + 31 - Math.clz32(word & -word);
  }
}

export class ForcedTokenizer {
  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly vocabulary: Vocabulary,
  ) {}

  #bytes(token: number): Uint8Array {
    return this.vocabulary.tokenBytes(token) ?? new Uint8Array();
  }

  /**
   * Tokenizes the text that the grammar forces next, in the context of the token `last`. Without context, the text
   * would get the space that some tokenizers put before their first word.
   */
  forced(sampler: Sampler, last: number): Forced[] {
    const text = sampler.forcedText();
    const bytes = new TextEncoder().encode(text);
    for (const before of text ? [new TextDecoder().decode(this.#bytes(last)), "\n", ""] : []) {
      const ids = this.tokenizer.encode(before + text, { add_special_tokens: false });
      const tokens: Forced[] = [];
      let rest = 0;
      while (rest < bytes.length && ids.length > 0) {
        const token = ids.pop() as number;
        const piece = this.#bytes(token);
        if (!piece.every((byte, at) => byte === bytes[bytes.length - rest - piece.length + at])) break;
        rest += piece.length;
        tokens.push({ token, rest });
      }
      if (rest === bytes.length) return tokens.reverse();
    }
    return [];
  }

  /** Checks that the token is allowed, and that no allowed token reaches past the end of the forced text. */
  isUnambiguous(sampler: Sampler, { token, rest }: Forced): boolean {
    const allowed = [...allowedBy(sampler.mask())];
    return allowed.includes(token) && allowed.every((other) => this.#bytes(other).length <= rest);
  }
}

/** Returns the token that the masks leave if they leave only one, such as EOS after a complete answer. */
export function onlyToken(sampler: Sampler): number | undefined {
  const [first, second] = allowedBy(sampler.mask());
  return second === undefined ? first : undefined;
}
