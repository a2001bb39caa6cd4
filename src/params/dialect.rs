//! Each engine's defaults, ranges and quirks, as data that is applied when a request is read.

use std::fmt;
use std::str::FromStr;

use super::choices::Named;
use super::fields::Field;
use super::range::Range;
use crate::error::{Error, Result};
use crate::json::Json;

/// Whose orders, scopes, defaults and ranges a request is read with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// logitwise's own.
    #[default]
    Default,
    /// OpenAI's API.
    OpenAi,
    /// tokenspeed.
    Tokenspeed,
    /// SGLang.
    Sglang,
    /// vLLM.
    Vllm,
    /// Hugging Face transformers, and so a model's `generation_config.json`.
    HuggingFace,
    /// llama.cpp.
    LlamaCpp,
    /// TensorRT-LLM.
    TensorRtLlm,
    /// The form that [`Params::to_json`](super::Params::to_json) writes, with the widest ranges.
    Canonical,
    /// Ollama.
    Ollama,
    /// SillyTavern's presets.
    SillyTavern,
    /// LM Studio's presets.
    LmStudio,
    /// onnxruntime-genai's `genai_config.json`.
    OnnxRuntimeGenAi,
}

impl Named for Dialect {
    const NAMES: &[(Self, &str)] = &[
        (Self::Default, "default"),
        (Self::OpenAi, "openai"),
        (Self::Tokenspeed, "tokenspeed"),
        (Self::Sglang, "sglang"),
        (Self::Vllm, "vllm"),
        (Self::HuggingFace, "huggingface"),
        (Self::LlamaCpp, "llama.cpp"),
        (Self::TensorRtLlm, "tensorrt-llm"),
        (Self::Ollama, "ollama"),
        (Self::SillyTavern, "sillytavern"),
        (Self::LmStudio, "lm-studio"),
        (Self::OnnxRuntimeGenAi, "onnxruntime-genai"),
        (Self::Canonical, "canonical"),
    ];
}

impl Dialect {
    /// Every dialect. The list may grow.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMES.iter().map(|named| named.0)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::from_json(&Json::text(name))
    }
}

/// A behaviour of an engine that defaults and ranges cannot express.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    TopPZeroIsGreedy,
    /// A top-p of 0 is off. If top-k is off too, the request is greedy.
    TopPZeroIsOff,
    TemperatureIsAtLeastAHundredth,
    /// The request is greedy unless it sets a temperature or a filter.
    AnyFilterSamples,
    BiasesClampToAHundred,
    GreedyMakesOneChoice,
    IgnoreEosClearsStopTokens,
    IgnoreEosBansEos,
    EosIsNeverABadWord,
    LargestU32IsNoSeed,
    MirostatDropsPenalties,
    /// The engine's default `samplers` list omits adaptive-p, so a request must list it to use it.
    LastFiltersNeedAChain,
    /// `n_predict` overrides `max_completion_tokens`, which overrides `max_tokens`.
    LengthKeysOutrankEachOther,
    WindowZeroIsEverything,
    CutoffsAreInTenThousandths,
}

/// Everything that sets one dialect apart from the others.
pub(crate) struct Profile {
    /// The dialect's defaults, as a JSON request that the caller's request overrides.
    pub defaults: &'static str,
    pub ranges: &'static [(Field, Range)],
    pub quirks: &'static [Quirk],
    /// The dialect's own keys that are no settings and draw no warning, separated by spaces.
    pub envelope: &'static str,
}

const UP_TO_TWO: Range = Range::closed(0.0, 2.0);
const UNIT: Range = Range::closed(0.0, 1.0);
const REPETITION_UP_TO_TWO: (Field, Range) =
    (Field::RepetitionPenalty, Range::above(0.0).up_to(2.0));
const ANY_PRESENCE: (Field, Range) = (Field::PresencePenalty, Range::ANY);
const ANY_FREQUENCY: (Field, Range) = (Field::FrequencyPenalty, Range::ANY);

const PLAIN: Profile = Profile { defaults: "{}", ranges: &[], quirks: &[], envelope: "" };

const DEFAULT: Profile = Profile { defaults: r#"{ "stop_scope": "answer" }"#, ..PLAIN };

const CANONICAL: Profile = Profile { ranges: &[ANY_PRESENCE, ANY_FREQUENCY], ..PLAIN };

const OPENAI: Profile = Profile {
    ranges: &[
        (Field::Temperature, UP_TO_TWO),
        (Field::LogitBias, Range::closed(-100.0, 100.0)),
        (Field::Logprobs, Range::closed(0.0, 20.0)),
        (Field::TopLogprobs, Range::closed(0.0, 20.0)),
        (Field::Stop, Range::closed(0.0, 4.0)),
    ],
    ..DEFAULT
};

const TOKENSPEED: Profile = Profile {
    defaults: r#"{
        "penalty_order": ["repetition", "presence_frequency", "logit_bias", "dry"],
        "repetition_scope": "output"
    }"#,
    ranges: &[
        (Field::TopK, Range::closed(1.0, 127.0).or_off()),
        REPETITION_UP_TO_TWO,
        (Field::Logprobs, Range::closed(0.0, 0.0)),
        (Field::TopLogprobs, Range::closed(0.0, 0.0)),
    ],
    quirks: &[Quirk::IgnoreEosClearsStopTokens],
    ..PLAIN
};

const SGLANG: Profile = Profile {
    defaults: r#"{
        "penalty_order": ["presence_frequency", "repetition", "logit_bias", "dry"],
        "repetition_scope": "output",
        "filter_order": ["temperature", "top_n_sigma", "top_p", "top_k", "min_p",
            "typical_p", "epsilon_cutoff", "eta_cutoff", "xtc"]
    }"#,
    ranges: &[
        (Field::TopK, Range::at_least(1.0).or_off()),
        REPETITION_UP_TO_TWO,
        (Field::Seed, Range::ANY),
    ],
    quirks: &[Quirk::IgnoreEosClearsStopTokens],
    ..PLAIN
};

const VLLM: Profile = Profile {
    defaults: r#"{
        "penalty_order": ["logit_bias", "repetition", "presence_frequency", "dry"],
        "bad_words_scope": "output",
        "filter_order": ["temperature", "top_n_sigma", "min_p", "top_k", "top_p",
            "typical_p", "epsilon_cutoff", "eta_cutoff", "xtc"]
    }"#,
    ranges: &[(Field::Temperature, UP_TO_TWO), (Field::Logprobs, Range::at_least(-1.0))],
    quirks: &[
        Quirk::TemperatureIsAtLeastAHundredth,
        Quirk::BiasesClampToAHundred,
        Quirk::GreedyMakesOneChoice,
        Quirk::LengthKeysOutrankEachOther,
    ],
    ..PLAIN
};

const HUGGING_FACE: Profile = Profile {
    defaults: r#"{ "greedy": true, "top_k": 50, "forced_bos_scope": "all" }"#,
    ranges: &[(Field::TopP, UNIT)],
    quirks: &[Quirk::TopPZeroIsGreedy, Quirk::EosIsNeverABadWord],
    ..PLAIN
};

const LLAMA_CPP: Profile = Profile {
    defaults: r#"{
        "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05,
        "penalty_order": ["logit_bias", "repetition", "presence_frequency", "dry"],
        "presence_frequency_scope": "all", "penalty_window": 64, "dry_penalty_last_n": 64,
        "filter_order": ["top_n_sigma", "top_k", "typical_p", "top_p", "min_p",
            "epsilon_cutoff", "eta_cutoff", "xtc", "temperature"]
    }"#,
    ranges: &[
        (Field::Temperature, Range::ANY),
        (Field::TopK, Range::ANY),
        (Field::TopP, UNIT),
        ANY_PRESENCE,
        ANY_FREQUENCY,
    ],
    quirks: &[
        Quirk::TopPZeroIsGreedy,
        Quirk::IgnoreEosBansEos,
        Quirk::LargestU32IsNoSeed,
        Quirk::MirostatDropsPenalties,
        Quirk::LastFiltersNeedAChain,
        Quirk::LengthKeysOutrankEachOther,
    ],
    ..PLAIN
};

const TENSORRT_LLM: Profile = Profile {
    defaults: r#"{
        "greedy": true, "seed": 0, "early_stopping": 1, "length_penalty": 0,
        "penalty_order": ["logit_bias", "repetition", "presence_frequency", "dry"],
        "presence_frequency_scope": "all",
        "filter_order": ["temperature", "top_n_sigma", "min_p", "top_k", "top_p",
            "typical_p", "epsilon_cutoff", "eta_cutoff", "xtc"]
    }"#,
    ranges: &[(Field::TopP, UNIT), ANY_PRESENCE, ANY_FREQUENCY],
    quirks: &[Quirk::TopPZeroIsGreedy, Quirk::AnyFilterSamples],
    ..PLAIN
};

const OLLAMA: Profile = Profile {
    defaults: r#"{
        "temperature": 0.8, "top_k": 40, "top_p": 0.9,
        "penalty_order": ["logit_bias", "repetition", "presence_frequency", "dry"],
        "presence_frequency_scope": "all", "penalty_window": 64,
        "filter_order": ["top_n_sigma", "top_k", "typical_p", "top_p", "min_p",
            "epsilon_cutoff", "eta_cutoff", "xtc", "temperature"]
    }"#,
    ranges: &[
        (Field::Temperature, Range::ANY),
        (Field::TopK, Range::ANY),
        (Field::TopP, UNIT),
        ANY_PRESENCE,
        ANY_FREQUENCY,
        (Field::MaxNewTokens, Range::at_least(-2.0)),
    ],
    quirks: &[Quirk::TopPZeroIsGreedy],
    envelope: "_debug_render_only",
};

const SILLYTAVERN: Profile = Profile {
    defaults: r#"{
        "penalty_order": ["logit_bias", "repetition", "presence_frequency", "dry"],
        "presence_frequency_scope": "all",
        "filter_order": ["temperature", "top_n_sigma", "top_k", "top_p", "typical_p",
            "epsilon_cutoff", "eta_cutoff", "min_p", "xtc"]
    }"#,
    ranges: &[
        (Field::TopP, UNIT),
        (Field::EpsilonCutoff, Range::at_least(0.0).below(1e4)),
        (Field::EtaCutoff, Range::at_least(0.0).below(1e4)),
        ANY_PRESENCE,
        ANY_FREQUENCY,
    ],
    quirks: &[
        Quirk::TopPZeroIsGreedy,
        Quirk::WindowZeroIsEverything,
        Quirk::CutoffsAreInTenThousandths,
    ],
    envelope: super::read::entries::sillytavern::ENVELOPE,
};

const LM_STUDIO: Profile = Profile {
    defaults: r#"{
        "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repetition_penalty": 1.1,
        "penalty_order": ["logit_bias", "repetition", "presence_frequency", "dry"],
        "presence_frequency_scope": "all", "penalty_window": 64,
        "filter_order": ["top_n_sigma", "top_k", "typical_p", "top_p", "min_p",
            "epsilon_cutoff", "eta_cutoff", "xtc", "temperature"]
    }"#,
    envelope: super::read::entries::lm_studio::ENVELOPE,
    ..LLAMA_CPP
};

const ONNXRUNTIME_GENAI: Profile = Profile {
    defaults: r#"{ "greedy": true, "top_k": 50, "top_p": 0, "early_stopping": true }"#,
    ranges: &[(Field::TopP, UNIT)],
    quirks: &[Quirk::TopPZeroIsOff],
    envelope: "batch_size past_present_share_buffer chunk_size engine",
};

impl Dialect {
    pub(crate) fn from_json(json: &Json) -> Result<Self> {
        Self::named(json)
            .map_err(|fault| Error::on(fault.code, "dialect", format!("dialect {}", fault.message)))
    }

    pub(crate) fn profile(self) -> &'static Profile {
        match self {
            Self::Default => &DEFAULT,
            Self::OpenAi => &OPENAI,
            Self::Tokenspeed => &TOKENSPEED,
            Self::Sglang => &SGLANG,
            Self::Vllm => &VLLM,
            Self::HuggingFace => &HUGGING_FACE,
            Self::LlamaCpp => &LLAMA_CPP,
            Self::TensorRtLlm => &TENSORRT_LLM,
            Self::Canonical => &CANONICAL,
            Self::Ollama => &OLLAMA,
            Self::SillyTavern => &SILLYTAVERN,
            Self::LmStudio => &LM_STUDIO,
            Self::OnnxRuntimeGenAi => &ONNXRUNTIME_GENAI,
        }
    }

    /// Returns the range of a field, if this dialect overrides the declared one.
    pub(crate) fn own_range(self, field: Field) -> Option<Range> {
        self.profile().ranges.iter().find(|entry| entry.0 == field).map(|entry| entry.1)
    }
}
