// What is on screen, kept in the address's fragment, so that a link or a reload brings it back.
// Links last: a key may be added here, with a default for the links that lack it, but none may change its meaning.

import type { Turn } from "./messages.js";

const FIRST_REQUEST = { temperature: 0.9, top_k: 12, top_p: 0.85, repetition_penalty: 1.1, seed: 7 };

export const DEFAULTS = {
  request: JSON.stringify(FIRST_REQUEST, null, 2),
  dialect: "",
  scene: "0",
  /** How often "Draw again" was pressed. */
  draw: "0",
  /** Seeds the recorded scene of a request that has no seed. */
  luck: "0",
  view: "recorded",
  backend: "cpu",
  model: "HuggingFaceTB/SmolLM2-135M-Instruct",
  /** The name of the model's folder, if the chat was not with the hub's model. */
  folder: "",
  draft: "on",
  prompt: "Explain in three sentences why the sky is blue.",
  /** The turns so far, as JSON. */
  chat: "[]",
};

export type Screen = typeof DEFAULTS;
type Checks = { [Key in keyof Screen]?: { isValid(value: string): boolean; allowed: string } };

export function oneOf(values: string[]): NonNullable<Checks[keyof Screen]> {
  return { isValid: (value) => values.includes(value), allowed: `one of ${values.filter(Boolean).join(", ")}` };
}

function isTurn(turn: Turn): boolean {
  const { role, content, toolCalls = [], tool_call_id = "", seed = "", others = [], quoted, verdicts = [] } = turn;
  const chances = verdicts.flatMap((verdict) => verdict.chances);
  const texts = [content, tool_call_id, seed, ...others, quoted ? quoted.source : ""];
  texts.push(...toolCalls.flatMap(({ id, name }) => [id, name]), ...verdicts.map(({ question }) => question));
  texts.push(...chances.map(([option]) => option));
  const numbers = [
    ...(quoted ? quoted.spans.flatMap((span) => [span[0], span[1]]) : []),
    ...chances.map((pair) => pair[1]),
  ];
  return (
    ["user", "assistant", "tool"].includes(role) &&
    texts.every((text) => typeof text === "string") &&
    numbers.every(Number.isFinite)
  );
}

function isChat(json: string): boolean {
  try {
    return JSON.parse(json).every(isTurn);
  } catch {
    return false;
  }
}

const CHECKS: Checks = {
  draw: { isValid: (value) => /^\d{1,9}$/.test(value), allowed: "a whole number" },
  view: oneOf(["recorded", "model"]),
  backend: oneOf(["cpu", "webgpu"]),
  draft: oneOf(["on", "off"]),
  chat: { isValid: isChat, allowed: "a list of turns; perhaps the link was cut short" },
};

/** A faulty part of the link gives way to its default, and is named in `faults`. */
export function readLink(more: Checks): { screen: Screen; faults: string[] } {
  const [shared, checks] = [new URLSearchParams(location.hash.slice(1)), { ...CHECKS, ...more }];
  const [screen, faults] = [{ ...DEFAULTS }, [] as string[]];
  for (const key of Object.keys(DEFAULTS) as Array<keyof Screen>) {
    const [value, check] = [shared.get(key), checks[key]];
    if (value === null) continue;
    if (!check || check.isValid(value)) screen[key] = value;
    else faults.push(`The link's ${key} was left out: it is "${value.slice(0, 40)}", and must be ${check.allowed}.`);
  }
  return { screen, faults };
}

/** False if the browser refuses, as it does a very long address, or very many in a row. */
export function writeLink(screen: Screen): boolean {
  // The defaults are written too, so that a link outlives a change to them.
  const fragment = `#${new URLSearchParams(screen)}`;
  try {
    history.replaceState(null, "", fragment);
  } catch {}
  return location.hash === fragment;
}
