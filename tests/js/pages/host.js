// What the tests of the transformers.js adapter share, in Node or in a page.

import { env, pipeline } from "@huggingface/transformers";
import { init } from "logitwise";
import { generate } from "logitwise/transformers";

export const CHAT = [{ role: "user", content: "Tell me a story." }];
/** The pipeline on the default device. */
export let pipe;
let modelName;

export function load(options = {}, name = modelName) {
  return pipeline("text-generation", name, { dtype: "fp32", ...options });
}

export async function setUp(folder, name) {
  Object.assign(env, {
    localModelPath: folder,
    allowLocalModels: true,
    allowRemoteModels: false,
    useBrowserCache: false,
    useWasmCache: false,
  });
  if (typeof document !== "undefined") {
    const runtime = "/tests/js/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify";
    Object.assign(env.backends.onnx.wasm, {
      wasmPaths: { mjs: `${runtime}.mjs`, wasm: `${runtime}.wasm` },
      numThreads: 1,
    });
  }
  await init();
  modelName = name;
  pipe = await load();
}

export async function run(params, { prompt = CHAT, host = pipe, ...options } = {}) {
  const steps = [];
  for await (const step of generate(host, prompt, { max_new_tokens: 12, ...params }, options)) steps.push(step);
  return { steps, tokens: steps.map((step) => step.token), text: steps.map((step) => step.text).join("") };
}

/** `host`, with `watch` seeing the outputs and the inputs of each pass. */
export function watching(host, watch) {
  const forward = async (inputs) => {
    const outputs = await host.model.forward(inputs);
    await watch(outputs, inputs);
    return outputs;
  };
  return {
    tokenizer: host.tokenizer,
    model: new Proxy(host.model, { get: (model, key) => (key === "forward" ? forward : model[key]) }),
  };
}

/** A host whose model answers a prompt of `promptLength` tokens with `text`, in passes of any width. */
export function answering(promptLength, text) {
  const script = pipe.tokenizer.encode(text, { add_special_tokens: false });
  return watching(pipe, ({ logits }, { attention_mask }) => {
    const [, rows, width] = logits.dims;
    for (let row = 0; row < rows; row++) {
      const position = attention_mask.dims[1] - (rows - 1 - row) - promptLength;
      if (position >= 0) logits.data[row * width + (script[position] ?? pipe.tokenizer.eos_token_id)] = 99;
    }
  });
}
