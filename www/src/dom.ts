// Small helpers for the page. Text only ever goes in as text.

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Array<Node | string>
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function note(target: HTMLElement, text: string, isError = false): void {
  target.textContent = text;
  target.classList.toggle("error", isError);
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

export function percent(probability: number): string {
  return probability > 0 && probability < 0.0005 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
}

/** A token's text. One that is only part of a character shows its bytes. */
export function tokenText(bytes: Uint8Array | null): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes ?? undefined);
  } catch {
    const shown = (byte: number) => (byte < 128 ? String.fromCharCode(byte) : `\\x${byte.toString(16).toUpperCase()}`);
    return Array.from(bytes ?? [], shown).join("");
  }
}

/** A token's text with its whitespace made visible. */
export function tokenLabel(text: string): HTMLElement {
  return element("code", {}, text.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "→"));
}

export function bar(className: string, probability: number, scale = 1): HTMLElement {
  const made = element("span", { className: `fill ${className}` });
  made.style.width = `${(100 * probability) / scale}%`;
  return made;
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** Like `JSON.stringify`, but a bigint, which a call's arguments may hold, keeps its digits as a string. */
export function jsonText(value: unknown): string {
  return JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? String(inner) : inner));
}
