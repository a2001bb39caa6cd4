//! LM Studio's presets, which list `{ key, value }` pairs under names of their own.

use super::Entries;
use crate::json::Json;
use crate::params::fields::Field;
use crate::params::keys::{Key, Off, is_listed, member};
use crate::params::setting::flag;
use crate::params::spelling::same_key;

/// Of the older form, and of the newer one's top level.
pub(in crate::params) const ENVELOPE: &str = "name identifier changed importedTimeStamp n_threads \
    input_prefix input_suffix pre_prompt pre_prompt_prefix pre_prompt_suffix lora_adapter \
    lora_base memory_f16 multiline_input";

/// Each by the last part of its key, with its value while its box is unchecked.
const SETTINGS: [(&str, Field, Option<i8>); 17] = [
    ("temperature", Field::Temperature, None),
    ("topKSampling", Field::TopK, Some(-1)),
    ("topPSampling", Field::TopP, Some(1)),
    ("minPSampling", Field::MinP, Some(0)),
    ("locallyTypicalSampling", Field::TypicalP, Some(1)),
    ("xtcProbability", Field::XtcProbability, Some(0)),
    ("xtcThreshold", Field::XtcThreshold, None),
    ("repeatPenalty", Field::RepetitionPenalty, Some(1)),
    ("presencePenalty", Field::PresencePenalty, Some(0)),
    ("frequencyPenalty", Field::FrequencyPenalty, Some(0)),
    ("logitBias", Field::LogitBias, None),
    ("maxPredictedTokens", Field::MaxNewTokens, Some(-1)),
    ("stopStrings", Field::Stop, None),
    ("budgetTokens", Field::ThinkingBudget, None),
    ("seed", Field::Seed, None),
    ("logProbs", Field::Logprobs, None),
    ("mirostatSampling", Field::Mirostat, None),
];

/// About the prompt, the tools or the runtime.
const NOT_SAMPLING: &str = "contextOverflowPolicy systemPrompt contextPrefill tools toolNaming \
    toolCallStopStrings cpuThreads enableThinking parsing";

pub(super) fn add(field: &Json, entries: &mut Entries<'_>) {
    let (Some(key), Some(written)) =
        (member(field, "key").and_then(Json::as_str), member(field, "value"))
    else {
        return;
    };
    let name = key.rsplit('.').next().unwrap_or(key);
    let is_in = |group| key.split('.').any(|part| same_key(part, group));
    let is_unchecked = member(written, "checked").and_then(flag) == Some(false);
    let value = member(written, "checked").and(member(written, "value")).unwrap_or(written);
    let mut add_parts = |parts: &[(&str, Field)]| {
        for &(part, field) in parts {
            if let Some(value) = member(value, part) {
                entries.add(format!("{key}.{part}"), field, value.clone());
            }
        }
    };
    let kind = member(value, "type").and_then(Json::as_str).unwrap_or_default();
    match SETTINGS.iter().find(|setting| same_key(setting.0, name)) {
        Some(&(_, field, off)) if is_unchecked => {
            entries.add(key.into(), field, off.map_or(Json::Null, |off| Json::Integer(off.into())));
        }
        Some((_, Field::Mirostat, _)) => add_parts(&[
            ("version", Field::Mirostat),
            ("learningRate", Field::MirostatEta),
            ("targetEntropy", Field::MirostatTau),
        ]),
        Some((_, Field::Stop, _)) => add_stops(key, value, entries),
        Some(&(_, field, _)) => entries.add(key.into(), field, value.clone()),
        None if same_key(name, "promptTemplate") => {
            add_stops(key, member(value, "stopStrings").unwrap_or(&Json::Null), entries);
        }
        None if same_key(name, "structured") && same_key(kind, "gbnf") => {
            add_parts(&[("gbnfGrammar", Field::Ebnf)])
        }
        None if same_key(name, "structured") && same_key(kind, "json") => {
            let schema = member(value, "jsonSchema").cloned().unwrap_or(Json::Bool(true));
            entries.add(key.into(), Field::JsonSchema, schema);
        }
        None if is_unchecked || same_key(name, "structured") || is_listed(NOT_SAMPLING, name) => {}
        None if is_in("load") || is_in("vision") || is_in("speculativeDecoding") => {}
        None if same_key(name, "tailFreeSampling") => {
            entries.add_as(key.into(), Key::Missing(Off::At(1)), value.clone())
        }
        None => entries.add_as(key.into(), Key::Unknown(None), value.clone()),
    }
}

/// The template's stops and the user's both hold.
fn add_stops(key: &str, stops: &Json, entries: &mut Entries<'_>) {
    match entries.list.iter_mut().find(|entry| entry.is_lenient && entry.sets(Field::Stop)) {
        Some(entry) => {
            *entry.value.to_mut() = Json::List([entry.value.items(), stops.items()].concat())
        }
        None => entries.add(key.into(), Field::Stop, stops.clone()),
    }
}
