// A chat with a model on this device. The visitor plays any tool that it calls.

import type { Diagnostic, ToolCall } from "logitwise";
import { byId, note } from "./dom.js";
import { type Ending, type FromWorker, type Job, liveDefaults, type Turn } from "./messages.js";
import { Model } from "./model.js";
import { moveFocus, TurnView } from "./transcript.js";

const ENDINGS = { stop: "Finished", length: "Cut off by the length limit", repetition: "Ended in a loop" };

export interface Page {
  settings(): Omit<Job, "source" | "turns">;
  /** The turns, the defaults or the faults have changed. */
  onChange(): void;
}

export class Chat {
  turns: Turn[] = [];
  /** The best guess, until a model has been loaded. */
  defaults = liveDefaults({});
  readonly #page: Page;
  readonly #model = new Model((message) => this.#receive(message));
  readonly #prompt = byId<HTMLTextAreaElement>("prompt");
  /** While the model works: the turn that it answers, and its reply. */
  #open: [asked: TurnView, reply: TurnView] | undefined;
  /** The request that was sent last, and what the model found wrong with it. */
  #sent = { request: "", faults: [] as Diagnostic[] };

  constructor(page: Page) {
    this.#page = page;
    const form = byId<HTMLFormElement>("model");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.#open) this.#send();
    });
    this.#prompt.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    byId("stop").addEventListener("click", () => this.#model.stop());
    byId("new-chat").addEventListener("click", () => {
      this.restore([]);
      page.onChange();
    });
    byId("model-name").addEventListener("input", () => Object.assign(byId("model-folder"), { value: "" }));
    for (const id of ["model-name", "model-folder"]) {
      byId(id).addEventListener("input", () => Object.assign(this, { defaults: liveDefaults({}) }));
    }
    byId("output").addEventListener("keydown", moveFocus);
  }

  faultsOf(request: string): Diagnostic[] {
    return request === this.#sent.request ? this.#sent.faults : [];
  }

  restore(turns: Turn[]): void {
    if (this.#open) this.#model.abandon();
    this.turns = turns;
    // The link was made while the model was at work.
    if (turns.length > 0 && turns.at(-1)?.role !== "assistant" && !this.#unanswered) this.#takeBack();
    for (const id of ["output", "alternatives"]) byId(id).replaceChildren();
    for (const turn of turns) TurnView.of(turn);
    this.#showState();
  }

  /** The first call of the latest reply that has no result yet. */
  get #unanswered(): ToolCall | undefined {
    const roles = this.turns.map(({ role }) => role);
    const at = roles.lastIndexOf("assistant");
    return this.turns[at]?.toolCalls?.[roles.length - 1 - at];
  }

  #showState(): void {
    const [isRunning, call] = [this.#open !== undefined, this.#unanswered];
    const [send, stop] = [byId<HTMLButtonElement>("generate"), byId<HTMLButtonElement>("stop")];
    const losesFocus = document.activeElement === (isRunning ? send : stop);
    [send.disabled, stop.disabled, byId("download").hidden] = [isRunning, !isRunning, true];
    if (losesFocus) (isRunning ? stop : this.#prompt).focus();
    byId("prompt-label").textContent = call ? `The result of ${call.name}: you play the tool` : "Message";
  }

  #send(): void {
    const [content, call] = [this.#prompt.value, this.#unanswered];
    const turn: Turn = call ? { role: "tool", content, tool_call_id: call.id } : { role: "user", content };
    this.turns.push(turn);
    this.#prompt.value = "";
    const asked = TurnView.of(turn);
    if (!this.#unanswered) {
      this.#open = [asked, new TurnView("assistant")];
      const settings = this.#page.settings();
      const loads = this.#model.start({ ...settings, turns: this.turns });
      this.#sent = { request: settings.request, faults: [] };
      note(byId("source-note"), "");
      note(byId("model-note"), loads ? "Loading the model…" : "Generating…");
    }
    this.#showState();
    this.#page.onChange();
  }

  /** Takes back the turn that got no reply, and returns its text to the box. */
  #takeBack(): void {
    for (const view of this.#open ?? []) view.remove();
    this.#prompt.value = [this.turns.pop()?.content, this.#prompt.value].filter(Boolean).join("\n");
  }

  #end(ending: Ending): void {
    const { finishReason, seed, turn } = ending;
    this.#open?.[1].end(ending);
    this.turns.push(turn);
    const how = finishReason ? ENDINGS[finishReason] : "Stopped";
    note(byId("model-note"), `${how}${seed === null ? "" : `; seed ${seed}`}.`);
  }

  #receive(message: FromWorker): void {
    if (!this.#open) return;
    switch (message.kind) {
      case "progress":
        Object.assign(byId("download"), { hidden: false, value: message.percent });
        return;
      case "token":
        this.#open[1].add(message.token);
        return;
      case "loaded":
        this.defaults = message.defaults;
        note(byId("model-note"), "Generating…");
        break;
      case "end":
        this.#end(message.ending);
        break;
      case "stopped":
        this.#takeBack();
        note(byId("model-note"), "Stopped.");
        break;
      case "failed":
        this.#sent.faults = message.errors;
        this.#takeBack();
        note(byId("model-note"), "");
        note(byId(message.cause === "model" ? "source-note" : "model-note"), message.message, true);
    }
    if (message.kind !== "loaded") this.#open = undefined;
    this.#showState();
    this.#page.onChange();
  }
}
