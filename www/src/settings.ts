// The panel of settings: the request's text, what the validator finds in it, and the controls.

import {
  type CanonicalParams,
  type Diagnostic,
  type Dialect,
  type Report,
  type Vocabulary,
  validateParams,
} from "logitwise";
import { mountControls } from "./controls.js";
import { byId, element } from "./dom.js";
import { DIALECTS, Request } from "./request.js";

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

export class Settings {
  readonly #editor = byId<HTMLTextAreaElement>("request");
  readonly #picker = byId<HTMLSelectElement>("dialect");
  readonly #automatic = element("option", { value: "" }, "automatic");
  readonly #showControls: ReturnType<typeof mountControls>;
  /** Of the latest valid request, so that the controls keep still while a value is half typed. */
  #inForce: Record<string, unknown> = {};
  #found: Pick<Report, "errors" | "warnings"> = { errors: [], warnings: [] };
  /** The latest run of edits to one field. Each starts from the request before the run, so none loses the key's place. */
  #run: { field: string; from: Request | undefined; text: string } | undefined;

  constructor() {
    this.#picker.append(this.#automatic, ...DIALECTS.map((name) => element("option", {}, name)));
    this.#showControls = mountControls(byId("controls"), (field, json) => this.set(field, json));
  }

  get request(): string {
    return this.#editor.value.trim() || "{}";
  }

  get dialect(): Dialect | undefined {
    return (this.#picker.value || undefined) as Dialect | undefined;
  }

  /** Broken JSON is left as it is. */
  set(field: string, json: string | undefined): void {
    const [run, typed] = [this.#run, this.#editor.value];
    const from = run?.field === field && run.text === typed ? run.from : Request.of(typed);
    this.#editor.value = from?.with(field, json) ?? typed;
    this.#run = { field, from, text: this.#editor.value };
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

  #finding(className: string, { field, message }: Diagnostic): HTMLElement {
    const [item, text] = [element("li", { className }, message), this.#editor.value];
    const at = field === null ? -1 : text.indexOf(JSON.stringify(field));
    if (at >= 0) item.prepend(element("b", {}, `Line ${text.slice(0, at).split("\n").length}: `));
    return item;
  }

  /** `fromModel` are the faults that only a model or a step could find. */
  show(fromModel: Diagnostic[]): void {
    const { errors: found, warnings } = this.#found;
    const errors = found.length > 0 ? found : fromModel;
    this.#editor.ariaInvalid = String(errors.length > 0);
    byId("findings").replaceChildren(
      ...errors.map((error) => this.#finding("error", error)),
      ...warnings.map((warning) => this.#finding("warning", warning)),
    );
    this.#showControls({ request: Request.of(this.#editor.value), inForce: this.#inForce, errors, warnings });
  }
}
