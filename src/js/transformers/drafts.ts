// Guesses the next tokens from where the history has said the same before (Saxena's prompt lookup).

/** One token in common is too often chance, and each wrong guess widens a pass. */
const SHORTEST_MATCH = 2;
const LONGEST_MATCH = 8;

/** Up to `most` tokens that followed the longest, and then the latest, repeat of the history's end. */
export function draftFrom(history: readonly number[], most: number): number[] {
  let [best, next] = [SHORTEST_MATCH - 1, 0];
  for (let end = history.length - 1; end > 0 && best < LONGEST_MATCH && most > 0; end--) {
    let length = 0;
    while (length < Math.min(end, LONGEST_MATCH) && history[end - 1 - length] === history.at(-1 - length)) length++;
    if (length > best) [best, next] = [length, end];
  }
  if (next === 0) return [];
  // A repeat that runs into the end is a cycle, which goes round again.
  const cycle = history.slice(next, next + most);
  return Array.from({ length: most }, (_, at) => cycle[at % cycle.length] as number);
}
