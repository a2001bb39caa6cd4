//! Classifies the keys of a request, and recognises misspelled ones.

use std::sync::LazyLock;

use crate::json::Json;
use crate::params::fields::Field;
use crate::params::setting::{amount, flag};
use crate::spelling::{Word, same_key};

/// What a key of a request means.
#[derive(Clone, Copy)]
pub(crate) enum Key {
    Setting(Field),
    Dialect,
    /// The key holds an object of more settings.
    Wrapper,
    /// The key is ignored silently: it is not about sampling, or only tunes an unsupported sampler.
    Envelope,
    /// The key holds part of the prompt. The text says what to do if logitwise builds the prompt.
    Prompt(&'static str),
    /// The key is another engine's setting that logitwise lacks. It is an error unless it is off.
    Missing(Off),
    /// The key is almost certainly a misspelling of this name.
    NearMiss(&'static str),
    Unknown,
}

/// The value that turns an unsupported setting off. An empty value always does so too.
#[derive(Clone, Copy)]
pub(crate) enum Off {
    False,
    At(i8),
    /// This number turns the setting off, and so does any negative one.
    AtMost(i8),
}

pub(crate) const PROMPT: [(&str, &str); 4] = [
    ("system instructions", "put its text in a message with the role \"system\""),
    ("documents", "put them in a message, or in the option chatTemplate"),
    ("template chat_template", "give a chat_template in the option chatTemplate"),
    ("suffix raw context images image_data audio negative_prompt lora lora_path", "remove it"),
];

pub(crate) const WRAPPERS: &str = "options sampling_params parameters generation_config \
    sampling_config inference_params extra_body structured_outputs guided_decoding";

pub(crate) const ENVELOPE: &str = "$schema model messages prompt input inputs input_ids text \
    stream stream_options user metadata store modalities reasoning verbosity \
    service_tier safety_identifier moderation prompt_cache_key prompt_cache_options \
    prompt_cache_retention web_search_options bos_token_id pad_token_id pad_id \
    decoder_start_token_id transformers_version _from_model_config _commit_hash use_cache \
    cache_implementation cache_config max_cache_len output_attentions output_hidden_states \
    output_scores output_logits return_dict_in_generate compile_config disable_compile low_memory \
    prefill_chunk_size num_assistant_tokens num_assistant_tokens_schedule \
    assistant_confidence_threshold details keep_alive numa num_ctx num_keep num_batch num_gpu \
    num_thread main_gpu low_vram vocab_only use_mmap use_mlock f16_kv logits_all n_keep n_discard \
    n_ctx id_slot slot_id cache_prompt n_cache_reuse return_tokens return_progress \
    timings_per_token response_fields backend_sampling chat_format reasoning_format \
    reasoning_in_content thinking_forced_open grammar_triggers add_special_tokens request_id rid \
    priority cache_salt output_kind guided_decoding_backend mm_processor_kwargs logprob_start_len \
    return_text_in_logprobs return_token_ids smoothing_curve top_p_min top_p_reset_ids truncate \
    shift draft_num_predict";

/// Other engines' settings that logitwise lacks, each with the value that turns it off.
pub(crate) const MISSING: &[(&str, Off)] = &[
    ("tfs_z", Off::At(1)),
    ("tfs", Off::At(1)),
    ("top_a", Off::At(0)),
    ("top_h", Off::False),
    ("smoothing_factor", Off::At(0)),
    ("penalty_alpha", Off::At(0)),
    ("guidance_scale", Off::At(1)),
    ("cfg_scale", Off::At(1)),
    ("use_beam_search", Off::At(0)),
    ("num_beam_groups", Off::At(1)),
    ("diversity_penalty", Off::At(0)),
    ("beam_search_diversity_rate", Off::At(0)),
    ("encoder_repetition_penalty", Off::At(1)),
    ("encoder_no_repeat_ngram_size", Off::At(0)),
    ("exponential_decay_length_penalty", Off::False),
    ("top_p_decay", Off::At(1)),
    ("prompt_ignore_length", Off::At(0)),
    ("best_of", Off::At(1)),
    ("n_indent", Off::At(0)),
    ("t_max_predict_ms", Off::AtMost(0)),
    ("max_time", Off::False),
    ("force_words_ids", Off::False),
    ("constraints", Off::False),
    ("dola_layers", Off::False),
    ("watermark", Off::At(0)),
    ("watermarking", Off::At(0)),
    ("watermarking_config", Off::False),
    ("stop_regex", Off::False),
    ("prompt_logprobs", Off::False),
    ("logprob_token_ids", Off::False),
    ("grammar_lazy", Off::At(0)),
    ("whitespace_pattern", Off::False),
    ("disable_additional_properties", Off::At(0)),
    ("custom_logit_processor", Off::False),
    ("logits_processors", Off::False),
    ("penalize_nl", Off::At(1)),
    ("penalize_newline", Off::At(1)),
    ("preserved_tokens", Off::False),
    ("echo", Off::At(0)),
    ("return_full_text", Off::At(0)),
    ("detokenize", Off::At(1)),
    ("include_reasoning", Off::At(1)),
    ("truncate_prompt_tokens", Off::False),
];

impl Off {
    pub fn is(self, value: &Json) -> bool {
        let number = amount(value);
        let amount = number.or(flag(value).map(f64::from));
        match self {
            _ if value.is_blank() => true,
            Self::False => flag(value) == Some(false) && number.is_none(),
            Self::At(off) => amount == Some(off.into()),
            Self::AtMost(off) => {
                amount.is_some_and(|amount| amount < 0.0 || amount == f64::from(off))
            }
        }
    }

    pub fn remedy(self) -> String {
        match self {
            Self::False => "remove it".to_owned(),
            Self::At(off) | Self::AtMost(off) => format!("remove it or set it to {off}"),
        }
    }
}

/// Finds the member of an object whose key is `name` in any spelling. A null member does not count.
pub(crate) fn member<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    let is_it = |(key, value): &&(String, Json)| same_key(key, name) && *value != Json::Null;
    object.members().iter().find(is_it).map(|entry| &entry.1)
}

/// The options of a session. Among its settings they would do nothing, so they are refused there.
pub(crate) const SESSION_OPTIONS: [&str; 15] = [
    "schema",
    "describeSchema",
    "signal",
    "limits",
    "grammars",
    "constraint",
    "processors",
    "onWarning",
    "chatTemplate",
    "runAhead",
    "continue",
    "draft",
    "fastForward",
    "overflow",
    "onProgress",
];

/// Whether `key` is one of the space-separated `names`, ignoring letter case and word separators.
pub(crate) fn is_listed(names: &str, key: &str) -> bool {
    names.split(' ').any(|name| same_key(name, key))
}

struct Known {
    name: &'static str,
    word: Word,
    kind: Key,
    /// Whether a key that only looks like this one is taken for a misspelling of it.
    has_near_misses: bool,
}

/// Every known key, in the order of declaration, which breaks ties between equally near names.
static KNOWN: LazyLock<Vec<Known>> = LazyLock::new(|| {
    let mut known = Vec::new();
    let mut add = |name, kind, has_near_misses| {
        known.push(Known { name, word: Word::new(name), kind, has_near_misses });
    };
    for &field in Field::ALL {
        add(field.name(), Key::Setting(field), true);
        for alias in field.declaration().aliases {
            // The short words among the aliases lie too near ordinary keys: `team`, `formats`.
            add(alias, Key::Setting(field), alias.len() > 6);
        }
    }
    add("dialect", Key::Dialect, true);
    add("schema", Key::NearMiss(Field::JsonSchema.name()), false);
    WRAPPERS.split(' ').for_each(|name| add(name, Key::Wrapper, true));
    ENVELOPE.split(' ').for_each(|name| add(name, Key::Envelope, false));
    for (names, remedy) in PROMPT {
        names.split(' ').for_each(|name| add(name, Key::Prompt(remedy), false));
    }
    MISSING.iter().for_each(|&(name, off)| add(name, Key::Missing(off), false));
    known
});

/// The known keys, sorted by their folded spelling for a binary search.
static BY_SPELLING: LazyLock<Vec<&Known>> = LazyLock::new(|| {
    let mut sorted: Vec<&Known> = KNOWN.iter().collect();
    sorted.sort_by(|a, b| a.word.folded.cmp(&b.word.folded));
    sorted
});

pub(crate) fn classify(key: &str) -> Key {
    const MAX_KEY_BYTES: usize = 64;
    if key.len() > MAX_KEY_BYTES {
        return Key::Unknown;
    }
    let word = Word::new(key);
    if let Ok(index) = BY_SPELLING.binary_search_by(|known| known.word.folded.cmp(&word.folded)) {
        return BY_SPELLING[index].kind;
    }
    let names = KNOWN.iter().filter(|known| known.has_near_misses);
    word.nearest(names.map(|known| (known.name, &known.word))).map_or(Key::Unknown, Key::NearMiss)
}

/// Whether the value of this key is read, so that it must be representable as JSON.
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) fn is_read(key: &str) -> bool {
    matches!(classify(key), Key::Setting(_) | Key::Dialect | Key::Wrapper | Key::Missing(_))
}

#[cfg(test)]
#[test]
fn no_key_has_two_meanings() {
    let twice = BY_SPELLING.windows(2).find(|pair| pair[0].word.folded == pair[1].word.folded);
    assert_eq!(twice.map(|pair| pair[0].name), None);
}
