// Converts a session's reply into the AI SDK's content and stream parts.

import type { Reply, ToolCall } from "../sampler.js";
import type { SessionResult, SessionStep } from "../transformers/replies.js";
import type { Content, Ending, StreamPart, ToolCallPart } from "./types.js";

const KINDS = ["reasoning", "text"] as const;

function callPart({ id, name, arguments: values }: ToolCall): ToolCallPart {
  return { type: "tool-call", toolCallId: id, toolName: name, input: JSON.stringify(values) };
}

export function contentOf(reply: Reply): Content[] {
  const texts = KINDS.filter((type) => reply[type]).map((type) => ({ type, text: reply[type] }));
  return [...texts, ...reply.toolCalls.map(callPart)];
}

export function endingOf({ finishReason, toolCalls, usage, seed }: SessionResult<unknown>): Ending {
  const ended = toolCalls.length > 0 ? "tool-calls" : "stop";
  const unified = finishReason === "stop" ? ended : finishReason === "length" ? "length" : "other";
  const { promptTokens: total, cachedTokens: cacheRead, outputTokens, forwardPasses } = usage;
  return {
    finishReason: { unified, raw: finishReason ?? undefined },
    usage: {
      inputTokens: { total, noCache: total - cacheRead, cacheRead, cacheWrite: undefined },
      outputTokens: { total: outputTokens, text: undefined, reasoning: undefined },
    },
    providerMetadata: { logitwise: { seed, forwardPasses } },
  };
}

/** Turns a session's steps into the parts of a stream. */
export class Streamer {
  #sentCalls = 0;
  #open: { kind: (typeof KINDS)[number]; id: string } | undefined;
  #blocks = 0;

  /** Ends the open block of text or reasoning, if there is one. */
  *close(): Generator<StreamPart> {
    if (this.#open) yield { type: `${this.#open.kind}-end`, id: this.#open.id };
    this.#open = undefined;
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
    // A call comes whole, since one that the length limit cuts off must never be seen as a call.
    for (const call of reply.toolCalls.slice(this.#sentCalls).map(callPart)) {
      const id = call.toolCallId;
      yield* this.close();
      yield { type: "tool-input-start", id, toolName: call.toolName };
      yield { type: "tool-input-delta", id, delta: call.input };
      yield { type: "tool-input-end", id };
      yield call;
    }
    this.#sentCalls = reply.toolCalls.length;
  }
}
