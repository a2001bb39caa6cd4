// The request's text is the page's one state. This reads and edits it by field, and leaves the rest of the text,
// with its spellings, order and long numbers, as it was typed.

import { applyEdits, getNodePath, type JSONPath, modify, type Node, type ParseError, parseTree } from "jsonc-parser";
import { validateParams } from "logitwise";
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
  "x-aliases": string[];
  "x-group": string;
  "x-order": number;
  "x-slider"?: { min: number; max: number; step: number };
}

const { dialect, ...fields } = schema.properties;
export const DIALECTS = dialect.enum;
export const FIELDS = fields as unknown as Record<string, FieldSchema>;

const FORMAT = { formattingOptions: { insertSpaces: true, tabSize: 2 } };
/** Stands in for a value while the text is edited. No text has this character. */
const PLACEHOLDER = "\uFDD0";
/** No real request has more objects beside its settings. */
const MOST_OBJECTS = 64;

function folded(key: string): string {
  return key.toLowerCase().replace(/[^a-z0-9]/g, "");
}

const FIELD_OF_KEY = new Map(
  Object.entries(FIELDS).flatMap(([field, about]) => [field, ...about["x-aliases"]].map((key) => [folded(key), field])),
);

/** The field that `key` is a way to write. */
export function fieldOf(key: string | null): string | undefined {
  return FIELD_OF_KEY.get(folded(key ?? ""));
}

/** Asks the validator whether it reads settings in an object at this place. */
function holdsSettings(path: JSONPath): boolean {
  const probe = path.reduceRight<object>((inner, key) => ({ [key]: inner }), { top_k: 7 });
  return validateParams(probe).given?.top_k === 7;
}

function members(object: Node): Array<[key: string, value: Node]> {
  return (object.children ?? []).map(({ children = [] }) => [children[0]?.value, children[1] as Node]);
}

function leaves(node: Node): Node[] {
  return node.children?.flatMap(leaves) ?? [node];
}

function edited(text: string, path: JSONPath, value: unknown): string {
  return applyEdits(text, modify(text, path, value, FORMAT));
}

function givenValue(text: string, field: string): unknown {
  return Object(validateParams(text).given)[field];
}

/** A request whose text is one well-formed object. */
export class Request {
  readonly #text: string;
  readonly #root: Node;
  /** A field may be written more than once, in different spellings. */
  readonly #values = new Map<string, Node[]>();
  /** The object with the most settings, where a new one belongs. */
  #home: Node;

  private constructor(text: string, root: Node) {
    [this.#text, this.#root, this.#home] = [text, root, root];
    const holders = [root];
    let [most, probes] = [0, 0];
    for (const holder of holders) {
      const known = this.#values.size;
      for (const [key, value] of members(holder)) {
        const field = fieldOf(key);
        if (field) this.#values.set(field, [...(this.#values.get(field) ?? []), value]);
        const mayHold = !field && value.type === "object" && probes++ < MOST_OBJECTS;
        if (mayHold && holdsSettings(getNodePath(value))) holders.push(value);
      }
      if (this.#values.size - known > most) [this.#home, most] = [holder, this.#values.size - known];
    }
  }

  /** Undefined if the text is broken. */
  static of(typed: string): Request | undefined {
    const [text, faults] = [typed.trim() || "{}", [] as ParseError[]];
    try {
      const root = parseTree(text, faults);
      return root?.type === "object" && faults.length === 0 ? new Request(text, root) : undefined;
    } catch {
      // Its nesting has exhausted the stack, which the validator reports.
      return undefined;
    }
  }

  /** Where `field` has a value or, failing that, null. */
  #places(field: string): Node[] {
    const nodes = this.#values.get(field) ?? [];
    const filled = nodes.filter(({ type }) => type !== "null");
    return filled.length > 0 ? filled : nodes.slice(0, 1);
  }

  /** The JSON that the request has for `field`. */
  written(field: string): string | undefined {
    const [node] = this.#places(field);
    return node && this.#text.slice(node.offset, node.offset + node.length);
  }

  #replacing(nodes: Node[], content: string): string {
    const edits = nodes.map(({ offset, length }) => ({ offset, length, content }));
    return applyEdits(this.#text, edits);
  }

  /** Some presets keep a number under a name of their own. It is the one whose change changes the field. */
  #unnamedPlace(field: string): Node | undefined {
    const value = givenValue(this.#text, field);
    if (typeof value !== "number") return undefined;
    const setsIt = (node: Node) => givenValue(this.#replacing([node], String(value === 1 ? 0 : 1)), field) !== value;
    const equal = leaves(this.#root).filter((leaf) => Math.fround(leaf.value) === Math.fround(value));
    return equal.slice(0, MOST_OBJECTS).find(setsIt);
  }

  /** The text with `field` set to `json`, where it stands already; or, for undefined, without it. */
  with(field: string, json: string | undefined): string {
    const places = this.#places(field);
    if (json === undefined)
      return places.reduce((text, node) => edited(text, getNodePath(node), undefined), this.#text);
    if (places.length > 0) return this.#replacing(places, json);
    const unnamed = this.#unnamedPlace(field);
    if (unnamed) return this.#replacing([unnamed], json);
    return edited(this.#text, [...getNodePath(this.#home), field], PLACEHOLDER).replace(`"${PLACEHOLDER}"`, () => json);
  }
}
