// `npm run schemas`: counts the everyday JSON Schemas that are refused. See conformance/schemas.js.

import { spawnSync } from "node:child_process";
import { ask, fail, installPackage, pythonWithPeers, ROOT, run } from "./tools.js";

installPackage("tests/js");
const { python, env } = pythonWithPeers();
run(python, ["-m", "pip", "install", "--quiet", "pydantic", "jsonschema"], { env });
const input = ask(python, ["conformance/pydantic_schemas.py"], { env }) ?? fail("pydantic made no schemas");
const args = ["conformance/schemas.js", ...process.argv.slice(2)];
process.exitCode =
  spawnSync(process.execPath, args, {
    cwd: ROOT,
    env: { ...process.env, ...env, PYTHON: python },
    input,
    stdio: ["pipe", 1, 2],
  }).status ?? 1;
