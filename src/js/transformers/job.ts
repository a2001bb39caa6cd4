// What `generate` and a session make of a request before the model runs, so that a bad one costs no pass.

import { LogitwiseError } from "../errors.js";
import type { CanonicalParams } from "../generated.js";
import { type AnyOptions, allLimits, type ParamsInput, type Report } from "../request.js";
import { checked, report, type Tokenizer, templateText } from "./host.js";
import { isChat } from "./prompt.js";
import type { GenerateOptions } from "./sequences.js";

/** No setting has these names, so among the settings they would do nothing. */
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

/** The report on a valid request. Throws its errors otherwise. */
export function readRequest(input: ParamsInput, options: AnyOptions): Report & { ok: true } {
  // These are looked for first, since a schema or a signal need not be JSON.
  const members = ArrayBuffer.isView(input) || typeof input !== "object" ? [] : Object.entries(input);
  refuseOptionsAmong(members.filter(([, value]) => value !== undefined).map(([key]) => key));
  const found = checked(input, options);
  refuseOptionsAmong(found.warnings.filter(({ code }) => code === "unknown_field").map(({ field }) => field));
  return found;
}

/** The arguments of the chat template: the request's switches, and the caller's own. */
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
 * The sampler's options under the template's switches. A switch that nothing reads gets a warning,
 * except that thinking is turned off by the sampler where the template cannot do it.
 */
export function followingSwitches<Options extends AnyOptions>(
  options: Options,
  chat: { tokenizer: Tokenizer; prompt: unknown; params: CanonicalParams; adapter: GenerateOptions },
): Options {
  const { tokenizer, prompt, params, adapter } = chat;
  const source = isChat(prompt) ? templateText(tokenizer, adapter.chatTemplate) : "";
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
