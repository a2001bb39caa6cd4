import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  worker: { format: "es" },
  server: { fs: { allow: [".", "../fixtures"] } },
  // Found only once the worker starts, these would make the dev server reload the page.
  optimizeDeps: { include: ["@huggingface/transformers", "logitwise/transformers", "logitwise/grammar"] },
  build: { chunkSizeWarningLimit: 1000 },
});
