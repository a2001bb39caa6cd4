// One control for each setting, made from the package's JSON Schema.

import type { Diagnostic, FieldName, Outline } from "logitwise";
import { element } from "./dom.js";
import { canonicalFields, type FieldSchema } from "./fields.js";
import { shapesOf, toJson, toTyped } from "./values.js";

type Input = HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement;
type Setter = (field: FieldName, json: string | undefined) => void;

export interface Reading {
  /** Undefined for broken JSON, which controls cannot edit without losing it. */
  outline: Outline | undefined;
  /** The value of each field once the dialect and the model have had their say. */
  inForce: Record<string, unknown>;
  errors: Diagnostic[];
  warnings: Diagnostic[];
}

function makeInput(id: string, schema: FieldSchema): Input {
  const shapes = shapesOf(schema);
  const names = shapes.map((shape) => (shape.type === "boolean" ? ["true", "false"] : shape.enum));
  if (names.every((some) => some !== undefined)) {
    return element("select", { id }, ...["", ...names.flat()].map((value) => element("option", { value }, value)));
  }
  // A one-line box would drop line breaks.
  const takesLines = shapes.some(({ type }) => type === undefined || ["string", "array", "object"].includes(type));
  const isNumber = shapes.some(({ type }) => type === "integer") && !shapes.some(({ type }) => type === "array");
  const plain = { id, spellcheck: false, autocomplete: "off", autocapitalize: "off" } as const;
  return takesLines && !isNumber ? element("textarea", { ...plain, rows: 1 }) : element("input", plain);
}

class Control {
  readonly root: HTMLElement;
  readonly #field: FieldName;
  readonly #schema: FieldSchema;
  readonly #input: Input;
  readonly #slider: HTMLInputElement | undefined;
  readonly #finding: HTMLElement;

  constructor(field: FieldName, schema: FieldSchema, set: Setter) {
    const [id, range] = [`field-${field}`, schema["x-slider"]];
    const input = makeInput(id, schema);
    input.addEventListener("input", () => set(field, toJson(input.value, schema)));
    const slider = range && element("input", { type: "range", step: String(range.step), ariaLabel: `${field} slider` });
    slider?.addEventListener("input", () => set(field, String(slider.valueAsNumber)));

    const finding = element("p", { id: `${id}-finding`, className: "note" });
    const description = schema.description.replaceAll("`", "");
    const help = element(
      "p",
      { id: `${id}-help`, className: "help" },
      element("b", {}, `${schema.title}. `),
      description,
    );
    input.setAttribute("aria-describedby", `${finding.id} ${help.id}`);
    const words = field.split(/(?<=_)/).flatMap((word) => [word, element("wbr")]);
    const label = element("label", { htmlFor: id, title: description }, ...words);
    const className = slider ? "control ranged" : "control";
    this.root = element("div", { className }, label, ...(slider ? [slider] : []), input, finding, help);
    [this.#field, this.#schema, this.#input, this.#slider, this.#finding] = [field, schema, input, slider, finding];
  }

  #showValue(own: string, inForce: string): void {
    const input = this.#input;
    if (input instanceof HTMLSelectElement) {
      (input.options[0] as HTMLOptionElement).text = inForce && !own ? `${inForce} (default)` : "default";
      input.value = own.toLowerCase();
      // A value that is spelled in another way, such as 1 for true.
      if (input.selectedIndex < 0) input.value = inForce;
    } else {
      input.placeholder = inForce.replace(/^(\[\]|\{\})$/, "");
      if (input !== document.activeElement) input.value = own;
    }
    const [slider, range] = [this.#slider, this.#schema["x-slider"]];
    const number = Number.parseFloat(/\d/.test(own) ? own : inForce);
    if (!slider || !range) return;
    // A value beyond the usual range stretches it.
    const max = Math.max(range.max, number || 0, slider === document.activeElement ? Number(slider.max) : 0);
    Object.assign(slider, { min: range.min, max, value: Number.isNaN(number) ? range.min : number });
    slider.classList.toggle("unset", own === "");
  }

  /** Returns whether the request writes this field. */
  show({ outline, inForce, errors, warnings }: Reading): boolean {
    const [field, schema, written] = [this.#field, this.#schema, outline?.settings[this.#field]];
    const effective = field in inForce ? inForce[field] : schema.default;
    this.#showValue(toTyped(written?.json, schema), toTyped(JSON.stringify(effective), schema));
    for (const part of [this.#input, this.#slider]) if (part) part.disabled = !outline;

    const isOwn = (finding: Diagnostic) => finding.field === field || finding.field === written?.key;
    const error = errors.find(isOwn);
    this.#finding.textContent = (error ?? warnings.find(isOwn))?.message ?? "";
    this.#finding.className = error ? "note error" : "note warning";
    this.#input.ariaInvalid = String(Boolean(error));
    if (error) (this.root.parentElement as HTMLDetailsElement).open = true;
    return written !== undefined;
  }
}

/** Returns the function that brings the controls up to date with a request. */
export function mountControls(parent: HTMLElement, set: Setter): (reading: Reading) => void {
  const fields = canonicalFields();
  const groups = [...new Set(fields.map(([, schema]) => schema["x-group"]))].map((title, at) => {
    const members = fields.filter(([, schema]) => schema["x-group"] === title);
    const controls = members.map(([field, schema]) => new Control(field, schema, set));
    const count = element("span", { className: "count" });
    const summary = element("summary", {}, element("span", {}, title), count);
    parent.append(element("details", { open: at === 0 }, summary, ...controls.map(({ root }) => root)));
    return { controls, count };
  });

  return (reading) => {
    for (const { controls, count } of groups) {
      const written = controls.map((control) => control.show(reading)).filter(Boolean).length;
      count.textContent = written > 0 ? `${written} set` : "";
    }
  };
}
