// Does what a generation asks on a transformers.js model, and owns the tensors of its KV cache.

import { LogitwiseError } from "../errors.js";
import { CacheHandle } from "../wasm/core.js";
import { Guessing, stepsAhead } from "./ahead.js";
import type { Braces } from "./braces.js";
import type { Action, FeedAction, Generation, StepAction } from "./generation.js";
import { type Host, type HostTensor, hardContext, partsOf, type Tokenizer } from "./host.js";
import type { PromptMedia } from "./media.js";
import { Passes } from "./passes.js";
import type { Past } from "./past.js";
import type { Rows } from "./rows.js";
import { int64 } from "./tensors.js";
import { runtimeGpu } from "./webgpu.js";

export interface Driving {
  /** The most steps that the GPU may run ahead of the yielded text. */
  runAhead: number;
  /** Is called after each forward pass, and may throw to end the generation there. */
  afterPass(): void;
  onProgress?: ((progress: { fed: number; total: number }) => void) | undefined;
  braces?: Braces | undefined;
}

/** Yields to the event loop. onnxruntime's wasm backend never does, so no abort could arrive otherwise. */
function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    // A timer would be slowed to one a second in a background tab.
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

export class Driver {
  /** Says which ids the tensors hold. */
  readonly record: CacheHandle;
  readonly passes: Passes;
  readonly #tokenizer: Tokenizer;
  readonly #snapshots = new Map<number, Past>();
  #past: Past | undefined;
  /** The logits of the latest pass. */
  #rows: Rows | undefined;
  #keptRow: Rows | undefined;

  private constructor(host: Host, passes: Passes) {
    const { model, tokenizer } = partsOf(host);
    this.passes = passes;
    this.#tokenizer = tokenizer;
    this.record = new CacheHandle(
      !passes.isRecurrent,
      passes.tokensPerPass,
      hardContext(model),
      Uint16Array.from(passes.cost),
    );
  }

  static async of(host: Host): Promise<Driver> {
    return new Driver(host, await Passes.of(partsOf(host).model));
  }

  /** Sets the encoder's input. Returns whether it is the last one, since nothing that is cached serves another. */
  setSource(source: number[]): boolean {
    const isSame = this.passes.setSource(source);
    if (!isSame) this.record.clear();
    return isSame;
  }

  /** Two images have the same ids, so the record must be told where one has changed. */
  setMedia(media: PromptMedia): void {
    const change = this.passes.media.firstChange(media);
    if (change !== undefined) this.record.forget_from(change);
    this.passes.media = media;
  }

  /** Runs `generation` to its end, and yields its steps. */
  async *steps(generation: Generation, driving: Driving): AsyncGenerator<StepAction> {
    const guessing = new Guessing();
    for (let action = generation.poll(); action.kind !== "done"; action = generation.poll()) {
      if (action.kind === "step") {
        yield action;
      } else if (action.kind === "feed") {
        const rows = (action.row === null ? this.#keptRow : this.#rows) as Rows;
        if (rows.isOnDevice && action.device !== "none" && !driving.braces) {
          yield* this.#drawOnDevice(generation, rows, action, guessing, driving);
        } else {
          const row = await rows.read(action.row ?? -1);
          generation.feed(driving.braces?.extended(row) ?? row, rows.dtype);
        }
      } else {
        await this.#perform(generation, action, driving);
      }
    }
  }

  async #perform(generation: Generation, action: Action, driving: Driving): Promise<void> {
    const { braces } = driving;
    const fed = (tokens: number[]) => braces?.forModel(tokens) ?? tokens;
    switch (action.kind) {
      case "forward":
        await this.#forward(action.keep, int64(fed(action.tokens), [1, action.tokens.length]), action.rows);
        if (action.keepsRow) await this.#keepRow();
        break;
      case "extendBeams":
        await this.#forward(action.keep, int64(fed(action.tokens), [action.tokens.length, 1]), 1, action.parents);
        break;
      case "save":
        this.#release(action.slot);
        this.#snapshots.set(action.slot, (this.#past as Past).shared());
        return generation.confirm();
      case "restore":
        this.#setPast(this.#snapshots.get(action.slot)?.shared());
        return generation.confirm();
      case "release":
        return this.#release(action.slot);
      case "encode": {
        const ids = this.#tokenizer.encode(action.text, { add_special_tokens: false });
        return generation.encoded(braces?.restored(ids, action.text) ?? ids);
      }
      case "progress":
        driving.onProgress?.({ fed: action.fed, total: action.total });
        return driving.afterPass();
      default:
        return;
    }
    generation.confirm();
    await nextTask();
    driving.afterPass();
  }

  #setPast(past: Past | undefined): void {
    this.#past?.release();
    this.#past = past;
  }

  #release(slot: number): void {
    this.#snapshots.get(slot)?.release();
    this.#snapshots.delete(slot);
  }

  /** Leaves the cache as it was if the pass fails. With `parents`, `input` has a token for each beam. */
  async #forward(keep: number, input: HostTensor, rows: number, parents?: number[]): Promise<Rows> {
    const { axes } = this.passes;
    // The device's buffer for the logits is about to be reused.
    this.#rows?.dispose();
    this.#rows = undefined;
    const cut = keep === 0 ? undefined : await this.#past?.cut(keep, axes);
    const before = parents ? await cut?.reordered(parents).finally(() => cut.release()) : cut;
    const staysOnDevice = rows <= 1 && !parents;
    const [past, logits] = await this.passes
      .run(input, before, Math.max(rows, 1), staysOnDevice)
      .finally(() => before?.release());
    this.#setPast(past);
    this.#rows = logits;
    this.record.update(past.canBeCut(axes), logits.count >= rows);
    return logits;
  }

  /** Only the last row is kept, because the logits of a chunk can be a hundred megabytes. */
  async #keepRow(): Promise<void> {
    const row = await this.#rows?.last();
    this.#keptRow?.dispose();
    this.#rows?.dispose();
    this.#keptRow = row;
    this.#rows = undefined;
  }

  /** Borrows the sampler, and draws one token, or all the rest without waiting for each. */
  async *#drawOnDevice(
    generation: Generation,
    rows: Rows,
    { row, device }: FeedAction,
    guessing: Guessing,
    driving: Driving,
  ): AsyncGenerator<StepAction> {
    const gpu = await runtimeGpu();
    const { buffers } = this.passes;
    const sampler = generation.lend(rows.vocabSize, rows.dtype);
    const length = sampler.prompt.length + sampler.output.length;
    let [passes, steps] = [0, 0];
    let [isSpoilt, hasGuessedWrong] = [false, false];
    try {
      if (device !== "draw" && buffers && driving.runAhead > 1) {
        const pass = async () => {
          const next = await this.#forward(length + passes, buffers.inputIds, 1);
          passes++;
          // A collection that has arrived is noticed only between tasks.
          await nextTask();
          driving.afterPass();
          return next;
        };
        // After a wrong guess the cache must be cut.
        const mayGuess = guessing.pays && this.#past?.canBeCut(this.passes.axes);
        const run = (device === "runAhead" || mayGuess) && gpu.runAhead([sampler], { guess: true });
        try {
          // The depth is 1 on an adapter that is not trusted, and with a filter that the device lacks.
          if (run && run.depth > 1) {
            const most = Math.min(driving.runAhead, run.depth);
            for await (const step of stepsAhead(rows, sampler, run, buffers.ids, { most, pass })) {
              steps++;
              yield generation.drawn(step);
            }
            return;
          }
        } finally {
          if (run) await run.close();
          hasGuessedWrong = run ? run.hasGuessedWrong : false;
        }
      }
      steps++;
      yield generation.drawn(await gpu.sample(sampler, rows.onDevice(row ?? -1)));
    } catch (error) {
      // The generation has not seen this row, so it cannot know that the cache may be spoilt too.
      isSpoilt = error instanceof LogitwiseError && ["invalid_logit", "no_token_left"].includes(error.code);
      throw error;
    } finally {
      guessing.count(steps, passes);
      generation.takeBack(sampler, passes, hasGuessedWrong);
      if (isSpoilt) this.record.clear();
    }
  }

  dispose(): void {
    this.#setPast(undefined);
    for (const slot of this.#snapshots.keys()) this.#release(slot);
    this.#rows?.dispose();
    this.#keptRow?.dispose();
    this.passes.dispose();
    this.record.free();
  }
}
