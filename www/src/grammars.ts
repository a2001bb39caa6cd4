// Loads the grammar engine only once a request needs it.

import type { CanonicalParams, Vocabulary } from "logitwise";
import { Grammars } from "logitwise/grammar";

const loaded = new WeakMap<Vocabulary, Promise<Grammars>>();

export function usesGrammar({ json_schema, regex, ebnf, structural_tag, choice }: CanonicalParams): boolean {
  return [json_schema, regex, ebnf, structural_tag, choice].some((grammar) => grammar !== null);
}

export async function grammarsFor(params: CanonicalParams, vocabulary: Vocabulary): Promise<Grammars | undefined> {
  if (!usesGrammar(params)) return undefined;
  const grammars = loaded.get(vocabulary) ?? Grammars.load(vocabulary);
  loaded.set(vocabulary, grammars);
  grammars.catch(() => loaded.delete(vocabulary));
  return grammars;
}
