//! Settings that list tokens, sequences, biases or texts.
//!
//! A list whose order has no meaning is kept sorted, so that equivalent inputs are equal.

use super::setting::{Criteria, Fault, Read, Setting, number, token_id};
use crate::error::Code;
use crate::json::{Json, parse_float};
use crate::limits;
use crate::spelling::same_key;

fn write_ids(ids: &[u32]) -> Json {
    Json::List(ids.iter().map(|&id| Json::Integer(id.into())).collect())
}

fn write_texts(texts: &[String]) -> Json {
    Json::List(texts.iter().map(|text| Json::text(text)).collect())
}

fn read_ids(json: &Json, criteria: &Criteria<'_>) -> Read<Vec<u32>> {
    json.items().iter().map(|item| token_id(item, criteria)).collect()
}

fn read_sequence(json: &Json, criteria: &Criteria<'_>) -> Read<Vec<u32>> {
    match json {
        Json::List(items) if !items.is_empty() => read_ids(json, criteria),
        _ => Err(Fault::wrong_type("made of lists of one or more token ids", json)),
    }
}

fn read_texts(json: &Json) -> Read<Vec<String>> {
    let text = |item: &Json| {
        item.as_str().map(str::to_owned).ok_or_else(|| Fault::wrong_type("made of texts", item))
    };
    json.items().iter().map(text).collect::<Read<_>>().map(sorted_set)
}

/// Parses a list of strings that was written as one string, with or without its brackets.
pub(crate) fn list_in_text(json: &Json) -> Option<Json> {
    let text = json.as_str()?.trim();
    let has_brackets = text.starts_with('[');
    let list =
        crate::json::parse(&if has_brackets { text.into() } else { format!("[{text}]") }).ok()?;
    let is_list = list.items().iter().all(|item| item.as_str().is_some());
    (is_list && (has_brackets || list.items().len() > 1)).then(|| without_blanks(&list))
}

pub(crate) fn without_blanks(list: &Json) -> Json {
    Json::List(list.items().iter().filter(|item| !item.is_blank()).cloned().collect())
}

/// Reads a set of non-empty texts, within a limit on their number and on the bytes of each.
pub(super) fn read_patterns(json: &Json, most: usize, longest: usize) -> Read<Vec<String>> {
    let past = |message| Err(Fault::new(Code::LimitExceeded, message));
    if json.items().len() > most {
        return past(format!("has {} texts; the limit is {most}", json.items().len()));
    }
    let texts = read_texts(json)?;
    match texts.iter().map(String::len).find(|&bytes| bytes == 0 || bytes > longest) {
        Some(0) => Err(Fault::expected(Code::OutOfRange, "made of texts that are not empty", json)),
        Some(bytes) => past(format!("has a text of {bytes} bytes; the limit is {longest}")),
        None => Ok(texts),
    }
}

/// Token ids, sorted and without repeats.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TokenSet(pub Vec<u32>);

impl Setting for TokenSet {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        read_ids(json, criteria).map(sorted_set).map(Self)
    }

    fn write(&self) -> Json {
        write_ids(&self.0)
    }

    fn largest_token(&self) -> Option<u32> {
        self.0.last().copied()
    }
}

/// The only tokens that may be drawn. An empty list means that every token is allowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Allowed(pub Vec<u32>);

impl Setting for Allowed {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::List(_))
    }

    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        if json.is_blank() {
            return Err(Fault::expected(Code::OutOfRange, "null or at least one token id", json));
        }
        TokenSet::read(json, criteria).map(|set| Self(set.0))
    }

    fn write(&self) -> Json {
        if self.0.is_empty() { Json::Null } else { write_ids(&self.0) }
    }

    fn largest_token(&self) -> Option<u32> {
        self.0.last().copied()
    }
}

/// A short run of token ids in the order given, such as a thinking marker.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sequence(pub Vec<u32>);

impl Setting for Sequence {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        const LONGEST: usize = 64;
        if json.items().len() > LONGEST {
            let message = format!("has {} ids; the limit is {LONGEST}", json.items().len());
            return Err(Fault::new(Code::LimitExceeded, message));
        }
        read_ids(json, criteria).map(Self)
    }

    fn write(&self) -> Json {
        write_ids(&self.0)
    }

    fn largest_token(&self) -> Option<u32> {
        self.0.iter().copied().max()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sequences(pub Vec<Vec<u32>>);

impl Setting for Sequences {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let sequences = json.items().iter().map(|item| read_sequence(item, criteria));
        sequences.collect::<Read<_>>().map(sorted_set).map(Self)
    }

    fn write(&self) -> Json {
        Json::List(self.0.iter().map(|ids| write_ids(ids)).collect())
    }

    fn largest_token(&self) -> Option<u32> {
        self.0.iter().flatten().copied().max()
    }
}

/// Reads a bias. A ban, which may be written as `false`, becomes negative infinity.
fn read_bias(json: &Json, criteria: &Criteria<'_>) -> Read<f64> {
    let allowed = || format!("given, as each bias, false or a number {}", criteria.range);
    if *json == Json::Bool(false) || json.as_str().is_some_and(|text| same_key(text, "false")) {
        return Ok(f64::NEG_INFINITY);
    }
    match number(json, &allowed)? {
        bias if bias == f64::NEG_INFINITY || criteria.range.contains(bias) => Ok(bias),
        _ => Err(Fault::outside(criteria.range, &allowed(), json)),
    }
}

fn write_bias(bias: f64) -> Json {
    if bias.is_finite() { Json::number(bias) } else { Json::Bool(false) }
}

pub(super) fn read_pair(json: &Json) -> Read<(&Json, &Json)> {
    match (json.items(), json.get("id").or(json.get("token")), json.get("bias")) {
        ([key, bias], ..) | (_, Some(key), Some(bias)) => Ok((key, bias)),
        _ => Err(Fault::wrong_type("made of [token, bias] pairs", json)),
    }
}

/// Sorts the biases by key and drops zeros. A key with two different biases is refused, because
/// some engines add them and others keep the last.
pub(super) fn sorted_biases<K: Ord>(
    mut biases: Vec<(K, f64)>,
    show: fn(&K) -> Json,
) -> Read<Vec<(K, f64)>> {
    biases.sort_by(|a, b| a.0.cmp(&b.0));
    biases.dedup();
    if let Some(pair) = biases.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let message = format!("gives {} two different biases", show(&pair[0].0).quoted());
        return Err(Fault::new(Code::Conflict, message));
    }
    biases.retain(|entry| entry.1 != 0.0);
    Ok(biases)
}

/// Logit biases, sorted by token id.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bias(pub Vec<(u32, f64)>);

impl Bias {
    /// Returns the ids that a key stands for. A key is a token id or the whole text of a token.
    fn ids(key: &Json, criteria: &Criteria<'_>) -> Read<Vec<u32>> {
        let is_numeral = |text: &str| parse_float(text.trim()).is_some_and(f64::is_finite);
        let Some(text) = key.as_str().filter(|text| !is_numeral(text)) else {
            return Ok(vec![token_id(key, criteria)?]);
        };
        let Some(vocabulary) = criteria.vocabulary else {
            let message = format!("has the text key {}, which needs a vocabulary", key.quoted());
            return Err(Fault::new(Code::MissingRequirement, message));
        };
        match vocabulary.ids_of(text) {
            [] => Err(Fault::expected(Code::OutOfRange, "keyed by ids or by single tokens", key)),
            ids => ids.iter().map(|&id| token_id(&Json::Integer(id.into()), criteria)).collect(),
        }
    }
}

impl Setting for Bias {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let mut biases = Vec::new();
        let mut add = |(key, bias): (&Json, &Json)| {
            let ids = Self::ids(key, criteria)?;
            let bias = read_bias(bias, criteria)?;
            biases.extend(ids.into_iter().map(|id| (id, bias)));
            Ok(())
        };
        match json {
            Json::Object(entries) => {
                entries.iter().try_for_each(|(key, bias)| add((&Json::text(key), bias)))?;
            }
            Json::List(pairs) => pairs.iter().try_for_each(|pair| add(read_pair(pair)?))?,
            _ => return Err(Fault::wrong_type("an object or a list of pairs", json)),
        }
        sorted_biases(biases, |&id| Json::Integer(id.into())).map(Self)
    }

    fn write(&self) -> Json {
        Json::Object(self.0.iter().map(|&(id, bias)| (id.to_string(), write_bias(bias))).collect())
    }

    fn largest_token(&self) -> Option<u32> {
        self.0.last().map(|entry| entry.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SequenceBias(pub Vec<(Vec<u32>, f64)>);

impl Setting for SequenceBias {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let entry = |pair| {
            let (ids, bias) = read_pair(pair)?;
            Ok((read_sequence(ids, criteria)?, read_bias(bias, criteria)?))
        };
        let biases = json.items().iter().map(entry).collect::<Read<_>>()?;
        sorted_biases(biases, |ids: &Vec<u32>| write_ids(ids)).map(Self)
    }

    fn write(&self) -> Json {
        let pair = |(ids, bias): &(Vec<u32>, f64)| vec![write_ids(ids), write_bias(*bias)];
        Json::List(self.0.iter().map(pair).map(Json::List).collect())
    }

    fn largest_token(&self) -> Option<u32> {
        self.0.iter().flat_map(|entry| &entry.0).copied().max()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stops(pub Vec<String>);

impl Setting for Stops {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::Text(_))
    }

    /// Reads the stop strings. A dialect's range for this field limits how many there may be.
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let most = limits::STOP_STRINGS.min(criteria.range.max as usize);
        read_patterns(json, most, limits::STOP_BYTES).map(Self)
    }

    fn write(&self) -> Json {
        write_texts(&self.0)
    }
}

/// Texts that the output must never contain.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Words(pub Vec<String>);

impl Setting for Words {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::Text(_))
    }

    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        if *json == Json::Bool(false) {
            return Ok(Self::default());
        }
        let words = read_patterns(json, limits::PHRASES, limits::PHRASE_BYTES)?;
        match words.iter().find(|word| word.contains(char::REPLACEMENT_CHARACTER)) {
            Some(word) => {
                let allowed = "without U+FFFD, which stands for broken bytes and is in no token";
                Err(Fault::expected(Code::Unsupported, allowed, &Json::text(word)))
            }
            None => Ok(Self(words)),
        }
    }

    fn write(&self) -> Json {
        write_texts(&self.0)
    }
}

/// DRY's sequence breakers, which are texts that no repeat reaches across.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Breakers(pub Vec<String>);

impl Default for Breakers {
    fn default() -> Self {
        Self(["\n", "\"", "*", ":"].map(String::from).into())
    }
}

impl Setting for Breakers {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::List(_))
    }

    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        read_patterns(list_in_text(json).as_ref().unwrap_or(json), 256, 256).map(Self)
    }

    fn write(&self) -> Json {
        write_texts(&self.0)
    }
}

/// The only outputs that are allowed. An empty list means that the output is unconstrained.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Choices(pub Vec<String>);

impl Setting for Choices {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::List(_))
    }

    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        if json.is_blank() {
            return Err(Fault::expected(Code::OutOfRange, "null or at least one text", json));
        }
        read_texts(json).map(Self)
    }

    fn write(&self) -> Json {
        if self.0.is_empty() { Json::Null } else { write_texts(&self.0) }
    }
}

/// Sorts the items and drops repeats.
pub(crate) fn sorted_set<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
