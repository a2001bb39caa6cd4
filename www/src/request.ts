// The request's JSON text is the page's one source of truth. This reads and edits it by field.

import schema from "logitwise/params.schema.json";

export interface FieldSchema {
  description: string;
  default: unknown;
  "x-aliases": string[];
  anyOf: Array<{ type?: string; enum?: string[] }>;
}

type Members = Record<string, unknown>;

const { dialect, ...fields } = schema.properties;
export const DIALECTS = dialect.enum;
export const FIELDS = fields as unknown as Record<string, FieldSchema>;

const WRAPPERS = ["options", "samplingparams", "parameters", "generationconfig", "extrabody"];

function folded(key: string): string {
  return key.toLowerCase().replace(/[^a-z0-9]/g, "");
}

/** Whether `key` is one of the ways to write `field`. */
export function spells(key: string | null, field: string): boolean {
  return key !== null && [field, ...(FIELDS[field]?.["x-aliases"] ?? [])].some((name) => folded(name) === folded(key));
}

function isObject(value: unknown): value is Members {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The request, unless its text is broken. */
export function parse(text: string): Members | undefined {
  try {
    const request: unknown = JSON.parse(text.trim() || "{}");
    return isObject(request) ? request : undefined;
  } catch {
    return undefined;
  }
}

/** The object that holds `field`, and its key there. */
function find(request: Members, field: string): [Members, string] | undefined {
  for (const [key, value] of Object.entries(request)) {
    const nested = WRAPPERS.includes(folded(key)) && isObject(value) ? find(value, field) : undefined;
    if (nested || spells(key, field)) return nested ?? [request, key];
  }
  return undefined;
}

export function written(request: Members, field: string): unknown {
  const [holder, key] = find(request, field) ?? [];
  return holder?.[key as string];
}

/** The text of `request` with `field` set under the caller's own spelling; undefined removes it. */
export function withField(request: Members, field: string, value: unknown): string {
  const [holder, key] = find(request, field) ?? [request, field];
  holder[key] = value;
  return JSON.stringify(request, null, 2);
}
