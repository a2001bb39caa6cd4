// Turns an answer under a schema into its object.

import { LogitwiseError } from "../errors.js";
import { parseJson } from "../json.js";
import { type Issue, isStandardSchema, type Schema, type StandardSchema } from "../schema.js";

export type DeepPartial<T> = T extends readonly (infer Item)[]
  ? DeepPartial<Item>[]
  : T extends object
    ? { [Key in keyof T]?: DeepPartial<T[Key]> }
    : T;

/** The strings of every `enum` and `const` in a JSON Schema, as JSON. */
export function constantsOf(schema: unknown): string[] {
  if (typeof schema !== "object" || schema === null) return [];
  const { enum: listed, const: only } = schema as { enum?: unknown; const?: unknown };
  const own = [listed, only].flat().filter((value) => typeof value === "string");
  return [...own.map((text) => JSON.stringify(text)), ...Object.values(schema).flatMap(constantsOf)];
}

const REMEDIES: Record<string, string> = {
  length: "; raise max_new_tokens, or set close_at_limit",
  repetition: ", because it looped; set close_at_limit to keep the rest",
};

/** Parses and validates a finished answer. An error's `cause` is the answer, so that its text is not lost. */
export async function objectOf<T>(
  schema: Schema<T>,
  answer: { text: string; finishReason: string | null },
  isWhole: boolean,
): Promise<T> {
  const details = { field: "schema", cause: answer };
  let value: unknown;
  try {
    value = parseJson(answer.text);
  } catch {}
  // A number that was cut off still reads as one.
  if (value === undefined || (["number", "bigint"].includes(typeof value) && !isWhole)) {
    const remedy = REMEDIES[answer.finishReason ?? ""] ?? "";
    const message = `the output ended (${answer.finishReason}) before its object did${remedy}`;
    throw new LogitwiseError("invalid_json", message, details);
  }
  if (!isStandardSchema(schema)) return value as T;
  const result = await (schema as StandardSchema<T>)["~standard"].validate(value);
  if (!result.issues) return result.value;
  const place = ({ path }: Issue) =>
    (path ?? []).map((part) => `/${String(typeof part === "object" ? part.key : part)}`);
  const faults = result.issues.map((issue) => `at #${place(issue).join("")}: ${issue.message}`).join("; ");
  throw new LogitwiseError("invalid_type", `the output breaks a rule that JSON Schema cannot say, ${faults}`, details);
}
