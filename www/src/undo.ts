// Undo and redo for the request's box. The browser's own history knows nothing of what the controls write there.

const TYPING_PAUSE_MS = 1000;

export class UndoHistory {
  readonly #box: HTMLTextAreaElement;
  readonly #button: HTMLButtonElement;
  #past: string[] = [];
  #future: string[] = [];
  #present = "";
  /** Changes with one cause that follow each other quickly are undone together. */
  #latest = { cause: "", at: 0 };

  constructor(box: HTMLTextAreaElement, button: HTMLButtonElement) {
    [this.#box, this.#button] = [box, button];
    box.addEventListener("input", (event) => {
      const { inputType } = event as InputEvent;
      if (event.isTrusted) this.record(inputType.endsWith("Paste") ? "" : "typing");
    });
    box.addEventListener("beforeinput", (event) => {
      if (event.inputType.startsWith("history")) this.#take(event, event.inputType === "historyRedo");
    });
    button.addEventListener("click", (event) => this.#take(event, false));
    addEventListener("keydown", (event) => {
      const [key, target] = [event.key.toLowerCase(), event.target as HTMLElement];
      const hasOwnHistory = target !== box && target.matches("textarea, input:not([type])");
      if ((event.ctrlKey || event.metaKey) && ["z", "y"].includes(key) && !hasOwnHistory)
        this.#take(event, key === "y" || event.shiftKey);
    });
  }

  /** Notes the box's text after a change. A change without a `cause` is always a step of its own. */
  record(cause = ""): void {
    if (this.#box.value === this.#present) return;
    const goesOn = cause !== "" && cause === this.#latest.cause && Date.now() - this.#latest.at < TYPING_PAUSE_MS;
    if (!goesOn && this.#present !== "") this.#past.push(this.#present);
    [this.#present, this.#future, this.#latest] = [this.#box.value, [], { cause, at: Date.now() }];
    this.#button.disabled = this.#past.length === 0;
  }

  #take(event: Event, isRedo: boolean): void {
    event.preventDefault();
    const [from, to] = isRedo ? [this.#future, this.#past] : [this.#past, this.#future];
    const text = from.pop();
    if (text === undefined) return;
    to.push(this.#present);
    [this.#present, this.#box.value, this.#latest.cause] = [text, text, ""];
    this.#button.disabled = this.#past.length === 0;
    this.#box.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
