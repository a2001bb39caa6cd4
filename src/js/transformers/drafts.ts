// Drafts tokens for speculative decoding from earlier repeats in the history (Saxena's prompt lookup).

/** A match of one token is too often chance, and each wrong draft token makes a forward pass wider. */
const SHORTEST_MATCH = 2;
const LONGEST_MATCH = 8;

/**
 * Drafts `most` tokens from what followed the longest, then latest, match of the history's end. No match gives none.
 */
export function draftFrom(history: readonly number[], most: number): number[] {
  let best = SHORTEST_MATCH - 1;
  let next = 0;
  for (let end = history.length - 1; end > 0 && best < LONGEST_MATCH && most > 0; end--) {
    let length = 0;
    while (length < Math.min(end, LONGEST_MATCH) && history[end - 1 - length] === history.at(-1 - length)) length++;
    if (length > best) {
      best = length;
      next = end;
    }
  }
  if (next === 0) return [];
  // A repeat that runs into the end is a cycle, which goes round again.
  const cycle = history.slice(next, next + most);
  return Array.from({ length: most }, (_, at) => cycle[at % cycle.length] as number);
}
