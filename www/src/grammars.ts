// Loads the grammar engine only once a request needs it.

import type { CanonicalParams, Vocabulary } from "logitwise";
import { Grammars } from "logitwise/grammar";

const loaded = new WeakMap<Vocabulary, Promise<Grammars>>();

export const GRAMMAR_FIELDS = ["json_schema", "regex", "ebnf", "structural_tag", "choice"] as const;

export function usesGrammar(params: CanonicalParams): boolean {
  const hasTools = params.tool_format !== null && (params.tools.length > 0 || params.tool_choice === "none");
  return hasTools || GRAMMAR_FIELDS.some((field) => params[field] !== null);
}

export async function grammarsFor(params: CanonicalParams, vocabulary: Vocabulary): Promise<Grammars | undefined> {
  if (!usesGrammar(params)) return undefined;
  const grammars = loaded.get(vocabulary) ?? Grammars.load(vocabulary);
  loaded.set(vocabulary, grammars);
  grammars.catch(() => loaded.delete(vocabulary));
  return grammars;
}
