// The grammar engine in wasm, whose stack and memory are far smaller than a native program's.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { init, Sampler, Vocabulary } from "logitwise";
import { Grammars } from "logitwise/grammar";
import { z } from "zod";
import { randomTexts, refusedOf } from "./support/schema-trial.js";
import { ZOD_SCHEMAS } from "./support/zod-schemas.js";

await init();
const EOS = 256;
const bytes = Array.from({ length: 256 }, (_, byte) => Uint8Array.of(byte));
const vocabulary = Vocabulary.fromTokens([...bytes, "</s>", "<end>", "<|call|>", "<think>", "</think>"], {
  special: [256, 257, 258],
});
const grammars = await Grammars.load(vocabulary);
const flat = new Float32Array(vocabulary.size);
const start = (request) =>
  new Sampler({ ...request, eos_token_id: EOS, think_first: false }, { vocabSize: flat.length, grammars });
const tokensOf = (text) => (typeof text === "string" ? [...Buffer.from(text)] : text);

function admits(sampler, text) {
  const fork = sampler.fork();
  return [...tokensOf(text), EOS].every((token) => fork.probabilities(flat)[token] > 0 && fork.accept(token));
}

/** A sampler in the middle of its grammar, and a check that it can still finish. */
function bystander() {
  const sampler = start({ regex: "abc" });
  sampler.accept(97);
  return () => assert.deepEqual([admits(sampler, "bc"), admits(sampler, "abc")], [true, false]);
}

test("each case admits and refuses its texts, as in Rust", () => {
  const text = readFileSync(new URL("../grammar-cases.json", import.meta.url), "utf8");
  // JSON.parse would round the integers past 2^53.
  const exact = (_, value) => (typeof value === "string" && /^\d+n$/.test(value) ? BigInt(value.slice(0, -1)) : value);
  for (const { request, ...lists } of JSON.parse(text.replace(/: (\d{16,})/g, ': "$1n"'), exact)) {
    const sampler = start(request);
    for (const text of lists.admits) assert.ok(admits(sampler, text), text);
    for (const text of lists.refuses) assert.ok(!admits(sampler, text), text);
  }
});

test("10,000 labels work", () => {
  const sampler = start({ choice: Array.from({ length: 10_000 }, (_, at) => `label${at}`) });
  assert.deepEqual([admits(sampler, "label9999"), admits(sampler, "label10000")], [true, false]);
});

test("deep and wide grammars work or name a limit, and others go on", (context) => {
  const goesOn = bystander();
  const each = (count, entry) => Array.from({ length: count }, (_, at) => entry(at));
  const shapes = {
    refs(count) {
      const link = (at) => [`d${at}`, { properties: { a: { $ref: `#/$defs/d${at + 1}` } }, required: ["a"] }];
      return {
        json_schema: { $ref: "#/$defs/d0", $defs: { ...Object.fromEntries(each(count, link)), [`d${count}`]: {} } },
      };
    },
    rules: (count) => ({
      ebnf: ["root ::= r0", ...each(count, (at) => `r${at} ::= "a" r${at + 1}`), `r${count} ::= "b"`].join("\n"),
    }),
    properties: (count) => ({
      json_schema: {
        type: "object",
        properties: Object.fromEntries(each(count, (at) => [`p${at}`, { type: "null" }])),
      },
    }),
    "optional groups": (count) => ({ regex: each(count, (at) => `(a${at})?`).join("") }),
    "optional texts": (count) => ({ ebnf: `root ::= ${each(count, (at) => `"a${at}"?`).join(" ")}` }),
  };
  for (const [name, shape] of Object.entries(shapes)) {
    for (const count of [300, 600, 3500, 30_000]) {
      try {
        const sampler = start({ ...shape(count), seed: 1 });
        for (let step = 0; step < 20 && !sampler.finishReason; step++) sampler.sample(flat);
      } catch (error) {
        context.diagnostic(`${count} ${name}: ${error.message.slice(0, 160)}`);
        assert.deepEqual([error.code, error.cause], ["limit_exceeded", undefined], error.message);
      }
      goesOn();
    }
  }
});

test("a trap fails only the call that it happens in", () => {
  const goesOn = bystander();
  // Passing the source makes the bindings encode it, so this stands in for a trap during a call.
  const { encodeInto } = TextEncoder.prototype;
  TextEncoder.prototype.encodeInto = function (text, bytes) {
    if (text.startsWith("é")) throw new WebAssembly.RuntimeError("unreachable");
    return encodeInto.call(this, text, bytes);
  };
  try {
    assert.throws(() => start({ regex: "é" }), { code: "invalid_grammar", message: /crashed/ });
  } finally {
    TextEncoder.prototype.encodeInto = encodeInto;
  }
  goesOn();
  assert.ok(admits(start({ regex: "é" }), "é"));
});

test("zod's everyday schemas are enforced", () => assert.deepEqual(refusedOf(ZOD_SCHEMAS, 4), {}));

test("Ajv accepts what each format gives, and zod what its own schemas give", () => {
  const times = Number(process.env.LOGITWISE_CASES ?? 1);
  const formats = `date time date-time duration email hostname ipv4 ipv6 uuid uri uri-reference uri-template
    json-pointer relative-json-pointer regex byte`.split(/\s+/);
  const schemas = formats.map((format) => [format, { type: "string", format }]);
  assert.deepEqual(refusedOf(Object.fromEntries(schemas), 15 * times), {});
  const types = [
    z.url(),
    z.number(),
    z.number().lt(1).gt(0.5),
    z.iso.date(),
    z.email(),
    z.record(z.string(), z.null()),
  ];
  for (const type of types) {
    for (const text of randomTexts(z.toJSONSchema(type), 30 * times))
      assert.ok(type.safeParse(JSON.parse(text)).success, text);
  }
});
