import { test } from "node:test";
import { assertDraws, project, server } from "./project.js";

/** Declares the tests of one installed version of Vite. */
export async function testVite(name) {
  const vite = await import(name);
  test(`Vite ${vite.version}'s dev server`, async () => {
    const optimizeDeps = { entries: "index.html", force: true };
    const dev = await vite.createServer({
      root: project,
      logLevel: "error",
      server: { host: "127.0.0.1" },
      optimizeDeps,
    });
    await dev.listen();
    await assertDraws(dev.resolvedUrls.local[0]).finally(() => dev.close());
  });

  test(`a build by Vite ${vite.version}`, async () => {
    await vite.build({ root: project, base: "./", logLevel: "error", build: { outDir: name } });
    await assertDraws(`${server.url}/${name}/`);
  });
}
