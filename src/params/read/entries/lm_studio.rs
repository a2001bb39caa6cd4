//! LM Studio's presets, which list `{ key, value }` pairs under names of their own.

use super::Entries;
use crate::error::Code;
use crate::json::Json;
use crate::params::fields::Field;
use crate::params::lists::without_blanks;
use crate::params::read::keys::{Key, Off, is_listed, member};
use crate::params::setting::flag;
use crate::reply::formats::THINKING;
use crate::spelling::{Word, same_key};
use crate::vocabulary::Vocabulary;

/// The keys to ignore in LM Studio's two forms of preset: anywhere in the form with
/// `inference_params`, and at the top level of the form with `operation`.
pub(crate) const ENVELOPE: &str = "name identifier changed importedTimeStamp n_threads \
    input_prefix input_suffix pre_prompt pre_prompt_prefix pre_prompt_suffix lora_adapter \
    lora_base memory_f16 multiline_input";

/// LM Studio's settings: the last part of the key, the field, and the value that the field has
/// while its box is unchecked.
const SETTINGS: [(&str, Field, Option<i8>); 18] = [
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
    ("enableThinking", Field::Think, None),
    ("seed", Field::Seed, None),
    ("logProbs", Field::Logprobs, None),
    ("mirostatSampling", Field::Mirostat, None),
];

/// The keys that concern the prompt, the tools or the runtime, and are ignored.
const NOT_SAMPLING: &str = "contextOverflowPolicy systemPrompt contextPrefill tools toolNaming \
    toolCallStopStrings cpuThreads";

const PARSING: &str = "llm.prediction.reasoning.parsing";

/// Translates one `{ key, value }` pair of a preset into entries.
pub(crate) fn add(field: &Json, entries: &mut Entries<'_>) {
    let Some(key) = member(field, "key").and_then(Json::as_str) else {
        let rest = format!("must each have a key and a value, got {}", field.quoted());
        return entries.refuse(Code::InvalidType, "fields", &rest);
    };
    let Some(written) = member(field, "value") else { return };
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
        Some((_, Field::Mirostat, _)) if matches!(value, Json::Object(_)) => add_parts(&[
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
        None if same_key(name, "structured") && !is_unchecked && !same_key(kind, "none") => {
            let rest = format!("must have the type none, json or gbnf, got {}", value.quoted());
            entries.refuse(Code::OutOfRange, key, &rest);
        }
        None if same_key(name, "parsing") => {
            entries.add_as(PARSING.into(), Key::Envelope, value.clone())
        }
        None if is_unchecked || same_key(name, "structured") || is_listed(NOT_SAMPLING, name) => {}
        None if is_in("load") || is_in("vision") || is_in("speculativeDecoding") => {}
        None if same_key(name, "tailFreeSampling") => {
            entries.add_as(key.into(), Key::Missing(Off::At(1)), value.clone())
        }
        None => {
            let words = SETTINGS.map(|setting| Word::new(setting.0));
            let meant =
                Word::new(name).nearest(SETTINGS.iter().map(|setting| setting.0).zip(&words));
            entries.add_as(key.into(), meant.map_or(Key::Unknown, Key::NearMiss), value.clone());
        }
    }
}

/// Adds stop strings to any that were found before, since both the template's and the user's apply.
fn add_stops(key: &str, stops: &Json, entries: &mut Entries<'_>) {
    let stops = without_blanks(stops);
    match entries.list.iter_mut().find(|entry| entry.sets(Field::Stop)) {
        Some(entry) => {
            *entry.value.to_mut() = Json::List([entry.value.items(), stops.items()].concat())
        }
        None => entries.add(key.into(), Field::Stop, stops),
    }
}

/// Turns a preset's thinking markers, which are text, into token ids. Markers that a sampler does
/// not already know must be one token each.
pub(crate) fn read_markers(entries: &mut Entries<'_>, vocabulary: Option<&Vocabulary>) {
    let Some((key, parsing)) = entries.remove(PARSING) else { return };
    if member(&parsing, "enabled").and_then(flag) == Some(false) {
        return entries.add(key, Field::ThinkingMarkers, Json::Bool(false));
    }
    let texts = ["startString", "endString"]
        .map(|name| member(&parsing, name).and_then(Json::as_str).unwrap_or_default());
    if THINKING.iter().any(|known| [known.start, known.end] == texts) {
        return;
    }
    let Some(vocabulary) = vocabulary else {
        let rest = format!("needs a vocabulary to find its markers, got {}", parsing.quoted());
        return entries.refuse(Code::MissingRequirement, &key, &rest);
    };
    let [&[start, ..], &[end, ..]] = texts.map(|text| vocabulary.ids_of(text)) else {
        let rest = format!("must have markers that are one token each, got {}", parsing.quoted());
        return entries.refuse(Code::Unsupported, &key, &rest);
    };
    entries.add(key.clone(), Field::ThinkingStartIds, Json::Integer(start.into()));
    entries.add(key, Field::ThinkingEndIds, Json::Integer(end.into()));
}
