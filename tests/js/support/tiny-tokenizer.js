// A byte-level BPE tokenizer with a few merges, so that one text has several spellings.

const SPECIAL = ["<pad>", "</s>"];
const WORDS = 'One The user bot Tell Ġday Ġsea Ġthe Ġme Ġa Ġstory Ġis true false null name Ġ" ": ",'.split(" ");

/** GPT-2's characters for the 256 bytes, the printable ones first. */
function byteCharacters() {
  const isPrintable = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  const printable = Array.from({ length: 256 }, (_, byte) => byte).filter(isPrintable);
  const others = Array.from({ length: 256 - printable.length }, (_, at) => 256 + at);
  return [...printable, ...others].map((code) => String.fromCharCode(code));
}

const merges = new Map(
  WORDS.flatMap((word) => [...word].slice(1).map((last, at) => [word.slice(0, at + 2), [word.slice(0, at + 1), last]])),
);

export const TOKENS = [...SPECIAL, ...byteCharacters(), ...merges.keys()];

const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true };

export const TOKENIZER = {
  added_tokens: SPECIAL.map((content, id) => ({ id, content, special: true })),
  normalizer: null,
  pre_tokenizer: byteLevel,
  post_processor: null,
  decoder: byteLevel,
  model: {
    type: "BPE",
    vocab: Object.fromEntries(TOKENS.map((token, id) => [token, id])),
    merges: [...merges.values()],
  },
};
