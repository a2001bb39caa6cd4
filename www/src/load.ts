// Loads a model in the worker, from the hub or from a folder's files.

import { AutoModelForCausalLM, AutoTokenizer, env } from "@huggingface/transformers";
import { init } from "logitwise";
import { loadChatTemplate, Session, vocabularyOf } from "logitwise/transformers";
import mjs from "onnxruntime-web/ort-wasm-simd-threaded.asyncify.mjs?url";
import wasm from "onnxruntime-web/ort-wasm-simd-threaded.asyncify.wasm?url";
import { messageOf } from "./dom.js";
import { type Job, liveDefaults } from "./messages.js";

const FOLDER = "local/folder";
const WEIGHTS = { q8: "onnx/model_quantized.onnx", q4: "onnx/model_q4.onnx", fp32: "onnx/model.onnx" } as const;
const NEEDED = ["config.json", "tokenizer.json", "tokenizer_config.json"];

Object.assign(env.backends.onnx.wasm ?? {}, { wasmPaths: { mjs, wasm } });
env.useWasmCache = false;

export type Loaded = Awaited<ReturnType<typeof load>>;

/** Makes transformers.js read a folder as if it were on the hub. */
function serve(files: Map<string, File>): typeof env.fetch {
  return async (url: string | URL) => {
    const file = files.get(String(url).split("/resolve/main/")[1] ?? "");
    return file
      ? new Response(file, { headers: { "content-length": String(file.size) } })
      : new Response(null, { status: 404 });
  };
}

/** transformers.js would report these faults without the file's name. */
async function checkFolder(files: Map<string, File>): Promise<void> {
  const missing = NEEDED.filter((name) => !files.has(name));
  if (missing.length > 0) throw new Error(`the folder has no ${missing.join(" and no ")}`);
  for (const name of [...NEEDED, "generation_config.json"]) {
    try {
      JSON.parse((await files.get(name)?.text()) ?? "{}");
    } catch (error) {
      throw new Error(`${name} is not valid JSON (${messageOf(error)})`);
    }
  }
}

export async function load({ source, onGpu }: Job, onDownload: (percent: number) => void) {
  const isHub = typeof source === "string";
  if (!isHub) await checkFolder(source);
  // 8-bit weights have few WebGPU kernels.
  const dtypes = onGpu ? (["q4", "fp32", "q8"] as const) : (["q8", "q4", "fp32"] as const);
  const dtype = dtypes.find((name) => isHub || source.has(WEIGHTS[name]));
  if (!dtype) throw new Error(`the folder has no ${WEIGHTS.fp32}`);
  env.useBrowserCache = isHub && "caches" in self;
  env.fetch = isHub ? (url, options) => fetch(url, options) : serve(source);
  const name = isHub ? source : FOLDER;
  const blaming = (files: string) => (error: unknown) => {
    throw new Error(
      `${files} ${isHub ? "could not be fetched or read" : "may be damaged or cut off"} (${messageOf(error)})`,
    );
  };

  const tokenizer = await AutoTokenizer.from_pretrained(name).catch(blaming("tokenizer.json"));
  // A model without this file is no chat model, and continues the text instead.
  tokenizer.chat_template ??= await loadChatTemplate(name).catch(() => null);
  const model = await AutoModelForCausalLM.from_pretrained(name, {
    dtype,
    device: onGpu ? "webgpu" : "wasm",
    progress_callback: (event) =>
      event.status === "progress" && event.file.includes(".onnx") && onDownload(event.progress),
  }).catch(blaming(`${WEIGHTS[dtype]} or its config.json`));
  await init();
  const defaults = liveDefaults({ ...model.generation_config });
  return { tokenizer, defaults, vocabulary: vocabularyOf(tokenizer), session: new Session({ model, tokenizer }) };
}
