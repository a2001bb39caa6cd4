// A decoding loop on plain onnxruntime-web, for a decoder with the usual names of inputs and outputs.

import { init, Sampler } from "logitwise";

/**
 * @param {typeof import("onnxruntime-web")} ort
 * @param {import("onnxruntime-web").InferenceSession} session
 * @param {{ prompt: number[], params: object, cacheShape: number[] }} request `cacheShape` is `[1, heads, 0, headSize]`.
 */
export async function* decode(ort, session, { prompt, params, cacheShape }) {
  await init();
  const int64 = (/** @type {number[]} */ values) =>
    new ort.Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
  const cacheNames = session.inputNames.filter((name) => name.startsWith("past_key_values"));
  const cache = Object.fromEntries(cacheNames.map((name) => [name, new ort.Tensor("float32", [], cacheShape)]));
  let [fresh, seen] = [prompt, 0];
  let sampler;
  try {
    do {
      const positions = session.inputNames.includes("position_ids")
        ? { position_ids: int64(fresh.map((_, at) => seen + at)) }
        : {};
      seen += fresh.length;
      const outputs = await session.run({
        input_ids: int64(fresh),
        attention_mask: int64(Array(seen).fill(1)),
        ...positions,
        ...cache,
      });
      for (const name of cacheNames) cache[name] = outputs[name.replace("past_key_values", "present")];

      const vocabSize = outputs.logits.dims.at(-1);
      sampler ??= new Sampler(params, { vocabSize, prompt });
      // A prefill has a row for each position; only the last is sampled.
      const step = sampler.sample(outputs.logits.data.subarray(-vocabSize));
      yield step;
      fresh = [step.token];
    } while (sampler.finishReason === null);
  } finally {
    sampler?.free();
  }
}
