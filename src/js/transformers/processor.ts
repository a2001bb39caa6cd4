// Defines `logitsProcessor`, which lets logitwise choose the tokens inside transformers.js's own ("stock") generation
// loop.

import { options } from "../arguments.js";
import { LogitwiseError } from "../errors.js";
import { leaveOnly } from "../one-hot.js";
import { type ParamsInput, validateParams } from "../request.js";
import { type FinishReason, Sampler, type Step } from "../sampler.js";
import {
  ADAPTER_OPTIONS,
  type AdapterOptions,
  checkRoom,
  configured,
  type Host,
  type HostTensor,
  partsOf,
  report,
  samplerOptions,
} from "./host.js";

/** Stock settings that would act before logitwise does, at the values that turn them off. */
const STOCK_OFF = {
  do_sample: false,
  num_beams: 1,
  num_return_sequences: 1,
  repetition_penalty: 1,
  no_repeat_ngram_size: 0,
  min_length: 0,
  min_new_tokens: null,
  bad_words_ids: null,
  suppress_tokens: null,
  begin_suppress_tokens: null,
  forced_bos_token_id: null,
  forced_eos_token_id: null,
} as const;

/**
 * A getter for the option `logits_processor`. Whisper pushes its rules for timestamps onto that
 * list on each call. They must come before the token is chosen, and must not outlive the call.
 */
function stockList(choose: object): () => object[] {
  const list = [choose];
  const remove = (isUnwanted: (other: object) => boolean) =>
    list.splice(0, list.length, ...list.filter((other) => !("begin_index" in other && isUnwanted(other))));
  const push = (...added: object[]) => {
    for (const processor of added) {
      remove((other) => other.constructor === processor.constructor);
      list.splice("begin_index" in processor ? list.indexOf(choose) : list.length, 0, processor);
    }
    return list.length;
  };
  Object.defineProperty(list, "push", { value: push });
  return () => {
    remove(() => true);
    return list;
  };
}

/** What one row of the batch has generated. */
export interface RowResult {
  /** Without any stop string, which the text that transformers.js decodes still has. */
  text: string;
  finishReason: FinishReason | null;
  steps: Step[];
  seed: bigint;
}

/** Spread it into the options of a pipeline or of `model.generate`. */
export interface LogitsProcessor {
  /** The rows of the latest call. */
  readonly rows: RowResult[];
  /** After a call that was cut short: adds the text held back to `rows`, and frees the samplers. */
  free(): void;
}

/**
 * Lets logitwise choose the tokens of a stock call. It turns the stock processors off, so that no
 * penalty applies twice, and lets each row of a batch stop by itself.
 *
 * ```js
 * await init();
 * await pipe(messages, { ...logitsProcessor(pipe, { top_p: 0.9, seed: 1 }) });
 * ```
 *
 * Any other option goes after the spread. It can serve one call after another, but not two at once.
 */
export function logitsProcessor(host: Host, params?: ParamsInput | null, given?: AdapterOptions): LogitsProcessor {
  const chosen = options(given, ADAPTER_OPTIONS);
  const { model, tokenizer } = partsOf(host);
  const shared = samplerOptions(host, chosen);
  const configuredBeams = Number(configured(model, "num_beams") ?? 1);
  if (configuredBeams > 1) shared.defaults = { ...(shared.defaults as object), num_beams: 1 };
  const checked = validateParams(params, shared);
  if (!checked.ok) throw LogitwiseError.of(checked.errors);
  for (const field of ["num_beams", "n"] as const) {
    const message = `a stock call follows one sequence, so set ${field} to 1, or use generate() from logitwise/transformers`;
    if (checked.params[field] > 1) throw new LogitwiseError("unsupported", message, { field });
  }
  if (checked.params.token_healing) {
    const message =
      "a stock call has fed the whole prompt, so turn token_healing off, or use generate() from logitwise/transformers";
    throw new LogitwiseError("unsupported", message, { field: "token_healing" });
  }
  if (
    configuredBeams > 1 &&
    validateParams(params, { ...shared, defaults: { num_beams: 2 } }).params?.num_beams === 2
  ) {
    const message = `the model's config asks for ${configuredBeams} beams, but a stock call follows one sequence; num_beams: 1 silences this`;
    report([{ field: "num_beams", code: "no_effect", message }], chosen);
  }
  // Whisper's timestamps have logits, but some of its tokenizers have no tokens for them.
  const hasTimestamps = configured(model, "no_timestamps_token_id") != null;
  const eos = checked.params.eos_token_id;
  const padding = tokenizer.pad_token_id ?? eos[0] ?? 0;
  let samplers: Sampler[] = [];
  let rows: RowResult[] = [];
  /** Holds the ids that this call's next step would bring. Any other ids mean that a new call has begun. */
  let expected: bigint[][] = [];

  /**
   * The stock loop ends once each row's last token is in this list, which it reads anew at each
   * step. That leaves its one `stopping_criteria` option to the caller.
   */
  const endings = [...eos];

  function setEndings(): void {
    const lastTokens = (isFinished: boolean) =>
      expected.filter((_, at) => (rows[at]?.finishReason !== null) === isFinished).map((row) => Number(row.at(-1)));
    const ended = lastTokens(true);
    const open = lastTokens(false);
    endings.splice(0, endings.length, ...[...eos, ...ended].filter((token) => !open.includes(token)));
  }

  function free(): void {
    for (const [at, sampler] of samplers.entries()) {
      (rows[at] as RowResult).text += sampler.finish();
      sampler.free();
    }
    samplers = [];
    expected = [];
  }

  function start(ids: bigint[][], vocabSize: number): void {
    free();
    // A batch is padded on the left.
    const unpadded = (row: bigint[]) =>
      row.slice(row.findIndex((id, at) => Number(id) !== padding || at === row.length - 1));
    const tokenCount = hasTimestamps ? vocabSize : undefined;
    samplers = ids.map((row) => new Sampler(params, { ...shared, vocabSize, tokenCount, prompt: unpadded(row) }));
    rows = samplers.map(({ finishReason, seed }) => ({ text: "", finishReason, steps: [], seed }));
    expected = ids.map((row) => [...row]);
    samplers.forEach(checkRoom);
    report((samplers[0] as Sampler).warnings, chosen);
  }

  function choose(ids: bigint[][], logits: HostTensor): HostTensor {
    const vocabSize = logits.dims.at(-1) as number;
    const isExpected = (row: bigint[], at: number) =>
      row.length === expected[at]?.length && row.every((id, place) => id === expected[at]?.[place]);
    try {
      if (ids.length !== expected.length || !ids.every(isExpected)) start(ids, vocabSize);
      for (const [at, result] of rows.entries()) {
        const row = logits.data.subarray(at * vocabSize, (at + 1) * vocabSize);
        const step = result.finishReason === null ? samplers[at]?.sample(row) : undefined;
        if (step) {
          result.steps.push(step);
          result.text += step.text;
          result.finishReason = step.finishReason;
        }
        leaveOnly(row, step?.token ?? padding);
        expected[at]?.push(BigInt(step?.token ?? padding));
      }
    } catch (error) {
      free();
      throw error;
    }
    setEndings();
    if (rows.every((row) => row.finishReason !== null)) free();
    return logits;
  }

  const processors = stockList(choose);
  const stockOptions = {
    ...STOCK_OFF,
    eos_token_id: endings,
    max_new_tokens: null,
    max_length: configured(model, "max_position_embeddings") ?? null,
  };
  // The result is callable only to catch `logits_processor: [logitsProcessor(…)]`, which would penalise twice.
  const misused = () => {
    throw new LogitwiseError(
      "conflict",
      "spread logitsProcessor(…) into the options: { ...logitsProcessor(pipe, params) }",
      { field: "logits_processor" },
    );
  };
  return Object.defineProperties(Object.assign(misused, stockOptions), {
    logits_processor: { get: processors, enumerable: true },
    stopping_criteria: { value: [() => rows.map((row) => row.finishReason !== null)] },
    rows: { get: () => rows },
    free: { value: free },
  }) as unknown as LogitsProcessor;
}
