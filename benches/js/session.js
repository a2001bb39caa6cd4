// Counts and times a session's passes on the model in the folder named, beside stock transformers.js.

import {
  DynamicCache,
  pipeline,
} from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Session } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";
import { z } from "../../tests/js/node_modules/zod/index.js";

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

const word = z.string().max(30);
const FLAGS = [
  "Classify this review: 'The battery died after two days, and support never answered.'",
  { sentiment: z.enum(["positive", "negative", "neutral"]), mentions_support: z.boolean(), is_urgent: z.boolean() },
];
const EVERYDAY = [
  FLAGS,
  ["Ada Lovelace, 36, lives in London.", { name: word, age: z.int().min(0).max(120), city: word }],
  ["Book a table for four at 19:30 on 2026-03-14.", { date: z.iso.date(), party_size: z.int().min(1).max(20) }],
  [
    "A blue mug costs 12.50 euros.",
    { product: word, price: z.number().min(0).max(999), currency: z.enum(["EUR", "USD"]) },
  ],
  ["What is the weather in Paris, in Celsius?", { location: word, unit: z.enum(["celsius", "fahrenheit"]) }],
  ["Pancakes need flour, milk and eggs.", { dish: word, ingredients: z.array(word).min(1).max(4) }],
  [
    "Bug: the app crashes on login. It blocks everyone.",
    { title: word, priority: z.enum(["low", "medium", "high"]), is_bug: z.boolean() },
  ],
  [
    "Dune was written by Frank Herbert in 1965.",
    { title: word, author: z.object({ first_name: word, last_name: word }), year: z.int().min(0).max(2100) },
  ],
  [
    "Remind me to call Bob, and to buy milk.",
    {
      tasks: z
        .array(z.object({ description: word, is_done: z.boolean() }))
        .min(1)
        .max(2),
    },
  ],
  [
    "Translate 'good morning' into German.",
    { source_language: z.enum(["English", "German", "French"]), translation: word },
  ],
];
const extract = (cases, fastForward) => async () => {
  const [session, sum] = [new Session(pipe), { tokens: 0, passes: 0 }];
  for (const [text, shape] of cases) {
    const options = { schema: z.object(shape), fastForward };
    const { usage } = await session.generate(ask(`Answer in JSON. ${text}`), {}, options).result;
    sum.tokens += usage.outputTokens;
    sum.passes += usage.forwardPasses;
  }
  return sum;
};
const PASSAGE =
  "The lighthouse keeper climbed the stairs each evening, trimmed the wick, and wrote the weather in his log.";
const copy = (draft) => async () => {
  const prompt = ask(`Repeat this sentence exactly, twice: ${PASSAGE}`);
  const { usage, text } = await new Session(pipe).generate(prompt, { max_new_tokens: 44 }, { draft }).result;
  return { tokens: usage.outputTokens, passes: usage.forwardPasses, text };
};
console.log("\n| Job | Passes a token | Time over that without it |\n|---|---|---|");
for (const [name, ...works] of [
  ["Forced text: enums and booleans", extract([FLAGS], true), extract([FLAGS], false)],
  ["Forced text: ten everyday schemas", extract(EVERYDAY, true), extract(EVERYDAY, false)],
  ["`draft: 6`, repeating the prompt", copy(6), copy(0)],
]) {
  const [quick, slow] = await timed(...works);
  if (quick.text !== slow.text) throw new Error("drafts have changed the text");
  const share = `${(quick.passes / quick.tokens).toFixed(2)} (${quick.passes} for ${quick.tokens})`;
  console.log(`| ${name} | ${share} | ${(quick.seconds / slow.seconds).toFixed(2)} |`);
}
