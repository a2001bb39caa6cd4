// The transformers.js adapter, in Node or in a page, on any model. Each export is one test.

import { InterruptableStoppingCriteria, Tensor } from "@huggingface/transformers";
import { BeamSearch } from "logitwise";
import { Grammars } from "logitwise/grammar";
import { generate, logitsProcessor, vocabularyOf } from "logitwise/transformers";
import { differ, equal, failure } from "./check.js";
import { CHAT, pipe, run, watching } from "./host.js";

const chatInputs = () => pipe.tokenizer.apply_chat_template(CHAT, { add_generation_prompt: true, return_dict: true });

async function stock(options) {
  const inputs = chatInputs();
  return (await pipe.model.generate({ ...inputs, ...options })).tolist()[0].slice(inputs.input_ids.dims[1]);
}

export async function greedyEqualsStock() {
  const expected = await stock({ max_new_tokens: 12, do_sample: false });
  equal((await run({})).tokens, expected);
  equal(await stock({ ...logitsProcessor(pipe, { max_new_tokens: 12 }) }), expected);
}

export async function eachSettingActs() {
  const greedy = await run({});
  const hot = { temperature: 3, seed: 1 };
  differ((await run(hot)).tokens, greedy.tokens, "temperature");
  equal((await run({ ...hot, top_p: 0.001 })).tokens, greedy.tokens, "top_p");
  differ((await run({ logit_bias: { [greedy.tokens[0]]: false } })).tokens[0], greedy.tokens[0], "logit_bias");

  const drawn = { logit_bias: { 40: 200, 41: 199 }, repetition_penalty: 1, ...hot, temperature: 30, top_k: 2 };
  const [plain, penalised] = [
    await run({ ...drawn, logprobs: 2, logprobs_mode: "processed" }),
    await run({ ...drawn, presence_penalty: 2, logprobs: 2, logprobs_mode: "processed" }),
  ];
  const odds = ({ steps: [first, second] }) =>
    second.topLogprobs.reduce((sum, { token, logprob }) => sum + (token === first.token ? logprob : -logprob), 0);
  equal(((odds(plain) - odds(penalised)) * 30).toFixed(2), "2.00", "presence_penalty");

  const stop = greedy.text.slice(5, 9);
  const stopped = await run({ stop });
  equal(
    [stopped.text, stopped.steps.at(-1).stopReason],
    [greedy.text.slice(0, greedy.text.indexOf(stop)), stop],
    "stop",
  );
}

export async function concurrentSeededGenerationsEachRepeat() {
  const requests = [1, 2].map((seed) => ({ temperature: 1.5, seed }));
  const alone = [(await run(requests[0])).tokens, (await run(requests[1])).tokens];
  differ(...alone);
  equal(
    (await Promise.all(requests.map((request) => run(request)))).map(({ tokens }) => tokens),
    alone,
  );
  equal(await stock({ ...logitsProcessor(pipe, { ...requests[0], max_new_tokens: 12 }) }), alone[0]);
  const two = (await run({ ...requests[0], n: 2 })).steps;
  equal(
    two.filter((step) => step.choiceIndex === 0).map((step) => step.token),
    alone[0],
  );
  differ(
    two.filter((step) => step.choiceIndex === 1).map((step) => step.token),
    alone[0],
  );
}

export async function eachRowOfABatchStopsByItself() {
  const prompts = ["One day", "The sea"];
  const [first] = (await run({}, { prompt: prompts[0] })).tokens.slice(2);
  const params = { max_new_tokens: 8, stop_token_ids: [first] };
  const alone = [await run(params, { prompt: prompts[0] }), await run(params, { prompt: prompts[1] })];
  differ(alone[0].tokens.length, alone[1].tokens.length);
  const processor = logitsProcessor(pipe, params);
  for (let call = 0; call < 2; call++) {
    const answers = await pipe(prompts, { ...processor, return_full_text: false });
    equal(
      processor.rows.map((row) => row.steps.map((step) => step.token)),
      alone.map(({ tokens }) => tokens),
    );
    equal(
      answers.map(([answer]) => answer.generated_text),
      alone.map(({ tokens }) => pipe.tokenizer.decode(tokens, { skip_special_tokens: true })),
    );
  }
  equal(await failure(() => pipe(prompts[0], { logits_processor: [processor] })), "conflict");
}

export async function aStopButtonWorksOnEitherSideOfTheSpread() {
  const { tokens, text } = await run({});
  for (const place of [(ours, theirs) => ({ ...ours, ...theirs }), (ours, theirs) => ({ ...theirs, ...ours })]) {
    const length = async (params, stopAfter) => {
      const button = new InterruptableStoppingCriteria();
      const press = (_, { output }) => void (output.length + 1 === stopAfter && button.interrupt());
      const processor = logitsProcessor(pipe, params, { processors: [press] });
      return (await stock(place(processor, { stopping_criteria: button }))).length;
    };
    equal(await length({ max_new_tokens: 5 }), 5, "the length");
    equal(await length({ eos_token_id: tokens[2] }), 3, "EOS");
    equal(await length({ stop: text.slice(5, 9) }), (await run({ stop: text.slice(5, 9) })).tokens.length, "a stop");
    equal(await length({ max_new_tokens: 5 }, 2), 2, "the button");
    equal(await length({ max_new_tokens: 5, eos_token_id: tokens[0], ignore_eos: true }), 5, "an ignored EOS");
  }
}

export async function theLastMessageCanBeContinued() {
  const begun = [...CHAT, { role: "assistant", content: "One day" }];
  const whole = pipe.tokenizer.apply_chat_template(begun, { tokenize: false });
  const { tokens } = await run(
    { token_healing: true },
    { prompt: whole.slice(0, whole.lastIndexOf("One day") + "One day".length) },
  );
  differ((await run({}, { prompt: begun })).tokens, tokens);
  equal((await run({ continue_final_message: true }, { prompt: begun })).tokens, tokens);
  equal((await run({}, { prompt: begun, chatTemplate: { continue_final_message: true } })).tokens, tokens);
}

export async function oneStoredSeedReplaysAllChoices() {
  const request = { n: 2, temperature: 2, max_new_tokens: 4 };
  const { steps, tokens } = await run(request);
  const seeds = new Set(JSON.parse(JSON.stringify(steps)).map((step) => step.seed));
  equal([seeds.size, typeof steps[0].seed], [1, "string"]);
  equal((await run({ ...request, seed: [...seeds][0] })).tokens, tokens);
}

export async function aPromptPastMaxLengthIsRefused() {
  equal(await failure(() => run({ max_new_tokens: null, max_length: 2 })), "limit_exceeded");
}

export async function anAbortDeliversTheTextThatWasHeld() {
  const { text, steps } = await run({});
  for (const [stop, count] of [
    [`${text}, and so on`, 4],
    [null, 3],
  ]) {
    const [controller, texts] = [new AbortController(), []];
    const aborted = async () => {
      for await (const step of generate(pipe, CHAT, { stop }, { signal: controller.signal })) {
        if (texts.push(step.text) === 3) controller.abort();
      }
    };
    equal(await failure(aborted), "AbortError");
    const expected = steps.slice(0, count).map((step) => step.text);
    equal([texts.length, texts.join("")], [count, expected.join("")]);
  }
}

export async function beamsKeepTheirCachesStraight() {
  const params = { num_beams: 3, n: 2, max_new_tokens: 5 };
  const prompt = pipe.tokenizer.encode("One day");
  // The same search with no cache at all.
  const lastRow = async (output) => {
    const tensor = (values) => new Tensor("int64", values.map(BigInt), [1, values.length]);
    const ids = [...prompt, ...output];
    const { logits } = await pipe.model.forward({ input_ids: tensor(ids), attention_mask: tensor(ids.map(() => 1)) });
    return [...logits.data.subarray(-logits.dims.at(-1))];
  };
  const beams = new BeamSearch(params, {
    vocabSize: (await lastRow([])).length,
    prompt,
    defaults: pipe.model.generation_config,
  });
  while (!beams.done) {
    const rows = [];
    for (const output of beams.running) rows.push(await lastRow(output));
    beams.step(new Float32Array(rows.flat()));
  }
  const { steps } = await run(params, { prompt: "One day" });
  equal(
    [0, 1].map((rank) => steps.filter((step) => step.choiceIndex === rank).map((step) => step.token)),
    beams.results().map(({ tokens }) => tokens),
  );
}

export async function aGrammarConstrainsTheAnswer() {
  const grammars = await Grammars.load(vocabularyOf(pipe.tokenizer));
  const { text, steps } = await run({ regex: "[0-9]{3}-(yes|no)", temperature: 1 }, { grammars });
  equal([/^\d{3}-(yes|no)$/.test(text), steps.at(-1).finishReason], [true, "stop"], text);
  equal((await run({ regex: "a" })).text, "a");
}

export async function everyExitDisposesEveryTensor() {
  const tensors = [];
  const host = watching(pipe, (outputs) => tensors.push(...Object.values(outputs)));
  for await (const _ of generate(host, CHAT, {})) break;
  equal(tensors.filter((tensor) => tensor.location !== "none").length, 0, "break");

  const controller = new AbortController();
  const aborting = () => void setTimeout(() => controller.abort());
  equal(
    await failure(() =>
      run({ max_new_tokens: 400, ignore_eos: true }, { host, signal: controller.signal, processors: [aborting] }),
    ),
    "AbortError",
  );
  const failing = (logits, { output }) => output.length === 2 && logits.fill(Number.NaN);
  equal(await failure(() => run({}, { host, processors: [failing] })), "invalid_logit");
  await run({ num_beams: 2, max_new_tokens: 3 }, { host });
  equal([tensors.length > 0, tensors.filter((tensor) => tensor.location !== "none").length], [true, 0]);
  equal(await failure(() => run({ top_p: 2 })), "out_of_range");
}
