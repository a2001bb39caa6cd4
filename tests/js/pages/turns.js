// Random calls on one session, each against a fresh one.

import { Session } from "logitwise/transformers";
import { atMost, equal, failure } from "./check.js";
import { pipe, run, watching } from "./host.js";

/** Reads a run, and ends it as `ending` says after `last` steps. */
async function readUntil(generation, controller, ending, last) {
  const reply = [];
  const thrown = await failure(async () => {
    for await (const { token } of generation) {
      if (reply.push(token) !== last) continue;
      if (ending === "break") break;
      if (ending === "abort") controller.abort();
      if (ending === "stop") generation.stop();
    }
  });
  return { reply, thrown };
}

/** `longest` bounds the prompts. The fresh runs are on the default device. */
export async function randomTurns(host, turns, { longest = 60, seed = 7 } = {}) {
  let state = seed;
  const below = (bound) => {
    state = (state * 48271) % 2147483647;
    return state % bound;
  };
  const pick = (...items) => items[below(items.length)];
  const words = (count) => Array.from({ length: count }, () => 40 + below(6));
  let passesLeft = Number.POSITIVE_INFINITY;
  const session = new Session(
    watching(host, (outputs) => {
      if (--passesLeft !== 0) return;
      for (const tensor of Object.values(outputs)) tensor.dispose();
      throw new RangeError("out of memory");
    }),
  );
  let prompt = words(3);
  let reply = [];
  let cached = 0;
  for (let turn = 0; turn < turns; turn++) {
    const edited = [...prompt, ...reply].slice(0, below(prompt.length + reply.length));
    prompt = pick(prompt, [...prompt, ...reply, ...words(2)], [...prompt, ...reply], [...edited, ...words(1)]);
    prompt = prompt.length > longest ? prompt.slice(0, 2) : prompt;
    const search = pick({ seed: turn, temperature: 1.5 }, { seed: turn, temperature: 1, n: 2 }, { num_beams: 2 }, {});
    const params = {
      max_new_tokens: 1 + below(7),
      stop_token_ids: [42],
      ...pick({ allowed_token_ids: [40, 41, 42] }, {}),
      ...search,
    };
    const expected = (await run(params, { prompt })).tokens;
    const label = [words(3)];
    const [{ logprob }] = await new Session(pipe).score(prompt, label);

    // Other calls are made first and not awaited, so that they overlap with the turn.
    const ending = pick("whole", "whole", "break", "abort", "stop", "failure");
    const beside = ending === "failure" ? "nothing" : pick("nothing", "nothing", "score", "preload", "aborted");
    passesLeft = ending === "failure" ? 1 + below(3) : Number.POSITIVE_INFINITY;
    const other = {
      nothing: async () => {},
      score: async () => atMost(Math.abs((await session.score(prompt, label))[0].logprob - logprob), 1e-2),
      preload: () => session.preload(prompt.slice(0, 1 + below(prompt.length))),
      aborted: () => failure(() => session.generate(prompt, params, { signal: AbortSignal.timeout(1) }).result),
    }[beside]();
    const controller = new AbortController();
    const last = 1 + below(3);
    const generation = session.generate(prompt, params, { draft: pick(0, 3), signal: controller.signal });
    const read = await readUntil(generation, controller, ending, last);
    await other;

    reply = read.reply;
    const what = `turn ${turn}, ${ending} after ${beside}, ${JSON.stringify(params)}`;
    const least = { whole: expected.length, failure: 0 }[ending] ?? last;
    equal(reply, expected.slice(0, Math.max(reply.length, least)), what);
    if (read.thrown === "no error") {
      const { choices, usage } = await generation.result;
      equal(
        choices.flatMap((choice) => choice.tokens),
        reply,
        what,
      );
      cached += usage.cachedTokens;
    } else {
      equal(read.thrown, { abort: "AbortError", failure: "RangeError" }[ending], what);
    }
  }
  await session.dispose();
  equal(cached > turns, true, `only ${cached} tokens were cached`);
}
