// The fields and the dialects, from the package's JSON Schema.

import { type FieldName, validateParams } from "logitwise";
import schema from "logitwise/params.schema.json";

export interface Shape {
  type?: string;
  enum?: string[];
  anyOf?: Shape[];
}

export interface FieldSchema extends Shape {
  title: string;
  description: string;
  default: unknown;
  "x-group": string;
  "x-order": number;
  "x-slider"?: { min: number; max: number; step: number };
}

const { dialect, ...fields } = schema.properties;
export const DIALECTS = dialect.enum;

/** The canonical fields, in order. A shorthand such as `do_sample` is set through the field that it stands for. */
export function canonicalFields(): Array<[FieldName, FieldSchema]> {
  const neutral = validateParams({}).params ?? {};
  const all = Object.entries(fields) as unknown as Array<[FieldName, FieldSchema]>;
  return all.filter(([field]) => field in neutral).sort(([, a], [, b]) => a["x-order"] - b["x-order"]);
}
