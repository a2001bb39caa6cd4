// The likeliest tokens before and after the settings, and how many each stage left.

import type { Explanation, Vocabulary } from "logitwise";
import { bar, byId, element, percent, tokenLabel, tokenText } from "./dom.js";

const SHOWN = 14;

function best(probabilities: Float32Array, count: number): number[] {
  const likely = Array.from(probabilities.keys()).filter((token) => (probabilities[token] ?? 0) > 1e-7);
  return likely.sort((a, b) => (probabilities[b] ?? 0) - (probabilities[a] ?? 0)).slice(0, count);
}

/** Marks the chart while it has rows below its edge, since a phone shows no scroll bar. */
export function watchOverflow(scroller: HTMLElement): void {
  const update = () =>
    scroller.classList.toggle("has-more", scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight > 8);
  scroller.addEventListener("scroll", update);
  const observer = new ResizeObserver(update);
  for (const part of [scroller, byId("chart")]) observer.observe(part);
}

export function clearChart(): void {
  for (const part of [byId<HTMLTableElement>("chart").tBodies[0], byId("stages"), byId("drawn")])
    part?.replaceChildren();
}

export function drawChart(before: Float32Array, explanation: Explanation, drawn: number, vocabulary: Vocabulary): void {
  const after = explanation.probabilities;
  const tokens = [...new Set([...best(before, SHOWN), ...best(after, 5), drawn])];
  const isListed = new Set(tokens);
  const restOf = (all: Float32Array) => all.reduce((sum, one, token) => (isListed.has(token) ? sum : sum + one), 0);
  const rest = [restOf(before), restOf(after)] as const;
  const scale = Math.max(...rest, ...tokens.flatMap((token) => [before[token] ?? 0, after[token] ?? 0]));

  const row = (className: string, label: HTMLElement, was: number, is: number, remover?: string | null) =>
    element(
      "tr",
      { className },
      label,
      element("td", {}, bar("before", was, scale), bar("after", is, scale)),
      element("td", { className: "figure" }, percent(was)),
      element(
        "td",
        { className: "figure" },
        remover ? element("span", { className: "tag", title: `Removed by ${remover}` }, remover) : percent(is),
      ),
    );
  const rows = tokens.map((token) => {
    const text = tokenText(vocabulary.tokenBytes(token));
    const label = element("th", { scope: "row", title: `${text} (id ${token})` }, tokenLabel(text));
    const remover = explanation.removedBy(token);
    const className = token === drawn ? "drawn" : remover ? "removed" : "";
    return row(className, label, before[token] ?? 0, after[token] ?? 0, remover);
  });
  const others = element("th", { scope: "row" }, "the rest");
  byId<HTMLTableElement>("chart").tBodies[0]?.replaceChildren(...rows, row("rest", others, ...rest));

  const stages = [{ name: "vocabulary", survivors: before.length }, ...explanation.stages];
  byId("stages").replaceChildren(
    ...stages.map(({ name, survivors }) =>
      element("li", {}, `${name} `, element("b", {}, survivors.toLocaleString("en"))),
    ),
  );
}
