//! Every parameter, declared once.
//!
//! The validator, the builder, the flags, the TypeScript types, the JSON Schema and the
//! reference page all follow from this table.

use std::borrow::Borrow;
use std::fmt::Display;
use std::sync::LazyLock;

use super::builder::ParamsBuilder;
use super::choices::{ClosedObjects, EarlyStopping, LogprobsMode, Order, Penalty, Scope};
use super::choices::{StopScope, Whitespace};
use super::documents::{AnyJson, Document, ResponseFormat};
use super::filters::Filter;
use super::getters::getter;
use super::lists::{Allowed, Bias, Breakers, Choices, Sequence, SequenceBias, Sequences};
use super::lists::{Stops, TokenSet, Words};
use super::loops::RepetitionDetection;
use super::phrases::{Boosts, Prediction};
use super::range::Range;
use super::samplers::Samplers;
use super::setting::{Logprobs, Seed, Setting, Slot, Token};
use super::template::{Effort, TemplateArguments};
use super::tools::{ToolChoice, ToolFormat, Tools};
use crate::json::Json;
use crate::limits;

/// How a field appears in canonical parameters and in `features`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The field is listed in `features` when it is not neutral.
    Feature,
    /// The field only says how another setting works.
    Modifier,
    /// The field is another engine's way to write other fields. Canonical parameters omit it.
    Shorthand,
}

pub(crate) struct Declaration {
    pub name: &'static str,
    pub role: Role,
    pub range: Range,
    pub aliases: &'static [&'static str],
}

macro_rules! fields {
    ($(
        $(#[doc = $doc:literal])+
        $role:ident $variant:ident $title:literal
        $name:ident($argument:ty $(=> $convert:ident)?): $type:ident $(<$inner:ident>)? = $default:expr
        $(, in $range:expr)? $(, slide $slider:expr)?
        $(, also $($alias:literal)+)?;
    )+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field {
            $($variant,)+
        }

        /// A value for each field. The default is neutral.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct Settings {
            $(pub $name: $type $(<$inner>)?,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)+ }
            }
        }

        impl Settings {
            pub fn slot(&self, field: Field) -> &dyn Slot {
                match field {
                    $(Field::$variant => &self.$name,)+
                }
            }

            pub fn slot_mut(&mut self, field: Field) -> &mut dyn Slot {
                match field {
                    $(Field::$variant => &mut self.$name,)+
                }
            }
        }

        static DECLARATIONS: &[Declaration] = &[$(Declaration {
            name: stringify!($name),
            role: Role::$role,
            range: [$($range,)? Range::ANY][0],
            aliases: &[$($($alias),+)?],
        },)+];

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$variant),+];

            #[cfg(any(all(test, not(target_arch = "wasm32")), feature = "clap"))]
            pub fn help(self) -> &'static str {
                match self {
                    $(Field::$variant => concat!($($doc),+).trim_ascii_start(),)+
                }
            }

            #[cfg(all(test, not(target_arch = "wasm32")))]
            pub fn type_id(self) -> std::any::TypeId {
                match self {
                    $(Field::$variant => std::any::TypeId::of::<$type $(<$inner>)?>(),)+
                }
            }
        }

        /// The controls of a form: each field's title and, for a number, its slider's minimum,
        /// maximum and step.
        #[cfg(all(test, not(target_arch = "wasm32")))]
        pub(crate) static CONTROLS: &[(&str, &[[f64; 3]])] = &[$(($title, &[$($slider)?])),+];

        /// The value of each field, as in canonical parameters.
        impl super::Params {
            $(getter! { $role $(#[doc = $doc])+ $name: $type $(<$inner>)? })+
        }

        impl ParamsBuilder {
            $(
                $(#[doc = $doc])+
                pub fn $name(self, value: $argument) -> Self {
                    $(let value = super::builder::$convert(value);)?
                    self.with(Field::$variant, super::builder::Argument::json(&value))
                }
            )+
        }
    };
}

/// The neutral settings, built once for the code that only compares with them.
pub(crate) static NEUTRAL: LazyLock<Settings> = LazyLock::new(Settings::default);

const UNIT: Range = Range::closed(0.0, 1.0);
const COUNT: Range = Range::at_least(0.0);
const POSITIVE: Range = Range::at_least(1.0);
const SEQUENCES: Range = Range::closed(1.0, limits::SEQUENCES as f64);

/// An upper bound on a count, where -1 means none.
type Cap = i64;

fn none<T: Setting + Default>() -> T {
    T::default()
}

// A row reads:
//
//     Role Variant "Title in a form" name(builder's argument): stored type = default,
//         in allowed range, slide [a slider's least, most and step], also "alias" "alias";
//
// The parts after the default are optional.
fields! {
    /// Divides the logits. Below 1e-6 is greedy.
    Feature Temperature "Temperature" temperature(f64): f64 = 1.0, in COUNT, slide [0.0, 2.0, 0.01],
        also "temp";
    /// Always takes the best token, at temperature's place in `filter_order`.
    Modifier Greedy "Greedy" greedy(bool): bool = false;
    /// Keeps exactly the k best tokens. -1 or 0 is off, and 1 is greedy.
    Feature TopK "Top-k" top_k(i64): Cap = -1, in Range::at_least(-1.0), slide [0.0, 200.0, 1.0];
    /// Keeps the fewest best tokens whose probabilities add up to p. 1 is off.
    Feature TopP "Top-p" top_p(f64): f64 = 1.0, in Range::above(0.0).up_to(1.0),
        slide [0.01, 1.0, 0.01];
    /// Keeps the tokens that are at least this fraction as likely as the best one.
    Feature MinP "Min-p" min_p(f64): f64 = 0.0, in UNIT, slide [0.0, 1.0, 0.005];
    /// The fewest tokens that a filter may leave.
    Feature MinKeep "Fewest tokens kept" min_keep(u32): i64 = 1, in COUNT, slide [1.0, 20.0, 1.0],
        also "min_tokens_to_keep";
    /// Keeps the tokens whose surprise is nearest the entropy, up to this mass. 1 is off.
    Feature TypicalP "Typical-p" typical_p(f64): f64 = 1.0, in Range::above(0.0).up_to(1.0),
        slide [0.01, 1.0, 0.01], also "typical" "typ_p";
    /// Keeps the tokens within this many standard deviations of the best logit. 0 or less is off.
    Feature TopNSigma "Top-n-sigma" top_n_sigma(f64): f64 = -1.0, slide [0.0, 5.0, 0.05],
        also "nsigma";
    /// Removes the tokens whose probability is below this.
    Feature EpsilonCutoff "Epsilon cutoff" epsilon_cutoff(f64): f64 = 0.0, in COUNT.below(1.0),
        slide [0.0, 0.01, 0.0001];
    /// Removes the tokens whose probability is below `min(eta, sqrt(eta) * exp(-entropy))`.
    Feature EtaCutoff "Eta cutoff" eta_cutoff(f64): f64 = 0.0, in COUNT.below(1.0),
        slide [0.0, 0.01, 0.0001];
    /// The chance that a step removes all but the least likely of its top choices.
    Feature XtcProbability "XTC probability" xtc_probability(f64): f64 = 0.0, in UNIT,
        slide [0.0, 1.0, 0.01];
    /// The probability from which XTC counts a token as a top choice. Above 0.5 is off.
    Modifier XtcThreshold "XTC threshold" xtc_threshold(f64): f64 = 0.1, in UNIT,
        slide [0.0, 0.5, 0.01];
    /// Lets the temperature move this far either way, rising with the entropy.
    Feature DynatempRange "Dynamic temperature range" dynatemp_range(f64): f64 = 0.0, in COUNT,
        slide [0.0, 1.0, 0.01];
    /// The power of the normalised entropy that dynamic temperature follows.
    Modifier DynatempExponent "Dynamic temperature exponent" dynatemp_exponent(f64): f64 = 1.0,
        in COUNT, slide [0.0, 4.0, 0.05], also "dynatemp_exp";
    /// Mirostat 1 or 2, which replaces every filter but temperature. 0 is off.
    Feature Mirostat "Mirostat" mirostat(u32): i64 = 0, in Range::closed(0.0, 2.0),
        slide [0.0, 2.0, 1.0], also "mirostat_mode";
    /// The surprise, in bits, that mirostat steers towards.
    Modifier MirostatTau "Mirostat target" mirostat_tau(f64): f64 = 5.0, in COUNT,
        slide [0.0, 10.0, 0.1], also "mirostat_ent";
    /// Mirostat's learning rate.
    Modifier MirostatEta "Mirostat learning rate" mirostat_eta(f64): f64 = 0.1, in COUNT,
        slide [0.0, 1.0, 0.01], also "mirostat_lr";
    /// Adaptive-p, which replaces the draw: favours tokens of about this probability. Negative is off.
    Feature AdaptiveTarget "Adaptive-p target" adaptive_target(f64): f64 = -1.0,
        in Range::ANY.up_to(1.0), slide [-0.01, 1.0, 0.01];
    /// How much of adaptive-p's memory of the drawn tokens lasts to the next step.
    Modifier AdaptiveDecay "Adaptive-p decay" adaptive_decay(f64): f64 = 0.9,
        in Range::closed(0.0, 0.99), slide [0.0, 0.99, 0.01];
    /// The order of the filters. Each sees the renormalised survivors of the one before.
    Modifier FilterOrder "Filter order" filter_order(&[&str]): Order<Filter> = none();

    /// Subtracted from the logit of each token seen.
    Feature PresencePenalty "Presence penalty" presence_penalty(f64): f64 = 0.0,
        in Range::closed(-2.0, 2.0), slide [-2.0, 2.0, 0.05], also "presence_pen";
    /// Subtracted from a token's logit once for each time it was seen.
    Feature FrequencyPenalty "Frequency penalty" frequency_penalty(f64): f64 = 0.0,
        in Range::closed(-2.0, 2.0), slide [-2.0, 2.0, 0.05], also "freq_pen";
    /// Divides the positive logit of each token seen, and multiplies any other. 1 is off.
    Feature RepetitionPenalty "Repetition penalty" repetition_penalty(f64): f64 = 1.0,
        in Range::above(0.0), slide [0.5, 2.0, 0.01], also "repeat_penalty" "rep_pen";
    /// What the presence and frequency penalties see: the output, or the prompt too.
    Modifier PresenceFrequencyScope "Presence and frequency scope"
        presence_frequency_scope(&str): Scope = Scope::Output;
    /// What the repetition penalty sees: the output, or the prompt too.
    Modifier RepetitionScope "Repetition scope" repetition_scope(&str): Scope = Scope::All;
    /// Limits the three penalties to the last n tokens of their scope. 0 turns them off.
    Modifier PenaltyWindow "Penalty window" penalty_window(u32): Option<i64> = None,
        in COUNT.or_off(), slide [0.0, 2048.0, 1.0],
        also "repeat_last_n" "penalty_last_n" "rep_pen_range";
    /// The DRY penalty for extending a repeat of `dry_allowed_length` tokens. 0 is off.
    Feature DryMultiplier "DRY multiplier" dry_multiplier(f64): f64 = 0.0, in COUNT,
        slide [0.0, 5.0, 0.05];
    /// Multiplies the DRY penalty for each further token of the repeat.
    Modifier DryBase "DRY base" dry_base(f64): f64 = 1.75, in POSITIVE, slide [1.0, 4.0, 0.05];
    /// The shortest repeat whose extension DRY penalises.
    Modifier DryAllowedLength "DRY allowed length" dry_allowed_length(u32): i64 = 2, in COUNT,
        slide [0.0, 20.0, 1.0];
    /// What DRY sees: the output, or the prompt too.
    Modifier DryScope "DRY scope" dry_scope(&str): Scope = Scope::All;
    /// Limits DRY to the last n tokens of its scope. 0 turns it off.
    Modifier DryPenaltyLastN "DRY window" dry_penalty_last_n(u32): Option<i64> = None,
        in COUNT.or_off(), slide [0.0, 4096.0, 1.0];
    /// Texts that no DRY repeat reaches across. Needs a vocabulary unless empty.
    Modifier DrySequenceBreakers "DRY sequence breakers"
        dry_sequence_breakers(&[&str]): Breakers = none();
    /// Added to logits, by token id or by one token's text. `false` or -Infinity bans.
    Feature LogitBias "Logit bias"
        logit_bias(impl IntoIterator<Item: Borrow<(u32, f64)>> => biases): Bias = none();
    /// Pairs of ids and a bias, which the last id gets when the history ends with the others.
    Feature SequenceBias "Sequence bias" sequence_bias(&[(&[u32], f64)]): SequenceBias = none();
    /// Texts, each with the bias for the tokens that write it from the start of a word. Needs a vocabulary.
    Feature BoostPhrases "Boosted phrases"
        boost_phrases(&[(&str, f64)]): Boosts = none(), in Range::closed(0.0, 100.0);
    /// The order of bias and penalties.
    Modifier PenaltyOrder "Penalty order" penalty_order(&[&str]): Order<Penalty> = none();

    /// Only these tokens may be drawn.
    Feature AllowedTokenIds "Allowed tokens"
        allowed_token_ids(impl IntoIterator<Item: Borrow<u32>> => ids): Allowed = none();
    /// These tokens are never drawn.
    Feature SuppressTokens "Suppressed tokens"
        suppress_tokens(impl IntoIterator<Item: Borrow<u32>> => ids): TokenSet = none(),
        also "bad_token_ids";
    /// These tokens are not drawn first (after a forced BOS, if there is one).
    Feature BeginSuppressTokens "Tokens suppressed at first"
        begin_suppress_tokens(&[u32]): TokenSet = none();
    /// Texts that the output never contains, however they are split into tokens. Needs a vocabulary.
    Feature BadWords "Banned texts"
        bad_words(impl IntoIterator<Item: AsRef<str>> => texts): Words = none(), also "bad";
    /// Phrases that the output never contains, in any letter case. A session goes back to where one began. Needs a vocabulary.
    Feature BannedStrings "Banned phrases"
        banned_strings(impl IntoIterator<Item: AsRef<str>> => texts): Words = none();
    /// Sequences of ids that are never completed.
    Feature BadWordsIds "Banned token sequences" bad_words_ids(&[&[u32]]): Sequences = none();
    /// Whether one of `bad_words_ids` may begin in the prompt.
    Modifier BadWordsScope "Bad words scope" bad_words_scope(&str): Scope = Scope::All;
    /// No sequence of this many tokens occurs twice. 0 is off.
    Feature NoRepeatNgramSize "No-repeat n-gram size" no_repeat_ngram_size(u32): i64 = 0, in COUNT,
        slide [0.0, 10.0, 1.0];
    /// Where an n-gram counts as having occurred: in the output, or in the prompt too.
    Modifier NoRepeatNgramScope "No-repeat n-gram scope"
        no_repeat_ngram_scope(&str): Scope = Scope::All;
    /// Takes the prompt's last token off, and makes the first token begin with its text.
    Feature TokenHealing "Token healing" token_healing(bool): bool = false;
    /// Forced as the first token.
    Feature ForcedBosTokenId "Forced first token" forced_bos_token_id(u32): Token = none();
    /// "output" forces BOS as the first output token; "all" only when the history holds one token.
    Modifier ForcedBosScope "Forced first token scope"
        forced_bos_scope(&str): Scope = Scope::Output;
    /// Forced as the last token that the length limit allows. Of a list, the lowest id.
    Feature ForcedEosTokenId "Forced last token" forced_eos_token_id(u32): TokenSet = none();
    /// After this many tokens inside the thinking markers, the end marker is forced.
    Feature ThinkingBudget "Thinking budget" thinking_budget(u32): Option<i64> = None,
        in COUNT.or_off(), slide [0.0, 4096.0, 1.0], also "thinking_token_budget"
        "reasoning_budget_tokens" "thinking_budget_tokens";
    /// The ids that open a thinking block. Default: the vocabulary's `<think>` or its like.
    Modifier ThinkingStartIds "Thinking start ids" thinking_start_ids(&[u32]): Sequence = none();
    /// The ids that close a thinking block. Default: the vocabulary's `</think>` or its like.
    Modifier ThinkingEndIds "Thinking end ids" thinking_end_ids(&[u32]): Sequence = none();
    /// `false` makes the thinking markers ordinary tokens, in the prompt and the output.
    Modifier ThinkingMarkers "Thinking markers" thinking_markers(bool): bool = true;
    /// Under a grammar, the model may think before it answers, unless the prompt has closed its thought.
    Modifier ThinkFirst "Think before a grammar" think_first(bool): bool = false;
    /// A start marker opens a thinking block even after the answer has begun.
    Modifier ThinkingInAnswer "Thinking inside the answer" thinking_in_answer(bool): bool = false;
    /// Masks NaN and lowers +Infinity to the largest finite value, in place of an error.
    Feature RemoveInvalidValues "Remove invalid values" remove_invalid_values(bool): bool = false;

    /// The output is JSON that this schema accepts. `{}` is any JSON.
    Feature JsonSchema "JSON Schema"
        json_schema(impl Display => json_text): Document = none(),
        also "guided_json" "json";
    /// The whole output matches this regular expression.
    Feature Regex "Regular expression" regex(&str): Option<String> = None, also "guided_regex";
    /// The output follows this GBNF grammar, from its rule `root`.
    Feature Ebnf "GBNF grammar" ebnf(&str): Option<String> = None, also "grammar" "guided_grammar"
        "grammar_string";
    /// Free text with constrained tags in it, such as tool calls.
    Feature StructuralTag "Structural tag"
        structural_tag(impl Display => json_text): Document = none();
    /// The output is one of these texts.
    Feature Choice "Choice of texts"
        choice(impl IntoIterator<Item: AsRef<str>> => texts): Choices = none(), also "guided_choice";
    /// JSON's whitespace: a little anywhere, one space after each comma and colon, or none.
    Modifier JsonWhitespace "JSON whitespace" json_whitespace(&str): Whitespace = Whitespace::Flexible;
    /// Where an object that lists its properties, and is silent on other keys, takes no other keys.
    Modifier ClosedObjects "Closed objects" closed_objects(&str): ClosedObjects = ClosedObjects::None;
    /// Under a JSON Schema or a demanded call, ends strings and lists early, so that the output is whole at the length limit.
    Feature CloseAtLimit "Close at the limit" close_at_limit(bool): bool = false;
    /// Ends the output if a JSON string in it loops. It is on under a session's `schema`.
    Feature EndStringLoops "End at a looping string" end_string_loops(bool): bool = false;
    /// The text that each string marked `"x-quote": true` is a span of.
    Feature QuoteSource "Source of quotes" quote_source(&str): Option<String> = None;
    /// How the model writes a call. `tools` need it, and with it the reply lists its calls.
    Feature ToolFormat "Tool format" tool_format(&str): ToolFormat = none();
    /// The functions that a call may name, each with the JSON Schema of its arguments.
    Feature Tools "Tools"
        tools(impl Display => json_text): Tools = none(), also "functions";
    /// Whether the model may call, must not, must, or must call one named tool once.
    Modifier ToolChoice "Tool choice" tool_choice(&str): ToolChoice = none(), also "function_call";
    /// `false` allows one call at most.
    Modifier ParallelToolCalls "Parallel tool calls" parallel_tool_calls(bool): bool = true;

    /// The most tokens to generate.
    Feature MaxNewTokens "Most new tokens" max_new_tokens(u32): Option<i64> = None,
        in COUNT.or_off(), slide [1.0, 4096.0, 1.0],
        also "max_tokens" "max_completion_tokens" "max_output_tokens" "n_predict" "num_predict"
        "genamt";
    /// Until this many tokens, stop tokens are masked and stop strings do not fire.
    Feature MinNewTokens "Fewest new tokens" min_new_tokens(u32): i64 = 0, in COUNT,
        slide [0.0, 256.0, 1.0], also "min_tokens";
    /// Like `max_new_tokens`, which wins, but counting the prompt.
    Feature MaxLength "Most tokens in all" max_length(u32): Option<i64> = None, in COUNT.or_off(),
        slide [1.0, 8192.0, 1.0];
    /// The most tokens of prompt and output together. It holds beside `max_new_tokens`.
    Feature MaxTotalTokens "Context length" max_total_tokens(u32): Option<i64> = None,
        in COUNT.or_off(), slide [1.0, 8192.0, 1.0];
    /// Like `min_new_tokens`, which wins, but counting the prompt.
    Feature MinLength "Fewest tokens in all" min_length(u32): i64 = 0, in COUNT,
        slide [0.0, 1024.0, 1.0];
    /// The model's end-of-sequence tokens.
    Feature EosTokenId "EOS tokens"
        eos_token_id(impl IntoIterator<Item: Borrow<u32>> => ids): TokenSet = none(),
        also "eos_token_ids" "end_id";
    /// More tokens that end the sequence.
    Feature StopTokenIds "Stop tokens"
        stop_token_ids(impl IntoIterator<Item: Borrow<u32>> => ids): TokenSet = none();
    /// EOS no longer ends the sequence; `stop_token_ids` still do.
    Feature IgnoreEos "Ignore EOS" ignore_eos(bool): bool = false, also "ignore_eos_token";
    /// Texts that end the sequence. Needs a vocabulary.
    Feature Stop "Stop strings"
        stop(impl IntoIterator<Item: AsRef<str>> => texts): Stops = none(),
        also "stop_strings" "stop_sequence" "stop_sequences" "antiprompt" "stopping_strings";
    /// Whether stop strings fire only in the answer, or in a thinking block too.
    Modifier StopScope "Stop scope" stop_scope(&str): StopScope = StopScope::All;
    /// Ends an output that closes with `min_count` copies of `min_pattern_size` to `max_pattern_size` tokens.
    Feature RepetitionDetection "Loop detection"
        repetition_detection(RepetitionDetection): Option<RepetitionDetection> = None;
    /// Keeps the stop string or the stop token in the text.
    Feature NoStopTrim "Keep the stop" no_stop_trim(bool): bool = false,
        also "include_stop_str_in_output";
    /// Leaves special tokens out of the text.
    Feature SkipSpecialTokens "Skip special tokens" skip_special_tokens(bool): bool = true;
    /// `false` removes the space that some tokenizers put between two special tokens that are kept.
    Feature SpacesBetweenSpecialTokens "Spaces between special tokens"
        spaces_between_special_tokens(bool): bool = true;
    /// Text is released on the first token, on each nth after it, and at the finish.
    Feature StreamInterval "Stream interval" stream_interval(u32): i64 = 1, in POSITIVE,
        slide [1.0, 32.0, 1.0];

    /// 64 bits that fix every draw. -1 is none: then the request id or fresh entropy decides.
    Feature Seed "Seed" seed(u64): Seed = none(), in Range::ANY.or_off(),
        also "random_seed" "sampling_seed";
    /// 0 or `true` reports the drawn token's log-probability; n adds the n best tokens'.
    Feature Logprobs "Logprobs" logprobs(u32): Logprobs = none(), in COUNT, slide [0.0, 20.0, 1.0],
        also "return_logprob";
    /// Whether logprobs describe the model's logits or the distribution that was drawn from.
    Modifier LogprobsMode "Logprobs mode" logprobs_mode(&str): LogprobsMode = LogprobsMode::Raw;
    /// How many independent choices to make, or how many beams to return.
    Feature N "Choices" n(u32): i64 = 1, in SEQUENCES, slide [1.0, 8.0, 1.0],
        also "num_return_sequences" "n_cmpl";
    /// Above 1, the width of a beam search.
    Feature NumBeams "Beams" num_beams(u32): i64 = 1, in SEQUENCES, slide [1.0, 8.0, 1.0],
        also "beam_width";
    /// A finished beam scores its log-probability over its generated length to this power.
    Modifier LengthPenalty "Length penalty" length_penalty(f64): f64 = 1.0, slide [-2.0, 3.0, 0.05];
    /// When beams stop: `true` (1) once enough have finished, `false` (0) once better ones are
    /// unlikely, `"never"` (any other number) once they are impossible.
    Modifier EarlyStopping "Early stopping"
        early_stopping(&str): EarlyStopping = EarlyStopping::OnceBetterIsUnlikely;
    /// Beams score by the log-softmax of what the masks and penalties leave.
    Modifier RenormalizeLogits "Renormalize logits" renormalize_logits(bool): bool = false;
    /// A text that the answer will probably resemble. A session drafts from it, and no token changes.
    Feature Prediction "Predicted output" prediction(&str): Prediction = none();
    /// Any JSON, handed to the caller's own processors.
    Feature CustomParams "Custom parameters"
        custom_params(impl Display => json_text): AnyJson = none(),
        also "extra_args" "vllm_xargs";

    /// The chat template's own switches, such as `enable_thinking`.
    Feature ChatTemplateKwargs "Template switches"
        chat_template_kwargs(impl Display => json_text): TemplateArguments = none();
    /// `false` leaves the opening of the assistant's turn out of the prompt.
    Modifier AddGenerationPrompt "Open the assistant's turn" add_generation_prompt(bool): bool = true;
    /// The model goes on with the last message.
    Modifier ContinueFinalMessage "Continue the last message"
        continue_final_message(bool): bool = false;

    /// `false` is greedy.
    Shorthand DoSample "Sample" do_sample(bool): Option<bool> = None;
    /// With `logprobs: true`, how many of the best tokens to report.
    Shorthand TopLogprobs "Top logprobs" top_logprobs(u32): i64 = 0, in COUNT,
        slide [0.0, 20.0, 1.0], also "top_logprobs_num" "n_probs" "top_n_tokens";
    /// `true` is `logprobs_mode: "processed"`.
    Shorthand PostSamplingProbs "Processed logprobs" post_sampling_probs(bool): bool = false;
    /// llama.cpp's chain: orders the stages, and turns off those that it omits.
    Shorthand Samplers "Samplers" samplers(&[&str]): Samplers = none(), also "sampler_seq";
    /// OpenAI's or Ollama's way to ask for JSON, a schema or a structural tag.
    Shorthand ResponseFormat "Response format" response_format(&str): ResponseFormat = none(),
        also "format" "json_object";
    /// `true` is `json_whitespace: "spaced"`.
    Shorthand DisableAnyWhitespace "No free whitespace" disable_any_whitespace(bool): bool = false;
    /// `true` adds the end-of-sequence tokens to `suppress_tokens`.
    Shorthand BanEosToken "Ban EOS" ban_eos_token(bool): bool = false;
    /// Sets `enable_thinking` in `chat_template_kwargs`. A level is read as `reasoning_effort`.
    Shorthand Think "Think" think(bool): Effort = none(), also "enable_thinking";
    /// Sets `reasoning_effort` and `enable_thinking` in `chat_template_kwargs`. "none" turns thinking off.
    Shorthand ReasoningEffort "Reasoning effort" reasoning_effort(&str): Effort = none();
}

impl Field {
    pub const GRAMMARS: [Field; 5] =
        [Field::JsonSchema, Field::Regex, Field::Ebnf, Field::StructuralTag, Field::Choice];

    /// The fields that describe the model, and are not a choice that a request makes.
    pub const OF_THE_MODEL: [Field; 4] =
        [Field::EosTokenId, Field::ToolFormat, Field::ThinkingStartIds, Field::ThinkingEndIds];

    /// The fields that suggest a model which thinks, either by themselves or before it calls a
    /// tool.
    pub const EXPECT_THOUGHTS: [Field; 3] =
        [Field::ThinkingBudget, Field::ThinkingStartIds, Field::Tools];

    /// The first field of each group in the manual and in a form.
    #[cfg(all(test, not(target_arch = "wasm32")))]
    pub const GROUPS: [(Field, &str); 8] = [
        (Field::Temperature, "Filters"),
        (Field::PresencePenalty, "Bias and penalties"),
        (Field::AllowedTokenIds, "Masks and forced tokens"),
        (Field::JsonSchema, "Grammars"),
        (Field::MaxNewTokens, "Length, stops and text"),
        (Field::Seed, "Seed, logprobs, choices and beams"),
        (Field::ChatTemplateKwargs, "For the chat template"),
        (Field::DoSample, "Other engines' shorthands"),
    ];

    /// Lists the fields of canonical parameters, which are all but the shorthands.
    pub fn canonical() -> impl Iterator<Item = Field> {
        Self::ALL.iter().copied().filter(|field| field.declaration().role != Role::Shorthand)
    }

    pub fn declaration(self) -> &'static Declaration {
        &DECLARATIONS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.declaration().name
    }
}

impl Settings {
    pub fn json(&self, field: Field) -> Json {
        self.slot(field).json()
    }

    pub fn agrees_with(&self, other: &Settings, field: Field) -> bool {
        self.slot(field).equals(other.slot(field))
    }

    pub fn copy(&mut self, field: Field, from: &Settings) {
        self.slot_mut(field).assign(from.slot(field));
    }
}
