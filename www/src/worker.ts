// Runs the model off the page's thread.

import {
  AutoModelForCausalLM,
  AutoTokenizer,
  env,
  type PreTrainedModel,
  type PreTrainedTokenizer,
} from "@huggingface/transformers";
import { init, LogitwiseError, validateParams } from "logitwise";
import { generate, vocabularyOf } from "logitwise/transformers";
import mjs from "onnxruntime-web/ort-wasm-simd-threaded.asyncify.mjs?url";
import wasm from "onnxruntime-web/ort-wasm-simd-threaded.asyncify.wasm?url";
import { messageOf } from "./dom.js";
import { grammarsFor } from "./grammars.js";
import type { FromWorker, Job, ToWorker } from "./messages.js";

const FOLDER = "local/folder";
const WEIGHTS = { q8: "model_quantized", q4: "model_q4", fp32: "model" } as const;
const DEFAULT_LENGTH = 256;

Object.assign(env.backends.onnx.wasm ?? {}, { wasmPaths: { mjs, wasm } });
env.useWasmCache = false;

let loaded: { key: string; model: PreTrainedModel; tokenizer: PreTrainedTokenizer } | undefined;
let running = new AbortController();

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
  const key = JSON.stringify([
    onGpu,
    isHub ? source : [...source].map(([path, file]) => [path, file.size, file.lastModified]),
  ]);
  if (loaded?.key === key) return loaded;
  await loaded?.model.dispose();
  loaded = undefined;

  // 8-bit weights have few WebGPU kernels.
  const dtypes = onGpu ? (["q4", "fp32", "q8"] as const) : (["q8", "q4", "fp32"] as const);
  const dtype = dtypes.find((name) => isHub || source.has(`onnx/${WEIGHTS[name]}.onnx`));
  if (!dtype) throw new Error("the folder has no onnx/model.onnx");
  env.useBrowserCache = isHub && "caches" in self;
  env.fetch = isHub ? (url, options) => fetch(url, options) : serve(source);
  const name = isHub ? source : FOLDER;
  const tokenizer = await AutoTokenizer.from_pretrained(name);
  const model = await AutoModelForCausalLM.from_pretrained(name, {
    dtype,
    device: onGpu ? "webgpu" : "wasm",
    progress_callback: (event) =>
      event.status === "progress" &&
      event.file.includes(".onnx") &&
      send({ kind: "progress", percent: event.progress }),
  });
  loaded = { key, model, tokenizer };
  return loaded;
}

async function run(job: Job, signal: AbortSignal): Promise<string> {
  await init();
  const host = await load(job).catch((error: unknown) => {
    const remedy =
      "Check the name and your connection, or choose a folder with config.json, tokenizer.json, tokenizer_config.json and onnx/model.onnx.";
    throw new Error(`The model could not be loaded: ${messageOf(error)}. ${remedy}`);
  });
  const { dialect, request } = job;
  const vocabulary = vocabularyOf(host.tokenizer);
  const defaults = { ...host.model.generation_config, max_new_tokens: DEFAULT_LENGTH };
  const { params, errors } = validateParams(request, { dialect, defaults, vocabulary });
  if (!params) throw new LogitwiseError("invalid_type", errors.map(({ message }) => message).join("\n"));
  const logprobs = params.num_beams > 1 ? null : params.logprobs || 5;
  const prompt = host.tokenizer.chat_template ? [{ role: "user", content: job.prompt }] : job.prompt;
  const textOf = (token: number) => new TextDecoder().decode(vocabulary.tokenBytes(token) ?? undefined);

  const options = { signal, grammars: await grammarsFor(params, vocabulary), onWarning: () => {} };
  let [count, ending] = [0, "Finished"];
  for await (const step of generate(host, prompt, { ...params, logprobs }, options)) {
    const alternatives = step.topLogprobs.map(({ token, logprob }) => ({
      text: textOf(token),
      probability: Math.exp(logprob),
      isDrawn: token === step.token,
    }));
    const probability = step.logprob === null ? null : Math.exp(step.logprob);
    send({ kind: "token", token: { text: step.text, choiceIndex: step.choiceIndex, probability, alternatives } });
    const how = step.finishReason === "length" ? "Cut off by the length limit" : "Finished";
    ending = `${how} after ${++count} tokens${step.seed === null ? "" : `; seed ${step.seed}`}`;
  }
  return `${ending}.`;
}

addEventListener("message", async ({ data }: MessageEvent<ToWorker>) => {
  if (data === "stop") return running.abort();
  running = new AbortController();
  const { signal } = running;
  try {
    send({ kind: "end", message: await run(data, signal), isError: false });
  } catch (error) {
    send({ kind: "end", message: signal.aborted ? "Stopped." : messageOf(error), isError: !signal.aborted });
  }
});
