import { options } from "../arguments.js";
import { LogitwiseError } from "../errors.js";
import { leaveOnly } from "../one-hot.js";
import { type ParamsInput, validateParams } from "../request.js";
import { type FinishReason, Sampler, type Step } from "../sampler.js";
import {
  ADAPTER_OPTIONS,
  type AdapterOptions,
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
  /** Frees the samplers of a call that was cut short; otherwise they free themselves. */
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
 * It can serve one call after another, but not two at once.
 */
export function logitsProcessor(host: Host, params?: ParamsInput | null, given?: AdapterOptions): LogitsProcessor {
  const chosen = options(given, ADAPTER_OPTIONS);
  const { model, tokenizer } = partsOf(host);
  const shared = samplerOptions(host, chosen);
  const checked = validateParams(params, shared);
  if (!checked.ok) throw LogitwiseError.of(checked.errors);
  for (const field of ["num_beams", "n"] as const) {
    if (checked.params[field] > 1)
      throw new LogitwiseError("unsupported", `${field} above 1 needs generate() from logitwise/transformers`, {
        field,
      });
  }
  const padding = tokenizer.pad_token_id ?? checked.params.eos_token_id[0] ?? 0;
  let samplers: Sampler[] = [];
  let rows: RowResult[] = [];
  /** The ids that the next step of the same call would bring. */
  let expected: bigint[][] = [];

  function free(): void {
    for (const sampler of samplers) sampler.free();
    expected = [];
  }

  function start(ids: bigint[][], vocabSize: number): void {
    free();
    // A batch is padded on the left.
    const unpadded = (row: bigint[]) =>
      row.slice(row.findIndex((id, at) => Number(id) !== padding || at === row.length - 1));
    samplers = [];
    for (const row of ids) samplers.push(new Sampler(params, { ...shared, vocabSize, prompt: unpadded(row) }));
    rows = samplers.map(({ finishReason, seed }) => ({ text: "", finishReason, steps: [], seed }));
    expected = ids.map((row) => [...row]);
    report(samplers[0]?.warnings ?? [], chosen);
  }

  function choose(ids: bigint[][], logits: HostTensor): HostTensor {
    const vocabSize = logits.dims.at(-1) as number;
    const isExpected = (row: bigint[], at: number) =>
      row.length === expected[at]?.length && row.every((id, place) => id === expected[at]?.[place]);
    if (ids.length !== expected.length || !ids.every(isExpected)) start(ids, vocabSize);
    try {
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
    if (rows.every((row) => row.finishReason !== null)) free();
    return logits;
  }

  const stockOptions = {
    ...STOCK_OFF,
    logits_processor: [choose],
    stopping_criteria: [() => rows.map((row) => row.finishReason !== null)],
    // Each row's sampler decides when it ends.
    eos_token_id: null,
    max_new_tokens: null,
    max_length: configured(model, "max_position_embeddings") ?? null,
  };
  // Callable only to catch `logits_processor: [logitsProcessor(…)]`, which would penalise twice.
  const misused = () => {
    throw new LogitwiseError(
      "conflict",
      "spread logitsProcessor(…) into the options: { ...logitsProcessor(pipe, params) }",
      { field: "logits_processor" },
    );
  };
  return Object.defineProperties(Object.assign(misused, stockOptions), {
    rows: { get: () => rows },
    free: { value: free },
  }) as unknown as LogitsProcessor;
}
