// Guards objects in wasm memory against use after free, re-entry from callbacks, and changes during GPU work.

import { invalid, inWasm, LogitwiseError } from "./errors.js";

interface Freeable {
  free(): void;
}

/** Owns one wasm object, and throws `freed` or `busy` when it cannot be used. */
export class Handle<Inner extends Freeable> {
  #inner: Inner | undefined;
  readonly #name: string;
  /** Is true while wasm runs a call on the object, when any further access must come from a callback. */
  isEntered = false;
  /** Holds a lock for each unfinished piece of GPU work. `remedy` tells the caller how to end that work. */
  readonly locks = new Set<{ isExclusive: boolean; remedy: string }>();

  constructor(name: string, inner: Inner) {
    this.#name = name;
    this.#inner = inner;
  }

  #busy(why: string): LogitwiseError {
    return new LogitwiseError("busy", `this ${this.#name} is busy: ${why}`);
  }

  /** Returns the object for a call that only reads, which pending GPU work does not prevent. */
  forReading(): Inner {
    if (!this.#inner) throw new LogitwiseError("freed", `this ${this.#name} has been freed`);
    if (this.isEntered) throw this.#busy("it cannot be used from its own processor or constraint");
    return this.#inner;
  }

  /** Returns the object for a call that may overlap others of its kind, but not a sampling step. */
  forSharing(): Inner {
    for (const { isExclusive, remedy } of this.locks) if (isExclusive) throw this.#busy(remedy);
    return this.forReading();
  }

  /** Returns the object for a call that changes it, which any pending GPU work prevents. */
  forChanging(): Inner {
    for (const { remedy } of this.locks) throw this.#busy(remedy);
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

/** Keeps a public class's internals where this package's other modules, and no caller, can get at them. */
export class Registry<Internals> {
  readonly #entries = new WeakMap<object, Internals>();
  readonly #kind: string;

  constructor(kind: string) {
    this.#kind = kind;
  }

  set(owner: object, internals: Internals): void {
    this.#entries.set(owner, internals);
  }

  get(name: string, owner: unknown): Internals {
    const internals = this.#entries.get(owner as object);
    if (internals) return internals;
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
