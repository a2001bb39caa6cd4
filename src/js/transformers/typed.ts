// Typed output from any Standard Schema (standardschema.dev), such as zod's.

import { invalid, LogitwiseError, messageOf } from "../errors.js";

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}

type Validation<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: ReadonlyArray<Issue> };

/** A Standard Schema that can also give its JSON Schema. */
export interface Schema<T = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validation<T> | Promise<Validation<T>>;
    readonly jsonSchema: { readonly input: (options: { readonly target: "draft-2020-12" }) => object };
  };
}

export type DeepPartial<T> = T extends readonly (infer Item)[]
  ? DeepPartial<Item>[]
  : T extends object
    ? { [Key in keyof T]?: DeepPartial<T[Key]> }
    : T;

const HOLD_SCHEMAS = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf"];
const MAP_TO_SCHEMAS = ["properties", "patternProperties", "$defs", "definitions"];
/** Beside one of these, other keys may be listed elsewhere. */
const OPENERS = [
  "additionalProperties",
  "patternProperties",
  "unevaluatedProperties",
  "allOf",
  "anyOf",
  "oneOf",
  "$ref",
  "if",
];

/** Closes each object that lists its properties and is silent on others, which a small model would invent. */
export function closed(schema: unknown, isPart = false): unknown {
  if (Array.isArray(schema)) return schema.map((one) => closed(one, isPart));
  if (typeof schema !== "object" || schema === null) return schema;
  const result: Record<string, unknown> = { ...schema };
  const hasParts = "properties" in schema || "allOf" in schema;
  for (const key of HOLD_SCHEMAS) if (key in result) result[key] = closed(result[key], hasParts && key.endsWith("Of"));
  for (const key of MAP_TO_SCHEMAS) {
    const members = Object.entries(result[key] ?? {}).map(([name, one]) => [name, closed(one)]);
    if (members.length > 0) result[key] = Object.fromEntries(members);
  }
  const isSilent = "properties" in schema && !OPENERS.some((key) => key in schema);
  const { required, properties } = result;
  const listsAll = !Array.isArray(required) || required.every((key) => Object.hasOwn(properties ?? {}, key));
  return isSilent && listsAll && !isPart ? { ...result, additionalProperties: false } : result;
}

export function jsonSchemaOf(schema: Schema): unknown {
  const standard = schema?.["~standard"];
  if (typeof standard?.jsonSchema?.input !== "function") {
    throw invalid(
      "schema",
      "a Standard Schema with jsonSchema, as in zod 4.2; a JSON Schema goes in json_schema",
      schema,
    );
  }
  try {
    return closed(standard.jsonSchema.input({ target: "draft-2020-12" }));
  } catch (cause) {
    throw new LogitwiseError("invalid_grammar", `schema has no JSON Schema: ${messageOf(cause)}`, {
      field: "schema",
      cause,
    });
  }
}

/** The typed value of a finished answer. An error's `cause` is the answer, so that its text is not lost. */
export async function objectOf<T>(
  schema: Schema<T>,
  answer: { text: string; finishReason: string | null },
): Promise<T> {
  const details = { field: "schema", cause: answer };
  let value: unknown;
  try {
    value = JSON.parse(answer.text);
  } catch {}
  // A number that was cut off still reads as one.
  if (value === undefined || (typeof value === "number" && answer.finishReason !== "stop")) {
    const remedy = answer.finishReason === "length" ? "; raise max_new_tokens" : "";
    const message = `the output ended (${answer.finishReason}) before its object did${remedy}`;
    throw new LogitwiseError("invalid_json", message, details);
  }
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return result.value;
  const place = ({ path }: Issue) =>
    (path ?? []).map((part) => `/${String(typeof part === "object" ? part.key : part)}`);
  const faults = result.issues.map((issue) => `at #${place(issue).join("")}: ${issue.message}`).join("; ");
  throw new LogitwiseError("invalid_type", `the output breaks a rule that JSON Schema cannot say, ${faults}`, details);
}
