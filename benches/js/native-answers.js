// Runs jobs through the program `answers` of hosts/llama-cpp, which reads and writes one JSON value on each line.

import { execFileSync } from "node:child_process";

export function nativeAnswers(program, model, jobs) {
  const lines = execFileSync(program, [model], { input: jobs.map((job) => JSON.stringify(job)).join("\n") });
  return String(lines)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}
