// `npm run conformance`: compares distributions with transformers and llama.cpp themselves.

import { nodeModules, pythonWithPeers, run } from "./tools.js";

nodeModules(".");
run(process.execPath, ["pkg-config/build.js"]);
const { python, env } = pythonWithPeers();
run(python, ["conformance/run.py", ...process.argv.slice(2)], { env });
