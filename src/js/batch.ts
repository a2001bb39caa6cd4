// Samples many sequences at once. A batch is only an array of samplers, so rows join and leave freely between steps.
// Every call changes all rows or none.

import {
  bytesOf,
  Cells,
  type Dtype,
  formatOf,
  type Logits,
  list,
  optionalDtype,
  optionalWhole,
  options,
  packed,
  type TokenIds,
  tokenIds,
} from "./arguments.js";
import { inWasm, LogitwiseError } from "./errors.js";
import { LIMITS } from "./generated.js";
import { temporary } from "./handle.js";
import { requireInit } from "./init.js";
import { type Sampler, type SamplerInternals, type Step, samplers } from "./sampler.js";
import { Batch } from "./wasm/core.js";

export interface BatchOptions {
  /** The elements from the start of one row to the start of the next. The default is a row's length. */
  rowStride?: number | undefined;
  /** The default is the samplers' own. */
  dtype?: Dtype | undefined;
}

export interface ShardOptions {
  /** Each row holds only the tokens from this one on. */
  firstToken?: number | undefined;
  /**
   * How many tokens the shard holds. The default is the stride, else as many as there are.
   * Several rows in a `GPUBuffer` need one of the two, unless all shards are equal.
   */
  length?: number | undefined;
}

/** Checks that a batch holds distinct samplers, and returns their internals. */
export function membersOf(given: readonly Sampler[]): SamplerInternals[] {
  requireInit();
  const members = Array.from(list("samplers", given, "samplers", LIMITS.sequences), (sampler, row) =>
    samplers.get(`samplers[${row}]`, sampler),
  );
  if (new Set(members).size < members.length) {
    throw new LogitwiseError("conflict", "samplers holds the same sampler twice; fork it for the second row", {
      field: "samplers",
    });
  }
  return members;
}

/** Returns the dtype that was asked for, or else the one that the samplers agree on. */
export function sharedDtype(members: SamplerInternals[], asked: unknown): Dtype | undefined {
  const own = new Set(members.map((member) => member.dtype).filter((dtype) => dtype !== undefined));
  if (asked || own.size < 2) return optionalDtype(asked) ?? [...own][0];
  throw new LogitwiseError(
    "conflict",
    `the samplers differ in dtype (${[...own].join(", ")}); name one for the batch`,
    { field: "dtype" },
  );
}

/** Runs `use` on a temporary wasm batch of the samplers, and keeps callbacks from re-entering them meanwhile. */
export function withBatch<T>(
  members: SamplerInternals[],
  access: "forReading" | "forSharing" | "forChanging",
  use: (batch: Batch) => T,
): T {
  return temporary(new Batch(), (batch) => {
    for (const { handle } of members) batch.add(handle[access]());
    for (const { handle } of members) handle.isEntered = true;
    try {
      return inWasm(() => use(batch));
    } finally {
      for (const { handle } of members) handle.isEntered = false;
    }
  });
}

/** Locks the samplers for GPU work until the returned function is called. `remedy` goes into `busy` errors. */
export function lock(members: SamplerInternals[], isExclusive: boolean, remedy: string): () => void {
  const entry = { isExclusive, remedy };
  for (const { handle } of members) handle.locks.add(entry);
  return () => {
    for (const { handle } of members) handle.locks.delete(entry);
  };
}

/** Takes one step for each sampler, on one flat array of rows. A row's token does not depend on its place. */
export function sampleBatch(rows: readonly Sampler[], logits: Logits, given?: BatchOptions): Step[] {
  const members = membersOf(rows);
  const { rowStride, dtype } = options(given, ["rowStride", "dtype"]);
  const format = formatOf(logits, sharedDtype(members, dtype));
  return withBatch(members, "forChanging", (batch) =>
    batch.sample(bytesOf(logits), format, optionalWhole("rowStride", rowStride)),
  );
}

/** `applyPenalties` for each row of one flat array, or of one shard of the vocabulary. */
export function applyPenaltiesBatch(
  rows: readonly Sampler[],
  logits: Logits,
  given?: BatchOptions & ShardOptions,
): void {
  const members = membersOf(rows);
  const { rowStride, dtype, firstToken, length } = options(given, ["rowStride", "dtype", "firstToken", "length"]);
  const format = formatOf(logits, sharedDtype(members, dtype));
  const shard = [
    optionalWhole("firstToken", firstToken ?? (length === undefined ? undefined : 0)),
    optionalWhole("length", length),
  ] as const;
  withBatch(members, "forSharing", (batch) =>
    batch.apply_penalties(new Cells(logits), format, optionalWhole("rowStride", rowStride), ...shard),
  );
}

/** Runs `use` on a batch with one packed row of token ids for each sampler. A bare id is a row of one. */
function withIds<T>(
  rows: readonly Sampler[],
  name: string,
  given: unknown,
  use: (batch: Batch, ids: Uint32Array, ends: Uint32Array) => T,
): T {
  const members = membersOf(rows);
  const read = (row: unknown, index: number) => tokenIds(`${name}[${index}]`, typeof row === "object" ? row : [row]);
  const [ids, ends] = packed(
    Array.from(list(name, given, "rows", LIMITS.sequences), read),
    (length) => new Uint32Array(length),
  );
  return withBatch(members, "forChanging", (batch) => use(batch, ids, ends));
}

/** `setPrompt` for each sampler. In each prompt, -1 is padding. */
export function setPromptBatch(rows: readonly Sampler[], prompts: readonly TokenIds[]): void {
  withIds(rows, "prompts", prompts, (batch, ids, ends) => batch.set_prompts(ids, ends));
}

/** `reset` for each sampler, replaying `outputs` if they are given. In each, -1 is padding. */
export function resetBatch(rows: readonly Sampler[], outputs?: readonly TokenIds[]): void {
  withIds(rows, "outputs", outputs ?? membersOf(rows).map(() => []), (batch, ids, ends) => batch.reset(ids, ends));
}

/** `accept` for one token or several for each sampler, where -1 is padding. Returns each row's steps. */
export function acceptBatch(rows: readonly Sampler[], tokens: TokenIds | readonly TokenIds[]): Step[][] {
  return withIds(rows, "tokens", tokens, (batch, ids, ends) => batch.accept(ids, ends));
}
