// What a session can do, each as one more turn of the chat.

import type { FieldName } from "logitwise";
import type { Question } from "logitwise/transformers";
import { GRAMMAR_FIELDS } from "./grammars.js";

export interface Example {
  message: string;
  /** These are set in the request. Any other grammar, tools or source of quotes are taken out. */
  fields?: Partial<Record<FieldName, unknown>>;
  /** The message is then no question to the model, but the text that these are asked about. */
  questions?: Record<string, Question>;
}

const text = { type: "string", maxLength: 24 };
const quote = { type: "string", "x-quote": true, maxLength: 40 };
const object = (properties: object) => ({ type: "object", properties, required: Object.keys(properties) });

const LETTER =
  "Dear Ms Okafor, your parcel left Rotterdam on Monday and reached our depot in Lyon this morning. " +
  "Our driver, Henri Marchand, will bring it to you on Friday.";

const WEATHER = ["Fog until noon.", "A calm sea.", "Rain from the west.", "A clear night.", "Strong wind."];
const LOG = Array.from({ length: 40 }, (_, at) =>
  at === 26
    ? "Day 27: A whale swam by."
    : `Day ${at + 1}: ${WEATHER[at % WEATHER.length]} ${2 + (at % 7)} ships passed.`,
);

export const EXAMPLES: Record<string, Example> = {
  "Plain chat": { message: "Explain in three sentences why the sky is blue.", fields: {} },
  "Structured output": {
    message: "Describe the city of Paris as JSON.",
    fields: {
      json_schema: {
        ...object({ city: text, country: text, is_capital: { type: "boolean" } }),
        additionalProperties: false,
      },
    },
  },
  "Tool call": {
    message: "What is the weather in Paris?",
    fields: {
      tools: [{ name: "get_weather", description: "The weather in a city", parameters: object({ city: text }) }],
      tool_choice: { type: "function", function: { name: "get_weather" } },
    },
  },
  "Long prompt": {
    message: `A lighthouse keeper's log:\n${LOG.join(" ")}\n\nWhich animal did the keeper see?`,
    fields: {},
  },
  Quotes: {
    message: `${LETTER}\n\nWho is the driver, and on which day will the parcel be delivered?`,
    fields: {
      json_schema: { ...object({ driver: quote, day: quote }), additionalProperties: false },
      quote_source: LETTER,
    },
  },
  Decision: {
    message: "My card was stolen last night. Please block it and send me another.",
    questions: {
      topic: {
        type: "choice",
        question: "What is the customer asking about?",
        options: ["a lost or stolen card", "a refund", "exchange rates", "closing an account"],
      },
    },
  },
};

/** An example's fields, after the removal of what another example may have set. */
export function fieldsOf({ fields }: Example): NonNullable<Example["fields"]> {
  const others = [...GRAMMAR_FIELDS, "tools", "tool_choice", "quote_source"].filter(
    (field) => !(field in (fields ?? {})),
  );
  return fields ? { ...Object.fromEntries(others.map((field) => [field, undefined])), ...fields } : {};
}
