// Checks arguments before they reach wasm, which would silently turn -1 or 1.5 into a token id.

import { classOf, invalid, LogitwiseError } from "./errors.js";
import { LIMITS } from "./generated.js";

export type Dtype = "f32" | "f16" | "bf16";

/** A `Float16Array`, described so that older TypeScript libraries need not know it. */
export interface Float16Logits extends ArrayBufferView {
  readonly [Symbol.toStringTag]: "Float16Array";
  readonly length: number;
}

/** A `Uint16Array` needs a `dtype` of `"f16"` or `"bf16"`. */
export type Logits = Float32Array | Float16Logits | Uint16Array;

export type TokenIds = ArrayLike<number | bigint>;

const DTYPES: readonly unknown[] = ["f32", "f16", "bf16"];
const MAX_U32 = 2 ** 32 - 1;

/** Returns `value` as an integer from 0 to `largest`, or throws an error that blames `name`. */
export function whole(
  name: string,
  value: unknown,
  largest = MAX_U32,
  code: "out_of_range" | "invalid_token" = "out_of_range",
): number {
  const number = typeof value === "bigint" ? Number(value) : value;
  if (typeof number !== "number" || !Number.isInteger(number)) throw invalid(name, "a whole number", value);
  if (number < 0 || number > largest) throw invalid(name, `from 0 to ${largest}`, value, code);
  return number;
}

export function optionalWhole(name: string, value: unknown): number | undefined {
  return value === undefined || value === null ? undefined : whole(name, value);
}

export function optionalText(name: string, value: unknown): string | undefined {
  if (value === undefined || value === null || typeof value === "string") return value ?? undefined;
  throw invalid(name, "a string", value);
}

export function flag(name: string, value: unknown): boolean {
  if (value === undefined || value === null || typeof value === "boolean") return value ?? false;
  throw invalid(name, "true or false", value);
}

export function tokenId(name: string, value: unknown): number {
  return whole(name, value, MAX_U32, "invalid_token");
}

/** Checks for an array or typed array of at most `limit` entries. `of` names its entries in the error. */
export function list(name: string, value: unknown, of: string, limit = LIMITS.history): ArrayLike<unknown> {
  if (!Array.isArray(value) && !(ArrayBuffer.isView(value) && "length" in value))
    throw invalid(name, `an array of ${of}`, value);
  const { length } = value as ArrayLike<unknown>;
  if (length > limit)
    throw new LogitwiseError("limit_exceeded", `${name} has ${length} entries; the limit is ${limit}`, { field: name });
  return value as ArrayLike<unknown>;
}

/** Checks and copies a list of token ids. With `isPadded`, each -1 is padding and is left out. */
export function tokenIds(name: string, value: unknown, isPadded = true): Uint32Array {
  const given = list(name, value, "token ids");
  const ids = new Uint32Array(given.length);
  let length = 0;
  for (let index = 0; index < given.length; index++) {
    const id = given[index];
    if (typeof id === "number" && id >>> 0 === id) ids[length++] = id;
    else if (!isPadded || (id !== -1 && id !== -1n)) ids[length++] = tokenId(`${name}[${index}]`, id);
  }
  return ids.subarray(0, length);
}

/** Concatenates rows so that they cross into wasm at once, and returns each row's end offset too. */
export function packed<Row extends Uint8Array | Uint32Array>(
  rows: readonly Row[],
  make: (length: number) => Row,
): [Row, Uint32Array] {
  let length = 0;
  const ends = Uint32Array.from(rows, (row) => (length += row.length));
  const all = make(length);
  for (const [index, row] of rows.entries()) all.set(row, (ends[index] ?? 0) - row.length);
  return [all, ends];
}

/** Returns the options, or throws on a key outside `known`, so that a misspelled option is not ignored. */
export function options<T extends object>(
  given: T | null | undefined,
  known: ReadonlyArray<keyof T & string>,
  name = "options",
): Partial<T> {
  if (given === undefined || given === null) return {};
  if (classOf(given) !== "Object") throw invalid(name, "an object", given);
  for (const key in given) {
    if (!known.includes(key) && given[key] !== undefined) {
      throw new LogitwiseError("unknown_field", `${key} is not an option here; the options are ${known.join(", ")}`, {
        field: key,
      });
    }
  }
  return given;
}

export function optionalDtype(value: unknown): Dtype | undefined {
  if (value === undefined || value === null || DTYPES.includes(value)) return (value ?? undefined) as Dtype | undefined;
  throw invalid("dtype", '"f32", "f16" or "bf16"', value, "out_of_range");
}

/** Returns the number by which wasm identifies a dtype. */
export function dtypeCode(dtype: Dtype): number {
  return DTYPES.indexOf(dtype);
}

/** Returns the dtype code of `logits`. `declared` matters only for a `Uint16Array`, which may hold f16 or bf16. */
export function formatOf(logits: unknown, declared: Dtype | undefined): number {
  const kind = ArrayBuffer.isView(logits) ? (logits as Float32Array)[Symbol.toStringTag] : "";
  if (kind === "Float32Array") return dtypeCode("f32");
  if ((kind as string) === "Float16Array") return dtypeCode("f16");
  if ((kind as string) !== "Uint16Array")
    throw invalid("logits", "a Float32Array, a Float16Array, or a Uint16Array with a dtype", logits);
  if (declared === "f16" || declared === "bf16") return dtypeCode(declared);
  throw invalid("dtype", '"f16" or "bf16" for logits in a Uint16Array', declared);
}

export function bytesOf(logits: ArrayBufferView): Uint8Array {
  // A view of a detached buffer is empty, and cannot be viewed again.
  return logits.byteLength === 0
    ? new Uint8Array()
    : new Uint8Array(logits.buffer, logits.byteOffset, logits.byteLength);
}

/** Lets wasm read and write the bits of chosen logits, with no copy of the row. */
export class Cells {
  readonly #bits: Uint32Array | Uint16Array;
  readonly length: number;

  constructor({ buffer, byteOffset, byteLength, length }: Logits) {
    const View = byteLength === 4 * length ? Uint32Array : Uint16Array;
    // A detached array has no length, and no view of it can be made.
    this.#bits = length === 0 ? new View() : new View(buffer as ArrayBuffer, byteOffset, length);
    this.length = length;
  }

  read(places: Uint32Array, bits: Uint32Array): void {
    for (let at = 0; at < places.length; at++) bits[at] = this.#bits[places[at] as number] as number;
  }

  /** Writes the bit pattern `bits` to each logit whose bit in `mask` is clear. */
  fillOutside(mask: Uint32Array, bits: number): void {
    for (const [index, word] of mask.entries()) {
      if (word === 0xffffffff) continue;
      for (let bit = 0; bit < 32; bit++) if (((word >>> bit) & 1) === 0) this.#bits[32 * index + bit] = bits;
    }
  }

  write(places: Uint32Array, bits: Uint32Array): void {
    for (let at = 0; at < places.length; at++) this.#bits[places[at] as number] = bits[at] as number;
  }
}
