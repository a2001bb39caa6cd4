// Converts a session's reply into the AI SDK's content and stream parts.

import { LogitwiseError } from "../errors.js";
import { withLongIntegers } from "../json.js";
import { jsonOf, type Reply, type ToolCall } from "../reply.js";
import type { SessionResult, SessionStep } from "../transformers/replies.js";
import type { CallOptions, Content, Ending, StreamPart, ToolCallPart } from "./types.js";

const KINDS = ["reasoning", "text"] as const;

/** The SDK would round a long integer in silence, so that goes to it as a string of digits. */
function callPart(call: ToolCall): ToolCallPart {
  const input = withLongIntegers(jsonOf(call), (digits) => `"${digits}"`);
  return { type: "tool-call", toolCallId: call.id, toolName: call.name, input };
}

function refuseLongInteger(digits: string): never {
  const message = `the output has the integer ${digits}, which the AI SDK would round; make that field a string`;
  throw new LogitwiseError("invalid_type", message, { field: "responseFormat" });
}

export function contentOf(reply: Reply): Content[] {
  const texts = KINDS.filter((type) => reply[type]).map((type) => ({ type, text: reply[type] }));
  return [...texts, ...reply.toolCalls.map(callPart)];
}

export function endingOf(result: SessionResult<unknown>, { responseFormat }: CallOptions): Ending {
  const { text, finishReason, isWhole, toolCalls, usage, seed, quotes } = result;
  if (responseFormat?.type === "json") withLongIntegers(text, refuseLongInteger);
  const ended = toolCalls.length > 0 ? "tool-calls" : "stop";
  // The SDK reads an output only after a stop, which `close_at_limit` therefore counts as.
  const unified = isWhole ? ended : finishReason === "length" ? "length" : "other";
  const { promptTokens: total, cachedTokens: cacheRead, outputTokens, forwardPasses } = usage;
  return {
    finishReason: { unified, raw: finishReason ?? undefined },
    usage: {
      inputTokens: { total, noCache: total - cacheRead, cacheRead, cacheWrite: undefined },
      outputTokens: { total: outputTokens, text: undefined, reasoning: undefined },
    },
    providerMetadata: { logitwise: { seed, forwardPasses, ...(Object.keys(quotes).length > 0 && { quotes }) } },
  };
}

/** Turns a session's steps into the parts of a stream. */
export class Streamer {
  #sentCalls = 0;
  #open: { kind: (typeof KINDS)[number]; id: string } | undefined;
  #blocks = 0;
  /** The call whose input is being sent, and how much of that has been. */
  #call: { id: string; sent: number } | undefined;

  /** Ends the open block of text or reasoning, if there is one. */
  *close(): Generator<StreamPart> {
    if (this.#open) yield { type: `${this.#open.kind}-end`, id: this.#open.id };
    this.#open = undefined;
  }

  *closeCall(): Generator<StreamPart> {
    if (this.#call) yield { type: "tool-input-end", id: this.#call.id };
    this.#call = undefined;
  }

  *#inputOf(call: ToolCall): Generator<StreamPart> {
    const { id, name } = call;
    if (this.#call?.id !== id) {
      yield* this.close();
      yield* this.closeCall();
      this.#call = { id, sent: 0 };
      yield { type: "tool-input-start", id, toolName: name };
    }
    const delta = jsonOf(call).slice(this.#call.sent);
    this.#call.sent += delta.length;
    if (delta) yield { type: "tool-input-delta", id, delta };
  }

  *partsFor({ delta: deltas, reply }: SessionStep<unknown>): Generator<StreamPart> {
    for (const kind of KINDS) {
      const delta = deltas[kind];
      if (!delta) continue;
      if (this.#open?.kind !== kind) {
        yield* this.close();
        this.#open = { kind, id: String(this.#blocks++) };
        yield { type: `${kind}-start`, id: this.#open.id };
      }
      yield { type: `${kind}-delta`, id: this.#open.id, delta };
    }
    for (const call of reply.toolCalls.slice(this.#sentCalls)) {
      yield* this.#inputOf(call);
      yield* this.closeCall();
      yield callPart(call);
    }
    this.#sentCalls = reply.toolCalls.length;
    if (reply.pendingCall) yield* this.#inputOf(reply.pendingCall);
  }
}
