// `logitwise/ai-sdk`: a `Session` as a model for the AI SDK's `generateText` and `streamText`.

import type { Diagnostic } from "../errors.js";
import { init } from "../init.js";
import { type Host, partsOf } from "../transformers/host.js";
import { Session, type SessionRun } from "../transformers/session.js";
import type { SessionDefaults } from "../transformers/session-options.js";
import { contentOf, endingOf, Streamer } from "./parts.js";
import { requestOf } from "./request.js";
import type { CallOptions, LanguageModel, StreamPart, Warning } from "./types.js";

export { type DecisionModel, decisionModel } from "./decisions.js";
export type { LanguageModel };

/** Sends a run's steps as stream parts, from `stream-start` to `finish`. */
async function streamRun(
  call: CallOptions,
  run: SessionRun<unknown>,
  warnings: Warning[],
  send: (part: StreamPart) => void,
): Promise<void> {
  const streamer = new Streamer();
  // A request's warnings are all known by its first step.
  let start: StreamPart[] = [{ type: "stream-start", warnings }];
  const sendAll = (parts: Iterable<StreamPart>) => {
    for (const part of [...start, ...parts]) send(part);
    start = [];
  };
  for await (const step of run) sendAll(streamer.partsFor(step));
  const result = await run.result;
  sendAll([...streamer.close(), ...streamer.closeCall(), { type: "finish", ...endingOf(result, call) }]);
}

function warningOf({ field, message }: Diagnostic, call: CallOptions): Warning {
  const isReasoning = field === "chat_template_kwargs" && call.reasoning !== undefined;
  return isReasoning ? { type: "unsupported", feature: "reasoning", details: message } : { type: "other", message };
}

/**
 * A model for the AI SDK, with one KV cache. Calls that overlap take turns.
 * @param host A text-generation pipeline, or `{ model, tokenizer }`.
 * @param defaults A session's options and `params`, for every call. No call can loosen their `limits`.
 */
export function languageModel(host: Host, defaults?: SessionDefaults<unknown>): LanguageModel {
  const session = new Session(host, defaults);
  const { model } = partsOf(host);

  async function begin<T>(
    call: CallOptions,
    use: (run: SessionRun<unknown>, warnings: Warning[]) => Promise<T>,
  ): Promise<T> {
    await init();
    const warnings: Warning[] = [];
    const run = session.generate(call.prompt, requestOf(call), {
      signal: call.abortSignal,
      describeSchema: defaults?.describeSchema ?? true,
      onWarning(warning) {
        warnings.push(warningOf(warning, call));
        defaults?.onWarning?.(warning);
      },
    });
    return use(run, warnings);
  }

  return {
    specificationVersion: "v4",
    provider: "logitwise",
    modelId: String(model.config._name_or_path || model.config.model_type),
    supportedUrls: {},

    doGenerate: (call) =>
      begin(call, async (run, warnings) => {
        const result = await run.result;
        return { content: contentOf(result), ...endingOf(result, call), warnings };
      }),

    async doStream(call) {
      const cancelled = new AbortController();
      const abortSignal = AbortSignal.any([cancelled.signal, call.abortSignal ?? cancelled.signal]);
      const stream = new ReadableStream<StreamPart>({
        start(controller) {
          const send = (part: StreamPart) => controller.enqueue(part);
          begin({ ...call, abortSignal }, (run, warnings) => streamRun(call, run, warnings, send))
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
