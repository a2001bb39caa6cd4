// Defines `LogitwiseError`, and converts what wasm and the caller's callbacks throw into it.

import type { CoreErrorCode } from "./generated.js";

/** What went wrong, for a program to match on. Messages may be reworded; codes stay. */
export type ErrorCode = CoreErrorCode | "not_initialized" | "load_failed" | "engine_failed";

/** One error or warning. */
export interface Diagnostic {
  /** The key as the caller spelled it, or the argument at fault. */
  field: string | null;
  code: ErrorCode;
  message: string;
  /** The bounds of a number that is out of range. */
  min?: number;
  max?: number;
  /** The other key of a conflict. */
  related?: string;
  /** The key that was probably meant. */
  suggestion?: string;
}

/** Every failure has this class. The call that threw it has changed neither the sampler nor the logits. */
export class LogitwiseError extends Error {
  override readonly name = "LogitwiseError";
  readonly code: ErrorCode;
  /** The key or argument at fault, where one applies. */
  readonly field: string | undefined;
  /** Every fault. A bad request has all of its faults here at once. */
  readonly errors: Diagnostic[];
  /** Which row of a batch has failed, where the fault is one row's. */
  readonly row: number | undefined;

  constructor(
    code: ErrorCode,
    message: string,
    details: { field?: string | undefined; errors?: Diagnostic[]; cause?: unknown; row?: number | undefined } = {},
  ) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.field = details.field;
    this.row = details.row;
    this.errors = details.errors ?? [{ field: details.field ?? null, code, message }];
  }

  /** @internal */
  static of(errors: Diagnostic[], cause?: unknown, row?: number): LogitwiseError {
    const [{ code, field }] = errors as [Diagnostic];
    const message = errors.map((error) => error.message).join("\n");
    return new LogitwiseError(code, message, { field: field ?? undefined, errors, cause, row });
  }
}

/** Holds what a callback threw while its error passes through wasm, which can carry only text. */
let callbackCause: unknown;

export function messageOf(thrown: unknown): string {
  if (thrown instanceof Error) return thrown.message;
  return typeof thrown === "string" ? thrown : describe(thrown);
}

/** Wasm reports its errors as JSON text; anything else that it throws is a trap. */
export function fromWasm(thrown: unknown): LogitwiseError {
  const cause = callbackCause;
  callbackCause = undefined;
  if (thrown instanceof LogitwiseError) return thrown;
  if (typeof thrown === "string") {
    const { errors, row } = JSON.parse(thrown);
    return LogitwiseError.of(errors, cause, row ?? undefined);
  }
  return new LogitwiseError("engine_failed", `the wasm module failed: ${messageOf(thrown)}`, { cause: thrown });
}

export function inWasm<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw fromWasm(thrown);
  }
}

/** Runs one of the caller's functions on behalf of wasm. */
export function inCallback<T>(name: string, call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    callbackCause = thrown;
    throw new LogitwiseError("callback_failed", `${name} failed: ${messageOf(thrown)}`);
  }
}

/** The name of a built-in's class, also for one from another realm. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/** Describes a value briefly for an error message, without printing an object's contents. */
export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 80));
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return String(value);
  const name = classOf(value);
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

/** Builds the error for an argument that is not what `allowed` describes. */
export function invalid(
  field: string,
  allowed: string,
  value: unknown,
  code: ErrorCode = "invalid_type",
): LogitwiseError {
  // `prompt[3]` is a fault of the field `prompt`.
  return new LogitwiseError(code, `${field} must be ${allowed}, got ${describe(value)}`, {
    field: field.replace(/\[.*/, ""),
  });
}
