// `Session.decide` as a model for the AI SDK's `experimental_decide`.

import { LogitwiseError } from "../errors.js";
import type { Answer, Question } from "../transformers/decisions.js";
import { type Host, partsOf } from "../transformers/host.js";
import { Session } from "../transformers/session.js";
import type { SessionDefaults } from "../transformers/session-options.js";

interface SdkQuestion {
  readonly type: string;
  readonly instructions?: unknown;
  readonly criteria?: object | null;
}

type SdkAnswer =
  | { type: "choice"; choice: string; probabilities: Record<string, number> }
  | { type: "score"; score: number; probabilities: Record<string, number> }
  | { type: "boolean"; probability: number };

interface DecisionCall {
  state: ReadonlyArray<{ type: string; text?: string; value?: unknown }>;
  questions: Readonly<Record<string, SdkQuestion>>;
  abortSignal?: AbortSignal;
  /** `logitwise.calibrations` may have a calibration under each question's name. */
  providerOptions?: Record<string, object>;
}

/** The part of the AI SDK's `DecisionModelV4` that this adapter has. */
export interface DecisionModel {
  readonly specificationVersion: "v4";
  readonly provider: string;
  readonly modelId: string;
  readonly supportedQuestionTypes: readonly Question["type"][];
  doDecide(call: DecisionCall): Promise<{
    answers: Record<string, SdkAnswer>;
    usage: { inputTokens: number; outputTokens: number };
    warnings: never[];
    providerMetadata: { logitwise: { coverage: Record<string, number> } };
  }>;
  /** Frees the KV cache. The pipeline stays loaded. */
  dispose(): Promise<void>;
}

const textOf = (input: unknown) => (typeof input === "string" ? input : JSON.stringify(input));

function stateText({ type, text, value }: DecisionCall["state"][number]): string {
  if (type === "text" || type === "json") return text ?? JSON.stringify(value);
  throw new LogitwiseError("unsupported", `state has a part of the type ${type}; a decision takes text and JSON`, {
    field: "state",
  });
}

/** The model is scored on a criterion's description or, without one, on its name. */
function questionOf(name: string, { type, instructions, criteria }: SdkQuestion): Question {
  const question = textOf(instructions ?? name);
  const entries = Object.entries(criteria ?? {});
  const texts = entries.map(([key, description]) => textOf(description ?? key));
  if (type === "choice") return { type, question, options: texts };
  if (type === "score") return { type, question, levels: texts };
  const meanings = entries
    .filter(([, meaning]) => meaning != null)
    .map(([key, meaning]) => `${key === "true" ? "Yes" : "No"} means: ${textOf(meaning)}`);
  return { type: "boolean", question: [question, ...meanings].join("\n") };
}

function answerOf({ type, criteria }: SdkQuestion, answer: Answer): SdkAnswer {
  if ("probability" in answer) return { type: "boolean", probability: answer.probability };
  const keys = Object.keys(criteria ?? {});
  const probabilities = Object.fromEntries(keys.map((key, index) => [key, answer.probabilities[index] as number]));
  if (type === "score") return { type, score: answer.value as number, probabilities };
  return {
    type: "choice",
    choice: keys[answer.probabilities.indexOf(Math.max(...answer.probabilities))] as string,
    probabilities,
  };
}

/**
 * A model for the AI SDK's `experimental_decide`.
 * @param host A pipeline, or `{ model, tokenizer }`.
 */
export function decisionModel(host: Host, defaults?: SessionDefaults): DecisionModel {
  const session = new Session(host, defaults);
  const { config } = partsOf(host).model;
  return {
    specificationVersion: "v4",
    provider: "logitwise",
    modelId: String(config._name_or_path || config.model_type),
    supportedQuestionTypes: ["choice", "boolean", "score"],

    async doDecide({ state, questions, abortSignal, providerOptions }) {
      const { calibrations = {} } = (providerOptions?.logitwise ?? {}) as {
        calibrations?: Record<string, Question["calibration"]>;
      };
      const each = <T>(make: (name: string, question: SdkQuestion) => T) =>
        Object.fromEntries(Object.entries(questions).map(([name, question]) => [name, make(name, question)]));
      const own = each(
        (name, question): Question => ({
          ...questionOf(name, question),
          calibration: Object.hasOwn(calibrations, name) ? calibrations[name] : undefined,
        }),
      );
      const { answers, usage } = await session.decide(state.map(stateText).join("\n\n"), own, { signal: abortSignal });
      return {
        answers: each((name, question) => answerOf(question, answers[name] as Answer)),
        usage: { inputTokens: usage.promptTokens, outputTokens: 0 },
        warnings: [],
        providerMetadata: { logitwise: { coverage: each((name) => (answers[name] as Answer).coverage) } },
      };
    },

    dispose: () => session.dispose(),
  };
}
