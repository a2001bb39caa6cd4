// Owns one object in wasm memory, and decides who may use it when.

import { invalid, inWasm, LogitwiseError } from "./errors.js";

interface Freeable {
  free(): void;
}

export class Handle<Inner extends Freeable> {
  #inner: Inner | undefined;
  readonly #name: string;
  /** Wasm is running a call on it, so only a callback could be asking. */
  isEntered = false;
  /** Work on a GPU that is not over, each with what a caller must do to end it. */
  readonly loans = new Set<{ isExclusive: boolean; remedy: string }>();

  constructor(name: string, inner: Inner) {
    this.#name = name;
    this.#inner = inner;
  }

  #busy(why: string): LogitwiseError {
    return new LogitwiseError("busy", `this ${this.#name} is busy: ${why}`);
  }

  forReading(): Inner {
    if (!this.#inner) throw new LogitwiseError("freed", `this ${this.#name} has been freed`);
    if (this.isEntered) throw this.#busy("it cannot be used from its own processor or constraint");
    return this.#inner;
  }

  /** For a call that may overlap others of its kind, but no step. */
  forSharing(): Inner {
    for (const { isExclusive, remedy } of this.loans) if (isExclusive) throw this.#busy(remedy);
    return this.forReading();
  }

  forChanging(): Inner {
    for (const { remedy } of this.loans) throw this.#busy(remedy);
    return this.forReading();
  }

  #enter<T>(inner: Inner, call: (inner: Inner) => T): T {
    this.isEntered = true;
    try {
      return inWasm(() => call(inner));
    } finally {
      this.isEntered = false;
    }
  }

  read<T>(call: (inner: Inner) => T): T {
    return this.#enter(this.forReading(), call);
  }

  change<T>(call: (inner: Inner) => T): T {
    return this.#enter(this.forChanging(), call);
  }

  free(): void {
    if (!this.#inner) return;
    this.change((inner) => inner.free());
    this.#inner = undefined;
  }
}

/** Keeps a public class's innards where this package's other modules, and no caller, can get at them. */
export class Registry<Innards> {
  readonly #entries = new WeakMap<object, Innards>();
  readonly #kind: string;

  constructor(kind: string) {
    this.#kind = kind;
  }

  set(owner: object, innards: Innards): void {
    this.#entries.set(owner, innards);
  }

  get(name: string, owner: unknown): Innards {
    const innards = this.#entries.get(owner as object);
    if (innards) return innards;
    throw invalid(name, this.#kind, owner);
  }
}

/** Frees a short-lived wasm object after `use`. */
export function temporary<Inner extends Freeable, T>(inner: Inner, use: (inner: Inner) => T): T {
  try {
    return use(inner);
  } finally {
    inner.free();
  }
}
