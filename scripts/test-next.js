// `npm run test:next`: the packed package in Next.js, which takes minutes to install and build.

import { join } from "node:path";
import { browser, installPackage, ROOT, run } from "./tools.js";

browser();
installPackage("tests/js");
run(process.execPath, ["--test", "--test-reporter=spec", "slow/next.test.js"], { cwd: join(ROOT, "tests/js") });
