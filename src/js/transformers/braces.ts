// Lets a model write JSON although its vocabulary has no braces, as T5's has not.
//
// Such a model has read each brace as its unknown token. So two ids past the vocabulary's end, where its rows have
// padding, stand for the braces. They get the logit of the unknown token, and are fed to the model as that token.

import { Vocabulary } from "../vocabulary.js";
import { configured, type Host, partsOf, vocabularyOf } from "./host.js";

const BRACES = ["{", "}"];

const bracesByTokenizer = new WeakMap<object, Braces | undefined>();

export class Braces {
  private constructor(
    /** The tokenizer's vocabulary, with the braces at its end. */
    readonly vocabulary: Vocabulary,
    private readonly first: number,
    private readonly unknown: number,
  ) {}

  /** Returns undefined if the model needs none, or has no room for them. */
  static of(host: Host): Braces | undefined {
    if (!bracesByTokenizer.has(host.tokenizer)) bracesByTokenizer.set(host.tokenizer, Braces.#make(host));
    return bracesByTokenizer.get(host.tokenizer);
  }

  static #make(host: Host): Braces | undefined {
    const { model, tokenizer } = partsOf(host);
    const { unk_token_id: unknown, _tokenizerJSON: json } = tokenizer;
    const first = vocabularyOf(tokenizer).size;
    const isUnknown = (text: string) => tokenizer.encode(text, { add_special_tokens: false }).at(-1) === unknown;
    const hasRoom = Number(configured(model, "vocab_size")) >= first + BRACES.length;
    if (typeof unknown !== "number" || !hasRoom || !BRACES.every(isUnknown)) return undefined;
    const added = BRACES.map((content, index) => ({ id: first + index, content, special: false }));
    const vocabulary = Vocabulary.fromTokenizerJson({
      ...json,
      added_tokens: [...(json?.added_tokens ?? []), ...added],
    });
    return new Braces(vocabulary, first, unknown);
  }

  /** The tokenizer's `ids` for `text`, with each brace under its own id. */
  restored(ids: number[], text: string): number[] {
    const braces = [...text].filter((character) => BRACES.includes(character));
    if (ids.filter((id) => id === this.unknown).length !== braces.length) return ids;
    return ids.map((id) => (id === this.unknown ? this.first + BRACES.indexOf(braces.shift() as string) : id));
  }

  forModel(ids: number[]): number[] {
    return ids.map((id) => (id >= this.first ? this.unknown : id));
  }

  /** A copy of `row` that has logits for the braces. */
  extended(row: Float32Array): Float32Array {
    return row.slice().fill(row[this.unknown] as number, this.first, this.first + BRACES.length);
  }
}
