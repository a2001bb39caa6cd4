// One control for each setting, made from the package's JSON Schema.

import type { Report } from "logitwise";
import { element } from "./dom.js";
import { FIELDS, type FieldSchema, spells, written } from "./request.js";

/** The fields come first in each group, in this order, with the ranges that people really use. */
const SLIDERS: Record<string, [min: number, max: number, step: number]> = {
  temperature: [0, 3, 0.05],
  top_k: [0, 100, 1],
  top_p: [0.01, 1, 0.01],
  min_p: [0, 1, 0.01],
  repetition_penalty: [0.5, 3, 0.05],
  presence_penalty: [-2, 2, 0.1],
  frequency_penalty: [-2, 2, 0.1],
  typical_p: [0.01, 1, 0.01],
  top_n_sigma: [0, 5, 0.1],
  xtc_probability: [0, 1, 0.05],
  xtc_threshold: [0, 0.5, 0.01],
  dynatemp_range: [0, 2, 0.05],
  dry_multiplier: [0, 3, 0.05],
};

const COMMON = Object.keys(SLIDERS).slice(0, 7);

/** The first title whose pattern matches a field takes it. Shorthands get no control. */
const GROUPS: Array<[title: string, pattern: RegExp]> = [
  ["", /^(do_sample|top_logprobs|post_sampling_probs|samplers|response_format|custom_params)$/],
  ["Common", new RegExp(`^(${COMMON.join("|")})$`)],
  ["More filters", /greedy|min_keep|typical|sigma|cutoff|xtc|dynatemp|mirostat|filter/],
  ["Seed, choices and beams", /^(seed|logprobs.*|n|num_beams|length_penalty|early_stopping)$/],
  ["DRY, bias and scopes", /dry|bias|penalty|repetition|presence/],
  ["Grammars", /schema|regex|ebnf|structural|choice/],
  ["Masks and forced tokens", /allowed|suppress|bad_words|ngram|forced|thinking|invalid/],
  ["Length, stops and text", /./],
];

interface Control {
  field: string;
  root: HTMLElement;
  input: HTMLInputElement | HTMLSelectElement;
  slider: HTMLInputElement | undefined;
  finding: HTMLElement;
}

/** What was typed, as JSON if it is that, and else as text. The validator judges either. */
function typedValue(text: string, schema: FieldSchema): unknown {
  if (text === "") return undefined;
  // Text keeps all the digits of a seed.
  if (schema.anyOf[0]?.type === "string" || /^\d{16,}$/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function shown(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

function makeControl(field: string, schema: FieldSchema, set: (field: string, value: unknown) => void): Control {
  const [id, range] = [`field-${field}`, SLIDERS[field]];
  const names = schema.anyOf[0]?.type === "boolean" ? ["true", "false"] : schema.anyOf[0]?.enum;
  const input = names
    ? element(
        "select",
        { id },
        element("option", { value: "" }, "default"),
        ...names.map((name) => element("option", {}, name)),
      )
    : element("input", { id, spellcheck: false, autocomplete: "off" });
  input.addEventListener("input", () => set(field, typedValue(input.value, schema)));
  const [min, max, step] = (range ?? []).map(String) as [string, string, string];
  const slider = range && element("input", { type: "range", min, max, step, ariaLabel: `${field} slider` });
  slider?.addEventListener("input", () => set(field, slider.valueAsNumber));

  const finding = element("p", { id: `${id}-finding`, className: "note" });
  const help = element("p", { id: `${id}-help`, className: "note help" }, schema.description.replaceAll("`", ""));
  input.setAttribute("aria-describedby", `${finding.id} ${help.id}`);
  const label = element("label", { htmlFor: id, title: help.textContent }, field);
  const root = element(
    "div",
    { className: slider ? "control ranged" : "control" },
    label,
    ...(slider ? [slider] : []),
    input,
    finding,
    help,
  );
  return { field, root, input, slider, finding };
}

/** Returns the function that brings the controls up to date with a request. */
export function mountControls(parent: HTMLElement, set: (field: string, value: unknown) => void) {
  const fields = [...new Set([...Object.keys(SLIDERS), ...Object.keys(FIELDS)])];
  const titleOf = (field: string) => GROUPS.find(([, pattern]) => pattern.test(field))?.[0];
  const controls = fields.filter(titleOf).map((field) => makeControl(field, FIELDS[field] as FieldSchema, set));
  for (const [title] of GROUPS.slice(1)) {
    const members = controls.filter(({ field }) => titleOf(field) === title).map(({ root }) => root);
    parent.append(element("details", { open: title === "Common" }, element("summary", {}, title), ...members));
  }

  return (request: Record<string, unknown> | undefined, report: Report): void => {
    for (const { field, root, input, slider, finding } of controls) {
      const own = request && written(request, field);
      const effective = (report.params as Record<string, unknown> | null)?.[field] ?? FIELDS[field]?.default;
      // Controls cannot edit broken JSON without losing it.
      input.disabled = !request;
      if (input !== document.activeElement) input.value = shown(own);
      if (input instanceof HTMLInputElement) input.placeholder = shown(effective).replace(/^(\[\]|\{\})$/, "");
      if (slider) Object.assign(slider, { disabled: !request, value: shown(own ?? effective) });

      const error = report.errors.find((fault) => spells(fault.field, field));
      finding.textContent = (error ?? report.warnings.find((warning) => spells(warning.field, field)))?.message ?? "";
      finding.className = error ? "note error" : "note warning";
      input.ariaInvalid = String(Boolean(error));
      if (error) (root.parentElement as HTMLDetailsElement).open = true;
    }
  };
}
