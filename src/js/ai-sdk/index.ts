// `logitwise/ai-sdk`: a `Session` as a model for the AI SDK's `generateText` and `streamText`.

import { type Host, partsOf, templateText } from "../transformers/host.js";
import { Session, type SessionRun } from "../transformers/session.js";
import { contentOf, endingOf, Streamer } from "./parts.js";
import { messagesOf, requestOf, thinkingOf } from "./request.js";
import type { CallOptions, LanguageModel, StreamPart, Warning } from "./types.js";

export type { LanguageModel };

async function pump(run: SessionRun, warnings: Warning[], send: (part: StreamPart) => void): Promise<void> {
  const streamer = new Streamer();
  // A request's warnings are all known by its first step.
  let start: StreamPart[] = [{ type: "stream-start", warnings }];
  const sendAll = (parts: Iterable<StreamPart>) => {
    for (const part of [...start, ...parts]) send(part);
    start = [];
  };
  for await (const { choiceIndex, reply } of run) if (choiceIndex === 0) sendAll(streamer.news(reply));
  const result = await run.result;
  sendAll([...streamer.news(result), ...streamer.close(), { type: "finish", ...endingOf(result) }]);
}

/**
 * A model for the AI SDK, with one KV cache. Calls that overlap take turns.
 * @param host A text-generation pipeline, or `{ model, tokenizer }`.
 */
export function languageModel(host: Host): LanguageModel {
  const [session, { model, tokenizer }] = [new Session(host), partsOf(host)];
  let queue: Promise<unknown> = Promise.resolve();

  function inTurn<T>(call: CallOptions, use: (run: SessionRun, warnings: Warning[]) => Promise<T>): Promise<T> {
    const result = queue.then(() => {
      const warnings: Warning[] = [];
      const run = session.generate(messagesOf(call), requestOf(call, warnings), {
        signal: call.abortSignal,
        chatTemplate: thinkingOf(call, templateText(tokenizer), warnings),
        onWarning: ({ message }) => warnings.push({ type: "other", message }),
      });
      return use(run, warnings);
    });
    queue = result.catch(() => {});
    return result;
  }

  return {
    specificationVersion: "v4",
    provider: "logitwise",
    modelId: String(model.config._name_or_path || model.config.model_type),
    supportedUrls: {},

    doGenerate: (call) =>
      inTurn(call, async (run, warnings) => {
        const result = await run.result;
        return { content: contentOf(result), ...endingOf(result), warnings };
      }),

    async doStream(call) {
      const cancelled = new AbortController();
      const abortSignal = AbortSignal.any([cancelled.signal, call.abortSignal ?? cancelled.signal]);
      const stream = new ReadableStream<StreamPart>({
        start(controller) {
          const send = (part: StreamPart) => controller.enqueue(part);
          inTurn({ ...call, abortSignal }, (run, warnings) => pump(run, warnings, send))
            .catch((error) => {
              abortSignal.throwIfAborted();
              send({ type: "error", error });
            })
            .then(() => controller.close())
            .catch((reason) => controller.error(reason));
        },
        cancel: (reason) => cancelled.abort(reason),
      });
      return { stream };
    },

    dispose: () => session.dispose(),
  };
}
