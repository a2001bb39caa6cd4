// Times logitwise beside transformers.js, in Node or in a page, by the native benchmarks' method.

const WIDE = 151_936;
const RECORDED = 49_152;
const PENALTIES = { repetition_penalty: 1.1, frequency_penalty: 0.1, presence_penalty: 0.2 };

/** Each with the nearest that transformers.js can do: it has no top-p, no min-p, and only repetition. */
const WORKLOADS = {
  greedy: [{ temperature: 0 }, { do_sample: false }],
  chat: [
    { temperature: 0.8, top_k: 40, top_p: 0.95 },
    { do_sample: true, temperature: 0.8, top_k: 40 },
  ],
  "min-p": [{ min_p: 0.05 }],
  nucleus: [{ top_p: 0.95 }],
  plain: [{}, { do_sample: true, temperature: 1, top_k: 0 }],
};

/** @param {number} state */
function seededRandom(state) {
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** @param {Float32Array} logits @param {number} width */
function widened(logits, width) {
  const roll = seededRandom(1);
  return Array.from({ length: Math.min(16, logits.length / RECORDED) }, (_, at) => {
    const row = logits.subarray(at * RECORDED, (at + 1) * RECORDED);
    const tail = row.slice().sort().subarray(0, -2000);
    return Float32Array.from({ length: width }, (_, id) => row[id] ?? tail[Math.floor(roll() * tail.length)]);
  });
}

/** Tokens by Zipf's law over those that the rows favour. @param {Float32Array[]} rows */
function history(rows, length = 1024) {
  const favour = Array.from({ length: Math.min(RECORDED, rows[0].length) }, (_, id) =>
    rows.reduce((sum, row) => sum + row[id], 0),
  );
  const ranked = [...favour.keys()].sort((a, b) => favour[b] - favour[a]);
  let total = 0;
  const cumulative = ranked.map((_, rank) => (total += (rank + 1) ** -1.15));
  const roll = seededRandom(2);
  return Array.from({ length }, () => roll() * total).map((at) => ranked[cumulative.findIndex((sum) => sum >= at)]);
}

/**
 * In µs: the median for each row, and the mean over rows. A page's clock ticks only every 5 µs, so
 * each sample is the mean of a few steps.
 * @param {Float32Array[]} rows @param {(row: Float32Array) => unknown} step @param {() => void} undo
 */
async function measure(rows, step, undo = () => {}) {
  const buffer = rows[0].slice();
  const mean = async (/** @type {Float32Array} */ row, /** @type {number} */ steps) => {
    let total = 0;
    for (let count = 0; count < steps; count++) {
      buffer.set(row);
      const start = performance.now();
      const result = step(buffer);
      if (result instanceof Promise) await result;
      total += performance.now() - start;
      undo();
    }
    return (1000 * total) / steps;
  };
  const isSlow = (await mean(rows[0], 20)) > 10_000;
  if (!isSlow) await mean(rows[0], 1000);
  let sum = 0;
  for (const row of rows) {
    const samples = [];
    for (let sample = 0; sample < (isSlow ? 3 : 7); sample++) samples.push(await mean(row, isSlow ? 1 : 10));
    sum += samples.sort((a, b) => a - b)[samples.length >> 1];
  }
  return sum / rows.length;
}

/**
 * A step after `tokens`. What it costs depends on its random bits and on the last token, so each row gets its own of both.
 * @param {import("logitwise").Sampler} sampler @param {number[]} tokens @param {Float32Array[]} rows
 */
async function stepTime(sampler, tokens, rows) {
  let sum = 0;
  for (const [at, row] of rows.entries()) {
    sampler.reset(tokens.slice(0, tokens.length - at));
    sum += await measure(
      [row],
      (logits) => sampler.sample(logits),
      () => sampler.rollback(1),
    );
  }
  return sum / rows.length;
}

/**
 * Stock `generate`'s own processors, and then the library calls that its sampler makes, which it does
 * not export. Its copy of the row is left out, in its favour.
 * @param {any} transformers @param {{ do_sample: boolean, top_k?: number }} config @param {number[]} tokens
 */
function stockStep({ LlamaForCausalLM, Tensor, softmax, topk }, config, tokens) {
  const model = new LlamaForCausalLM({ model_type: "llama" }, {}, {});
  const processors = model._get_logits_processor(model._prepare_generation_config(null, config), tokens.length);
  const ids = [tokens.map(BigInt)];
  const draw = async (/** @type {any} */ logits) => {
    const [values, indices] = await topk(logits, config.top_k || logits.size);
    let rest = Math.random();
    const rank = softmax(values.data).findIndex((/** @type {number} */ chance) => {
      rest -= chance;
      return rest < 0;
    });
    return indices.data[rank];
  };
  return (/** @type {Float32Array} */ row) => {
    const logits = processors(ids, new Tensor("float32", row, [1, row.length]))[0];
    return config.do_sample ? draw(logits) : logits.argmax();
  };
}

/** @param {typeof import("logitwise")} logitwise @param {any} transformers @param {Float32Array} logits */
export async function speed({ init, Sampler }, transformers, logits) {
  await init();
  const rows = widened(logits, WIDE);
  const tokens = history(rows);
  const lines = [
    "| Workload | logitwise | transformers.js | logitwise, no penalties | transformers.js, no penalties |",
    "|---|---|---|---|---|",
  ];
  for (const [name, [params, stock]] of Object.entries(WORKLOADS)) {
    const cells = [];
    for (const penalties of [PENALTIES, {}]) {
      const ours = await stepTime(new Sampler({ ...params, ...penalties, seed: 1 }, { vocabSize: WIDE }), tokens, rows);
      const theirs =
        stock &&
        (await measure(
          rows,
          stockStep(transformers, { ...stock, repetition_penalty: penalties.repetition_penalty ?? 1 }, tokens),
        ));
      cells.push(ours.toFixed(1), theirs ? `${theirs.toFixed(0)} (${(theirs / ours).toFixed(1)}×)` : "lacks it");
    }
    lines.push(`| ${name} | ${cells.join(" | ")} |`);
  }
  const copy = new Float32Array(WIDE);
  lines.push("", `A copy of the row takes ${(await measure(rows, (row) => copy.set(row))).toFixed(1)} µs.`);
  lines.push("", "| Vocabulary | applyPenalties |", "|---|---|");
  for (const width of [RECORDED, WIDE, 262_144]) {
    const sampler = new Sampler(PENALTIES, { vocabSize: width });
    sampler.reset(tokens);
    lines.push(
      `| ${width} | ${(await measure(widened(logits, width), (row) => sampler.applyPenalties(row))).toFixed(1)} |`,
    );
  }
  return lines.join("\n");
}

/** What a long history adds to a chat step. @param {typeof import("logitwise")} logitwise @param {Float32Array} logits */
export async function growth({ Sampler, Vocabulary }, logits) {
  const rows = widened(logits, WIDE);
  const tokens = history(rows, 100_000);
  const vocabulary = Vocabulary.fromTokens(Array.from({ length: WIDE }, (_, id) => ` w${id}`));
  const time = (/** @type {object} */ params, /** @type {number} */ length, more = {}) => {
    const [prompt, output] = [tokens.slice(0, length / 2), tokens.slice(length / 2, length)];
    const options = { vocabSize: WIDE, vocabulary, prompt, ...more };
    return stepTime(new Sampler({ ...WORKLOADS.chat[0], ...params, seed: 1 }, options), output, rows);
  };
  const line = (/** @type {string} */ name, /** @type {number} */ usual, /** @type {number} */ costly) =>
    `| ${name} | ${usual.toFixed(1)} | ${costly.toFixed(1)} | ${(costly / usual).toFixed(2)} |`;
  const dryEverywhere = { dry_multiplier: 0.8, dry_sequence_breakers: [] };
  // What DRY must look at depends on the last tokens, so each of several endings is timed.
  const narrow = async (/** @type {object} */ params) => {
    let sum = 0;
    for (let end = 32_768; end < 32_768 + 16; end++) {
      const options = { vocabSize: RECORDED, prompt: tokens.slice(0, 16_384) };
      const sampler = new Sampler({ ...WORKLOADS.chat[0], ...params, seed: 1 }, options);
      sum += await stepTime(sampler, tokens.slice(16_384, end), widened(logits, RECORDED).slice(0, 4));
    }
    return sum / 16;
  };
  const idle = { processors: [() => {}] };
  return [
    "| A chat step | Before | After | Ratio |\n|---|---|---|---|",
    line("With a processor, from 100 tokens to 100,000", await time({}, 100, idle), await time({}, 100_000, idle)),
    line("At 32,768 tokens, turning DRY on", await time({}, 32_768), await time({ dry_multiplier: 0.8 }, 32_768)),
    line("The same on 49,152 tokens, with no breakers", await narrow({}), await narrow(dryEverywhere)),
  ].join("\n");
}

/** 10,000 draws on the page's WebGPU adapter. @param {typeof import("logitwise")} logitwise @param {Float32Array} logits */
export async function agreement({ Gpu, Sampler, sampleBatch }, logits) {
  const [gpu, batch] = [await Gpu.create(), 100];
  const flat = Float32Array.from({ length: batch * RECORDED }, (_, at) => logits[at % logits.length]);
  let [draws, differing] = [0, 0];
  for (const [params] of Object.values(WORKLOADS)) {
    const hotter = (/** @type {number} */ row) =>
      row % 2 === 1 && params.temperature !== 0 ? { temperature: 1.5 } : {};
    const make = () =>
      Array.from(
        { length: batch },
        (_, seed) => new Sampler({ ...params, ...PENALTIES, ...hotter(seed), seed }, { vocabSize: RECORDED }),
      );
    const [onGpu, onCpu] = [make(), make()];
    for (let step = 0; step < 20; step++, draws += batch) {
      const expected = sampleBatch(onCpu, flat);
      differing += (await gpu.sampleBatch(onGpu, flat)).filter(
        ({ token }, row) => token !== expected[row].token,
      ).length;
    }
  }
  const { vendor, architecture } = gpu.device.adapterInfo;
  return `WebGPU on ${vendor} ${architecture}: ${differing} of ${draws} tokens differ from the CPU's.`;
}
