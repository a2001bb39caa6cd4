// The chosen model, and the worker that runs it.

import { byId } from "./dom.js";
import type { FromWorker, Job, ToWorker } from "./messages.js";

function chosenSource(): Job["source"] {
  const files = [...(byId<HTMLInputElement>("model-folder").files ?? [])];
  const entries = files.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, ""), file] as const);
  return entries.length > 0 ? new Map(entries) : byId<HTMLInputElement>("model-name").value.trim();
}

export class Model {
  readonly #hear: (message: FromWorker) => void;
  #worker: Worker | undefined;
  #isLoaded = false;
  /** Names what the worker has loaded. */
  #key = "";

  constructor(hear: (message: FromWorker) => void) {
    this.#hear = hear;
  }

  #discard(): void {
    this.#worker?.terminate();
    [this.#worker, this.#isLoaded] = [undefined, false];
  }

  #receive(message: FromWorker): void {
    if (message.kind === "loaded") this.#isLoaded = true;
    if (message.kind === "failed" && message.cause === "model") this.#discard();
    this.#hear(message);
  }

  /** Returns whether the model has to be loaded first. */
  start(job: Omit<Job, "source">): boolean {
    const source = chosenSource();
    const stamp = ([path, file]: [string, File]) => [path, file.webkitRelativePath, file.size, file.lastModified];
    const key = JSON.stringify([job.onGpu, typeof source === "string" ? source : [...source].map(stamp)]);
    if (key !== this.#key) this.#discard();
    this.#key = key;
    this.#worker ??= new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    const message = "The model's worker could not start. Reload the page and try again.";
    this.#worker.onerror = () => this.#receive({ kind: "failed", cause: "model", message, errors: [] });
    this.#worker.postMessage({ ...job, source } satisfies ToWorker);
    return !this.#isLoaded;
  }

  /** Ends the work at once, with no further message. */
  abandon(): void {
    this.#discard();
    this.#hear({ kind: "stopped" });
  }

  stop(): void {
    // A download can only be stopped together with its worker.
    if (this.#isLoaded) this.#worker?.postMessage("stop" satisfies ToWorker);
    else this.abandon();
  }
}
