// Draws random JSON under a schema, and has an independent validator judge it.

import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { init, Sampler, Vocabulary } from "logitwise";
import { Grammars } from "logitwise/grammar";

await init();
export const EOS = 256;
const bytes = Array.from({ length: 256 }, (_, byte) => Uint8Array.of(byte));
const grammars = await Grammars.load(Vocabulary.fromTokens([...bytes, "</s>"], { special: [EOS] }));
export const constrained = (json_schema, request = {}) =>
  new Sampler({ json_schema, eos_token_id: EOS, ...request }, { vocabSize: 257, grammars });

/** A nudge towards closing things keeps the texts short. */
const ROW = Float32Array.from({ length: 257 }, (_, id) =>
  id === EOS || '"]},@.z'.includes(String.fromCharCode(id)) ? 3 : id < 127 ? 0 : -3,
);

/** The texts of those of `runs` random runs that end. */
export function randomTexts(schema, runs) {
  return Array.from({ length: runs }, (_, seed) => {
    const sampler = constrained(schema, { seed, max_new_tokens: 600 });
    while (sampler.finishReason === null) sampler.sample(ROW);
    return sampler.finishReason === "stop" ? [sampler.text] : [];
  }).flat();
}

/** The names of the schemas that are refused, with the reasons. Throws at the first invalid text. */
export function refusedOf(schemas, runs = 10) {
  const refused = {};
  for (const [name, schema] of Object.entries(schemas)) {
    try {
      constrained(schema).free();
    } catch (error) {
      refused[name] = error.message;
      continue;
    }
    const options = { strict: false, logger: false, multipleOfPrecision: 6 };
    const isValid = addFormats(new Ajv2020(options)).compile(schema);
    const texts = randomTexts(schema, runs);
    if (texts.length === 0) throw new Error(`${name}: no text ended`);
    for (const text of texts) if (!isValid(JSON.parse(text))) throw new Error(`${name}: ${text} is invalid`);
  }
  return refused;
}
