// Parses the prefix of a JSON text, so that structured output can be shown while it streams.

/** Matches a string that may be unfinished, a punctuation mark, or any other word. */
const TOKEN = /("(?:[^"\\]|\\u[0-9a-fA-F]{4}|\\[^u])*)(")?|[{}[\],:]|[^\s"{}[\],:]+/g;

/** Returns the value so far, with any unfinished string but no key without a value or unfinished literal. */
export function partialJson(text: string): unknown {
  /** What would close each open object or array, the innermost first. */
  let closers = "";
  let whole = { end: 0, closers };
  let previous = "";
  for (const { 0: token, 1: string, 2: closingQuote, index } of text.matchAll(TOKEN)) {
    const end = index + token.length;
    const isKey = closers.startsWith("}") && previous !== ":";
    if (string !== undefined && closingQuote === undefined) {
      if (!isKey) whole = { end, closers: `"${closers}` };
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
    return JSON.parse(text.slice(0, whole.end) + whole.closers);
  } catch {
    return undefined;
  }
}
