//! SillyTavern's presets for text completion and for KoboldAI.
//!
//! One preset serves many backends, and holds a sampler order for each. This module follows
//! text-generation-webui's order, or KoboldCpp's if the preset has no other.

use super::Entries;
use crate::error::Code;
use crate::json::{self, Json};
use crate::params::choices::Named;
use crate::params::fields::Field;
use crate::params::filters::Filter;
use crate::params::lists::without_blanks;
use crate::params::read::keys::{Key, Off, is_listed, member};
use crate::params::setting::{amount, flag};
use crate::vocabulary::Vocabulary;

pub(crate) const ENVELOPE: &str = "add_bos_token rep_pen_size speculative_ngram \
    max_tokens_second streaming extensions custom_model generic_model bypass_status_check \
    openrouter_allow_fallbacks legacy_api truncation_length type preset name";

const MISSING: [(&str, i8); 3] = [("encoder_rep_pen", 1), ("skew", 0), ("rep_pen_decay", 0)];

/// The filters in their default order, each with its names and its number in KoboldCpp.
const FILTERS: [(Filter, &str); 9] = [
    (Filter::Temperature, "temperature 5"),
    (Filter::TopNSigma, "top_n_sigma"),
    (Filter::TopK, "top_k top_p_top_k 0"),
    (Filter::TopP, "top_p top_p_top_k 2"),
    (Filter::TypicalP, "typical_p typ_p 4"),
    (Filter::EpsilonCutoff, "epsilon_cutoff"),
    (Filter::EtaCutoff, "eta_cutoff"),
    (Filter::MinP, "min_p 2"),
    (Filter::Xtc, "xtc"),
];
/// Each penalty with its value when it is off, and its names and its number in a list.
const PENALTIES: [(Field, f64, &str); 4] = [
    (Field::RepetitionPenalty, 1.0, "repetition_penalty penalties 6"),
    (Field::PresencePenalty, 0.0, "presence_penalty penalties 6"),
    (Field::FrequencyPenalty, 0.0, "frequency_penalty penalties"),
    (Field::DryMultiplier, 0.0, "dry"),
];

pub(crate) fn translate(entries: &mut Entries<'_>, vocabulary: Option<&Vocabulary>) {
    order(entries);
    dynamic_temperature(entries);
    biases(entries, vocabulary);
    bans(entries);
    let allows_empty = take_flag(entries, "json_schema_allow_empty") == Some(true);
    entries
        .list
        .retain(|entry| allows_empty || !(entry.sets(Field::JsonSchema) && entry.value.is_blank()));
    let has_beams = entries.is_on(Field::NumBeams, 1.0);
    // Every preset has `do_sample` on, even a preset for beam search, where it would conflict.
    entries.list.retain(|entry| {
        !(entry.sets(Field::DoSample) && flag(&entry.value) == Some(true) && has_beams)
    });
    // In a preset that has `genamt`, `max_length` is the size of the context.
    if entries.value_of(Field::MaxNewTokens).is_some() {
        entries.remove("max_length");
    }
    if let Some((key, value)) = entries.remove("use_default_badwordsids") {
        entries.add(key, Field::BanEosToken, value);
    }
    for (name, off) in MISSING {
        if let Some((key, value)) = entries.remove(name) {
            entries.add_as(key, Key::Missing(Off::At(off)), value);
        }
    }
    // A slope of 0 or 1 is flat, depending on the backend. Any other slope is unsupported, but
    // matters only while the repetition penalty is on.
    let slope = entries.remove("rep_pen_slope").filter(|(_, slope)| !Off::At(0).is(slope));
    if let Some((key, slope)) = slope.filter(|_| entries.is_on(Field::RepetitionPenalty, 1.0)) {
        entries.add_as(key, Key::Missing(Off::At(1)), slope);
    }
}

fn take_flag(entries: &mut Entries<'_>, name: &str) -> Option<bool> {
    let (key, value) = entries.remove(name)?;
    if flag(&value).is_none() {
        let rest = format!("must be true or false, got {}", value.quoted());
        entries.refuse(Code::InvalidType, &key, &rest);
    }
    flag(&value)
}

/// The filters that an entry of a sampler order stands for.
pub(crate) fn filters_named(name: &str) -> impl Iterator<Item = Filter> {
    FILTERS.into_iter().filter(move |(_, names)| is_listed(names, name)).map(|entry| entry.0)
}

/// Turns the preset's sampler order into `filter_order`. The filters that it omits stay on, each
/// after the filter that precedes it by default.
fn order(entries: &mut Entries<'_>) {
    let lists = ["sampler_priority", "sampler_order", "samplers", "samplers_priorities"];
    let lists = lists.map(|name| entries.remove(name).filter(|(_, list)| !list.is_blank()));
    let is_temperature_last = take_flag(entries, "temperature_last") == Some(true);
    let first = lists.into_iter().flatten().next();
    let Some((key, list)) =
        first.or(is_temperature_last.then(|| ("temperature_last".into(), Json::Null)))
    else {
        return;
    };
    let names: Vec<String> = match &list {
        Json::Text(text) => text.split([',', '\n']).map(str::to_owned).collect(),
        _ => list
            .items()
            .iter()
            .map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned))
            .collect(),
    };
    let mut filters: Vec<Filter> = Vec::new();
    for name in &names {
        for (penalty, off, names) in PENALTIES {
            // This penalty and the temperature both multiply, so their order makes no difference.
            let commutes = penalty == Field::RepetitionPenalty && filters == [Filter::Temperature];
            if is_listed(names, name)
                && entries.is_on(penalty, off)
                && !filters.is_empty()
                && !commutes
            {
                let rest = format!(
                    "puts {} after a filter, but penalties must come first",
                    penalty.name()
                );
                entries.refuse(Code::Unsupported, &key, &rest);
            }
        }
        for filter in filters_named(name) {
            if !filters.contains(&filter) {
                filters.push(filter);
            }
        }
    }
    let mut next_place = 0;
    for (filter, _) in FILTERS {
        let place = filters.iter().position(|&other| other == filter).unwrap_or_else(|| {
            filters.insert(next_place, filter);
            next_place
        });
        next_place = place + 1;
    }
    if is_temperature_last {
        filters.retain(|&filter| filter != Filter::Temperature);
        filters.push(Filter::Temperature);
    }
    let names = filters.into_iter().map(|filter| Json::text(filter.name())).collect();
    entries.add(key, Field::FilterOrder, Json::List(names));
}

/// Turns `min_temp` and `max_temp` into a temperature and the range on either side of it.
fn dynamic_temperature(entries: &mut Entries<'_>) {
    let mut end = |name, usual| entries.remove(name).map_or(Some(usual), |(_, end)| amount(&end));
    let (low, high) = (end("min_temp", 0.0), end("max_temp", 2.0));
    if take_flag(entries, "dynatemp") != Some(true) {
        return;
    }
    let (Some(low), Some(high)) = (low, high) else {
        return entries.refuse(
            Code::InvalidType,
            "dynatemp",
            "needs numbers as min_temp and max_temp",
        );
    };
    entries.list.retain(|entry| !entry.sets(Field::Temperature));
    entries.add("min_temp".into(), Field::Temperature, Json::number((low + high) / 2.0));
    entries.add("max_temp".into(), Field::DynatempRange, Json::number((high - low) / 2.0));
}

/// Parses a line such as `[1, 2]` as token ids.
pub(crate) fn listed_ids(text: &str) -> Option<Vec<Json>> {
    let Json::List(ids) = json::parse(text).ok()? else { return None };
    ids.iter().all(|id| matches!(id, Json::Integer(_))).then_some(ids)
}

/// Rewrites the preset's biases as pairs of id and bias. A preset names tokens by `[ids]`, by
/// `{exact text}`, or by a word, which is looked up with a space before it.
fn biases(entries: &mut Entries<'_>, vocabulary: Option<&Vocabulary>) {
    let is_own_form = |list: &Json| list.items().iter().any(|item| member(item, "text").is_some());
    if !entries.value_of(Field::LogitBias).is_some_and(is_own_form) {
        return;
    }
    let Some((key, list)) = entries.remove("logit_bias") else { return };
    let mut pairs: Vec<(Json, &Json)> = Vec::new();
    for item in list.items() {
        let text = member(item, "text").and_then(Json::as_str).unwrap_or_default().trim();
        let exact = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let ids = listed_ids(text).unwrap_or_else(|| {
            let text = exact.map_or_else(|| format!(" {text}"), str::to_owned);
            let ids = vocabulary.map_or(&[][..], |vocabulary| vocabulary.ids_of(&text));
            ids.iter().map(|&id| Json::Integer(id.into())).collect()
        });
        if ids.is_empty() && !text.is_empty() {
            let (code, what) = match vocabulary {
                None => (Code::MissingRequirement, "needs a vocabulary"),
                Some(_) => (Code::OutOfRange, "is no single token; give its ids, as in [1, 2]"),
            };
            entries.refuse(
                code,
                &key,
                &format!("has the text {}, which {what}", Json::text(text).quoted()),
            );
        }
        let bias = member(item, "value").unwrap_or(&Json::Null);
        pairs.extend(ids.into_iter().filter(|_| !text.is_empty()).map(|id| (id, bias)));
    }
    // If a token has several biases, the last one wins.
    let mut places: Vec<(String, usize)> =
        pairs.iter().map(|pair| pair.0.to_string()).zip(0..).collect();
    places.sort_unstable();
    let latest = places.chunk_by(|a, b| a.0 == b.0).map(|same| &pairs[same[same.len() - 1].1]);
    let pairs = latest.map(|(id, bias)| Json::List(vec![id.clone(), (*bias).clone()])).collect();
    entries.add(key, Field::LogitBias, Json::List(pairs));
}

/// Turns the preset's bans into `suppress_tokens` and `bad_words`. Each line holds `[ids]` or a
/// text in quotes.
fn bans(entries: &mut Entries<'_>) {
    let lists = ["banned_tokens", "global_banned_tokens"].map(|name| entries.remove(name));
    if take_flag(entries, "send_banned_tokens") == Some(false) {
        return;
    }
    let mut ids = Vec::new();
    let mut texts = Vec::new();
    let mut blamed = None;
    for (key, lines) in lists.iter().flatten() {
        if lines.as_str().is_none() && !lines.is_blank() {
            entries.refuse(
                Code::InvalidType,
                key,
                &format!("must be text, got {}", lines.quoted()),
            );
        }
        for line in lines
            .as_str()
            .unwrap_or_default()
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
        {
            let quoted = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            match (listed_ids(line), quoted) {
                (Some(listed), _) => ids.extend(listed),
                (_, Some(text)) => texts.push(Json::text(text)),
                _ => entries.refuse(
                    Code::Unsupported,
                    key,
                    &format!(
                        "must have [ids] or a text in quotes on each line, got {}",
                        Json::text(line).quoted()
                    ),
                ),
            }
            blamed.get_or_insert(key);
        }
    }
    if let Some(key) = blamed {
        entries.add(key.clone(), Field::SuppressTokens, Json::List(ids));
        // `banned_strings` may ban other texts, and all of them hold.
        for entry in entries.list.extract_if(.., |entry| entry.sets(Field::BannedStrings)) {
            texts.extend_from_slice(without_blanks(&entry.value).items());
        }
        entries.add(key.clone(), Field::BannedStrings, Json::List(texts));
    }
}
