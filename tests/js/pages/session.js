// `Session`, in Node or in a page, on any model. Each export is one test.

import { Tensor } from "@huggingface/transformers";
import { Session } from "logitwise/transformers";
import { atMost, differ, equal, failure } from "./check.js";
import { CHAT, pipe, run, watching } from "./host.js";
import { randomTurns } from "./turns.js";

const SHORT = { max_new_tokens: 8 };
const NO_DRAFTS = { draft: false };
const MOOD = {
  type: "object",
  properties: { overall_mood: { enum: ["cheerful", "gloomy"] }, is_question: { type: "boolean" } },
  required: ["overall_mood", "is_question"],
};

/** A Standard Schema, written out by hand. */
const standard = (json, validate = (value) => ({ value })) => ({
  "~standard": { version: 1, vendor: "tests", validate, jsonSchema: { input: () => json } },
});

/** A session, with the tokens that each of its passes has fed and every tensor that they have made. */
function watched() {
  const [fed, tensors] = [[], []];
  const host = watching(pipe, (outputs, inputs) => {
    fed.push(inputs.input_ids.dims[1]);
    tensors.push(...Object.values(outputs));
  });
  return { session: new Session(host), fed, live: () => tensors.filter(({ location }) => location !== "none").length };
}

export async function aTurnFeedsOnlyWhatIsNew() {
  const { session, fed } = watched();
  const first = await session.generate("One day", SHORT).result;
  const prompt = [...pipe.tokenizer.encode("One day"), ...first.tokens, ...pipe.tokenizer.encode(" the sea")];
  fed.length = 0;
  const { tokens, usage } = await session.generate(prompt, SHORT, NO_DRAFTS).result;
  equal(tokens, (await run(SHORT, { prompt })).tokens);
  // The last token of a reply has not been fed yet.
  const unread = pipe.tokenizer.encode(" the sea").length + 1;
  equal(fed, [unread, ...Array(7).fill(1)]);
  equal(usage, {
    promptTokens: prompt.length,
    cachedTokens: prompt.length - unread,
    outputTokens: 8,
    forwardPasses: 8,
    draftedTokens: 0,
    acceptedTokens: 0,
    droppedMessages: 0,
  });

  const again = await session.generate(prompt, { ...SHORT, temperature: 2, n: 2, seed: 1 }, NO_DRAFTS).result;
  equal([again.usage.cachedTokens, again.usage.forwardPasses], [prompt.length, again.usage.outputTokens - 2]);
  differ(again.choices[0].tokens, again.choices[1].tokens);
  equal(JSON.parse(JSON.stringify(again)).seed, "1");
}

export const randomTurnsEqualFreshRuns = () => randomTurns(pipe, 40);

export async function forcedTextTakesOnePass() {
  const [session, schema] = [new Session(pipe), standard(MOOD, (value) => ({ value: { ...value, isChecked: true } }))];
  const [generation, partials] = [session.generate(CHAT, {}, { schema }), []];
  for await (const { partial } of generation) partials.push(partial);
  const { object, text, tokens, usage, finishReason } = await generation.result;
  equal([Object.keys(object), finishReason], [["overall_mood", "is_question", "isChecked"], "stop"]);
  equal(text, `{"overall_mood": "${object.overall_mood}", "is_question": ${object.is_question}}`);
  equal([partials[0], partials.at(-1)], [{}, JSON.parse(text)]);
  equal(
    partials.some((partial) => partial.overall_mood && !("is_question" in partial)),
    true,
  );
  equal(tokens.slice(0, 3), pipe.tokenizer.encode(text, { add_special_tokens: false }).slice(0, 3));
  atMost(usage.forwardPasses, 5, "passes");

  const slow = await session.generate(CHAT, {}, { ...NO_DRAFTS, schema, fastForward: false }).result;
  atMost(slow.tokens.length - 1, slow.usage.forwardPasses, "passes without it");
  const withRows = [];
  for await (const step of session.generate(CHAT, { logprobs: 0 }, { schema })) withRows.push(step);
  equal([withRows.map((step) => step.token), withRows.every((step) => step.logprob <= 0)], [tokens, true]);
  equal(withRows[0].origin, "forced");
}

export async function forcedTextObeysBansAndStops() {
  const session = new Session(pipe);
  const [the] = pipe.tokenizer.encode(" the", { add_special_tokens: false });
  const banned = await session.generate(CHAT, { regex: "One day the sea", suppress_tokens: [the] }).result;
  equal([banned.text, banned.tokens.includes(the)], ["One day the sea", false]);
  equal((await session.generate(CHAT, { regex: "One day the sea", stop: " the" }).result).text, "One day");
  equal(
    (await session.generate(CHAT, { choice: ["é世界😀"], json_whitespace: "flexible" }, { onWarning() {} }).result)
      .text,
    "é世界😀",
  );
}

export async function draftsChangeNoTokenAndSavePasses() {
  const session = new Session(pipe);
  const allowed_token_ids = pipe.tokenizer.encode(" day sea", { add_special_tokens: false });
  for (const request of [{ temperature: 0 }, { temperature: 1, seed: 3, logprobs: 0 }]) {
    const params = { ...request, allowed_token_ids, repetition_penalty: 1, max_new_tokens: 40 };
    const plain = await session.generate("One day", params, NO_DRAFTS).result;
    const drafted = await session.generate("One day", params, { draft: 4 }).result;
    equal(drafted.tokens, plain.tokens);
    atMost(drafted.usage.forwardPasses, plain.usage.forwardPasses - 3);
    const [again, origins] = [new Session(pipe).generate("One day", params, { draft: 4 }), []];
    for await (const { origin } of again) origins.push(origin);
    const { usage, prompt } = await again.result;
    equal(origins.filter((origin) => origin === "drawn").length, usage.forwardPasses);
    equal([[...new Set(origins)], prompt], [["drawn", "drafted"], pipe.tokenizer.encode("One day")]);
  }
}

export async function scoresAreTheModelsOwn() {
  const { session, fed } = watched();
  const prompt = pipe.tokenizer.encode("One day");
  const scores = await session.score("One day", [" the", " the sea is a story", [40, 41]]);
  // Continuations are read in the order of their ids, and the last token of each is never fed.
  equal(fed, [prompt.length, 1, scores[1].tokens.length - 1]);
  for (const { logprob, tokens } of scores) {
    let expected = 0;
    for (const [at, token] of tokens.entries()) {
      const ids = [...prompt, ...tokens.slice(0, at)];
      const tensor = (values) => new Tensor("int64", values.map(BigInt), [1, values.length]);
      const { logits } = await pipe.model.forward({ input_ids: tensor(ids), attention_mask: tensor(ids.map(() => 1)) });
      const row = logits.data.subarray(-logits.dims.at(-1));
      expected += row[token] - Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0));
    }
    atMost(Math.abs(logprob - expected), 0.001);
  }
  equal(await failure(() => session.score("One day", [""])), "out_of_range");
}

export async function aReplyCanBeContinued() {
  const begun = [...CHAT, { role: "assistant", content: "One day" }];
  const { tokens } = await new Session(pipe).generate(begun, SHORT, { continue: true }).result;
  equal(tokens, (await run({ ...SHORT, continue_final_message: true }, { prompt: begun })).tokens);
}

export async function afterAnyErrorTheNextTurnIsRight() {
  const [session, expected] = [new Session(pipe), (await run(SHORT)).tokens];
  const context = pipe.model.config.max_position_embeddings;
  const refusing = standard(MOOD, () => ({ issues: [{ message: "no", path: ["overall_mood"] }] }));
  const failing = (logits, { output }) => output.length === 2 && logits.fill(Number.NaN);
  for (const [code, ...call] of [
    ["limit_exceeded", Array(context).fill(40)],
    ["invalid_grammar", CHAT, {}, { schema: standard({ type: "array", uniqueItems: true }) }],
    ["invalid_json", CHAT, { max_new_tokens: 3 }, { schema: standard(MOOD) }],
    ["invalid_type", CHAT, {}, { schema: refusing }],
    ["invalid_type", CHAT, {}, { schema: "MOOD" }],
    ["conflict", CHAT, { regex: "a" }, { schema: standard(MOOD) }],
    ["invalid_type", CHAT, {}, { continue: true }],
    ["invalid_token", [2 ** 21]],
    ["invalid_logit", CHAT, {}, { processors: [failing] }],
    ["AbortError", CHAT, {}, { signal: AbortSignal.abort() }],
  ]) {
    equal(await failure(() => session.generate(...call).result), code);
    equal((await session.generate(CHAT, SHORT).result).tokens, expected, code);
  }
}

export async function overlappingCallsTakeTurns() {
  const session = new Session(pipe);
  const expected = (await run(SHORT)).tokens;
  // Regenerate: an abort, and the same call at once.
  const controller = new AbortController();
  const first = session.generate(CHAT, { ignore_eos: true }, { signal: controller.signal });
  await first[Symbol.asyncIterator]().next();
  controller.abort();
  const second = session.generate(CHAT, SHORT);
  const scores = await Promise.all(["a", "b", "a"].map((label) => session.score(CHAT, [label])));
  equal(
    [await failure(() => first.result), (await second.result).tokens, scores[0]],
    ["AbortError", expected, scores[2]],
  );

  // A call from inside another's loop does not wait for that loop.
  for await (const _ of session.generate(CHAT, { max_new_tokens: 2 }))
    equal(await session.score(CHAT, ["a"]), scores[0]);

  // An abort or a stop ends a wait, while the call before it goes on.
  const long = session.generate(CHAT, { max_new_tokens: 300, ignore_eos: true });
  const [aborted, stopped] = [
    session.generate(CHAT, SHORT, { signal: AbortSignal.timeout(1) }),
    session.generate(CHAT),
  ];
  stopped.stop();
  equal([await failure(() => aborted.result), (await stopped.result).tokens], ["TimeoutError", []]);
  long.stop();
  equal((await long.result).finishReason, null);
}

export async function stopKeepsTheReplyWithTheTextThatWasHeld() {
  const { text, steps } = await run({});
  const generation = new Session(pipe).generate(CHAT, { stop: `${text}, and so on` });
  let count = 0;
  for await (const _ of generation) if (++count === 3) generation.stop();
  const { message, finishReason } = await generation.result;
  equal(
    [count, message.content, finishReason],
    [
      3,
      steps
        .slice(0, 3)
        .map((step) => step.text)
        .join(""),
      null,
    ],
  );
}

export async function aCallIsReadWhenItIsMadeAndItsResultIsPlainData() {
  const { text, steps } = await run({ logprobs: 2 });
  const stop = text.slice(5, 9);
  const [messages, params] = [structuredClone(CHAT), { stop: [stop], logprobs: 2, colour: 1 }];
  const options = { limits: { max_new_tokens: { max: 12 } }, onWarning() {} };
  const generation = new Session(pipe).generate(messages, params, options);
  messages[0].content = "Something else";
  params.stop.pop();
  options.limits.max_new_tokens.max = 1;
  const result = await generation.result;
  const logprobs = steps
    .slice(0, result.tokens.length)
    .map(({ token, logprob, topLogprobs }) => ({ token, logprob, topLogprobs }));
  equal([result.stopReason, result.logprobs, result.warnings.map(({ field }) => field)], [stop, logprobs, ["colour"]]);
  equal(JSON.parse(JSON.stringify({ ...result })).seed, structuredClone(result).seed);
}

export async function aBreakEndsTheRunThere() {
  const session = new Session(pipe);
  const generation = session.generate(CHAT, SHORT);
  let count = 0;
  for await (const _ of generation) if (++count === 3) break;
  const { tokens, finishReason, usage } = await generation.result;
  equal([tokens.length, finishReason, usage.forwardPasses], [3, null, 3]);

  const awaitedInside = session.generate(CHAT, SHORT);
  for await (const _ of awaitedInside) equal((await awaitedInside.result).tokens.length, 8);
}

export async function disposeFreesEveryTensor() {
  const { session, live } = watched();
  await session.generate(CHAT, { ...SHORT, num_beams: 2 }).result;
  await session.generate(CHAT, SHORT, { draft: 2 }).result;
  const unfinished = session.generate("The sea", { max_new_tokens: 300, ignore_eos: true });
  await unfinished[Symbol.asyncIterator]().next();
  differ(live(), 0);
  await session.dispose();
  equal(
    [live(), await failure(() => unfinished.result), await failure(() => session.generate(CHAT).result)],
    [0, "freed", "freed"],
  );
}

export async function theGuardsWorkInASession() {
  const { session, fed } = watched();
  const prompt = pipe.tokenizer.encode("Tell me a st");
  const last = pipe.tokenizer.decode(prompt.slice(-1));
  const healed = await session.generate(prompt, { ...SHORT, token_healing: true, temperature: 0 }).result;
  equal(fed[0], prompt.length - 1);
  equal(last + healed.text, pipe.tokenizer.decode(healed.tokens, { skip_special_tokens: true }));

  const [a, b] = ["a", "b"].map((letter) => pipe.tokenizer.encode(letter)[0]);
  const loops = { max_pattern_size: 2, min_count: 3 };
  const request = { allowed_token_ids: [a, b], bad_words: ["aa", "bb"], repetition_detection: loops };
  const { text, finishReason } = await session.generate("One day", { ...SHORT, ...request }).result;
  equal([/^(ababab|bababa)$/.test(text), finishReason], [true, "repetition"]);
}

export async function aRunThatIsAheadOfItsReaderStillEndsAtOnce() {
  const session = new Session(pipe);
  for (const ending of ["stop", "abort"]) {
    const controller = new AbortController();
    const generation = session.generate(CHAT, SHORT, { signal: controller.signal });
    await generation.result;
    let count = 0;
    const thrown = await failure(async () => {
      for await (const _ of generation) if (++count === 2) ending === "stop" ? generation.stop() : controller.abort();
    });
    equal([count, thrown], [2, ending === "stop" ? "no error" : "AbortError"]);
  }
  // A schema's own check may call the session.
  const checked = standard(MOOD, async (value) => ({ value: [value, await session.score(CHAT, ["a"])] }));
  equal((await session.generate(CHAT, {}, { schema: checked }).result).object.length, 2);
  const counting = failure(() => session.count(CHAT, { regex: "a+" }));
  await session.dispose();
  equal(await counting, "freed");
}

export async function aContinuedReplyIsHealedOnlyWhereThatCanWork() {
  const session = new Session(pipe);
  const begun = [...CHAT, { role: "assistant", content: "Tell me a story." }];
  for (const request of [
    { no_repeat_ngram_size: 2 },
    { allowed_token_ids: [40] },
    { choice: ["A", "B"], max_new_tokens: 1 },
  ])
    differ((await session.generate(begun, { ...SHORT, ...request }, { continue: true }).result).text, "");
}
