// Measures decisions on 20 intents of BANKING77 (Casanueva, Temčinas, Gerz, Henderson and Vulić, 2020). It calibrates
// on the half `tune`, and reports on the other. Usage: decisions.js BANKING20.json.gz MODEL. The model is the ONNX
// folder of an encoder-decoder model, or a GGUF file followed by the program `answers` of hosts/llama-cpp.

import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { pipeline } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Session } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";
import { nativeAnswers } from "./native-answers.js";

const [file, model, program] = process.argv.slice(2);
const { options, tune, report } = JSON.parse(gunzipSync(readFileSync(file)));
const question = { type: "choice", question: "What is the customer asking about?", options };
const session =
  !program && new Session(await pipeline("text2text-generation", model, { dtype: "fp32", local_files_only: true }));

async function run(jobs) {
  if (program) return nativeAnswers(program, model, jobs);
  const results = [];
  for (const { question, text, examples } of jobs) {
    results.push(
      examples
        ? await session.calibrate(question, examples)
        : (await session.decide(text, { question })).answers.question,
    );
  }
  return results;
}

/** Prints the accuracy, and the expected calibration error over ten bins of equal width. */
function print(name, rows) {
  const gaps = Array(10).fill(0);
  let right = 0;
  for (const [index, row] of rows.entries()) {
    const confidence = Math.max(...row);
    const isRight = Number(row.indexOf(confidence) === report[index].label);
    gaps[Math.min(9, Math.floor(10 * confidence))] += isRight - confidence;
    right += isRight;
  }
  const error = gaps.reduce((sum, gap) => sum + Math.abs(gap), 0) / rows.length;
  console.log(`| ${name} | ${((100 * right) / rows.length).toFixed(1)} | ${error.toFixed(3)} |`);
}

const [{ calibration }] = await run([{ question, examples: tune.map(({ text, label }) => ({ text, value: label })) }]);
const answers = await run(report.map(({ text }) => ({ question: { ...question, calibration }, text })));
console.log("| Question | Accuracy | Calibration error |\n|---|---|---|");
print(
  "Calibrated",
  answers.map((answer) => answer.probabilities),
);

// A calibration is a temperature and biases, so taking it off gives the default answers without another run.
const DEFAULT_TEMPERATURE = 2;
const plain = answers.map(({ probabilities }) => {
  const evidence = probabilities.map(
    (chance, at) => (Math.log(chance) - calibration.biases[options[at]]) * calibration.temperature,
  );
  const weights = evidence.map((value) => Math.exp((value - Math.max(...evidence)) / DEFAULT_TEMPERATURE));
  return weights.map((weight) => weight / weights.reduce((sum, other) => sum + other));
});
print("As it is", plain);

const some = report.slice(0, 20);
const reversed = await run(
  some.map(({ text }) => ({ question: { ...question, options: options.toReversed() }, text })),
);
const changed = reversed.filter(({ value }, at) => value !== options[plain[at].indexOf(Math.max(...plain[at]))]);
console.log(`\nWith the options reversed, ${changed.length} of ${some.length} answers change.`);
