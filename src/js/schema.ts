// Gets the JSON Schema of any Standard Schema (standardschema.dev), such as zod's.

import { invalid, LogitwiseError, messageOf } from "./errors.js";

export interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}

type Validation<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: ReadonlyArray<Issue> };

/** A Standard Schema that can also give its JSON Schema. */
export interface StandardSchema<T = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validation<T> | Promise<Validation<T>>;
    readonly jsonSchema: {
      readonly input: (options: {
        readonly target: "draft-2020-12";
        readonly libraryOptions?: Record<string, unknown>;
      }) => object;
    };
  };
}

/** A Standard Schema, or a plain JSON Schema, whose values have no type. */
export type Schema<T = unknown> =
  StandardSchema<T> | { readonly "~standard"?: undefined; readonly [keyword: string]: unknown };

/** A JSON Schema that zod has made also has `~standard`, but its owner may have edited it since. */
export function isStandardSchema(value: unknown): value is StandardSchema {
  return Object(value) === value && "~standard" in (value as object) && !("$schema" in (value as object));
}

/** @param field The option or the setting that holds the schema, for errors. */
export function jsonSchemaOf(field: string, schema: Schema): object {
  if (!isStandardSchema(schema)) {
    if (typeof schema === "object" && schema !== null && !Array.isArray(schema)) return schema;
    throw invalid(field, "a Standard Schema, such as zod's, or a JSON Schema", schema);
  }
  const { jsonSchema } = schema["~standard"];
  if (typeof jsonSchema?.input !== "function") {
    throw invalid(field, "a Standard Schema with jsonSchema, as in zod 4.2, or a JSON Schema", schema);
  }
  try {
    return jsonSchema.input({ target: "draft-2020-12" });
  } catch (cause) {
    const remedy = "Take a type that JSON has and transform it, as in z.iso.date().transform((text) => new Date(text))";
    const message = `${field} has no JSON Schema${placeOfFault(schema)}: ${messageOf(cause)}. ${remedy}`;
    throw new LogitwiseError("invalid_grammar", message, { field, cause });
  }
}

/** zod tells a callback where the type is that it refuses. Other libraries leave the place unknown. */
function placeOfFault(schema: StandardSchema): string {
  let place = "";
  const unrepresentable = ({ path }: { path: unknown[] }) => {
    place = ` at #${path.map((part) => `/${part}`).join("")}`;
  };
  try {
    schema["~standard"].jsonSchema.input({ target: "draft-2020-12", libraryOptions: { unrepresentable } });
  } catch {}
  return place;
}
