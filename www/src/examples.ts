// Requests to try in the chat. Each sets its fields, and takes out any other grammar or tools.

import { GRAMMAR_FIELDS } from "./grammars.js";

export interface Example {
  prompt: string;
  fields: Record<string, unknown>;
}

const text = { type: "string", maxLength: 24 };

export const EXAMPLES: Record<string, Example> = {
  "Plain chat": { prompt: "Explain in three sentences why the sky is blue.", fields: {} },
  "Structured output": {
    prompt: "Describe the city of Paris as JSON.",
    fields: {
      json_schema: {
        type: "object",
        properties: { city: text, country: text, is_capital: { type: "boolean" } },
        required: ["city", "country", "is_capital"],
        additionalProperties: false,
      },
    },
  },
  "Tool call": {
    prompt: "What is the weather in Paris?",
    fields: {
      tools: [
        {
          name: "get_weather",
          description: "The weather in a city",
          parameters: { type: "object", properties: { city: text }, required: ["city"] },
        },
      ],
      tool_choice: { type: "function", function: { name: "get_weather" } },
    },
  },
};

export const EXAMPLE_FIELDS = [...GRAMMAR_FIELDS, "response_format", "tools", "tool_choice"];
