// Between what a control holds and the JSON of its field. The validator judges either.

import type { Shape } from "./fields.js";

/** The plain shapes that a field may take, but null. */
export function shapesOf(shape: Shape): Shape[] {
  return shape.anyOf?.flatMap(shapesOf) ?? (shape.type === "null" ? [] : [shape]);
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function isOnlyText(shape: Shape): boolean {
  return shapesOf(shape).every(({ type }) => type === "string");
}

/** What was typed, as it stands if it is JSON of a kind that the field takes, and else as a string. */
export function toJson(typed: string, shape: Shape): string | undefined {
  if (typed === "") return undefined;
  const [value, types] = [parsed(typed), shapesOf(shape).map(({ type }) => type)];
  // JSON has no ".5", "5." or "+5", but people type them.
  const isLooseNumber = value === undefined && /^\s*[+-]?(\d+\.?\d*|\.\d+)\s*$/.test(typed);
  if (isLooseNumber && types.some((type) => type === "number" || type === "integer")) return String(Number(typed));
  const isWord = types.includes("string") && !types.includes("integer") && !/^\s*["[{]/.test(typed);
  return value === undefined || isWord || isOnlyText(shape) ? JSON.stringify(typed) : typed.trim();
}

/** A string keeps its quotes only where it would be misread, or not be seen, without them. */
export function toTyped(json: string | undefined, shape: Shape): string {
  const value = json === undefined ? null : parsed(json);
  if (value === null) return "";
  if (typeof value !== "string") return json as string;
  const isClear = value === value.trim() && !/^["[{]/.test(value);
  return isClear || isOnlyText(shape) ? value : (json as string);
}
