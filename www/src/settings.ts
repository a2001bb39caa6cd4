// The panel of settings: the request's text, what the validator finds in it, and the controls.

import {
  type CanonicalParams,
  type Diagnostic,
  type Dialect,
  editRequest,
  type FieldName,
  type Outline,
  outlineRequest,
  type Report,
  type Vocabulary,
  validateParams,
} from "logitwise";
import { mountControls } from "./controls.js";
import { byId, element, messageOf } from "./dom.js";
import { DIALECTS } from "./fields.js";
import { UndoHistory } from "./undo.js";

/** Stands for the format that a `Session` will find in the model's chat template. */
const SOME_TOOL_FORMAT = "hermes";

const IDLE_TOOLS: Diagnostic = {
  field: "tools",
  code: "no_effect",
  message: "tools are left out of the chart without a tool_format; a live model brings its own",
};

function valuesInForce(params: CanonicalParams): Record<string, unknown> {
  return { ...params, ...(params.greedy && { temperature: 0 }) };
}

/** Undefined if the text is broken, which the validator reports. */
function outlineOf(text: string, dialect?: Dialect): Outline | undefined {
  try {
    return outlineRequest(text, { dialect });
  } catch {
    return undefined;
  }
}

export class Settings {
  readonly #editor = byId<HTMLTextAreaElement>("request");
  readonly #history = new UndoHistory(this.#editor, byId("undo"));
  readonly #picker = byId<HTMLSelectElement>("dialect");
  readonly #automatic = element("option", { value: "" }, "automatic");
  readonly #showControls: ReturnType<typeof mountControls>;
  /** Of the latest valid request, so that the controls keep still while a value is half typed. */
  #inForce: Record<string, unknown> = {};
  #found: Pick<Report, "errors" | "warnings"> = { errors: [], warnings: [] };
  /** The latest run of edits to one field. Each starts from the text before the run, so none loses the key's place. */
  #run: { field: FieldName; from: string; text: string; refusal?: Diagnostic } | undefined;

  constructor() {
    this.#picker.append(this.#automatic, ...DIALECTS.map((name) => element("option", {}, name)));
    this.#picker.addEventListener("input", () => {
      this.#run = undefined;
    });
    this.#showControls = mountControls(byId("controls"), (field, json) => this.#set(field, json));
  }

  get request(): string {
    return this.#editor.value.trim() ? this.#editor.value : "{}";
  }

  get dialect(): Dialect | undefined {
    return (this.#picker.value || undefined) as Dialect | undefined;
  }

  /** Replaces the text, in one step that can be undone. */
  replace(text: string): void {
    this.#editor.value = text;
    this.#history.record();
  }

  /** Sets several fields in one such step. Throws if the text is broken. */
  setAll(values: Partial<Record<FieldName, unknown>>): void {
    const indented = (value: unknown) => JSON.stringify(value, null, 2)?.replaceAll("\n", "\n  ");
    const set = (text: string, [field, value]: [string, unknown]) =>
      editRequest(text, field as FieldName, indented(value), { dialect: this.dialect, isJson: true });
    this.replace(Object.entries(values).reduce(set, this.request));
  }

  #set(field: FieldName, json: string | undefined): void {
    const from = this.#run?.field === field && this.#run.text === this.request ? this.#run.from : this.request;
    try {
      this.#editor.value = editRequest(from, field, json, { dialect: this.dialect, isJson: true });
      this.#run = { field, from, text: this.request };
    } catch (error) {
      const refusal: Diagnostic = { field, code: "unsupported", message: messageOf(error) };
      this.#run = { field, from, text: this.request, refusal };
    }
    this.#history.record(field);
  }

  #validate(options: { defaults: object; vocabulary?: Vocabulary }): Report {
    const report = validateParams(this.request, { ...options, dialect: this.dialect });
    this.#automatic.text = this.dialect ? "automatic" : `automatic (${report.dialect})`;
    return report;
  }

  /** Shows the request as the recorded scene reads it. Null if it is faulty. */
  readForScene(defaults: object, vocabulary: Vocabulary): CanonicalParams | null {
    const { params, given, errors, warnings } = this.#validate({ defaults, vocabulary });
    if (params) this.#inForce = valuesInForce(params);
    const areToolsIdle = given?.tools && !params?.tool_format;
    this.#found = { errors, warnings: areToolsIdle ? [...warnings, IDLE_TOOLS] : warnings };
    this.show([]);
    return params;
  }

  /** Shows it as a live model will read it. The worker has that model's vocabulary, and the last word. */
  readForModel(defaults: object): void {
    const { params, given, errors, warnings } = this.#validate({
      defaults: { ...defaults, tool_format: SOME_TOOL_FORMAT },
    });
    if (params) this.#inForce = { ...valuesInForce(params), tool_format: given?.tool_format ?? "the model's" };
    this.#found = { errors: errors.filter(({ code }) => code !== "missing_requirement"), warnings };
  }

  /** Says so if the text is recognisably of another engine than the one that was picked. */
  #otherDialect(readAs: Dialect | undefined): Diagnostic[] {
    const own = this.dialect && readAs && outlineOf(this.request)?.dialect;
    if (!own || own === "default" || own === readAs) return [];
    const message = `This looks like a request for ${own}, but is read as ${readAs}. Set the dialect to automatic to follow it.`;
    return [{ field: null, code: "conflict", message }];
  }

  /** `fromModel` are the faults that only a model or a step could find. */
  show(fromModel: Diagnostic[]): void {
    const outline = outlineOf(this.request, this.dialect);
    const refusal = this.#run?.text === this.request ? this.#run.refusal : undefined;
    const errors = this.#found.errors.length > 0 ? this.#found.errors : fromModel;
    const warnings = [...this.#otherDialect(outline?.dialect), ...this.#found.warnings];
    const finding = (className: string, { field, message }: Diagnostic) => {
      const line = field !== null && outline && Object.hasOwn(outline.lines, field) && outline.lines[field];
      return element("li", { className }, ...(line ? [element("b", {}, `Line ${line}: `)] : []), message);
    };
    this.#editor.ariaInvalid = String(errors.length > 0);
    byId("findings").replaceChildren(
      ...errors.map((error) => finding("error", error)),
      ...warnings.map((warning) => finding("warning", warning)),
    );
    this.#showControls({ outline, inForce: this.#inForce, errors: refusal ? [refusal, ...errors] : errors, warnings });
  }
}
