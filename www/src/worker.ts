// Runs one model off the page's thread. Another model, or another try, gets a new worker: transformers.js and
// onnxruntime remember what they have loaded, and what has failed.

import { AutoModelForCausalLM, AutoTokenizer, env } from "@huggingface/transformers";
import { type CanonicalParams, init, LogitwiseError, validateParams } from "logitwise";
import { loadChatTemplate, Session, type SessionStep, vocabularyOf } from "logitwise/transformers";
import mjs from "onnxruntime-web/ort-wasm-simd-threaded.asyncify.mjs?url";
import wasm from "onnxruntime-web/ort-wasm-simd-threaded.asyncify.wasm?url";
import { messageOf, tokenText } from "./dom.js";
import { type Ending, type FromWorker, type Job, liveDefaults, type Token, type ToWorker } from "./messages.js";

const FOLDER = "local/folder";
const WEIGHTS = { q8: "model_quantized", q4: "model_q4", fp32: "model" } as const;
const [ALTERNATIVES, DRAFT] = [5, 6];
const REMEDY =
  "Check the name and your connection, or choose a folder with config.json, tokenizer.json, tokenizer_config.json and onnx/model.onnx.";

Object.assign(env.backends.onnx.wasm ?? {}, { wasmPaths: { mjs, wasm } });
env.useWasmCache = false;

type Loaded = Awaited<ReturnType<typeof load>>;

let loaded: Loaded | undefined;
let stop = () => {};

function send(message: FromWorker): void {
  postMessage(message);
}

/** Makes transformers.js read a folder as if it were on the hub. */
function serve(files: Map<string, File>): typeof env.fetch {
  return async (url: string | URL) => {
    const file = files.get(String(url).split("/resolve/main/")[1] ?? "");
    return file
      ? new Response(file, { headers: { "content-length": String(file.size) } })
      : new Response(null, { status: 404 });
  };
}

async function load({ source, onGpu }: Job) {
  const isHub = typeof source === "string";
  // 8-bit weights have few WebGPU kernels.
  const dtypes = onGpu ? (["q4", "fp32", "q8"] as const) : (["q8", "q4", "fp32"] as const);
  const dtype = dtypes.find((name) => isHub || source.has(`onnx/${WEIGHTS[name]}.onnx`));
  if (!dtype) throw new Error("the folder has no onnx/model.onnx");
  env.useBrowserCache = isHub && "caches" in self;
  env.fetch = isHub ? (url, options) => fetch(url, options) : serve(source);
  const name = isHub ? source : FOLDER;
  const tokenizer = await AutoTokenizer.from_pretrained(name);
  // A model without this file is no chat model, and continues the text instead.
  tokenizer.chat_template ??= await loadChatTemplate(name).catch(() => null);
  const model = await AutoModelForCausalLM.from_pretrained(name, {
    dtype,
    device: onGpu ? "webgpu" : "wasm",
    progress_callback: (event) =>
      event.status === "progress" &&
      event.file.includes(".onnx") &&
      send({ kind: "progress", percent: event.progress }),
  });
  const defaults = liveDefaults({ ...model.generation_config });
  await init();
  send({ kind: "loaded", defaults });
  return { tokenizer, defaults, vocabulary: vocabularyOf(tokenizer), session: new Session({ model, tokenizer }) };
}

function tokenOf(step: SessionStep, { vocabulary }: Loaded): Token {
  const alternatives = step.topLogprobs.map(({ token, logprob }) => ({
    text: tokenText(vocabulary.tokenBytes(token)),
    probability: Math.exp(logprob),
    isDrawn: token === step.token,
  }));
  const { text, choiceIndex, origin, logprob } = step;
  return { text, choiceIndex, origin, alternatives, probability: logprob === null ? null : Math.exp(logprob) };
}

/** What the page asks for beyond the request. */
function additions(params: CanonicalParams, toolChoice: unknown, { turns }: Job): object {
  const { num_beams, logprobs, max_new_tokens } = params;
  // A request that demands a call would never let the model answer.
  const mustAnswer = turns.at(-1)?.role === "tool" && toolChoice !== undefined && toolChoice !== "auto";
  return {
    ...(max_new_tokens !== null && { max_new_tokens }),
    ...(num_beams === 1 && { logprobs: logprobs || ALTERNATIVES }),
    ...(mustAnswer && { tool_choice: "none" }),
  };
}

async function reply(job: Job, host: Loaded, stopping: AbortController): Promise<Ending> {
  const { tokenizer, defaults, vocabulary, session } = host;
  const report = validateParams(job.request, { dialect: job.dialect, defaults, vocabulary });
  if (!report.ok) throw Object.assign(new Error("Mend the request."), { errors: report.errors });
  const request = { ...report.given, ...additions(report.params, report.given.tool_choice, job) };
  const prompt = tokenizer.chat_template ? job.turns : job.turns.map(({ content }) => content).join("");
  const options = { signal: stopping.signal, draft: job.drafts ? DRAFT : 0, onWarning: () => {} };

  const run = session.generate(prompt, request, options);
  let isStopped = false;
  for await (const step of run) {
    send({ kind: "token", token: tokenOf(step, host) });
    if (isStopped) break;
    // Leaving the loop, unlike an abort, keeps the result.
    stop = () => {
      isStopped = true;
    };
  }
  const { text, toolCalls, finishReason, seed, usage, prompt: ids } = await run.result;
  const textOf = (part: number[]) => (part.length > 0 ? tokenizer.decode(part) : "");
  return {
    turn: { role: "assistant", content: text, ...(toolCalls.length > 0 && { toolCalls }) },
    prompt: [textOf(ids.slice(0, usage.cachedTokens)), textOf(ids.slice(usage.cachedTokens))],
    finishReason: isStopped ? null : finishReason,
    seed,
    usage,
  };
}

function failure(error: unknown): FromWorker {
  const message = messageOf(error);
  if (!loaded) {
    return {
      kind: "failed",
      cause: "model",
      message: `The model could not be loaded: ${message}. ${REMEDY}`,
      errors: [],
    };
  }
  const errors = (Object(error) as LogitwiseError).errors ?? [];
  const isRequests = error instanceof LogitwiseError || errors.length > 0;
  return { kind: "failed", cause: isRequests ? "request" : "model", message, errors };
}

addEventListener("message", async ({ data }: MessageEvent<ToWorker>) => {
  if (data === "stop") return stop();
  const stopping = new AbortController();
  stop = () => stopping.abort();
  try {
    loaded ??= await load(data);
    send({ kind: "end", ending: await reply(data, loaded, stopping) });
  } catch (error) {
    send(stopping.signal.aborted ? { kind: "stopped" } : failure(error));
  }
});
