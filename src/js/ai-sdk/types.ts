// Declares the part of the AI SDK's `LanguageModelV4` that the adapter uses, so that the SDK is not a dependency.

export interface Part {
  type: string;
}

export interface CallOptions {
  prompt: Array<{ role: string; content: string | Part[] }>;
  maxOutputTokens?: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  stopSequences?: string[];
  seed?: number;
  responseFormat?: { type: string; schema?: unknown };
  tools?: Array<{ type: string; name: string; description?: string; inputSchema?: unknown }>;
  toolChoice?: { type: string; toolName?: string };
  reasoning?: string;
  abortSignal?: AbortSignal;
  providerOptions?: Record<string, object>;
}

export type Warning = { type: "unsupported"; feature: string; details: string } | { type: "other"; message: string };

export interface Ending {
  finishReason: { unified: "stop" | "length" | "tool-calls" | "other"; raw: string | undefined };
  usage: {
    inputTokens: { total: number; noCache: number; cacheRead: number; cacheWrite: undefined };
    outputTokens: { total: number; text: undefined; reasoning: undefined };
  };
  providerMetadata: {
    logitwise: { seed: string | null; forwardPasses: number; quotes?: Record<string, { start: number; end: number }> };
  };
}

export interface ToolCallPart {
  type: "tool-call";
  toolCallId: string;
  toolName: string;
  input: string;
}

export type Content = { type: "text"; text: string } | { type: "reasoning"; text: string } | ToolCallPart;

export type StreamPart =
  | { type: "stream-start"; warnings: Warning[] }
  | { type: `${"text" | "reasoning"}-${"start" | "end"}` | "tool-input-end"; id: string }
  | { type: `${"text" | "reasoning" | "tool-input"}-delta`; id: string; delta: string }
  | { type: "tool-input-start"; id: string; toolName: string }
  | ToolCallPart
  | ({ type: "finish" } & Ending)
  | { type: "error"; error: unknown };

/** A model for the AI SDK. */
export interface LanguageModel {
  readonly specificationVersion: "v4";
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: Record<string, RegExp[]>;
  doGenerate(call: CallOptions): Promise<{ content: Content[]; warnings: Warning[] } & Ending>;
  doStream(call: CallOptions): Promise<{ stream: ReadableStream<StreamPart> }>;
  /** Frees the KV cache. The pipeline stays loaded. */
  dispose(): Promise<void>;
}
