// Runs one model off the page's thread. Another model, or another try, gets a new worker: transformers.js and
// onnxruntime remember what they have loaded, and what has failed.

import { type CanonicalParams, LogitwiseError, validateParams } from "logitwise";
import type { SessionStep } from "logitwise/transformers";
import { messageOf, percent, tokenText } from "./dom.js";
import { type Loaded, load } from "./load.js";
import type { Ending, FromWorker, Job, Report, Token, ToWorker, Turn, Verdict } from "./messages.js";

const ALTERNATIVES = 5;
const HUB_REMEDY = " Check the name and your connection, or choose a folder.";

/** One job's line to the page. */
interface Line {
  send(report: Report): void;
  /** Aborts on Stop. */
  signal: AbortSignal;
}

let loading: Promise<Loaded> | undefined;
let stopping = new AbortController();

function tokenOf(step: SessionStep, { vocabulary }: Loaded): Token {
  const alternatives = step.topLogprobs.map(({ token, logprob }) => ({
    text: tokenText(vocabulary.tokenBytes(token)),
    probability: Math.exp(logprob),
    isDrawn: token === step.token,
  }));
  const { text, choiceIndex, origin, logprob, reply } = step;
  const calls = [...reply.toolCalls, ...(reply.pendingCall ? [reply.pendingCall] : [])];
  return { text, choiceIndex, origin, alternatives, calls, probability: logprob === null ? null : Math.exp(logprob) };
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

async function reply(job: Job, host: Loaded, { send, signal }: Line): Promise<Ending> {
  const { tokenizer, defaults, vocabulary, session } = host;
  const report = validateParams(job.request, { dialect: job.dialect, defaults, vocabulary });
  if (!report.ok) throw Object.assign(new Error("Mend the request."), { errors: report.errors });
  const request = { ...report.given, ...additions(report.params, report.given.tool_choice, job) };
  const messages = job.turns.map(({ seed, others, quoted, verdicts, ...message }) => message);
  const prompt = tokenizer.chat_template ? messages : messages.map(({ content }) => content).join("");
  const options = { overflow: tokenizer.chat_template ? "drop_oldest" : "error", onWarning: () => {} } as const;

  const { room } = await session.count(prompt, request, options);
  signal.throwIfAborted();
  const run = session.generate(prompt, request, {
    ...options,
    draft: job.drafts && "auto",
    onProgress: (progress) => send({ kind: "reading", ...progress }),
  });
  signal.addEventListener("abort", run.stop);
  for await (const step of run) send({ kind: "token", token: tokenOf(step, host) });

  const { text, tokens, toolCalls, quotes, choices, finishReason, seed, usage, prompt: ids } = await run.result;
  const source = report.params.quote_source ?? job.turns.findLast(({ role }) => role === "user")?.content ?? "";
  const spans = Object.values(quotes ?? {}).map(({ start, end }): [number, number] => [start, end]);
  const turn: Turn = {
    role: "assistant",
    content: text,
    ...(toolCalls.length > 0 && { toolCalls }),
    ...(seed !== null && { seed }),
    ...(choices.length > 1 && { others: choices.slice(1).map((choice) => choice.text) }),
    ...(spans.length > 0 && { quoted: { source, spans } }),
  };
  const textOf = (part: number[]) => (part.length > 0 ? tokenizer.decode(part) : "");
  return {
    turn,
    prompt: [textOf(ids.slice(0, usage.cachedTokens)), textOf(ids.slice(usage.cachedTokens))],
    room: room === null ? null : room - tokens.length,
    finishReason,
    usage,
  };
}

async function decide({ turns, questions = {} }: Job, { session }: Loaded, { signal }: Line): Promise<Ending> {
  const { answers, usage } = await session.decide(turns.at(-1)?.content ?? "", questions, { signal });
  const verdicts = Object.entries(questions).map(([name, asked]): Verdict => {
    const { probabilities } = answers[name] as { probabilities: number[] };
    const options = asked.type === "choice" ? asked.options : [];
    const chances = options.map((option, at): [string, number] => [option, probabilities[at] ?? 0]);
    return { question: asked.question, chances: chances.sort((a, b) => b[1] - a[1]) };
  });
  const said = verdicts
    .flatMap(({ chances }) => chances.slice(0, 1))
    .map(([best, chance]) => `${best} (${percent(chance)})`);
  return { turn: { role: "assistant", content: said.join("\n"), verdicts }, finishReason: "stop", usage };
}

function failure(error: unknown): Report {
  const errors = (Object(error) as LogitwiseError).errors ?? [];
  const isRequests = error instanceof LogitwiseError || errors.length > 0;
  return { kind: "failed", cause: isRequests ? "request" : "model", message: messageOf(error), errors };
}

async function loadOnce(job: Job, { send }: Line): Promise<Loaded> {
  try {
    const loaded = await load(job, (percent) => send({ kind: "downloading", percent }));
    send({ kind: "loaded", defaults: loaded.defaults });
    return loaded;
  } catch (error) {
    throw new Error(
      `The model could not be loaded: ${messageOf(error)}.${typeof job.source === "string" ? HUB_REMEDY : ""}`,
    );
  }
}

addEventListener("message", async ({ data }: MessageEvent<ToWorker>) => {
  if (data === "stop") return stopping.abort();
  const { id, job } = data;
  stopping = new AbortController();
  const line: Line = { signal: stopping.signal, send: (report) => postMessage({ ...report, id } satisfies FromWorker) };
  try {
    loading ??= loadOnce(job, line);
    line.send({ kind: "end", ending: await (job.questions ? decide : reply)(job, await loading, line) });
  } catch (error) {
    line.send(error === line.signal.reason ? { kind: "stopped" } : failure(error));
  }
});
