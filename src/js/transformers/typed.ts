// Produces typed output from any Standard Schema (standardschema.dev), such as zod's.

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

export function jsonSchemaOf(schema: Schema): object {
  const standard = schema?.["~standard"];
  if (typeof standard?.jsonSchema?.input !== "function") {
    throw invalid(
      "schema",
      "a Standard Schema with jsonSchema, as in zod 4.2; a JSON Schema goes in json_schema",
      schema,
    );
  }
  try {
    return standard.jsonSchema.input({ target: "draft-2020-12" });
  } catch (cause) {
    throw new LogitwiseError("invalid_grammar", `schema has no JSON Schema: ${messageOf(cause)}`, {
      field: "schema",
      cause,
    });
  }
}

/** Parses and validates a finished answer. An error's `cause` is the answer, so that its text is not lost. */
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
