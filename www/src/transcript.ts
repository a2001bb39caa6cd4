// The chat as it is shown: each token with its probability and origin, and what each reply cost.

import { bar, byId, element, percent, tokenLabel } from "./dom.js";
import type { Ending, Token, Turn } from "./messages.js";

const SPEAKERS = { user: "You", assistant: "Model", tool: "Tool" };
const ORIGINS = { drawn: "was drawn", forced: "was forced by the grammar", drafted: "was guessed ahead" };

function showAlternatives({ probability, alternatives, origin }: Token): void {
  const rows = alternatives.map(({ text, probability: chance, isDrawn }) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, tokenLabel(text)),
      element("td", {}, bar(isDrawn ? "after" : "before", chance)),
      element("td", { className: "figure" }, percent(chance)),
    ),
  );
  const about = `This token ${ORIGINS[origin]}, and had a probability of ${percent(probability ?? 0)}.`;
  const caption = element("caption", {}, `${about} The likeliest were:`);
  byId("alternatives").replaceChildren(element("table", {}, caption, element("tbody", {}, ...rows)));
}

function tokenView(token: Token): Node {
  if (token.probability === null) return document.createTextNode(token.text);
  const title = `${percent(token.probability)}, ${token.origin}`;
  const view = element("span", { className: `token ${token.origin}`, tabIndex: -1, title }, token.text);
  view.style.setProperty("--doubt", String(1 - token.probability));
  view.addEventListener("focus", () => showAlternatives(token));
  view.addEventListener("pointerenter", () => showAlternatives(token));
  return view;
}

/** One tab stop for each reply, and arrow keys within it. */
export function moveFocus(event: KeyboardEvent): void {
  const from = event.target as HTMLElement;
  const tokens = [...(from.closest(".turn")?.querySelectorAll<HTMLElement>(".token") ?? [])];
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const next = step && tokens.includes(from) && tokens[tokens.indexOf(from) + step];
  if (!next) return;
  for (const token of tokens) token.tabIndex = token === next ? 0 : -1;
  next.focus();
}

function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** One turn on the page. It is appended as it is made. */
export class TurnView {
  readonly #root: HTMLElement;
  readonly #text = element("div", { className: "said" });
  #choiceIndex: number | undefined;

  constructor(role: Turn["role"]) {
    this.#root = element("article", { className: `turn ${role}` }, element("h2", {}, SPEAKERS[role]), this.#text);
    this.#following(() => byId("output").append(this.#root));
  }

  static of(turn: Turn): TurnView {
    const view = new TurnView(turn.role);
    view.#following(() => {
      view.#text.append(turn.content);
      view.#addCalls(turn);
    });
    return view;
  }

  /** Keeps the end in view, unless the reader has scrolled away from it. */
  #following(change: () => void): void {
    const output = byId("output");
    const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    change();
    if (isAtEnd) output.scrollTop = output.scrollHeight;
  }

  #addCalls({ toolCalls = [] }: Turn): void {
    for (const call of toolCalls) {
      const written = element("code", {}, `${call.name}(${JSON.stringify(call.arguments)})`);
      this.#root.append(element("p", { className: "call" }, "Calls ", written));
    }
  }

  add(token: Token): void {
    this.#following(() => {
      if (token.choiceIndex !== this.#choiceIndex) this.#text.append(element("p"));
      this.#text.lastElementChild?.append(tokenView(token));
    });
    if (this.#choiceIndex === undefined) this.#text.querySelector(".token")?.setAttribute("tabindex", "0");
    this.#choiceIndex = token.choiceIndex;
  }

  end({ turn, usage, prompt: [cached, fed] }: Ending): void {
    const count = (origin: Token["origin"]) => `${this.#text.querySelectorAll(`.${origin}`).length} ${origin}`;
    const saved = Math.max(0, usage.outputTokens - usage.forwardPasses);
    const summary = element(
      "summary",
      {},
      `${counted(usage.outputTokens, "token")} in ${counted(usage.forwardPasses, "pass", "passes")}: `,
      `${count("forced")}, ${count("drafted")}, ${counted(saved, "pass", "passes")} saved. `,
      `${usage.cachedTokens} of the prompt's ${counted(usage.promptTokens, "token")} cached.`,
    );
    const parts = [element("span", { className: "cached" }, cached), element("span", { className: "fed" }, fed)];
    this.#following(() => {
      this.#addCalls(turn);
      this.#root.append(element("details", { className: "usage" }, summary, element("p", {}, ...parts)));
    });
  }

  remove(): void {
    this.#root.remove();
  }
}
