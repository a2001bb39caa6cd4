//! What a key of a request is: a setting, a wrapper, part of the envelope, or a stranger.

use super::fields::Field;
use super::setting::number;
use crate::json::Json;

pub(super) enum Key {
    Setting(Field),
    Dialect,
    /// An object that holds more settings.
    Wrapper,
    /// Not about sampling, or the companion of a missing sampler.
    Envelope,
    /// Another engine's setting that is missing here, with the number that turns it off.
    Missing(Option<i8>),
    /// Probably a misspelling of this name.
    NearMiss(&'static str),
    Unknown,
}

pub(super) const WRAPPERS: &str = "options sampling_params parameters generation_config \
    sampling_config extra_body structured_outputs guided_decoding";

pub(super) const ENVELOPE: &str = "$schema model messages prompt input inputs input_ids text \
    stream stream_options user metadata store tools tool_choice functions function_call \
    parallel_tool_calls modalities audio prediction reasoning reasoning_effort verbosity \
    service_tier safety_identifier moderation prompt_cache_key prompt_cache_options \
    prompt_cache_retention web_search_options suffix echo instructions \
    bos_token_id pad_token_id pad_id decoder_start_token_id transformers_version \
    _from_model_config _commit_hash use_cache cache_implementation cache_config max_cache_len \
    output_attentions output_hidden_states output_scores output_logits return_dict_in_generate \
    renormalize_logits compile_config disable_compile low_memory prefill_chunk_size \
    num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold \
    return_full_text details \
    system template context raw images think keep_alive numa num_ctx num_keep num_batch num_gpu \
    num_thread main_gpu low_vram vocab_only use_mmap use_mlock f16_kv logits_all \
    n_keep n_discard n_ctx id_slot slot_id cache_prompt n_cache_reuse return_tokens \
    return_progress timings_per_token response_fields lora image_data backend_sampling \
    chat_format chat_template chat_template_kwargs reasoning_format reasoning_in_content \
    thinking_forced_open preserved_tokens grammar_triggers \
    add_generation_prompt add_special_tokens continue_final_message request_id rid priority \
    cache_salt documents include_reasoning detokenize output_kind guided_decoding_backend \
    truncate_prompt_tokens mm_processor_kwargs lora_path logprob_start_len \
    return_text_in_logprobs return_token_ids \
    smoothing_curve adaptive_decay top_p_min top_p_reset_ids negative_prompt";

/// Each with the number that turns it off, if it is a number. Any other value but `false` and an
/// empty one is on.
pub(super) const MISSING: &[(&str, Option<i8>)] = &[
    ("tfs_z", Some(1)),
    ("tfs", Some(1)),
    ("top_a", Some(0)),
    ("top_h", None),
    ("smoothing_factor", Some(0)),
    ("adaptive_target", Some(-1)),
    ("penalty_alpha", Some(0)),
    ("guidance_scale", Some(1)),
    ("cfg_scale", Some(1)),
    ("use_beam_search", Some(0)),
    ("num_beam_groups", Some(1)),
    ("diversity_penalty", Some(0)),
    ("beam_search_diversity_rate", Some(0)),
    ("encoder_repetition_penalty", Some(1)),
    ("encoder_no_repeat_ngram_size", Some(0)),
    ("exponential_decay_length_penalty", None),
    ("top_p_decay", Some(1)),
    ("prompt_ignore_length", Some(0)),
    ("best_of", Some(1)),
    ("n_indent", Some(0)),
    ("t_max_predict_ms", Some(0)),
    ("max_time", None),
    ("token_healing", Some(0)),
    ("force_words_ids", None),
    ("constraints", None),
    ("dola_layers", None),
    ("watermark", Some(0)),
    ("watermarking", Some(0)),
    ("watermarking_config", None),
    ("bad_words", None),
    ("stop_regex", None),
    ("prompt_logprobs", None),
    ("logprob_token_ids", None),
    ("repetition_detection", None),
    ("grammar_lazy", Some(0)),
    ("whitespace_pattern", None),
    ("disable_any_whitespace", Some(0)),
    ("disable_additional_properties", Some(0)),
    ("custom_logit_processor", None),
    ("logits_processors", None),
    ("penalize_nl", Some(1)),
    ("penalize_newline", Some(1)),
];

/// Whether `value` turns a missing sampler off.
pub(super) fn is_off(value: &Json, off: Option<i8>) -> bool {
    let amount = match value {
        Json::Bool(flag) => Some(f64::from(u8::from(*flag))),
        _ => number(value, &String::new).ok(),
    };
    match off {
        _ if value.is_blank() => true,
        Some(off) => amount == Some(off.into()),
        None => *value == Json::Bool(false),
    }
}

fn folded(key: &str) -> impl Iterator<Item = u8> {
    let letters = key.trim().bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b' ' | b'.'));
    letters.map(|byte| byte.to_ascii_lowercase())
}

/// Whether two keys differ only in letter case and word separators.
pub(super) fn same_key(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

fn spellings() -> impl Iterator<Item = (&'static str, Field)> {
    Field::ALL.iter().flat_map(|&field| {
        let aliases = field.declaration().aliases.iter().copied();
        [field.name()].into_iter().chain(aliases).map(move |name| (name, field))
    })
}

pub(super) fn classify(key: &str) -> Key {
    const LONGEST_KEY: usize = 64;
    if key.len() > LONGEST_KEY {
        return Key::Unknown;
    }
    let listed = |names: &str| names.split(' ').any(|name| same_key(name, key));
    if let Some((_, field)) = spellings().find(|(name, _)| same_key(name, key)) {
        Key::Setting(field)
    } else if same_key(key, "dialect") {
        Key::Dialect
    } else if listed(WRAPPERS) {
        Key::Wrapper
    } else if listed(ENVELOPE) {
        Key::Envelope
    } else if let Some(&(_, off)) = MISSING.iter().find(|(name, _)| same_key(name, key)) {
        Key::Missing(off)
    } else {
        nearest(key).map_or(Key::Unknown, Key::NearMiss)
    }
}

/// Whether anything reads the value of this key.
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) fn is_read(key: &str) -> bool {
    !matches!(classify(key), Key::Envelope | Key::NearMiss(_) | Key::Unknown)
}

fn nearest(key: &str) -> Option<&'static str> {
    let fold = |key: &str| folded(key).map(char::from).collect::<String>();
    let key = fold(key);
    let slips = match key.len() {
        0..4 => return None,
        4..9 => 1,
        _ => 2,
    };
    // The short words among the aliases lie too near ordinary keys: `team`, `formats`.
    let names = spellings().filter(|(name, field)| *name == field.name() || name.len() > 6);
    let names = names.filter(|(_, field)| !Field::NEWER.contains(field));
    let names = names.map(|entry| entry.0).chain(["dialect"]).chain(WRAPPERS.split(' '));
    names
        .map(|name| (strsim::osa_distance(&fold(name), &key), name))
        .filter(|&(distance, _)| distance <= slips)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}
