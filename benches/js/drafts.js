// Times a session's default drafts beside transformers.js's own greedy loop, on the model in the folder named.
// Neither begins a prompt with anything cached, and a time includes the prompt.

import { readFileSync } from "node:fs";
import { pipeline } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Session } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";

const pipe = await pipeline("text-generation", process.argv[2], { dtype: "fp32", local_files_only: true });
const PROMPTS = JSON.parse(readFileSync(new URL("../draft-prompts.json", import.meta.url), "utf8"));
const MOST_TOKENS = { editing: 80, extraction: 80, quoting: 80, chat: 40 };

/** The times at which the latest run's passes have ended. */
let passEnds = [];
const forward = pipe.model.forward.bind(pipe.model);
pipe.model.forward = (inputs) => forward(inputs).finally(() => passEnds.push(performance.now()));

/** Adds a run's times to `sum`, and returns its result. */
async function timed(sum, work) {
  passEnds = [];
  const start = performance.now();
  const result = await work();
  sum.prefill += passEnds[0] - start;
  sum.decoding += performance.now() - passEnds[0];
  sum.passes += passEnds.length;
  return result;
}

console.log("| Prompts | Times as fast | After the first token | Passes a token | Guesses that stood | Equal texts |");
console.log("|---|---|---|---|---|---|");
for (const [kind, prompts] of Object.entries(PROMPTS)) {
  const max_new_tokens = MOST_TOKENS[kind];
  const theirs = { prefill: 0, decoding: 0, passes: 0 };
  const runs = (kind === "chat" ? [0, 0.8] : [0]).map((temperature) => ({
    temperature,
    ...theirs,
    tokens: 0,
    drafted: 0,
    accepted: 0,
    equal: 0,
  }));
  for (const content of prompts) {
    const messages = [{ role: "user", content }];
    const [{ generated_text }] = await timed(theirs, () => pipe(messages, { max_new_tokens, do_sample: false }));
    for (const ours of runs) {
      const request = { max_new_tokens, ...(ours.temperature > 0 && { temperature: ours.temperature, seed: 1 }) };
      const { text, usage } = await timed(ours, () => new Session(pipe).generate(messages, request).result);
      ours.tokens += usage.outputTokens;
      ours.drafted += usage.draftedTokens;
      ours.accepted += usage.acceptedTokens;
      ours.equal += Number(text === generated_text.at(-1).content);
    }
  }
  for (const ours of runs) {
    // Where the texts differ in length, the stock loop's time is scaled to the session's tokens.
    const decoding = (theirs.decoding * (ours.tokens - prompts.length)) / (theirs.passes - prompts.length);
    const figures = [
      (theirs.prefill + decoding) / (ours.prefill + ours.decoding),
      decoding / ours.decoding,
      ours.passes / ours.tokens,
    ];
    const cells = [
      `${kind}, temperature ${ours.temperature}`,
      ...figures.map((figure) => figure.toFixed(2)),
      `${ours.accepted} of ${ours.drafted}`,
      ours.equal,
    ];
    console.log(`| ${cells.join(" | ")} |`);
  }
}
