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

/** Random texts under `close_at_limit`, at the least limit that it states and at larger ones. */
export function closedTexts(schema, margins = [0, 1, 4, 15, 60, 200]) {
  let least = 0;
  try {
    constrained(schema, { close_at_limit: true, max_new_tokens: 0 });
  } catch (error) {
    if (error.code !== "out_of_range") throw error;
    least = error.errors[0].min;
  }
  return margins.map((margin, seed) => {
    const sampler = constrained(schema, { seed, close_at_limit: true, max_new_tokens: least + margin });
    const row = ROW.map((logit) => (seed % 2 ? logit : 0));
    while (sampler.finishReason === null) sampler.sample(row);
    const { text } = sampler;
    sampler.free();
    return text;
  });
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
    for (const text of [...texts, ...closedTexts(schema)])
      if (!isValid(JSON.parse(text))) throw new Error(`${name}: ${text} is invalid`);
  }
  return refused;
}
