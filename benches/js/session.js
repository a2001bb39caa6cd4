// Counts and times a session's passes on the model in the folder named, beside stock transformers.js.

import { readFileSync } from "node:fs";
import {
  DynamicCache,
  pipeline,
} from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Session } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";

const pipe = await pipeline("text-generation", process.argv[2], { dtype: "fp32", local_files_only: true });
const ask = (/** @type {string} */ content) => [{ role: "user", content }];
const REPEATS = 3;

let fed = 0;
const forward = pipe.model.forward.bind(pipe.model);
pipe.model.forward = (inputs) => {
  fed += inputs.input_ids.dims[1];
  return forward(inputs);
};

/** Runs each of `works` in turn, several times, and gives its last result with its least time. */
async function timed(...works) {
  const results = works.map(() => ({ seconds: Number.POSITIVE_INFINITY }));
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    for (const [index, work] of works.entries()) {
      const [start, fedBefore] = [performance.now(), fed];
      const result = await work();
      const seconds = Math.min(results[index].seconds, (performance.now() - start) / 1000);
      results[index] = { ...result, fed: fed - fedBefore, seconds };
    }
  }
  return results;
}

async function chat(answer) {
  const messages = [];
  for (const content of [
    "Name a fruit.",
    "Where does it grow?",
    "How is it eaten?",
    "Is it healthy?",
    "Name another.",
  ]) {
    messages.push({ role: "user", content });
    messages.push({ role: "assistant", content: await answer([...messages]) });
  }
  return { text: JSON.stringify(messages) };
}

const answerer = (session) => async (messages) =>
  (await (session ?? new Session(pipe)).generate(messages, { max_new_tokens: 40 }).result).text;
const stockAnswerer = (past_key_values) => async (messages) =>
  (await pipe(messages, { max_new_tokens: 40, do_sample: false, past_key_values }))[0].generated_text.at(-1).content;
const [ours, stock, fresh] = await timed(
  () => chat(answerer(new Session(pipe))),
  () => chat(stockAnswerer(new DynamicCache())),
  () => chat(answerer()),
);
console.log("| Five turns | Tokens fed | Time over stock's | Text |\n|---|---|---|---|");
for (const [name, run] of Object.entries({ Session: ours, "Stock, with its cache": stock, "No cache": fresh })) {
  const same = run.text === fresh.text ? "a fresh run's" : "differs";
  console.log(`| ${name} | ${run.fed} | ${(run.seconds / stock.seconds).toFixed(2)} | ${same} |`);
}

const EVERYDAY = JSON.parse(readFileSync(new URL("../everyday-schemas.json", import.meta.url), "utf8"));
const [FLAGS] = EVERYDAY;
const extract = (cases, fastForward) => async () => {
  const [session, sum] = [new Session(pipe), { tokens: 0, passes: 0 }];
  for (const { text, schema } of cases) {
    const { usage } = await session.generate(
      ask(`Answer in JSON. ${text}`),
      { json_schema: schema },
      { fastForward, draft: false },
    ).result;
    sum.tokens += usage.outputTokens;
    sum.passes += usage.forwardPasses;
  }
  return sum;
};
console.log("\n| Job | Passes a token | Time over that without it |\n|---|---|---|");
for (const [name, ...works] of [
  ["Forced text: enums and booleans", extract([FLAGS], true), extract([FLAGS], false)],
  ["Forced text: ten everyday schemas", extract(EVERYDAY, true), extract(EVERYDAY, false)],
]) {
  const [quick, slow] = await timed(...works);
  const share = `${(quick.passes / quick.tokens).toFixed(2)} (${quick.passes} for ${quick.tokens})`;
  console.log(`| ${name} | ${share} | ${(quick.seconds / slow.seconds).toFixed(2)} |`);
}
