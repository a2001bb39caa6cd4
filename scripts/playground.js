// `npm run playground`: builds and packs the package, installs it in www/, and serves the page.

import { join } from "node:path";
import { installPackage, ROOT, run } from "./tools.js";

installPackage("www");
// --force, because Vite would keep its bundle of an older build of the same version.
run("npm", ["exec", "--", "vite", "--force", ...process.argv.slice(2)], { cwd: join(ROOT, "www") });
