// Runs the model, so that the page never freezes.

import { pipeline } from "@huggingface/transformers";
import { Session } from "logitwise/transformers";

const params = { temperature: 0.7, max_new_tokens: 400 };
const loading = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct").then(
  (pipe) => new Session(pipe, { params, overflow: "drop_oldest", onProgress: (progress) => postMessage({ progress }) }),
);
let run;

self.onmessage = async ({ data: { messages, stop } }) => {
  try {
    // Both kinds of message wait here, so a Stop during the download still follows its request.
    const session = await loading;
    if (stop) return run?.stop();
    run = session.generate(messages);
    for await (const step of run) postMessage({ text: step.delta.text });
    postMessage({ result: await run.result });
  } catch (error) {
    postMessage({ error: error.message });
  }
};
