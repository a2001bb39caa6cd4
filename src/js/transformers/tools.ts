// Rewrites a chat's tools, tool calls and results into a form that its chat template can render.

import { invalid } from "../errors.js";
import { tool_format_of, written_calls } from "../wasm/core.js";
import type { Message } from "./prompt.js";

/** Describes a tool in the form that canonical parameters use. */
export interface Tool {
  type: "function";
  function: { name: string; description?: string; parameters: unknown };
}

interface Call {
  id: string | undefined;
  type: "function";
  function: { name: string; arguments: object };
}

type Turn = Omit<Message, "tool_calls"> & { tool_calls?: Call[] };

/** Describes how far a chat template supports tools. */
export interface TemplateTraits {
  /** The template's tool call format is undefined if it is none that logitwise knows. */
  format: string | undefined;
  listsTools: boolean;
  writesCalls: boolean;
  /** Whether the template turns each tool into a string, which transformers.js cannot do with an object. */
  takesToolsAsText: boolean;
}

/** Holds the tools that a request offers, and whether the model may call them in this turn. */
export interface ToolOffer {
  tools: Tool[];
  mayCall: boolean;
}

export const FALLBACK_FORMAT = "hermes";

export function traitsOf(text: string): TemplateTraits {
  return {
    format: tool_format_of(text),
    listsTools: /\btools\b/.test(text),
    writesCalls: /\btool_calls\b/.test(text),
    takesToolsAsText: /\btool\s*\|\s*string\b/.test(text),
  };
}

/** Normalises a tool call from a reply or from OpenAI's format, whose arguments are JSON text. */
function callOf(given: unknown, place: string): Call {
  const { id, function: nested } = Object(given);
  let { name, arguments: values } = Object(nested ?? given);
  try {
    if (typeof values === "string") values = JSON.parse(values || "{}");
  } catch {}
  if (typeof name !== "string" || typeof (values ?? {}) !== "object" || Array.isArray(values)) {
    throw invalid("prompt", `a chat whose ${place} has a name, and an object of arguments`, given);
  }
  return { id, type: "function", function: { name, arguments: values ?? {} } };
}

/** Gives messages the shape that templates expect: objects as tool call arguments, and named texts as results. */
function normalised(messages: readonly Message[]): Turn[] {
  const names = new Map<unknown, string>();
  return messages.map(({ toolCalls, tool_calls, ...message }, index) => {
    if (message.role === "tool") {
      const content = typeof message.content === "string" ? message.content : JSON.stringify(message.content ?? null);
      return { name: names.get(message.tool_call_id), ...message, content };
    }
    const calls = [...(toolCalls ?? tool_calls ?? [])].map((call, at) =>
      callOf(call, `call ${at} of message ${index}`),
    );
    for (const call of calls) names.set(call.id, call.function.name);
    return calls.length === 0 ? message : { ...message, content: message.content ?? "", tool_calls: calls };
  });
}

function appended(message: Message, text: string): Message {
  const { content } = message;
  if (Array.isArray(content)) return { ...message, content: [...content, { type: "text", text }] };
  return { ...message, content: content ? `${content}\n${text}` : text };
}

function written(format: string, calls: Array<Call["function"]>): string {
  return written_calls(format, JSON.stringify(calls)) ?? "";
}

function withCallsAsText(turns: Turn[], write: (calls: Array<Call["function"]>) => string): Message[] {
  return turns.map(({ tool_calls: calls, ...message }) =>
    calls ? appended(message, write(calls.map((call) => call.function))) : message,
  );
}

/** Writes tool calls as plain sentences, for a model that must not imitate the call format. */
function callsAsSentences(calls: Array<Call["function"]>): string {
  return calls.map((call) => `I call ${call.name} with ${JSON.stringify(call.arguments)}.`).join("\n");
}

/**
 * Rewrites tool results as user turns. Consecutive results share a turn, since templates want the roles to alternate.
 * They are written as sentences, because a small model answers a result in tags by copying it.
 */
function withResultsAsText(messages: Message[]): Message[] {
  const turns: Message[] = [];
  let results: string[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role !== "tool") {
      turns.push(message);
      continue;
    }
    results.push(`The call of ${message.name ?? "the tool"} is done. Its result: ${message.content}`);
    if (messages[index + 1]?.role === "tool") continue;
    turns.push({ role: "user", content: [...results, "Tell me what that means."].join("\n") });
    results = [];
  }
  return turns;
}

function withToolsAsText(messages: Message[], tools: Tool[], format: string): Message[] {
  const text = [
    "You can call these tools:",
    ...tools.map((tool) => JSON.stringify(tool.function)),
    "Write a call like this:",
    written(format, [{ name: "name_of_tool", arguments: { argument: "value" } }]),
    "Once you have its result, answer the user in plain words.",
  ].join("\n");
  const [first, ...rest] = messages;
  return first?.role === "system" ? [appended(first, text), ...rest] : [{ role: "system", content: text }, ...messages];
}

/**
 * Returns the messages and the `tools` for the chat template. Whatever the template would drop is written as plain
 * turns. So is everything about tools if the template would teach the model an unknown call format.
 */
export function withTools(
  messages: readonly Message[],
  { tools, mayCall }: ToolOffer,
  traits: TemplateTraits,
): { messages: Message[]; tools?: unknown[] } {
  const turns = normalised(messages);
  const format = traits.format ?? FALLBACK_FORMAT;
  const inFormat = () => withCallsAsText(turns, (calls) => written(format, calls));
  if (traits.listsTools && (traits.format !== undefined || tools.length === 0)) {
    const listed = traits.takesToolsAsText ? tools.map((tool) => JSON.stringify(tool)) : tools;
    return { messages: traits.writesCalls ? turns : inFormat(), ...(tools.length > 0 && { tools: listed }) };
  }
  // A model that was not trained on tools copies any call that it sees, so it sees none unless it may call.
  if (!mayCall) return { messages: withResultsAsText(withCallsAsText(turns, callsAsSentences)) };
  return { messages: withToolsAsText(withResultsAsText(inFormat()), tools, format) };
}
