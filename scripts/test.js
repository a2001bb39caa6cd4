// `npm test` sets up whatever this machine lacks, and then runs the linters and every quick test.
// `npm run test:full` adds the slow checks. `npm test -- rust package` runs only the stages that it names.

import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { ALONE, QUICK, SLOW, setUp } from "./stages.js";
import { fail, TARGET } from "./tools.js";

// The workspaces then share the dependencies that they have in common.
process.env.CARGO_TARGET_DIR = TARGET;
// Mesa complains on each start without it.
process.env.XDG_RUNTIME_DIR ??= TARGET;

/** @type {Record<string, () => void>} */
const STAGES = { ...QUICK, ...SLOW };

/** @param {number} since @returns {string} */
const secondsSince = (since) => `${Math.round(process.uptime() - since)} s`;

/**
 * Runs a stage in a process of its own, and prints its output in one piece when it ends.
 * @param {string} name @returns {Promise<boolean>} Whether it passed.
 */
function runApart(name) {
  console.log(`== ${name}: started`);
  const since = process.uptime();
  const child = spawn(process.execPath, [fileURLToPath(import.meta.url), name], { stdio: ["ignore", "pipe", "pipe"] });
  /** @type {Buffer[]} */
  const output = [];
  child.stdout.on("data", (chunk) => output.push(chunk));
  child.stderr.on("data", (chunk) => output.push(chunk));
  return new Promise((resolve) =>
    child.on("close", (status) => {
      console.log(
        `${Buffer.concat(output)}\n== ${name}: ${status === 0 ? "passed" : "FAILED"} in ${secondsSince(since)}`,
      );
      resolve(status === 0);
    }),
  );
}

/** Runs two stages at a time, since most of them keep only one core busy. @param {string[]} names */
async function runInPairs(names) {
  const waiting = [...names];
  /** @type {string[]} */
  const failed = [];
  const worker = async () => {
    for (let name = waiting.shift(); name !== undefined; name = waiting.shift()) {
      if (!(await runApart(name))) failed.push(name);
    }
  };
  await Promise.all([worker(), worker()]);
  if (failed.length > 0) fail(`these stages failed: ${failed.join(", ")}`);
}

const named = process.argv.slice(2).flatMap((name) => (name === "full" ? Object.keys(STAGES) : name));
const unknown = named.find((name) => !Object.hasOwn(STAGES, name));
if (unknown !== undefined) fail(`a stage must be one of ${Object.keys(STAGES).join(", ")}, got ${unknown}`);

if (named.length === 1) {
  STAGES[named[0] ?? ""]?.();
} else {
  const names = named.length > 0 ? named : Object.keys(QUICK);
  setUp();
  await runInPairs(names.filter((name) => !ALONE.includes(name)));
  for (const name of names.filter((name) => ALONE.includes(name))) await runInPairs([name]);
  console.log(`\n== All passed in ${secondsSince(0)}`);
}
