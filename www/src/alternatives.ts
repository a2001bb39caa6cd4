// The tokens of a reply, each of which shows its likeliest alternatives when it is pointed at.

import { bar, byId, element, percent, tokenLabel } from "./dom.js";
import type { Token } from "./messages.js";

const ORIGINS = { drawn: "was drawn", forced: "was forced by the grammar", drafted: "was guessed ahead" };
const MARGIN = 6;

export function chanceRow(label: Node | string, chance: number, isChosen: boolean): HTMLElement {
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, label),
    element("td", {}, bar(isChosen ? "after" : "before", chance)),
    element("td", { className: "figure" }, percent(chance)),
  );
}

export function hideAlternatives(): void {
  byId("alternatives").replaceChildren();
}

/** The panel floats beside the token, on the side that has room, so nothing moves under the pointer. */
function showAlternatives({ probability, alternatives, origin }: Token, view: HTMLElement): void {
  const rows = alternatives.map((other) => chanceRow(tokenLabel(other.text), other.probability, other.isDrawn));
  const about = `This token ${ORIGINS[origin]}, and had a probability of ${percent(probability ?? 0)}.`;
  const caption = element("caption", {}, `${about} The likeliest were:`);
  const panel = byId("alternatives");
  panel.replaceChildren(element("table", {}, caption, element("tbody", {}, ...rows)));
  const [token, { width, height }] = [view.getBoundingClientRect(), panel.getBoundingClientRect()];
  const top = token.bottom + height + 2 * MARGIN <= innerHeight ? token.bottom + MARGIN : token.top - height - MARGIN;
  panel.style.top = `${Math.max(MARGIN, top)}px`;
  panel.style.left = `${Math.max(MARGIN, Math.min(token.left, innerWidth - width - MARGIN))}px`;
}

export function tokenView(token: Token): Node {
  if (token.probability === null) return document.createTextNode(token.text);
  const view = element("span", { className: `token ${token.origin}`, tabIndex: -1 }, token.text);
  view.style.setProperty("--doubt", String(1 - token.probability));
  for (const type of ["focus", "pointerenter"]) view.addEventListener(type, () => showAlternatives(token, view));
  view.addEventListener("blur", hideAlternatives);
  view.addEventListener("pointerleave", () => view === document.activeElement || hideAlternatives());
  return view;
}

/** One tab stop for each reply, and arrow keys within it. */
export function moveFocus(event: KeyboardEvent): void {
  if (event.key === "Escape") hideAlternatives();
  const from = event.target as HTMLElement;
  const tokens = [...(from.closest(".turn")?.querySelectorAll<HTMLElement>(".token") ?? [])];
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const next = step && tokens.includes(from) && tokens[tokens.indexOf(from) + step];
  if (!next) return;
  for (const token of tokens) token.tabIndex = token === next ? 0 : -1;
  next.focus();
}
