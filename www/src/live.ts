// Streams a model's text, with each token's probability and alternatives.

import { bar, byId, element, note, percent, tokenLabel } from "./dom.js";
import type { FromWorker, Job, Token, ToWorker } from "./messages.js";

function showAlternatives({ probability, alternatives }: Token): void {
  const rows = alternatives.map(({ text, probability: chance, isDrawn }) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, tokenLabel(text)),
      element("td", {}, bar(isDrawn ? "after" : "before", chance)),
      element("td", { className: "figure" }, percent(chance)),
    ),
  );
  const caption = element(
    "caption",
    {},
    `This token had a probability of ${percent(probability ?? 0)}. The likeliest were:`,
  );
  byId("alternatives").replaceChildren(element("table", {}, caption, element("tbody", {}, ...rows)));
}

function tokenView(token: Token): Node {
  if (token.probability === null || token.text === "") return document.createTextNode(token.text);
  const view = element("span", { className: "token", tabIndex: -1, title: percent(token.probability) }, token.text);
  view.style.setProperty("--doubt", String(1 - token.probability));
  view.addEventListener("focus", () => showAlternatives(token));
  view.addEventListener("pointerenter", () => showAlternatives(token));
  return view;
}

/** One tab stop for the whole text, and arrow keys within it. */
function moveFocus(event: KeyboardEvent): void {
  const tokens = [...byId("output").querySelectorAll<HTMLElement>(".token")];
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const next = step && tokens[tokens.indexOf(event.target as HTMLElement) + step];
  if (!next) return;
  (event.target as HTMLElement).tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

function chosenSource(): Job["source"] {
  const files = [...(byId<HTMLInputElement>("model-folder").files ?? [])];
  const entries = files.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, ""), file] as const);
  return entries.length > 0 ? new Map(entries) : byId<HTMLInputElement>("model-name").value.trim();
}

export function mountLive(settings: () => Pick<Job, "request" | "dialect" | "onGpu">): void {
  const [output, progress, status] = [byId("output"), byId<HTMLProgressElement>("download"), byId("model-note")];
  let worker: Worker | undefined;
  let choiceIndex: number | undefined;

  function setRunning(isRunning: boolean): void {
    const [start, stop] = [byId<HTMLButtonElement>("generate"), byId<HTMLButtonElement>("stop")];
    const hadFocus = document.activeElement === (isRunning ? start : stop);
    [start.disabled, stop.disabled, progress.hidden] = [isRunning, !isRunning, true];
    if (hadFocus) (isRunning ? stop : start).focus();
  }

  function abandon(message: string, isError: boolean): void {
    worker?.terminate();
    worker = undefined;
    receive({ kind: "end", message, isError });
  }

  function receive(message: FromWorker): void {
    if (message.kind === "progress") {
      Object.assign(progress, { hidden: false, value: message.percent });
    } else if (message.kind === "end") {
      setRunning(false);
      note(status, message.message, message.isError);
    } else {
      if (choiceIndex === undefined)
        note(status, "Generating… Point at a token, or use the arrow keys, to see its alternatives.");
      if (message.token.choiceIndex !== choiceIndex) output.append(element("p"));
      [choiceIndex, progress.hidden] = [message.token.choiceIndex, true];
      output.lastElementChild?.append(tokenView(message.token));
      if (!output.querySelector("[tabindex='0']")) output.querySelector(".token")?.setAttribute("tabindex", "0");
    }
  }

  byId("model").addEventListener("submit", (event) => {
    event.preventDefault();
    worker ??= new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => receive(data);
    worker.onerror = () => abandon("The model's worker could not start. Reload the page and try again.", true);
    choiceIndex = undefined;
    output.replaceChildren();
    byId("alternatives").replaceChildren();
    setRunning(true);
    note(status, "Loading the model…");
    worker.postMessage({
      ...settings(),
      source: chosenSource(),
      prompt: byId<HTMLTextAreaElement>("prompt").value,
    } satisfies ToWorker);
  });
  // A download can only be stopped together with its worker.
  byId("stop").addEventListener("click", () =>
    choiceIndex === undefined ? abandon("Stopped.", false) : worker?.postMessage("stop" satisfies ToWorker),
  );
  byId("model-name").addEventListener("input", () => Object.assign(byId("model-folder"), { value: "" }));
  output.addEventListener("keydown", moveFocus);
}
