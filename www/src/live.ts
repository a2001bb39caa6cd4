// A chat with a model on this device. The visitor plays any tool that it calls.

import type { Diagnostic, ToolCall } from "logitwise";
import { hideAlternatives, moveFocus } from "./alternatives.js";
import { byId, counted, note } from "./dom.js";
import type { Example } from "./examples.js";
import type { Ending, Job, Report, Turn } from "./messages.js";
import { Model } from "./model.js";
import { Source } from "./source.js";
import { callText, scrollToEnd, TurnView } from "./transcript.js";

const ENDINGS = { stop: "Finished", length: "Cut off by the length limit", repetition: "Ended in a loop" };

export interface Page {
  settings(): Omit<Job, "source" | "turns">;
  /** The turns, the defaults or the faults have changed. */
  onChange(): void;
}

/** A reply that is under way. */
interface Pending {
  view: TurnView;
  /** Puts everything back as it was, if no reply comes. */
  takeBack(): void;
}

function showProgress(text: string, percent?: number): void {
  note(byId("model-note"), text);
  Object.assign(byId("progress"), { hidden: percent === undefined, value: percent ?? 0 });
}

export class Chat {
  turns: Turn[] = [];
  readonly source = new Source();
  readonly #page: Page;
  readonly #model = new Model((report) => this.#receive(report));
  readonly #prompt = byId<HTMLTextAreaElement>("prompt");
  #pending: Pending | undefined;
  /** The chats that New chat or Regenerate have replaced, the latest last. */
  readonly #replaced: Turn[][] = [];
  /** Names the request and the model of the last job, and what the model found wrong with it. */
  #sent = { key: "", faults: [] as Diagnostic[] };

  constructor(page: Page) {
    this.#page = page;
    const form = byId<HTMLFormElement>("model");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    this.#prompt.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    byId("stop").addEventListener("click", () => this.#stop());
    byId("new-chat").addEventListener("click", () => this.#replace(() => []));
    byId("previous-chat").addEventListener("click", () => {
      this.#abandon();
      const previous = this.#replaced.pop();
      // The present chat goes to the far end, so that pressing again goes further back.
      if (previous && this.turns.length > 0) this.#replaced.unshift(this.turns);
      this.#showTurns(previous);
      showProgress("");
      page.onChange();
    });
    byId("output").addEventListener("keydown", moveFocus);
  }

  get defaults(): object {
    return this.#model.defaultsOf(this.source.key);
  }

  get #key(): string {
    const { request, dialect } = this.#page.settings();
    return JSON.stringify([request, dialect, this.source.key]);
  }

  /** What the model has found wrong with the present request. */
  get faults(): Diagnostic[] {
    return this.#key === this.#sent.key ? this.#sent.faults : [];
  }

  /** Shows the chat of a link. */
  restore(turns: Turn[]): void {
    this.#abandon();
    this.turns = turns;
    // The link was made while the model was at work.
    if (turns.length > 0 && turns.at(-1)?.role !== "assistant" && !this.#unanswered) this.#returnToBox(turns.pop());
    this.#showTurns();
  }

  /** Adds an example's message to the chat, and leaves the box as it is. */
  tryExample({ message, questions }: Example): void {
    if (!this.#isReady()) return;
    const before = [...this.turns];
    for (let call = this.#unanswered; call; call = this.#unanswered)
      this.#add({ role: "tool", content: "The tool gave no result.", tool_call_id: call.id });
    this.#add({ role: "user", content: message });
    this.#ask(() => this.#showTurns(before), questions);
  }

  #showTurns(turns = this.turns): void {
    this.turns = [];
    byId("output").replaceChildren();
    hideAlternatives();
    for (const turn of turns) this.#add(turn);
    this.#showState();
  }

  #add(turn: Turn): TurnView {
    this.turns.push(turn);
    return TurnView.of(turn, () => this.#regenerate(turn));
  }

  /** Shows other turns, and keeps the present ones for the button "Previous chat". */
  #replace(next: () => Turn[]): void {
    this.#abandon();
    if (this.turns.length > 0) this.#replaced.push(this.turns);
    this.#showTurns(next());
    showProgress("");
    this.#page.onChange();
  }

  /** The first call of the latest reply that has no result yet. */
  get #unanswered(): ToolCall | undefined {
    const roles = this.turns.map(({ role }) => role);
    const at = roles.lastIndexOf("assistant");
    return this.turns[at]?.toolCalls?.[roles.length - 1 - at];
  }

  #showState(): void {
    const [isRunning, call] = [this.#pending !== undefined, this.#unanswered];
    const [send, stop] = [byId<HTMLButtonElement>("generate"), byId<HTMLButtonElement>("stop")];
    const losesFocus = document.activeElement === (isRunning ? send : stop);
    [send.disabled, stop.disabled, byId<HTMLFieldSetElement>("examples").disabled] = [isRunning, !isRunning, isRunning];
    for (const button of document.querySelectorAll<HTMLButtonElement>(".regenerate")) button.disabled = isRunning;
    if (losesFocus) (isRunning ? stop : this.#prompt).focus();
    byId("previous-chat").hidden = this.#replaced.length === 0;
    byId("prompt-label").textContent = call ? `The result of ${callText(call)}: you play the tool` : "Message";
  }

  #isReady(): boolean {
    if (this.source.chosen === undefined) this.source.expectFolder(this.source.folder, true);
    return !this.#pending && this.source.chosen !== undefined;
  }

  #send(): void {
    if (!this.#isReady()) return;
    const [content, call] = [this.#prompt.value, this.#unanswered];
    const view = this.#add(call ? { role: "tool", content, tool_call_id: call.id } : { role: "user", content });
    this.#prompt.value = "";
    if (this.#unanswered) {
      this.#showState();
      this.#page.onChange();
    } else {
      this.#ask(() => {
        view.remove();
        this.#returnToBox(this.turns.pop());
      });
    }
  }

  #regenerate(reply: Turn): void {
    if (!this.#isReady()) return;
    this.#replace(() => this.turns.slice(0, this.turns.indexOf(reply)));
    this.#ask(() => this.#showTurns(this.#replaced.pop()));
  }

  #ask(takeBack: () => void, questions?: Job["questions"]): void {
    const settings = this.#page.settings();
    this.#model.start({ ...settings, source: this.source.chosen ?? "", turns: this.turns, questions }, this.source.key);
    this.#pending = { view: new TurnView("assistant"), takeBack };
    this.#sent = { key: this.#key, faults: [] };
    note(byId("source-note"), "");
    showProgress(this.#model.isLoaded ? "Reading the prompt…" : "Loading the model…");
    scrollToEnd();
    this.#showState();
    this.#page.onChange();
  }

  #returnToBox(turn: Turn | undefined): void {
    this.#prompt.value = [turn?.content, this.#prompt.value].filter(Boolean).join("\n");
  }

  /** Gives up any reply that is under way. */
  #abandon(): void {
    const pending = this.#pending;
    this.#pending = undefined;
    this.#model.abandon();
    pending?.view.remove();
    pending?.takeBack();
  }

  #stop(): void {
    if (this.#pending?.view.hasTokens) {
      this.#model.stop();
      return;
    }
    if (!this.#model.isLoaded) this.#model.discard();
    // There is no reply to keep, so the page need not wait for the pass that is running.
    this.#receive({ kind: "stopped" });
  }

  #end(view: TurnView, ending: Ending): void {
    const { finishReason, room, turn } = ending;
    this.#pending = undefined;
    this.turns.push(turn);
    view.end(ending, () => this.#regenerate(turn));
    const left = typeof room === "number" ? ` ${counted(room, "token")} of context left.` : "";
    showProgress(`${finishReason ? ENDINGS[finishReason] : "Stopped"}.${left}`);
  }

  #receive(report: Report): void {
    const view = this.#pending?.view;
    if (!view) {
      // A model whose job was abandoned may still finish loading, and bring its defaults.
      this.#page.onChange();
      return;
    }
    switch (report.kind) {
      case "downloading":
        showProgress("Loading the model…", report.percent);
        return;
      case "reading":
        showProgress(
          `Reading the prompt: ${report.fed} of ${counted(report.total, "token")}`,
          (100 * report.fed) / report.total,
        );
        return;
      case "token":
        if (!view.hasTokens) showProgress("Generating…");
        view.add(report.token);
        return;
      case "loaded":
        showProgress("Reading the prompt…");
        break;
      case "end":
        this.#end(view, report.ending);
        break;
      case "stopped":
        this.#abandon();
        showProgress("Stopped.");
        break;
      case "failed":
        this.#sent.faults = report.errors;
        this.#abandon();
        showProgress("");
        note(byId(report.cause === "model" ? "source-note" : "model-note"), report.message, true);
    }
    this.#showState();
    this.#page.onChange();
  }
}
