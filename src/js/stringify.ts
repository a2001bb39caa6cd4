// Serialises a request as JSON bytes. `JSON.stringify` would hide faults that the validator must report: it turns NaN
// into null and a Map into {}, and it drops functions.

import { classOf, describe, type ErrorCode, LogitwiseError, messageOf } from "./errors.js";
import { LIMITS } from "./generated.js";
import { isStandardSchema, jsonSchemaOf } from "./schema.js";
import { is_read } from "./wasm/core.js";

const LONE_SURROGATE = /\p{Surrogate}/gu;

class Writer {
  /** The parts are joined at the end, since millions of appends to one string cost seconds and much memory. */
  readonly parts: string[] = [];
  #length = 0;
  /** Names the top-level key that is being written, for errors to blame. */
  key: string | undefined;
  readonly #parents: object[] = [];
  readonly #name: string;

  readonly #maxBytes: number;

  constructor(name: string, maxBytes: number) {
    this.#name = name;
    this.#maxBytes = maxBytes;
  }

  fail(code: ErrorCode, fault: string, cause?: unknown): LogitwiseError {
    return new LogitwiseError(code, `${this.key ?? this.#name} ${fault}`, { field: this.key, cause });
  }

  #add(text: string): void {
    this.parts.push(text);
    this.#length += text.length;
    if (this.#length > this.#maxBytes)
      throw this.fail("limit_exceeded", `is past the limit of ${this.#maxBytes} bytes of JSON`);
  }

  write(value: unknown): void {
    if (value === null || value === undefined) this.#add("null");
    else if (typeof value === "string") this.#add(JSON.stringify(value.replace(LONE_SURROGATE, "\uFFFD")));
    // Past 2^53, `String` would print a neighbour of the integer.
    else if (Number.isInteger(value) && Math.abs(value as number) <= 2 ** 64)
      this.#add(String(BigInt(value as number)));
    else if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean")
      this.#add(String(value));
    else if (isStandardSchema(value) && this.key !== undefined && is_read(this.key))
      this.write(jsonSchemaOf(this.key, value));
    else if (typeof value === "object") this.#writeNested(value);
    else this.#writeForeign(value);
  }

  /** Refuses a value that JSON cannot hold, except under keys that nothing reads, such as `messages` and `signal`. */
  #writeForeign(value: unknown): void {
    if (this.key === undefined || is_read(this.key))
      throw this.fail("invalid_type", `holds ${describe(value)}, which is not JSON`);
    this.#add("true");
  }

  #writeNested(value: object): void {
    if (this.#parents.includes(value)) throw this.fail("invalid_type", "contains itself");
    if (this.#parents.push(value) > LIMITS.nesting)
      throw this.fail("limit_exceeded", `nests deeper than ${LIMITS.nesting} levels`);
    const kind = classOf(value);
    if (kind === "RegExp") {
      const { flags, source } = value as RegExp;
      if (/[^gu]/.test(flags))
        throw this.fail("unsupported", `has the flags "${flags}"; write them into the pattern, as in (?i)`);
      this.write(source);
    } else if (kind === "Map") {
      this.#writeMembers(value as Map<unknown, unknown>);
    } else if (kind === "Array" || kind === "Set" || (ArrayBuffer.isView(value) && kind !== "DataView")) {
      this.#writeItems(value as Iterable<unknown>);
    } else if ("toJSON" in value && typeof value.toJSON === "function") {
      this.write(value.toJSON());
    } else if (kind === "Object" || kind === "Module") {
      this.#writeMembers(Object.entries(value));
    } else {
      this.#writeForeign(value);
    }
    this.#parents.pop();
  }

  #writeItems(items: Iterable<unknown>): void {
    let separator = "";
    this.#add("[");
    for (const item of items) {
      this.#add(separator);
      this.write(item);
      separator = ",";
    }
    this.#add("]");
  }

  #writeMembers(members: Iterable<[unknown, unknown]>): void {
    let separator = "";
    this.#add("{");
    for (const [key, member] of members) {
      if (member === undefined) continue;
      if (this.#parents.length === 1) this.key = String(key);
      this.#add(separator);
      this.write(String(key));
      this.#add(":");
      this.write(member);
      separator = ",";
    }
    this.#add("}");
  }
}

/** Returns the bytes of text or of a file, or undefined for any other input. Throws past `limit`. */
export function fileBytes(name: string, input: unknown, limit: number): Uint8Array | undefined {
  const file = classOf(input) === "ArrayBuffer" ? new Uint8Array(input as ArrayBuffer) : input;
  if (typeof file !== "string" && classOf(file) !== "Uint8Array") return undefined;
  const { length } = file as string | Uint8Array;
  if (length > limit)
    throw new LogitwiseError("limit_exceeded", `${name} has ${length} bytes or more; the limit is ${limit}`, {
      field: name,
    });
  return typeof file === "string" ? new TextEncoder().encode(file) : (file as Uint8Array);
}

export function requestBytes(name: string, input: unknown, maxBytes = LIMITS.parameterBytes): Uint8Array {
  const writer = new Writer(name, maxBytes);
  try {
    const file = fileBytes(name, input, maxBytes);
    if (file) return file;
    writer.write(input ?? {});
  } catch (cause) {
    throw cause instanceof LogitwiseError
      ? cause
      : writer.fail("invalid_type", `could not be read: ${messageOf(cause)}`, cause);
  }
  return new TextEncoder().encode(writer.parts.join(""));
}
