import { testVite } from "../support/vite.js";

await testVite("vite6");
await testVite("vite7");
