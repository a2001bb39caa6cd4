// The calls with which a settings form reads and changes a request's text.

import { options } from "./arguments.js";
import { invalid, inWasm } from "./errors.js";
import type { CanonicalParams, Dialect } from "./generated.js";
import { requireInit } from "./init.js";
import { type ValidateOptions, withRequest } from "./request.js";
import { requestBytes } from "./stringify.js";
import type { Request } from "./wasm/core.js";

export type FieldName = Exclude<keyof CanonicalParams, "dialect">;

export type OutlineOptions = Pick<ValidateOptions, "dialect" | "vocabulary">;

export interface EditOptions extends OutlineOptions {
  /** Says that the value is JSON text, which is then written as it stands. */
  isJson?: boolean | undefined;
}

export interface WrittenSetting {
  /** The key that writes it, which is the `field` of any diagnostic about it. */
  key: string;
  /** Its value as JSON, on the canonical scale. One that needs no conversion, or is invalid, is as it was typed. */
  json: string;
}

export interface Outline {
  dialect: Dialect;
  settings: { [Field in FieldName]?: WrittenSetting };
  /** For each key that a diagnostic may name, its line, counted from 1. */
  lines: Record<string, number>;
}

function withText<T>(text: string, given: OutlineOptions, use: (request: Request) => T): T {
  requireInit();
  if (typeof text !== "string") throw invalid("text", "a request's JSON text", text);
  return inWasm(() => withRequest(text, given, use));
}

/**
 * Sets one canonical field in a request's text, and leaves the rest of the text as it is. The value is written under
 * the name, in the place and on the scale that the request's engine reads. Undefined or null takes the field out.
 *
 * A value that is out of range is written too, for `validateParams` to report. One that the dialect cannot hold, or
 * only by changing another setting, throws `unsupported`.
 */
export function editRequest(text: string, field: FieldName, value: unknown, given?: EditOptions): string {
  const { isJson, ...reading } = options(given ?? {}, ["dialect", "vocabulary", "isJson"]);
  if (typeof field !== "string") throw invalid("field", "a canonical field's name", field);
  const isRemoved = value === undefined || value === null;
  if (isJson && !isRemoved && typeof value !== "string") throw invalid("value", "JSON text, under isJson", value);
  // In a list, a string is written as a string and not taken for JSON text.
  const written = () => new TextDecoder().decode(requestBytes("value", [value])).slice(1, -1);
  const json = isRemoved ? undefined : isJson ? (value as string) : written();
  return withText(text, reading, (request) => request.edit(field, json));
}

/** Lists the settings that a request's text writes, and the line of each key. The request need not be valid. */
export function outlineRequest(text: string, given?: OutlineOptions): Outline {
  const reading = options(given ?? {}, ["dialect", "vocabulary"]);
  return JSON.parse(withText(text, reading, (request) => request.outline()));
}
