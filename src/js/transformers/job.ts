// Checks and prepares a request for `generate` and `Session` before the model runs, so that a bad one costs no forward
// pass.

import { LogitwiseError } from "../errors.js";
import type { CanonicalParams } from "../generated.js";
import { type AnyOptions, allLimits, type ParamsInput, type Report, SESSION } from "../request.js";
import { checked, type Host, report } from "./host.js";
import { type ChatSettings, isChat } from "./prompt.js";
import type { GenerateOptions } from "./sequences.js";
import { compiledTemplate, FALLBACK_FORMAT, templateSource } from "./template.js";

/** These names are options only, so they would silently do nothing if they were given among the settings. */
const ONLY_OPTIONS = [
  "schema",
  "signal",
  "limits",
  "grammars",
  "constraint",
  "processors",
  "onWarning",
  "chatTemplate",
  "runAhead",
  "continue",
  "draft",
  "fastForward",
];

function refuseOptionsAmong(keys: Array<string | null>): void {
  const field = keys.find((key) => key !== null && ONLY_OPTIONS.includes(key));
  if (!field) return;
  const message = `${field} is an option and no setting; give it in the object that follows the settings`;
  throw new LogitwiseError("unknown_field", message, { field });
}

/** Validates a request and returns its report. An option that is given among the settings is an error. */
function readRequest(input: ParamsInput, options: AnyOptions): Report & { ok: true } {
  // Misplaced options are looked for before validation, since a schema or a signal need not be JSON.
  const members = ArrayBuffer.isView(input) || typeof input !== "object" ? [] : Object.entries(input);
  refuseOptionsAmong(members.filter(([, value]) => value !== undefined).map(([key]) => key));
  const found = checked(input, options);
  refuseOptionsAmong(found.warnings.filter(({ code }) => code === "unknown_field").map(({ field }) => field));
  return found;
}

/**
 * Validates a request with the tool format of the model's chat template, which it also sets in `options`. Returns the
 * report, and what the request means for a chat's prompt.
 */
export async function readForModel(
  input: ParamsInput,
  options: AnyOptions,
  { host, prompt, adapter }: { host: Host; prompt: unknown; adapter: GenerateOptions },
): Promise<Report & { ok: true; chat: ChatSettings }> {
  const readIn = (toolFormat: string) => {
    options[SESSION] = { ...options[SESSION], toolFormat };
    return readRequest(input, options);
  };
  let found = readIn(FALLBACK_FORMAT);
  const hasTemplate = templateSource(host, adapter.chatTemplate, true) !== undefined;
  if (hasTemplate && (isChat(prompt) || found.params.tool_format)) {
    const format = (await compiledTemplate(host, adapter.chatTemplate, true)).tool_format();
    if (format && format !== FALLBACK_FORMAT) found = readIn(format);
  }
  const { params, given } = found;
  const isFormatNamed = given.tool_format || params.tool_format !== options[SESSION]?.toolFormat;
  const variables = templateArguments(params, adapter.chatTemplate);
  const toolFormat = isFormatNamed ? params.tool_format : null;
  return { ...found, chat: { tools: params.tools, toolChoice: params.tool_choice, toolFormat, variables } };
}

/** Merges the request's chat template arguments with the caller's own, and throws if they conflict. */
export function templateArguments(params: CanonicalParams, own: object = {}): Record<string, unknown> {
  const { add_generation_prompt, continue_final_message } = params;
  const switches = { ...params.chat_template_kwargs } as Record<string, unknown>;
  const owned = Object.entries(own).filter(([, value]) => value !== undefined);
  for (const [name, value] of owned) {
    if (Object.hasOwn(switches, name) && JSON.stringify(switches[name]) !== JSON.stringify(value)) {
      const message = `chat_template_kwargs conflicts with the option chatTemplate on ${name}: give only one`;
      throw new LogitwiseError("conflict", message, { field: "chat_template_kwargs" });
    }
  }
  return { add_generation_prompt, continue_final_message, ...switches, ...Object.fromEntries(owned) };
}

/**
 * Adjusts the sampler's options to the chat template's arguments. An argument that the template does not read gets a
 * warning, except that the sampler turns thinking off where the template cannot.
 */
export function applyTemplateArguments<Options extends AnyOptions>(
  options: Options,
  chat: { host: Host; prompt: unknown; params: CanonicalParams; adapter: GenerateOptions },
): Options {
  const { host, prompt, params, adapter } = chat;
  const source = (isChat(prompt) && templateSource(host, adapter.chatTemplate, params.tools.length > 0)) || "";
  const isThinkingOff = templateArguments(params, adapter.chatTemplate).enable_thinking === false;
  const THINKING = ["enable_thinking", "reasoning_effort"];
  const isRead = (name: string) =>
    THINKING.includes(name) ? isThinkingOff || THINKING.some((one) => source.includes(one)) : source.includes(name);
  const unread = Object.keys(params.chat_template_kwargs ?? {}).filter((name) => !isRead(name));
  if (unread.length > 0) {
    const why = source ? "the chat template has no such switch" : "this prompt goes through no chat template";
    const message = `${unread.join(" and ")} has no effect, because ${why}`;
    report([{ field: "chat_template_kwargs", code: "no_effect", message }], adapter);
  }
  if (!isThinkingOff) return options;
  const needsBudget = params.thinking_markers && !source.includes("enable_thinking");
  return {
    ...options,
    defaults: { ...(options.defaults as object), think_first: false },
    limits: allLimits(options.limits, needsBudget ? { thinking_budget: { max: 0 } } : undefined),
  };
}
