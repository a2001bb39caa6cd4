// The boxes that say which model to run: a name on the hub, or a folder.

import { byId, element, note } from "./dom.js";
import type { Job } from "./messages.js";

export class Source {
  readonly #name = byId<HTMLInputElement>("model-name");
  readonly #picker = byId<HTMLInputElement>("model-folder");
  /** The folder of a chat that came from a link, which cannot carry its files. */
  #awaitedFolder = "";

  constructor() {
    this.#name.addEventListener("input", () => Object.assign(this.#picker, { value: "" }));
    for (const box of [this.#name, this.#picker]) box.addEventListener("input", () => this.expectFolder(""));
  }

  get #files(): File[] {
    return [...(this.#picker.files ?? [])];
  }

  /** The name of the folder that is chosen or awaited, or else empty. */
  get folder(): string {
    return this.#files[0]?.webkitRelativePath.split("/")[0] ?? this.#awaitedFolder;
  }

  /** Undefined while a folder is awaited. */
  get chosen(): Job["source"] | undefined {
    const entries = this.#files.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, ""), file] as const);
    if (entries.length > 0) return new Map(entries);
    return this.#awaitedFolder ? undefined : this.#name.value.trim();
  }

  /** Differs between any two models. */
  get key(): string {
    const stamps = this.#files.map((file) => [file.webkitRelativePath, file.size, file.lastModified]);
    return JSON.stringify(stamps.length > 0 ? stamps : this.#name.value.trim());
  }

  expectFolder(name: string, isUrgent = false): void {
    const hadOne = this.#awaitedFolder !== "";
    this.#awaitedFolder = this.#files.length > 0 ? "" : name;
    if (this.#awaitedFolder) {
      const useHub = element("button", { type: "button" }, "Use the hub's model instead");
      useHub.addEventListener("click", () => this.#name.dispatchEvent(new Event("input", { bubbles: true })));
      note(byId("source-note"), `This chat was with the folder "${name}". Choose it again to go on. `, isUrgent);
      byId("source-note").append(useHub);
    } else if (hadOne) {
      note(byId("source-note"), "");
    }
  }
}
