// WebLLM's own engine and chat pipeline, on a runtime whose every GPU call is a stand-in.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

// The pipeline's class is not exported.
const source = readFileSync(new URL(import.meta.resolve("@mlc-ai/web-llm")), "utf8");
const folder = mkdtempSync(join(tmpdir(), "logitwise-webllm-"));
writeFileSync(join(folder, "index.mjs"), `${source}\nexport { LLMChatPipeline, CustomLock };`);
const { MLCEngine, LLMChatPipeline, CustomLock } = await import(pathToFileURL(join(folder, "index.mjs")));
rmSync(folder, { recursive: true });

export const TOKENS = ["</s>", "<|end|>", ..."abcdefgh"];

function tensor(values = []) {
  const self = {
    get shape() {
      return [values.length];
    },
    copyFrom(from) {
      values = Array.from(from.toArray?.() ?? from);
      return self;
    },
    toArray: () => Float32Array.from(values),
    view: () => self,
    get: () => self,
    dispose() {},
  };
  return self;
}

function runtime(row) {
  const metadata = JSON.stringify({ params: [], prefill_chunk_size: 512, kv_state_kind: "kv_cache" });
  const functions = {
    _metadata: () => metadata,
    embed: (ids) => ids,
    prefill: () => tensor(row),
    decode: () => tensor(row),
    softmax_with_temperature: (logits) => logits,
    argsort_probs: (logits) => logits,
    sample_with_top_p: (logits) => tensor([logits.toArray().indexOf(Math.max(...logits.toArray()))]),
  };
  const calls = {
    createVirtualMachine: () => ({ getFunction: (name) => functions[name] ?? (() => tensor()) }),
    detachFromCurrentScope: (value) => value,
    getGlobalFunc: () => () => tensor(),
    concatEmbeddings: (parts) => tensor(parts.flatMap((part) => [...part.toArray()])),
    webgpu: () => ({ sync: async () => {} }),
  };
  return new Proxy(calls, { get: (known, name) => known[name] ?? (() => tensor()) });
}

/** An engine whose model always gives `row`, and whose chat template has two stop tokens. */
export function engineWith(processor, row) {
  const conv_template = {
    system_template: "",
    system_message: "",
    roles: { user: "u", assistant: "a" },
    seps: [" "],
    stop_str: [],
    stop_token_ids: [0, 1],
  };
  const windows = { context_window_size: 512, sliding_window_size: -1 };
  const sampling = { temperature: 1, top_p: 1, repetition_penalty: 1, frequency_penalty: 0, presence_penalty: 0 };
  const config = { vocab_size: TOKENS.length, conv_template, tokenizer_info: {}, ...windows, ...sampling };
  const tokenizer = {
    encode: (text) => new Int32Array(text.length),
    decode: (ids) => Array.from(ids, (id) => TOKENS[id]).join(""),
  };
  const engine = new MLCEngine();
  engine.loadedModelIdToPipeline.set("model", new LLMChatPipeline(runtime(row), tokenizer, config, processor));
  engine.loadedModelIdToChatConfig.set("model", config);
  engine.loadedModelIdToLock.set("model", new CustomLock());
  return engine;
}
