//! Reads the keys of one JSON object into a [`Draft`], each field on its own.

use super::dialect::Dialect;
use super::draft::{Draft, MOST_DIAGNOSTICS, Origin};
use super::fields::Field;
use super::keys::{self, Key, same_key};
use super::setting::{Rules, number};
use crate::error::{Code, Error, Result};
use crate::json::{self, Json, excerpt};
use crate::limits;
use crate::text::Vocabulary;

/// What token ids and token texts are checked against.
#[derive(Clone, Copy, Default)]
pub(super) struct Tokens<'a> {
    pub vocab_size: Option<usize>,
    pub vocabulary: Option<&'a Vocabulary>,
}

/// No real request comes near this, and each unknown key costs a search for its near misses.
const MOST_KEYS: usize = 1024;

pub(super) fn parse(bytes: &[u8]) -> Result<Json> {
    limits::check("params", bytes.len(), limits::PARAMETER_BYTES, "bytes")?;
    json::parse(&json::decode(bytes)?)
}

struct Entry<'a> {
    key: &'a str,
    kind: Key,
    value: &'a Json,
}

/// Lists the keys of `request` and of the wrappers inside it.
fn flatten<'a>(request: &'a Json, entries: &mut Vec<Entry<'a>>) -> Result<()> {
    let Json::Object(members) = request else {
        let message = format!("the parameters must be a JSON object, got {}", request.quoted());
        return Err(Error::new(Code::InvalidType, message));
    };
    for (key, value) in members {
        limits::check("params", entries.len() + 1, MOST_KEYS, "keys or more")?;
        entries.push(Entry { key, kind: keys::classify(key), value });
        if let (Some(Entry { kind: Key::Wrapper, .. }), Json::Object(_)) = (entries.last(), value) {
            flatten(value, entries)?;
        }
    }
    Ok(())
}

fn choose_dialect(entries: &[Entry<'_>], asked: Option<Dialect>) -> Result<Dialect> {
    let mut chosen = asked;
    for entry in entries.iter().filter(|e| matches!(e.kind, Key::Dialect) && !e.value.is_blank()) {
        let own = Dialect::from_json(entry.value)?;
        // Canonical parameters have had their dialect applied; applying one again would harm.
        if let Some(other) = chosen.filter(|&other| other != own && own != Dialect::Canonical) {
            let message = format!("the request names dialect {own}, but {other} was asked for");
            return Err(Error::on(Code::Conflict, entry.key, message));
        }
        chosen = Some(own);
    }
    let marks = ["transformers_version", "_from_model_config"];
    let is_config = entries.iter().any(|entry| marks.iter().any(|mark| same_key(mark, entry.key)));
    Ok(chosen.unwrap_or(if is_config { Dialect::HuggingFace } else { Dialect::Default }))
}

/// Reads a request over its dialect's defaults. Fails only if no key could be looked at.
pub(super) fn read(request: &Json, asked: Option<Dialect>, tokens: Tokens<'_>) -> Result<Draft> {
    let mut entries = Vec::new();
    flatten(request, &mut entries)?;
    let dialect = choose_dialect(&entries, asked)?;

    let mut draft = Draft::neutral(dialect);
    let defaults = json::parse(dialect.profile().defaults)?;
    let mut default_entries = Vec::new();
    flatten(&defaults, &mut default_entries)?;
    default_entries.iter().for_each(|entry| draft.take(entry, tokens));
    draft.baseline = draft.settings.clone();
    draft.origins.fill(Origin::Unset);

    for entry in &entries {
        if draft.errors.len() < MOST_DIAGNOSTICS {
            draft.take(entry, tokens);
        }
    }
    draft.expand_shorthands();
    Ok(draft)
}

impl Draft {
    fn take(&mut self, &Entry { key, ref kind, value }: &Entry<'_>, tokens: Tokens<'_>) {
        match *kind {
            Key::Setting(field) => self.take_setting(field, key, value, tokens),
            Key::Wrapper if !value.is_blank() && !matches!(value, Json::Object(_)) => {
                let message =
                    format!("{key} must be an object of settings, got {}", value.quoted());
                self.fail(Code::InvalidType, key, message);
            }
            Key::Missing(off) if !keys::is_off(value, off) => {
                let remedy = off.map(|off| format!(" or set it to {off}")).unwrap_or_default();
                let value = value.quoted();
                let message = format!("{key} is not supported, got {value}; remove it{remedy}");
                self.fail(Code::Unsupported, key, message);
            }
            Key::NearMiss(name) => {
                let message = format!("{key} is not a known setting; did you mean {name}?");
                self.fail(Code::UnknownField, key, message);
            }
            Key::Unknown if *value != Json::Null => {
                let message =
                    format!("{} is not a known setting and was not applied", excerpt(key));
                self.warn(Code::UnknownField, key, message);
            }
            _ => {}
        }
    }

    fn take_setting(&mut self, field: Field, key: &str, value: &Json, tokens: Tokens<'_>) {
        if self.settings.slot(field).is_unset_by(value) {
            return;
        }
        let own_range = self.dialect.own_range(field);
        let rules = Rules {
            range: own_range.unwrap_or(field.declaration().range),
            vocab_size: tokens.vocab_size,
            vocabulary: tokens.vocabulary,
        };
        let earlier =
            self.is_written(field).then(|| (self.quote(field), self.settings.json(field)));
        if let Err(fault) = self.settings.slot_mut(field).set(value, &rules) {
            let mut message = format!("{key} {}", fault.message);
            if own_range.is_some() && fault.code != Code::InvalidType {
                message += &format!(" (dialect {})", self.dialect);
            }
            if number(value, &String::new).is_ok_and(|amount| amount == 0.0) {
                message += advice_on_zero(field);
            }
            return self.fail(fault.code, key, message);
        }
        match earlier {
            Some((quoted, json)) if json != self.settings.json(field) => {
                let value = value.quoted();
                let message = format!("{key} {value} disagrees with {quoted}; give only one");
                self.fail(Code::Conflict, key, message);
            }
            Some(_) => {}
            None => self.origins[field as usize] = Origin::Written(key.to_owned()),
        }
    }
}

fn advice_on_zero(field: Field) -> &'static str {
    match field {
        Field::TopP => {
            "; engines disagree on 0: write top_p 1 for off, or temperature 0 for greedy"
        }
        Field::RepetitionPenalty | Field::TypicalP => "; 1 is off",
        _ => "",
    }
}
