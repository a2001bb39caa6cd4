// The JSON Schemas that zod makes of fifty everyday types, by name.

import { z } from "zod";

const cat = z.object({ kind: z.literal("cat").default("cat"), lives: z.int() });
const dog = z.object({ kind: z.literal("dog").default("dog"), barks: z.boolean() });
const tree = z.object({ label: z.string(), children: z.lazy(() => z.array(tree).optional()) });

const TYPES = {
  string: z.string(),
  int: z.int(),
  number: z.number(),
  boolean: z.boolean(),
  any: z.unknown(),
  nullable: z.int().nullable(),
  optional: z.string().optional(),
  default: z.string().default("a").describe("A word"),
  union: z.union([z.string(), z.number(), z.array(z.int())]),
  "union with never": z.union([z.never(), z.string()]),
  "exclusive union": z.xor([z.string(), z.number()]),
  literal: z.literal(["a", 3, null]),
  enum: z.enum(["red", "green"]),
  array: z.array(z.string()),
  "short array": z.array(z.int()).min(1).max(3),
  tuple: z.tuple([z.int(), z.string()]),
  "tuple with a rest": z.tuple([z.string()], z.boolean()),
  record: z.record(z.string(), z.int()),
  "record by enum": z.record(z.enum(["a", "b"]), z.boolean()),
  "partial record": z.partialRecord(z.enum(["a", "b"]), z.boolean()),
  "record by pattern": z.record(z.string().regex(/^x/), z.int()),
  email: z.email(),
  url: z.url(),
  uuid: z.uuid(),
  date: z.iso.date(),
  datetime: z.iso.datetime({ offset: true }),
  time: z.iso.time(),
  duration: z.iso.duration(),
  ipv4: z.ipv4(),
  ipv6: z.ipv6(),
  base64: z.base64(),
  nanoid: z.nanoid(),
  phone: z.e164(),
  "starts with": z.string().startsWith("ab"),
  "starts and ends with": z.string().startsWith("a").endsWith("z"),
  includes: z.string().includes("@"),
  lowercase: z.string().lowercase(),
  pattern: z.string().regex(/^[A-Z]{2}\d{4}$/),
  "short text": z.string().min(1).max(20),
  template: z.templateLiteral([z.int(), z.enum(["px", "em"])]),
  positive: z.int().positive(),
  share: z.number().gt(0).lte(1),
  cents: z.number().multipleOf(0.01).min(0).max(100),
  strict: z.strictObject({ a: z.int() }),
  catchall: z.object({ a: z.int() }).catchall(z.string()),
  intersection: z.intersection(z.looseObject({ a: z.int() }), z.looseObject({ b: z.string() })),
  tagged: z.discriminatedUnion("ok", [
    z.object({ ok: z.literal(true) }),
    z.object({ ok: z.literal(false), why: z.string() }),
  ]),
  "tagged by default": z.discriminatedUnion("kind", [cat, dog]),
  recursive: tree,
  json: z.json(),
};

export const ZOD_SCHEMAS = Object.fromEntries(
  Object.entries(TYPES).map(([name, value]) => [name, z.toJSONSchema(z.object({ value }), { io: "input" })]),
);
