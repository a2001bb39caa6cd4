// A real transformers.js tokenizer whose vocabulary is the tiny one's, with a chat template and its markers.

import { PreTrainedTokenizer } from "@huggingface/transformers";
import { TOKENIZER, TOKENS } from "./tiny-tokenizer.js";

export function tokenizerWith(markers, config, changes = {}) {
  const added = markers
    .filter((content) => !TOKENS.includes(content))
    // As in Qwen's vocabulary, the markers of thoughts are ordinary tokens.
    .map((content, at) => ({ id: TOKENS.length + at, content, special: !content.includes("think") }));
  const json = { ...structuredClone(TOKENIZER), added_tokens: [...TOKENIZER.added_tokens, ...added], ...changes };
  return new PreTrainedTokenizer(json, config);
}
