// Lets a tiny model read a prompt with markers that its embeddings lack.

import { Tensor } from "@huggingface/transformers";

/** `model` with `width` logits, of which the EOS is the best. `fed` counts its tokens. */
export function scripted(model, width) {
  const fed = [];
  const config = { ...model.config, max_position_embeddings: 100_000 };
  const sessions = Object.fromEntries(
    Object.entries(model.sessions).map(([name, session]) => {
      const outputMetadata = session.outputMetadata.filter((output) => output.name !== "logits");
      return [
        name,
        new Proxy(session, { get: (_, key) => (key === "outputMetadata" ? outputMetadata : session[key]) }),
      ];
    }),
  );
  const forward = async (inputs) => {
    const { data, dims } = inputs.input_ids;
    fed.push(data.length);
    const outputs = await model.forward({
      ...inputs,
      input_ids: new Tensor(
        "int64",
        data.map((id) => id % 200n),
        dims,
      ),
    });
    const logits = new Float32Array(width);
    logits[1] = 50;
    return { ...outputs, logits: new Tensor("float32", logits, [1, 1, width]) };
  };
  const own = { forward, config, sessions, generation_config: { eos_token_id: 1 } };
  return { fed, model: new Proxy(model, { get: (_, key) => own[key] ?? model[key] }) };
}
