// The worker that runs the chosen model, one job at a time.

import { type FromWorker, type Job, liveDefaults, type Report, type ToWorker } from "./messages.js";

export class Model {
  readonly #hear: (report: Report) => void;
  #worker: Worker | undefined;
  /** Names what the worker has loaded, or is loading. */
  #key = { source: "", onGpu: false };
  /** The model's own settings, once it has loaded. */
  #defaults: object | undefined;
  /** Reports of any other job than this are stale. */
  #jobId = 0;

  constructor(hear: (report: Report) => void) {
    this.#hear = hear;
  }

  get isLoaded(): boolean {
    return this.#defaults !== undefined;
  }

  /** For a model that has not been loaded, this is the best guess. */
  defaultsOf(sourceKey: string): object {
    return (sourceKey === this.#key.source && this.#defaults) || liveDefaults({});
  }

  /** Also the only way to stop a download. */
  discard(): void {
    this.#worker?.terminate();
    [this.#worker, this.#defaults] = [undefined, undefined];
  }

  #receive(report: FromWorker): void {
    if (report.kind === "loaded") this.#defaults = report.defaults;
    const isBroken = report.kind === "failed" && report.cause === "model";
    if (isBroken) this.discard();
    if (report.id === this.#jobId || isBroken || ["downloading", "loaded"].includes(report.kind)) this.#hear(report);
  }

  start(job: Job, sourceKey: string): void {
    if (sourceKey !== this.#key.source || job.onGpu !== this.#key.onGpu) this.discard();
    this.#key = { source: sourceKey, onGpu: job.onGpu };
    const id = ++this.#jobId;
    this.#worker ??= new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    const message = "The model's worker could not start. Reload the page and try again.";
    this.#worker.onerror = () => this.#receive({ id, kind: "failed", cause: "model", message, errors: [] });
    this.#worker.postMessage({ id, job } satisfies ToWorker);
  }

  /** The job ends with what it has. */
  stop(): void {
    this.#worker?.postMessage("stop" satisfies ToWorker);
  }

  /** Stops the job, and hears no more of it. The model stays loaded. */
  abandon(): void {
    this.#jobId++;
    this.stop();
  }
}
