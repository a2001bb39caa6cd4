// Random turns, edits, aborts and choices on one session, each against a fresh run.

import { Session } from "logitwise/transformers";
import { equal, failure } from "./check.js";
import { run } from "./host.js";

/** `longest` bounds the prompts. The fresh runs are on the default device. */
export async function randomTurns(host, turns, { longest = 60, seed = 7 } = {}) {
  let state = seed;
  const below = (bound) => {
    state = (state * 48271) % 2147483647;
    return state % bound;
  };
  const words = (count) => Array.from({ length: count }, () => 40 + below(6));
  const session = new Session(host);
  let [prompt, reply, cached] = [words(3), [], 0];
  for (let turn = 0; turn < turns; turn++) {
    const edited = [...prompt, ...reply].slice(0, below(prompt.length + reply.length));
    prompt = [prompt, [...prompt, ...reply, ...words(2)], [...prompt, ...reply], [...edited, ...words(1)]][below(4)];
    prompt = prompt.length > longest ? prompt.slice(0, 2) : prompt;
    const search = [{ seed: turn, temperature: 1.5 }, { seed: turn, temperature: 1, n: 2 }, { num_beams: 2 }, {}][
      below(4)
    ];
    const narrow = below(2) ? { allowed_token_ids: [40, 41, 42] } : {};
    const params = { max_new_tokens: 1 + below(7), stop_token_ids: [42], ...narrow, ...search };
    const expected = (await run(params, { prompt })).tokens;

    const [controller, ending, last] = [
      new AbortController(),
      ["whole", "whole", "break", "abort"][below(4)],
      1 + below(3),
    ];
    const generation = session.generate(prompt, params, { draft: below(2) * 3, signal: controller.signal });
    reply = [];
    const thrown = await failure(async () => {
      for await (const { token } of generation) {
        if (reply.push(token) === last && ending === "break") break;
        if (reply.length === last && ending === "abort") controller.abort();
      }
    });
    const what = `turn ${turn}, ${ending}, ${JSON.stringify(params)}`;
    equal(reply, ending === "whole" ? expected : expected.slice(0, Math.max(reply.length, last)), what);
    if (thrown === "no error") cached += (await generation.result).usage.cachedTokens;
    else equal([thrown, ending], ["AbortError", "abort"], what);
  }
  await session.dispose();
  equal(cached > turns, true, `only ${cached} tokens were cached`);
}
