// Generated from src/params/fields.rs by `LOGITWISE_UPDATE=1 cargo test`.

export type Dialect = "default" | "openai" | "tokenspeed" | "sglang" | "vllm" | "huggingface" | "llama.cpp" | "tensorrt-llm" | "ollama" | "sillytavern" | "lm-studio" | "onnxruntime-genai" | "canonical";

export type CoreErrorCode = "invalid_json" | "invalid_type" | "out_of_range" | "conflict" | "unknown_field" | "unsupported" | "no_effect" | "missing_requirement" | "limit_exceeded" | "wrong_length" | "invalid_logit" | "no_token_left" | "invalid_token" | "finished" | "invalid_tokenizer" | "invalid_grammar" | "invalid_template" | "forbidden_token" | "callback_failed" | "invalid_model" | "model_failed" | "no_entropy" | "no_adapter" | "device_lost" | "invalid_buffer" | "gpu_failed" | "busy" | "freed";

/** A request, in its usual spelling. Aliases, other letter case and other engines' keys are read too. */
export interface SamplingParams {
  dialect?: Dialect | null | undefined;
  /** Divides the logits. Below 1e-6 is greedy. */
  temperature?: number | null | undefined;
  /** Always takes the best token, at temperature's place in `filter_order`. */
  greedy?: boolean | null | undefined;
  /** Keeps exactly the k best tokens. -1 or 0 is off, and 1 is greedy. */
  top_k?: number | null | undefined;
  /** Keeps the fewest best tokens whose probabilities add up to p. 1 is off. */
  top_p?: number | null | undefined;
  /** Keeps the tokens that are at least this fraction as likely as the best one. */
  min_p?: number | null | undefined;
  /** The fewest tokens that a filter may leave. */
  min_keep?: number | null | undefined;
  /** Keeps the tokens whose surprise is nearest the entropy, up to this mass. 1 is off. */
  typical_p?: number | null | undefined;
  /** Keeps the tokens within this many standard deviations of the best logit. 0 or less is off. */
  top_n_sigma?: number | null | undefined;
  /** Removes the tokens whose probability is below this. */
  epsilon_cutoff?: number | null | undefined;
  /** Removes the tokens whose probability is below `min(eta, sqrt(eta) * exp(-entropy))`. */
  eta_cutoff?: number | null | undefined;
  /** The chance that a step removes all but the least likely of its top choices. */
  xtc_probability?: number | null | undefined;
  /** The probability from which XTC counts a token as a top choice. Above 0.5 is off. */
  xtc_threshold?: number | null | undefined;
  /** Lets the temperature move this far either way, rising with the entropy. */
  dynatemp_range?: number | null | undefined;
  /** The power of the normalised entropy that dynamic temperature follows. */
  dynatemp_exponent?: number | null | undefined;
  /** Mirostat 1 or 2, which replaces every filter but temperature. 0 is off. */
  mirostat?: number | null | undefined;
  /** The surprise, in bits, that mirostat steers towards. */
  mirostat_tau?: number | null | undefined;
  /** Mirostat's learning rate. */
  mirostat_eta?: number | null | undefined;
  /** Adaptive-p, which replaces the draw: favours tokens of about this probability. Negative is off. */
  adaptive_target?: number | null | undefined;
  /** How much of adaptive-p's memory of the drawn tokens lasts to the next step. */
  adaptive_decay?: number | null | undefined;
  /** The order of the filters. Each sees the renormalised survivors of the one before. */
  filter_order?: ReadonlyArray<"temperature" | "top_n_sigma" | "top_k" | "top_p" | "min_p" | "typical_p" | "epsilon_cutoff" | "eta_cutoff" | "xtc"> | null | undefined;
  /** Subtracted from the logit of each token seen. */
  presence_penalty?: number | null | undefined;
  /** Subtracted from a token's logit once for each time it was seen. */
  frequency_penalty?: number | null | undefined;
  /** Divides the positive logit of each token seen, and multiplies any other. 1 is off. */
  repetition_penalty?: number | null | undefined;
  /** What the presence and frequency penalties see: the output, or the prompt too. */
  presence_frequency_scope?: "output" | "all" | null | undefined;
  /** What the repetition penalty sees: the output, or the prompt too. */
  repetition_scope?: "output" | "all" | null | undefined;
  /** Limits the three penalties to the last n tokens of their scope. 0 turns them off. */
  penalty_window?: number | null | undefined;
  /** The DRY penalty for extending a repeat of `dry_allowed_length` tokens. 0 is off. */
  dry_multiplier?: number | null | undefined;
  /** Multiplies the DRY penalty for each further token of the repeat. */
  dry_base?: number | null | undefined;
  /** The shortest repeat whose extension DRY penalises. */
  dry_allowed_length?: number | null | undefined;
  /** What DRY sees: the output, or the prompt too. */
  dry_scope?: "output" | "all" | null | undefined;
  /** Limits DRY to the last n tokens of its scope. 0 turns it off. */
  dry_penalty_last_n?: number | null | undefined;
  /** Texts that no DRY repeat reaches across. Needs a vocabulary unless empty. */
  dry_sequence_breakers?: string | ReadonlyArray<string> | null | undefined;
  /** Added to logits, by token id or by one token's text. `false` or -Infinity bans. */
  logit_bias?: Record<string, number | false> | ReadonlyArray<readonly [number | bigint | string, number | false]> | null | undefined;
  /** Pairs of ids and a bias, which the last id gets when the history ends with the others. */
  sequence_bias?: ReadonlyArray<readonly [ArrayLike<number | bigint>, number | false]> | null | undefined;
  /** Texts, each with the bias for the tokens that write it from the start of a word. Needs a vocabulary. */
  boost_phrases?: Record<string, number> | null | undefined;
  /** The order of bias and penalties. */
  penalty_order?: ReadonlyArray<"logit_bias" | "presence_frequency" | "repetition" | "dry"> | null | undefined;
  /** Only these tokens may be drawn. */
  allowed_token_ids?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** These tokens are never drawn. */
  suppress_tokens?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** These tokens are not drawn first (after a forced BOS, if there is one). */
  begin_suppress_tokens?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** Texts that the output never contains, however they are split into tokens. Needs a vocabulary. */
  bad_words?: string | ReadonlyArray<string> | null | undefined;
  /** Phrases that the output never contains, in any letter case. A session goes back to where one began. Needs a vocabulary. */
  banned_strings?: string | ReadonlyArray<string> | null | undefined;
  /** Sequences of ids that are never completed. */
  bad_words_ids?: ReadonlyArray<ArrayLike<number | bigint>> | null | undefined;
  /** Whether one of `bad_words_ids` may begin in the prompt. */
  bad_words_scope?: "output" | "all" | null | undefined;
  /** No sequence of this many tokens occurs twice. 0 is off. */
  no_repeat_ngram_size?: number | null | undefined;
  /** Where an n-gram counts as having occurred: in the output, or in the prompt too. */
  no_repeat_ngram_scope?: "output" | "all" | null | undefined;
  /** Takes the prompt's last token off, and makes the first token begin with its text. */
  token_healing?: boolean | null | undefined;
  /** Forced as the first token. */
  forced_bos_token_id?: number | bigint | null | undefined;
  /** "output" forces BOS as the first output token; "all" only when the history holds one token. */
  forced_bos_scope?: "output" | "all" | null | undefined;
  /** Forced as the last token that the length limit allows. Of a list, the lowest id. */
  forced_eos_token_id?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** After this many tokens inside the thinking markers, the end marker is forced. */
  thinking_budget?: number | null | undefined;
  /** The ids that open a thinking block. Default: the vocabulary's `<think>` or its like. */
  thinking_start_ids?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** The ids that close a thinking block. Default: the vocabulary's `</think>` or its like. */
  thinking_end_ids?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** `false` makes the thinking markers ordinary tokens, in the prompt and the output. */
  thinking_markers?: boolean | null | undefined;
  /** Under a grammar, the model may think before it answers, unless the prompt has closed its thought. */
  think_first?: boolean | null | undefined;
  /** A start marker opens a thinking block even after the answer has begun. */
  thinking_in_answer?: boolean | null | undefined;
  /** Masks NaN and lowers +Infinity to the largest finite value, in place of an error. */
  remove_invalid_values?: boolean | null | undefined;
  /** The output is JSON that this schema accepts. `{}` is any JSON. */
  json_schema?: object | string | null | undefined;
  /** The whole output matches this regular expression. */
  regex?: string | null | undefined;
  /** The output follows this GBNF grammar, from its rule `root`. */
  ebnf?: string | null | undefined;
  /** Free text with constrained tags in it, such as tool calls. */
  structural_tag?: object | string | null | undefined;
  /** The output is one of these texts. */
  choice?: string | ReadonlyArray<string> | null | undefined;
  /** JSON's whitespace: a little anywhere, one space after each comma and colon, or none. */
  json_whitespace?: "flexible" | "spaced" | "compact" | null | undefined;
  /** Where an object that lists its properties, and is silent on other keys, takes no other keys. */
  closed_objects?: "none" | "tools" | "all" | null | undefined;
  /** Under a JSON Schema or a demanded call, ends strings and lists early, so that the output is whole at the length limit. */
  close_at_limit?: boolean | null | undefined;
  /** Ends the output if a JSON string in it loops. It is on under a session's `schema`. */
  end_string_loops?: boolean | null | undefined;
  /** The text that each string marked `"x-quote": true` is a span of. */
  quote_source?: string | null | undefined;
  /** How the model writes a call. `tools` need it, and with it the reply lists its calls. */
  tool_format?: "gemma4" | "lfm2" | "mistral" | "hermes" | "qwen-xml" | "llama3" | "harmony" | "phi" | null | undefined;
  /** The functions that a call may name, each with the JSON Schema of its arguments. */
  tools?: unknown;
  /** Whether the model may call, must not, must, or must call one named tool once. */
  tool_choice?: unknown;
  /** `false` allows one call at most. */
  parallel_tool_calls?: boolean | null | undefined;
  /** The most tokens to generate. */
  max_new_tokens?: number | null | undefined;
  /** Until this many tokens, stop tokens are masked and stop strings do not fire. */
  min_new_tokens?: number | null | undefined;
  /** Like `max_new_tokens`, which wins, but counting the prompt. */
  max_length?: number | null | undefined;
  /** The most tokens of prompt and output together. It holds beside `max_new_tokens`. */
  max_total_tokens?: number | null | undefined;
  /** Like `min_new_tokens`, which wins, but counting the prompt. */
  min_length?: number | null | undefined;
  /** The model's end-of-sequence tokens. */
  eos_token_id?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** More tokens that end the sequence. */
  stop_token_ids?: number | bigint | ArrayLike<number | bigint> | null | undefined;
  /** EOS no longer ends the sequence; `stop_token_ids` still do. */
  ignore_eos?: boolean | null | undefined;
  /** Texts that end the sequence. Needs a vocabulary. */
  stop?: string | ReadonlyArray<string> | null | undefined;
  /** Whether stop strings fire only in the answer, or in a thinking block too. */
  stop_scope?: "all" | "answer" | null | undefined;
  /** Ends an output that closes with `min_count` copies of `min_pattern_size` to `max_pattern_size` tokens. */
  repetition_detection?: object | null | undefined;
  /** Keeps the stop string or the stop token in the text. */
  no_stop_trim?: boolean | null | undefined;
  /** Leaves special tokens out of the text. */
  skip_special_tokens?: boolean | null | undefined;
  /** `false` removes the space that some tokenizers put between two special tokens that are kept. */
  spaces_between_special_tokens?: boolean | null | undefined;
  /** Text is released on the first token, on each nth after it, and at the finish. */
  stream_interval?: number | null | undefined;
  /** 64 bits that fix every draw. -1 is none: then the request id or fresh entropy decides. */
  seed?: number | bigint | string | null | undefined;
  /** 0 or `true` reports the drawn token's log-probability; n adds the n best tokens'. */
  logprobs?: number | boolean | null | undefined;
  /** Whether logprobs describe the model's logits or the distribution that was drawn from. */
  logprobs_mode?: "raw" | "processed" | null | undefined;
  /** How many independent choices to make, or how many beams to return. */
  n?: number | null | undefined;
  /** Above 1, the width of a beam search. */
  num_beams?: number | null | undefined;
  /** A finished beam scores its log-probability over its generated length to this power. */
  length_penalty?: number | null | undefined;
  /** When beams stop: `true` (1) once enough have finished, `false` (0) once better ones are unlikely, `"never"` (any other number) once they are impossible. */
  early_stopping?: boolean | "never" | number | null | undefined;
  /** Beams score by the log-softmax of what the masks and penalties leave. */
  renormalize_logits?: boolean | null | undefined;
  /** A text that the answer will probably resemble. A session drafts from it, and no token changes. */
  prediction?: string | object | null | undefined;
  /** Any JSON, handed to the caller's own processors. */
  custom_params?: unknown;
  /** The chat template's own switches, such as `enable_thinking`. */
  chat_template_kwargs?: object | string | null | undefined;
  /** `false` leaves the opening of the assistant's turn out of the prompt. */
  add_generation_prompt?: boolean | null | undefined;
  /** The model goes on with the last message. */
  continue_final_message?: boolean | null | undefined;
  /** `false` is greedy. */
  do_sample?: boolean | null | undefined;
  /** With `logprobs: true`, how many of the best tokens to report. */
  top_logprobs?: number | null | undefined;
  /** `true` is `logprobs_mode: "processed"`. */
  post_sampling_probs?: boolean | null | undefined;
  /** llama.cpp's chain: orders the stages, and turns off those that it omits. */
  samplers?: ReadonlyArray<"penalties" | "dry" | "temperature" | "temp" | "top_n_sigma" | "top_k" | "top_p" | "nucleus" | "min_p" | "typ_p" | "typical_p" | "typical" | "typ" | "xtc" | "adaptive_p"> | string | null | undefined;
  /** OpenAI's or Ollama's way to ask for JSON, a schema or a structural tag. */
  response_format?: object | string | null | undefined;
  /** `true` is `json_whitespace: "spaced"`. */
  disable_any_whitespace?: boolean | null | undefined;
  /** `true` adds the end-of-sequence tokens to `suppress_tokens`. */
  ban_eos_token?: boolean | null | undefined;
  /** Sets `enable_thinking` in `chat_template_kwargs`. A level is read as `reasoning_effort`. */
  think?: boolean | string | null | undefined;
  /** Sets `reasoning_effort` and `enable_thinking` in `chat_template_kwargs`. "none" turns thinking off. */
  reasoning_effort?: boolean | string | null | undefined;
}

/** A valid request in its one canonical form, which is safe to store. */
export interface CanonicalParams {
  dialect: "canonical";
  temperature: number;
  greedy: boolean;
  top_k: number;
  top_p: number;
  min_p: number;
  min_keep: number;
  typical_p: number;
  top_n_sigma: number;
  epsilon_cutoff: number;
  eta_cutoff: number;
  xtc_probability: number;
  xtc_threshold: number;
  dynatemp_range: number;
  dynatemp_exponent: number;
  mirostat: number;
  mirostat_tau: number;
  mirostat_eta: number;
  adaptive_target: number;
  adaptive_decay: number;
  filter_order: Array<"temperature" | "top_n_sigma" | "top_k" | "top_p" | "min_p" | "typical_p" | "epsilon_cutoff" | "eta_cutoff" | "xtc">;
  presence_penalty: number;
  frequency_penalty: number;
  repetition_penalty: number;
  presence_frequency_scope: "output" | "all";
  repetition_scope: "output" | "all";
  penalty_window: number | null;
  dry_multiplier: number;
  dry_base: number;
  dry_allowed_length: number;
  dry_scope: "output" | "all";
  dry_penalty_last_n: number | null;
  dry_sequence_breakers: Array<string>;
  logit_bias: Record<string, number | false>;
  sequence_bias: Array<[Array<number>, number | false]>;
  boost_phrases: Record<string, number>;
  penalty_order: Array<"logit_bias" | "presence_frequency" | "repetition" | "dry">;
  allowed_token_ids: Array<number> | null;
  suppress_tokens: Array<number>;
  begin_suppress_tokens: Array<number>;
  bad_words: Array<string>;
  banned_strings: Array<string>;
  bad_words_ids: Array<Array<number>>;
  bad_words_scope: "output" | "all";
  no_repeat_ngram_size: number;
  no_repeat_ngram_scope: "output" | "all";
  token_healing: boolean;
  forced_bos_token_id: number | null;
  forced_bos_scope: "output" | "all";
  forced_eos_token_id: Array<number>;
  thinking_budget: number | null;
  thinking_start_ids: Array<number>;
  thinking_end_ids: Array<number>;
  thinking_markers: boolean;
  think_first: boolean;
  thinking_in_answer: boolean;
  remove_invalid_values: boolean;
  json_schema: object | string | null;
  regex: string | null;
  ebnf: string | null;
  structural_tag: object | string | null;
  choice: Array<string> | null;
  json_whitespace: "flexible" | "spaced" | "compact";
  closed_objects: "none" | "tools" | "all";
  close_at_limit: boolean;
  end_string_loops: boolean;
  quote_source: string | null;
  tool_format: "gemma4" | "lfm2" | "mistral" | "hermes" | "qwen-xml" | "llama3" | "harmony" | "phi" | null;
  tools: Array<object> | string;
  tool_choice: "auto" | "none" | "required" | object;
  parallel_tool_calls: boolean;
  max_new_tokens: number | null;
  min_new_tokens: number;
  max_length: number | null;
  max_total_tokens: number | null;
  min_length: number;
  eos_token_id: Array<number>;
  stop_token_ids: Array<number>;
  ignore_eos: boolean;
  stop: Array<string>;
  stop_scope: "all" | "answer";
  repetition_detection: object | null;
  no_stop_trim: boolean;
  skip_special_tokens: boolean;
  spaces_between_special_tokens: boolean;
  stream_interval: number;
  seed: string | null;
  logprobs: number | null;
  logprobs_mode: "raw" | "processed";
  n: number;
  num_beams: number;
  length_penalty: number;
  early_stopping: boolean | "never";
  renormalize_logits: boolean;
  prediction: string | null;
  custom_params: unknown;
  chat_template_kwargs: object | null;
  add_generation_prompt: boolean;
  continue_final_message: boolean;
}

/** @internal The options that a session refuses among its settings. */
export const SESSION_OPTIONS = ["schema", "describeSchema", "signal", "limits", "grammars", "constraint", "processors", "onWarning", "chatTemplate", "runAhead", "continue", "draft", "fastForward", "overflow", "onProgress"];

/** @internal The limits of src/limits.rs. */
export const LIMITS = {
  vocabulary: 4194304,
  history: 16777216,
  parameterBytes: 16777216,
  nesting: 128,
  tokenizerBytes: 268435456,
  sequences: 4096,
};
