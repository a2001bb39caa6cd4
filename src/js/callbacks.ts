// Wraps the caller's logit processors and constraints, so that what they throw and return is checked before wasm sees
// it.

import { classOf, inCallback, invalid } from "./errors.js";

/** `prompt` and `output` are copied when they are first read, so a processor pays only for what it uses. */
export interface ProcessorContext {
  prompt: number[];
  output: number[];
  /** The request's `custom_params`, or null. Each sampler and each fork has a copy of its own. */
  customParams: unknown;
}

/** Edits a copy of the row, before the masks and penalties: in place, or by returning a new row. */
// biome-ignore lint/suspicious/noConfusingVoidType: most processors have no return statement
export type Processor = (logits: Float32Array, context: ProcessorContext) => Float32Array | readonly number[] | void;

/**
 * A grammar engine's state for one sequence. The sampler deals with EOS and thinking blocks, so a
 * constraint sees only the answer's own tokens. A method that throws must leave the state alone.
 */
export interface Constraint {
  /** Sets bit `token % 32` of `mask[token >> 5]` for each token that may come next. */
  fillMask(mask: Uint32Array): void;
  /** Whether the tokens so far are a whole answer, so that EOS may follow. */
  isComplete(): boolean;
  /** Advances by one token, or returns false and stays put if it is forbidden. */
  accept(token: number): boolean;
  /** Takes back the last `tokens` accepted tokens. */
  rollback(tokens: number): void;
  /** An independent copy in the same state. */
  fork(): Constraint;
  /** The bytes that must come next, as far as they are known. */
  forcedBytes?(): Uint8Array;
  /** Called on each fork when its sampler is done with it. */
  free?(): void;
}

/** Refuses a promise, which would otherwise count as true, or be left to fail unseen. */
function requireSync<T>(what: string, result: T): T {
  if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") return result;
  Promise.resolve(result).catch(() => {});
  throw invalid(what, "synchronous", result);
}

/** Wraps `constraint` so that its errors and results are checked. Only forks are owned, and so freed. */
function guarded(constraint: Constraint, isOwned: boolean): Required<Constraint> {
  const run = <T>(method: string, call: () => T) => inCallback("the constraint", () => requireSync(method, call()));
  return {
    fillMask: (mask) => run("fillMask", () => constraint.fillMask(mask)),
    isComplete: () => Boolean(run("isComplete", () => constraint.isComplete())),
    accept: (token) =>
      run("accept", () => {
        const isAllowed: unknown = requireSync("accept", constraint.accept(token));
        if (typeof isAllowed !== "boolean") throw invalid("the result of accept", "true or false", isAllowed);
        return isAllowed;
      }),
    rollback: (tokens) => run("rollback", () => constraint.rollback(tokens)),
    forcedBytes: () =>
      run("forcedBytes", () => {
        const bytes: unknown = requireSync("forcedBytes", constraint.forcedBytes?.() ?? new Uint8Array());
        if (classOf(bytes) !== "Uint8Array") throw invalid("the result of forcedBytes", "a Uint8Array", bytes);
        return bytes as Uint8Array;
      }),
    fork: () =>
      guarded(
        run("fork", () => constraint.fork()),
        true,
      ),
    free: () => run("free", () => (isOwned ? constraint.free?.() : undefined)),
  };
}

export function callersConstraint(constraint: Constraint): Constraint {
  const methods = ["fillMask", "isComplete", "accept", "rollback", "fork"] as const;
  if (methods.some((method) => typeof constraint[method] !== "function")) {
    throw invalid("constraint", `an object with the methods ${methods.join(", ")}`, constraint);
  }
  return guarded(constraint, false);
}

/** An output is a linked list from its last token backwards, so that a step adds a link and copies nothing. */
type Chain = [token: number, earlier: Chain] | undefined;

function tokensOf(chain: Chain): number[] {
  const backwards = [];
  for (let link = chain; link; link = link[1]) backwards.push(link[0]);
  return backwards.reverse();
}

function contextOf(ids: Uint32Array, chain: Chain, customParams: unknown): ProcessorContext {
  let prompt: number[] | undefined;
  let output: number[] | undefined;
  return {
    get prompt() {
      prompt ??= Array.from(ids);
      return prompt;
    },
    set prompt(value) {
      prompt = value;
    },
    get output() {
      output ??= tokensOf(chain);
      return output;
    },
    set output(value) {
      output = value;
    },
    customParams,
  };
}

/** Adapts a logit processor to the signature that wasm calls, and copies any returned row into place. */
export function callersProcessor(processor: unknown, index: number): (...rows: never[]) => void {
  const name = `processors[${index}]`;
  if (typeof processor !== "function") throw invalid(name, "a function", processor);
  return (logits: Float32Array, prompt: Uint32Array, output: Chain, customParams: unknown) =>
    inCallback(name, () => {
      const { length } = logits;
      const result: unknown = processor(logits, contextOf(prompt, output, customParams));
      const isRow = ArrayBuffer.isView(requireSync("a processor", result)) || Array.isArray(result);
      const row = isRow ? (result as Float32Array) : logits;
      if (row.length !== length || logits.length !== length)
        throw invalid("the row's length", String(length), row.length);
      if (row !== logits) logits.set(row);
    });
}
