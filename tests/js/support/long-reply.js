// `node --expose-gc long-reply.js MODEL LENGTH...`: the memory and the time of replies whose steps nobody reads.
// A stand-in takes the place of the model's graph, so that only the session's own work is measured.

import { basename, dirname } from "node:path";
import { Tensor } from "@huggingface/transformers";
import { Session } from "logitwise/transformers";
import { pipe, setUp } from "../pages/host.js";

const [folder, ...lengths] = process.argv.slice(2);
await setUp(dirname(folder), basename(folder));
const { model, tokenizer } = pipe;
const width = model.config.vocab_size;
model.config.max_position_embeddings = 1e6;
model.forward = async () => ({ logits: new Tensor("float32", new Float32Array(width), [1, 1, width]) });
const allowed_token_ids = tokenizer.encode(" story day sea", { add_special_tokens: false });

function heap() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const figures = [];
for (const length of [100, ...lengths.map(Number)]) {
  const [before, start] = [heap(), performance.now()];
  const run = new Session(pipe).generate("One day", { allowed_token_ids, temperature: 1, max_new_tokens: length });
  const { tokens } = await run.result;
  const microsecondsAStep = Math.round((1000 * (performance.now() - start)) / length);
  figures.push({ tokens: tokens.length, bytes: heap() - before, microsecondsAStep });
  // The steps must still be there when the memory is measured.
  for await (const _ of run) break;
}
console.log(JSON.stringify(figures.slice(1)));
