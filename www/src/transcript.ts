// The chat as it is shown: each reply with its calls, quotes or probabilities, its seed, and what it cost.

import type { ToolCall } from "logitwise";
import { chanceRow, tokenView } from "./alternatives.js";
import { byId, counted, element, jsonText } from "./dom.js";
import type { Ending, Token, Turn, Verdict } from "./messages.js";

const SPEAKERS = { user: "You", assistant: "Model", tool: "Tool" };

export function callText(call: ToolCall): string {
  return `${call.name}(${jsonText(call.arguments)})`;
}

export function scrollToEnd(): void {
  byId("output").scrollTop = byId("output").scrollHeight;
}

function sourceView({ source, spans }: NonNullable<Turn["quoted"]>): HTMLElement {
  const view = element("blockquote", { className: "quoted" });
  let shown = 0;
  for (const [start, end] of [...spans].sort((a, b) => a[0] - b[0])) {
    // Quotes may overlap.
    const from = Math.max(start, shown);
    if (from >= end) continue;
    view.append(source.slice(shown, from), element("mark", {}, source.slice(from, end)));
    shown = end;
  }
  view.append(source.slice(shown));
  return view;
}

function verdictView({ question, chances }: Verdict): HTMLElement {
  const rows = chances.map(([option, chance], rank) => chanceRow(option, chance, rank === 0));
  return element("table", { className: "verdict" }, element("caption", {}, question), element("tbody", {}, ...rows));
}

/** One turn on the page. It is appended as it is made. */
export class TurnView {
  readonly #root: HTMLElement;
  readonly #text = element("div", { className: "said" });
  readonly #calls = element("div");
  #choiceIndex: number | undefined;
  #wasAtEnd: boolean | undefined;

  constructor(role: Turn["role"]) {
    const heading = element("h2", {}, SPEAKERS[role]);
    this.#root = element("article", { className: `turn ${role}` }, heading, this.#text, this.#calls);
    this.#following(() => byId("output").append(this.#root));
  }

  static of(turn: Turn, regenerate: () => void): TurnView {
    const view = new TurnView(turn.role);
    const texts = turn.verdicts ? [] : [turn.content, ...(turn.others ?? [])];
    view.#following(() => {
      view.#text.append(...texts.map((text) => element("p", {}, text)));
      view.#addResults(turn, regenerate);
    });
    return view;
  }

  get hasTokens(): boolean {
    return this.#choiceIndex !== undefined;
  }

  /**
   * Keeps the end in view, unless the reader has scrolled away from it. Measuring lays the page out, so for
   * tokens, which may come by the hundred, that is done once in a frame.
   */
  #following(change: () => void, mayWait = false): void {
    const [output, isFirst] = [byId("output"), this.#wasAtEnd === undefined];
    this.#wasAtEnd ??= output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    change();
    const follow = () => {
      if (this.#wasAtEnd) scrollToEnd();
      this.#wasAtEnd = undefined;
    };
    if (!mayWait) follow();
    else if (isFirst) requestAnimationFrame(follow);
  }

  #showCalls(calls: ToolCall[]): void {
    const view = (call: ToolCall) => element("p", { className: "call" }, "Calls ", element("code", {}, callText(call)));
    this.#calls.replaceChildren(...calls.map(view));
  }

  #addResults({ role, toolCalls = [], quoted, verdicts, seed }: Turn, regenerate: () => void): void {
    this.#showCalls(toolCalls);
    if (quoted) this.#root.append(sourceView(quoted));
    this.#root.append(...(verdicts ?? []).map(verdictView));
    if (role !== "assistant" || verdicts) return;
    const button = element("button", { type: "button", className: "regenerate" }, "Regenerate");
    button.addEventListener("click", regenerate);
    this.#root.append(element("p", { className: "again" }, button, seed ? ` seed ${seed}` : ""));
  }

  add(token: Token): void {
    this.#following(() => {
      if (token.choiceIndex !== this.#choiceIndex) this.#text.append(element("p"));
      this.#text.lastElementChild?.append(tokenView(token));
      this.#showCalls(token.calls);
    }, true);
    if (this.#choiceIndex === undefined) this.#text.querySelector(".token")?.setAttribute("tabindex", "0");
    this.#choiceIndex = token.choiceIndex;
  }

  #usageView({ usage }: Ending, [cached, fed]: [string, string]): HTMLElement {
    const count = (origin: Token["origin"]) => `${this.#text.querySelectorAll(`.${origin}`).length} ${origin}`;
    const saved = Math.max(0, usage.outputTokens - usage.forwardPasses);
    const summary = element(
      "summary",
      {},
      `${counted(usage.outputTokens, "token")} in ${counted(usage.forwardPasses, "pass", "passes")}: `,
      `${count("forced")}, ${count("drafted")}, ${counted(saved, "pass", "passes")} saved. `,
      `${usage.cachedTokens} of the prompt's ${counted(usage.promptTokens, "token")} cached.`,
      usage.droppedMessages > 0 ? ` ${counted(usage.droppedMessages, "old message")} left out.` : "",
    );
    const parts = [element("span", { className: "cached" }, cached), element("span", { className: "fed" }, fed)];
    return element("details", { className: "usage" }, summary, element("p", {}, ...parts));
  }

  end(ending: Ending, regenerate: () => void): void {
    this.#following(() => {
      this.#addResults(ending.turn, regenerate);
      if (ending.prompt) this.#root.append(this.#usageView(ending, ending.prompt));
    });
  }

  remove(): void {
    this.#root.remove();
  }
}
