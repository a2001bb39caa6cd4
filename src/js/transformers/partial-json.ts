// The value that the beginning of a JSON text holds so far.

/** A string that may be unfinished, a punctuation mark, or any other word. */
const TOKEN = /("(?:[^"\\]|\\u[0-9a-fA-F]{4}|\\[^u])*)(")?|[{}[\],:]|[^\s"{}[\],:]+/g;

/** A string counts as far as it goes. A key without a value, and a word that may go on, do not. */
export function partialJson(text: string): unknown {
  /** What would close each open object or array, the innermost first. */
  let closers = "";
  let [whole, previous] = [{ end: 0, closers }, ""];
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
