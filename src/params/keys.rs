//! What a key of a request is: a setting, a wrapper, part of the envelope, or a stranger.

use std::sync::LazyLock;

use super::fields::Field;
use super::setting::{amount, flag};
use super::spelling::{Word, same_key};
use crate::json::Json;
use crate::sort::sort_by;

#[derive(Clone, Copy)]
pub(super) enum Key {
    Setting(Field),
    /// A setting that needs a `tool_format`, where there is none.
    Dormant(Field),
    Dialect,
    /// An object that holds more settings.
    Wrapper,
    /// Not about sampling, or the companion of a missing sampler.
    Envelope,
    /// Part of the envelope, but for the values with which it would change the output.
    Unheeded(&'static Unheeded),
    /// Another engine's setting that is missing here.
    Missing(Off),
    /// Surely a misspelling of this name.
    NearMiss(&'static str),
    /// Perhaps with a name that it looks like.
    Unknown(Option<&'static str>),
}

/// What turns a missing sampler off, beside an empty value.
#[derive(Clone, Copy)]
pub(super) enum Off {
    False,
    At(i8),
    /// Any negative number does too.
    AtMost(i8),
}

pub(super) struct Unheeded {
    pub key: &'static str,
    pub matters: fn(&Json) -> bool,
    pub remedy: &'static str,
}

pub(super) fn demands_a_call(choice: &Json) -> bool {
    let kind = member(choice, "type").unwrap_or(choice).as_str();
    !kind.is_some_and(|kind| same_key(kind, "auto") || same_key(kind, "none"))
}

pub(super) const UNHEEDED: &[Unheeded] = &[
    Unheeded { key: "function_call", matters: demands_a_call, remedy: "no call is enforced" },
    Unheeded {
        key: "preserved_tokens",
        matters: |_| true,
        remedy: "skip_special_tokens: false keeps every special token",
    },
    Unheeded {
        key: "echo",
        matters: |on| flag(on) == Some(true),
        remedy: "the text leaves the prompt out",
    },
    Unheeded {
        key: "return_full_text",
        matters: |on| flag(on) == Some(true),
        remedy: "the text leaves the prompt out",
    },
    Unheeded {
        key: "detokenize",
        matters: |on| flag(on) == Some(false),
        remedy: "there is text whenever there is a vocabulary",
    },
    Unheeded {
        key: "include_reasoning",
        matters: |on| flag(on) == Some(false),
        remedy: "the text keeps the thinking block",
    },
    Unheeded {
        key: "truncate_prompt_tokens",
        matters: |_| true,
        remedy: "cut the prompt before the sampler gets it",
    },
];

pub(super) const WRAPPERS: &str = "options sampling_params parameters generation_config \
    sampling_config extra_body structured_outputs guided_decoding";

pub(super) const ENVELOPE: &str = "$schema model messages prompt input inputs input_ids text \
    stream stream_options user metadata store functions modalities audio prediction reasoning \
    reasoning_effort verbosity service_tier safety_identifier moderation prompt_cache_key \
    prompt_cache_options prompt_cache_retention web_search_options suffix instructions \
    bos_token_id pad_token_id pad_id decoder_start_token_id transformers_version \
    _from_model_config _commit_hash use_cache cache_implementation cache_config max_cache_len \
    output_attentions output_hidden_states output_scores output_logits return_dict_in_generate \
    compile_config disable_compile low_memory prefill_chunk_size num_assistant_tokens \
    num_assistant_tokens_schedule assistant_confidence_threshold details system template context \
    raw images think keep_alive numa num_ctx num_keep num_batch num_gpu num_thread main_gpu \
    low_vram vocab_only use_mmap use_mlock f16_kv logits_all n_keep n_discard n_ctx id_slot \
    slot_id cache_prompt n_cache_reuse return_tokens return_progress timings_per_token \
    response_fields lora image_data backend_sampling chat_format chat_template \
    chat_template_kwargs reasoning_format reasoning_in_content thinking_forced_open \
    grammar_triggers add_generation_prompt add_special_tokens continue_final_message request_id \
    rid priority cache_salt documents output_kind guided_decoding_backend mm_processor_kwargs \
    lora_path logprob_start_len return_text_in_logprobs return_token_ids smoothing_curve \
    top_p_min top_p_reset_ids negative_prompt truncate shift draft_num_predict";

pub(super) const MISSING: &[(&str, Off)] = &[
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

/// The member of an object that is `name` in any spelling, unless it is null.
pub(super) fn member<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    let is_it = |(key, value): &&(String, Json)| same_key(key, name) && *value != Json::Null;
    object.members().iter().find(is_it).map(|entry| &entry.1)
}

pub(super) fn is_listed(names: &str, key: &str) -> bool {
    names.split(' ').any(|name| same_key(name, key))
}

/// How a key that only looks like a known one is answered.
#[derive(Clone, Copy, PartialEq)]
enum Slip {
    Error,
    /// The name is newer than the requests that may have such keys.
    Warning,
    Unnoticed,
}

struct Known {
    name: &'static str,
    word: Word,
    kind: Key,
    slip: Slip,
    is_later: bool,
}

/// In the order of the table, which decides between equally near names.
static KNOWN: LazyLock<Vec<Known>> = LazyLock::new(|| {
    let mut known = Vec::new();
    let mut add = |name, kind, slip, is_later| {
        known.push(Known { name, word: Word::new(name), kind, slip, is_later });
    };
    for &field in Field::ALL {
        let (kind, declaration) = (Key::Setting(field), field.declaration());
        let slip = if Field::NEWER.contains(&field) { Slip::Warning } else { Slip::Error };
        add(field.name(), kind, slip, false);
        for alias in declaration.aliases {
            // The short words among the aliases lie too near ordinary keys: `team`, `formats`.
            add(alias, kind, if alias.len() > 6 { slip } else { Slip::Unnoticed }, false);
        }
        declaration.later_aliases.iter().for_each(|alias| add(alias, kind, Slip::Warning, true));
    }
    add("dialect", Key::Dialect, Slip::Error, false);
    WRAPPERS.split(' ').for_each(|name| add(name, Key::Wrapper, Slip::Error, false));
    let others = ENVELOPE.split(' ').map(|name| (name, Key::Envelope));
    let others = others.chain(UNHEEDED.iter().map(|entry| (entry.key, Key::Unheeded(entry))));
    let others = others.chain(MISSING.iter().map(|&(name, off)| (name, Key::Missing(off))));
    others.for_each(|(name, kind)| add(name, kind, Slip::Unnoticed, false));
    known
});

static BY_SPELLING: LazyLock<Vec<&Known>> = LazyLock::new(|| {
    let mut sorted: Vec<&Known> = KNOWN.iter().collect();
    sort_by(&mut sorted, |a, b| a.word.folded.cmp(&b.word.folded));
    sorted
});

/// The kind of a key, and whether it is one of the later aliases.
pub(super) fn classify(key: &str) -> (Key, bool) {
    const LONGEST_KEY: usize = 64;
    if key.len() > LONGEST_KEY {
        return (Key::Unknown(None), false);
    }
    let word = Word::new(key);
    if let Ok(index) = BY_SPELLING.binary_search_by(|known| known.word.folded.cmp(&word.folded)) {
        return (BY_SPELLING[index].kind, BY_SPELLING[index].is_later);
    }
    let names = KNOWN.iter().filter(|known| known.slip != Slip::Unnoticed);
    let near = names.filter_map(|known| Some((word.slips_from(&known.word)?, known)));
    let kind = match near.min_by_key(|&(slips, known)| (known.slip != Slip::Error, slips)) {
        Some((_, known)) if known.slip == Slip::Error => Key::NearMiss(known.name),
        nearest => Key::Unknown(nearest.map(|(_, known)| known.name)),
    };
    (kind, false)
}

/// Whether a value that is not JSON is a fault under this key.
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) fn is_read(key: &str) -> bool {
    match classify(key) {
        (Key::Setting(field), false) => !super::tools::NEED_A_FORMAT.contains(&field),
        (kind, _) => matches!(kind, Key::Dialect | Key::Wrapper | Key::Missing(_)),
    }
}

#[cfg(test)]
#[test]
fn no_key_has_two_meanings() {
    let twice = BY_SPELLING.windows(2).find(|pair| pair[0].word.folded == pair[1].word.folded);
    assert_eq!(twice.map(|pair| pair[0].name), None);
}
