// Counts the everyday JSON Schemas that are refused: zod's, and pydantic's from standard input.
// An argument names a JSON file of more, as a list of { name, schema, tests: [{ valid, text }] }.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { closedTexts, constrained, EOS, refusedOf } from "../tests/js/support/schema-trial.js";
import { ZOD_SCHEMAS } from "../tests/js/support/zod-schemas.js";

for (const [maker, schemas] of Object.entries({ zod: ZOD_SCHEMAS, pydantic: JSON.parse(readFileSync(0, "utf8")) })) {
  console.log(`Of ${Object.keys(schemas).length} schemas by ${maker}, these are refused:`, refusedOf(schemas));
}

function takes(sampler, text) {
  try {
    sampler.reset([...Buffer.from(text)]);
    return true;
  } catch {
    return false;
  }
}

/** `text` followed by `value`, with its keys in an order that the grammar takes; or undefined. */
function reordered(sampler, text, value) {
  if (typeof value !== "object" || value === null) {
    const longer = text + JSON.stringify(value);
    return takes(sampler, longer) ? longer : undefined;
  }
  const isList = Array.isArray(value);
  const failed = new Set();
  const rest = (text, keys, comma) => {
    const closed = text + (isList ? "]" : "}");
    if (keys.length === 0) return takes(sampler, closed) ? closed : undefined;
    if (failed.has(keys.join())) return undefined;
    failed.add(keys.join());
    const opened = (text, key) => text + (isList ? "" : `${JSON.stringify(key)}:`);
    const possible = (isList ? keys.slice(0, 1) : keys).filter((key) => takes(sampler, opened(text + comma, key)));
    for (const key of possible) {
      const longer = reordered(sampler, opened(text + comma, key), value[key]);
      const losesNone = () => possible.every((other) => other === key || takes(sampler, opened(`${longer},`, other)));
      const whole = longer && losesNone() && rest(longer, keys.toSpliced(keys.indexOf(key), 1), ",");
      if (whole) return whole;
    }
  };
  return rest(text + (isList ? "[" : "{"), Object.keys(value), "");
}

const closed = [];
const totals = { schemas: 0, refused: 0, instances: 0, pastALimit: 0, onlyInAnotherKeyOrder: 0, wrong: 0, closed: 0 };
for (const { name, schema, tests } of process.argv[2] ? JSON.parse(readFileSync(process.argv[2], "utf8")) : []) {
  totals.schemas++;
  let sampler;
  try {
    sampler = constrained(schema);
  } catch (error) {
    totals.refused++;
    console.log(`${name} is refused: ${error.message}`);
    continue;
  }
  for (const { valid, text } of tests) {
    totals.instances++;
    let fault;
    try {
      sampler.reset([...Buffer.from(text), EOS]);
    } catch (error) {
      fault = error;
    }
    if (fault?.code === "limit_exceeded") totals.pastALimit++;
    else if (valid && fault && reordered(sampler, "", JSON.parse(text))) {
      totals.onlyInAnotherKeyOrder++;
      console.log(`${name} needs another order of keys: ${fault.message}`);
    } else if (valid === Boolean(fault)) {
      totals.wrong++;
      console.log(`${name} is wrong about ${text.slice(0, 200)}: ${fault?.message ?? "accepted"}`);
    }
  }
  sampler.free();
  try {
    const texts = closedTexts(schema);
    totals.closed += texts.length;
    closed.push({ name, schema, texts });
  } catch (error) {
    totals[error.code === "limit_exceeded" ? "pastALimit" : "wrong"]++;
    console.log(`${name} fails under close_at_limit: ${error.message}`);
  }
}
// These schemas are of every draft, which Python's jsonschema reads and one Ajv does not.
const judged = spawnSync(process.env.PYTHON, ["conformance/validate_texts.py"], {
  input: JSON.stringify(closed),
  stdio: ["pipe", 1, 2],
});
totals.wrong += judged.status ?? 1;
if (totals.schemas > 0) console.log(totals);
process.exitCode = totals.wrong > 0 ? 1 : 0;
