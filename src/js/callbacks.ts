// The caller's own code in a step: processors and constraints.

import { inCallback, invalid } from "./errors.js";

export interface ProcessorContext {
  prompt: number[];
  output: number[];
  /** The request's `custom_params`, or null. */
  customParams: unknown;
}

/** Edits a copy of the row, before the masks and penalties: in place, or by returning a new row. */
// biome-ignore lint/suspicious/noConfusingVoidType: most processors have no return statement
export type Processor = (logits: Float32Array, context: ProcessorContext) => Float32Array | void;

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
  /** Called on each fork when its sampler is done with it. */
  free?(): void;
}

/** `constraint`, with every call made through `run`. */
export function guarded(constraint: Constraint, run: <T>(call: () => T) => T, isOwned = true): Required<Constraint> {
  return {
    fillMask: (mask) => run(() => constraint.fillMask(mask)),
    isComplete: () => run(() => Boolean(constraint.isComplete())),
    accept: (token) =>
      run(() => {
        const isAllowed: unknown = constraint.accept(token);
        if (typeof isAllowed !== "boolean") throw invalid("the result of accept", "true or false", isAllowed);
        return isAllowed;
      }),
    rollback: (tokens) => run(() => constraint.rollback(tokens)),
    fork: () =>
      guarded(
        run(() => constraint.fork()),
        run,
      ),
    free: () => run(() => (isOwned ? constraint.free?.() : undefined)),
  };
}

export function callersConstraint(constraint: Constraint): Constraint {
  const methods = ["fillMask", "isComplete", "accept", "rollback", "fork"] as const;
  if (methods.some((method) => typeof constraint[method] !== "function")) {
    throw invalid("constraint", `an object with the methods ${methods.join(", ")}`, constraint);
  }
  return guarded(constraint, (call) => inCallback("the constraint", call), false);
}

export function callersProcessor(processor: unknown, index: number, customParams: unknown): (...rows: never[]) => void {
  const name = `processors[${index}]`;
  if (typeof processor !== "function") throw invalid(name, "a function", processor);
  return (logits: Float32Array, prompt: Uint32Array, output: Uint32Array) =>
    inCallback(name, () => {
      const { length } = logits;
      const result: unknown = processor(logits, {
        prompt: Array.from(prompt),
        output: Array.from(output),
        customParams,
      });
      if (result instanceof Promise) throw invalid("a processor", "synchronous", result);
      const row = ArrayBuffer.isView(result) ? (result as Float32Array) : logits;
      if (row.length !== length || logits.length !== length)
        throw invalid("the row's length", String(length), row.length);
      if (row !== logits) logits.set(row);
    });
}
