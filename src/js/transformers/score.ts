// Computes a model's log-probability of given continuations of a prompt.

import { list, type TokenIds, tokenIds } from "../arguments.js";
import { invalid } from "../errors.js";
import { Sampler } from "../sampler.js";
import type { Cache } from "./cache.js";
import type { Tokenizer } from "./host.js";

export interface Score {
  /** The sum over the tokens, as the model gives them: no setting or penalty applies. */
  logprob: number;
  tokens: number[];
}

/** Tokenizes each continuation after the prompt's text, or by itself if its tokens would merge with the prompt's. */
export function continuationIds(
  tokenizer: Tokenizer,
  text: string,
  given: ReadonlyArray<string | TokenIds>,
): number[][] {
  const tokenize = (text: string) => tokenizer.encode(text, { add_special_tokens: false });
  const before = tokenize(text);
  const after = (continuation: string) => {
    const whole = tokenize(text + continuation);
    return before.every((id, at) => id === whole[at]) ? whole.slice(before.length) : tokenize(continuation);
  };
  return Array.from(list("continuations", given, "texts or lists of ids"), (one, index) => {
    const name = `continuations[${index}]`;
    const ids = typeof one === "string" ? after(one) : [...tokenIds(name, one, false)];
    if (ids.length === 0) throw invalid(name, "at least one token long", one, "out_of_range");
    return ids;
  });
}

export async function scored(cache: Cache, prompt: number[], tokens: number[]): Promise<Score> {
  const first = await cache.startAt(prompt, false);
  const sampler = new Sampler({ logprobs: 0 }, { vocabSize: first.vocabSize, dtype: first.dtype });
  try {
    // `setPrompt` checks the ids here, because the model must never be fed one outside its vocabulary.
    sampler.setPrompt(tokens);
    let logprob = sampler.accept(tokens[0] as number, await first.read()).logprob as number;
    const count = tokens.length - 1;
    const all = count > 0 ? await cache.read([...prompt, ...tokens.slice(0, -1)], count, false) : first;
    const hasEachRow = all.count >= count;
    for (let at = 1; at <= count; at++) {
      const rows = hasEachRow ? all : await cache.read([...prompt, ...tokens.slice(0, at)], 1, false);
      const row = await rows.read(hasEachRow ? at - count - 1 : -1);
      logprob += sampler.accept(tokens[at] as number, row).logprob as number;
    }
    return { logprob, tokens };
  } finally {
    sampler.free();
  }
}
