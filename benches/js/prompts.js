// Times a session's start on a chat of 200 messages, beside a start on the ids that transformers.js renders.
// Usage: node prompts.js MODEL_FOLDER [TEMPLATE_FILE...]

import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { pipeline } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Session } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";

const [folder, ...files] = process.argv.slice(2);
const pipe = await pipeline("text-generation", folder, { dtype: "fp32" });
const session = new Session(pipe);
const messages = Array.from({ length: 200 }, (_, at) => ({
  role: at === 0 ? "system" : ["assistant", "user"][at % 2],
  content: `Message ${at}.`,
}));

/** The least time of 20 runs, in ms. No token is asked for, so the model does not run. @param {() => unknown} prompt */
async function least(prompt) {
  let best = Number.POSITIVE_INFINITY;
  for (let run = 0; run < 20; run++) {
    const start = performance.now();
    await session.generate(prompt(), { max_new_tokens: 0 }).result;
    best = Math.min(best, performance.now() - start);
  }
  return best;
}

console.log("| Template | logitwise | transformers.js | Ratio |\n|---|---|---|---|");
for (const file of [undefined, ...files]) {
  if (file) pipe.tokenizer.chat_template = readFileSync(file, "utf8");
  const options = { add_generation_prompt: true, return_tensor: false, return_dict: false };
  const ours = await least(() => messages);
  const theirs = await least(() => pipe.tokenizer.apply_chat_template(messages, options));
  console.log(
    `| ${basename(file ?? folder)} | ${ours.toFixed(1)} | ${theirs.toFixed(1)} | ${(ours / theirs).toFixed(2)} |`,
  );
}
