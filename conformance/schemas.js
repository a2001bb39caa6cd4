// Counts the everyday JSON Schemas that are refused: zod's, and pydantic's from standard input.
// An argument names a JSON file of more, as a list of { name, schema, tests: [{ valid, text }] }.

import { readFileSync } from "node:fs";
import { constrained, EOS, refusedOf } from "../tests/js/support/schema-trial.js";
import { ZOD_SCHEMAS } from "../tests/js/support/zod-schemas.js";

for (const [maker, schemas] of Object.entries({ zod: ZOD_SCHEMAS, pydantic: JSON.parse(readFileSync(0, "utf8")) })) {
  console.log(`Of ${Object.keys(schemas).length} schemas by ${maker}, these are refused:`, refusedOf(schemas));
}

const totals = { schemas: 0, refused: 0, instances: 0, pastALimit: 0, wrong: 0 };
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
    else if (valid === Boolean(fault)) {
      totals.wrong++;
      console.log(`${name} is wrong about ${text.slice(0, 200)}: ${fault?.message ?? "accepted"}`);
    }
  }
  sampler.free();
}
if (totals.schemas > 0) console.log(totals);
process.exitCode = totals.wrong > 0 ? 1 : 0;
