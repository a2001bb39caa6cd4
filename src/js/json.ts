// Reads the JSON that a model writes: without rounding its integers, and also while it is unfinished.

/** Matches a string that may be unfinished, a punctuation mark, or any other word. */
const TOKEN = /("(?:[^"\\]|\\u[0-9a-fA-F]{4}|\\[^u])*)(")?|[{}[\],:]|[^\s"{}[\],:]+/g;

/** Marks a string that stands for a bigint. No well-formed text holds a lone surrogate. */
export const BIGINT_MARK = "\ud800";

/** Rewrites each integer that a number would round. */
export function withLongIntegers(text: string, rewrite: (digits: string) => string): string {
  if (!/\d{16}/.test(text)) return text;
  return text.replace(TOKEN, (token) =>
    /^-?\d{16,}$/.test(token) && String(Number(token)) !== token ? rewrite(token) : token,
  );
}

/** Like `JSON.parse`, but an integer that a number would round becomes a bigint. */
export function parseJson(text: string): unknown {
  const marked = withLongIntegers(text, (digits) => `"${BIGINT_MARK}${digits}"`);
  if (marked === text) return JSON.parse(text);
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(BIGINT_MARK) && value.length > 16 ? BigInt(value.slice(1)) : value,
  );
}

/**
 * Returns the value so far, with any unfinished string but no key without a value or unfinished literal.
 * @param constants JSON strings, with their quotes, whose beginnings are left out as well.
 */
export function partialJson(text: string, constants: readonly string[] = []): unknown {
  /** What would close each open object or array, the innermost first. */
  let closers = "";
  let whole = { end: 0, closers };
  let previous = "";
  for (const { 0: token, 1: string, 2: closingQuote, index } of text.matchAll(TOKEN)) {
    const end = index + token.length;
    const isKey = closers.startsWith("}") && previous !== ":";
    if (string !== undefined && closingQuote === undefined) {
      if (!isKey && !constants.some((constant) => constant.startsWith(string))) whole = { end, closers: `"${closers}` };
      break;
    }
    if (token === "{" || token === "[") closers = (token === "{" ? "}" : "]") + closers;
    else if (token === "}" || token === "]") closers = closers.slice(1);
    const isWord = string === undefined && !"{}[],:".includes(token);
    const mayGoOn = isWord && end === text.length && !["true", "false", "null"].includes(token);
    if (!(token === "," || token === ":" || (string !== undefined && isKey) || mayGoOn)) whole = { end, closers };
    previous = token;
  }
  try {
    return parseJson(text.slice(0, whole.end) + whole.closers);
  } catch {
    return undefined;
  }
}
