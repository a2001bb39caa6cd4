// Measures extractive answers on XQuAD (Artetxe, Ruder and Yogatama, 2020), as quotes and as free strings.
// Usage: quotes.js QUESTIONS.json.gz HALF MODEL. The model is an ONNX folder, or a GGUF file followed by the program
// `answers` of hosts/llama-cpp.

import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { pipeline } from "../../tests/js/node_modules/@huggingface/transformers/dist/transformers.node.mjs";
import { Session } from "../../tests/js/node_modules/logitwise/dist/transformers/index.js";
import { nativeAnswers } from "./native-answers.js";

const [file, half, model, program] = process.argv.slice(2);
const questions = JSON.parse(gunzipSync(readFileSync(file)))[half];

function jobOf({ context, question }, { describeSchema, isQuote }) {
  const answer = { type: "string", description: "The few words of the text that answer the question" };
  const properties = { answer: { ...answer, ...(isQuote && { "x-quote": true }) } };
  const json_schema = { type: "object", properties, required: ["answer"], additionalProperties: false };
  const request = { json_schema, max_new_tokens: 48, close_at_limit: true, ...(isQuote && { quote_source: context }) };
  return { messages: [{ role: "user", content: `${context}\n\nQuestion: ${question}` }], request, describeSchema };
}

/** Each answer's text, and the part of its source that its offsets name. */
async function answersTo(jobs) {
  if (program) {
    return nativeAnswers(program, model, jobs).map((answer, index) => {
      const {
        text,
        quotes: { "/answer": span },
      } = answer;
      return {
        text,
        quoted: span && Buffer.from(jobs[index].request.quote_source).toString("utf8", span.start, span.end),
      };
    });
  }
  const pipe = await pipeline("text2text-generation", model, { dtype: "fp32", local_files_only: true });
  const session = new Session(pipe, { chatTemplate: { chat_template: "{{ messages[-1].content }}</s>" } });
  const answers = [];
  for (const { messages, request, describeSchema } of jobs) {
    const {
      text,
      quotes: { "/answer": span },
    } = await session.generate(messages, request, { describeSchema }).result;
    answers.push({ text, quoted: span && request.quote_source.slice(span.start, span.end) });
  }
  return answers;
}

/** SQuAD's F1, over words without punctuation and articles. */
function f1(answer, expected) {
  const words = (text) =>
    text
      .toLowerCase()
      .replace(/[!-/:-@[-`{-~]/g, "")
      .split(/\s+/)
      .filter((word) => !/^(a|an|the|)$/.test(word));
  const [given, wanted] = [words(answer), words(expected)];
  const unmatched = [...wanted];
  const shared = given.filter((word) => unmatched.includes(word) && unmatched.splice(unmatched.indexOf(word), 1));
  return (2 * shared.length) / (given.length + wanted.length || 1);
}

console.log("| Schema in the prompt | String | F1 | Are in the text | Are at their offsets |\n|---|---|---|---|---|");
for (const describeSchema of [false, true]) {
  // Without the schema, the two jobs of a question have one prompt, which is so read once.
  const jobs = questions.flatMap((question) =>
    [false, true].map((isQuote) => jobOf(question, { describeSchema, isQuote })),
  );
  const answers = await answersTo(jobs);
  for (const isQuote of [false, true])
    report(
      answers.filter((_, index) => index % 2 === Number(isQuote)),
      describeSchema,
      isQuote,
    );
}

function report(answers, describeSchema, isQuote) {
  const own = answers.map(({ text, quoted }, index) => ({
    ...questions[index],
    given: JSON.parse(text).answer,
    quoted,
  }));
  const score = (100 * own.reduce((sum, { given, answer }) => sum + f1(given, answer), 0)) / own.length;
  const inText = own.filter(({ given, context }) => given && context.includes(given)).length;
  const atOffsets = isQuote ? own.filter(({ given, quoted }) => given === quoted).length : "";
  console.log(
    `| ${describeSchema ? "yes" : "no"} | ${isQuote ? "quote" : "free"} | ${score.toFixed(1)} | ${inText} | ${atOffsets} |`,
  );
}
