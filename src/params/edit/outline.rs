//! Tells a settings form what a request's text writes, and where.

use std::collections::BTreeMap;

use super::{Editor, agree, tidy};
use crate::json::Json;
use crate::params::Dialect;
use crate::params::fields::Field;
use crate::params::read::entries::Entries;

/// One setting that a request writes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WrittenSetting {
    /// The key that writes it, which is the `field` of any diagnostic about it.
    pub key: String,
    /// Its value as JSON, on the canonical scale. A value that needs no conversion, or that is
    /// invalid, is given as it was typed.
    pub json: String,
}

/// What a request's text writes. It has this even if the request is invalid.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outline {
    /// The dialect that the request is read in.
    pub dialect: Dialect,
    /// The settings, under their canonical names.
    pub settings: BTreeMap<String, WrittenSetting>,
    /// For each key that a diagnostic may name, its line, counted from 1.
    pub lines: BTreeMap<String, usize>,
}

/// Writes a value that the reader has worked out.
fn derived(value: &Json) -> String {
    if let Json::Float(number) = *value { tidy(number).to_string() } else { value.to_string() }
}

impl Editor<'_> {
    pub fn outline(&self) -> Outline {
        let (request, document) = (self.document.value(&[]), &self.document);
        let mut entries = Entries::of(&request).unwrap_or_default();
        entries.translate(self.dialect(), self.context);
        // Of two equal keys the first counts, unless it is null.
        let mut keys = self.keys();
        keys.sort_by_key(|(_, path)| document.source(path) == "null");
        let places: BTreeMap<_, _> = keys.into_iter().rev().collect();

        let setting = |field: Field| {
            let entry =
                entries.list.iter().find(|entry| entry.sets(field) && *entry.value != Json::Null);
            let typed = entry.map(|entry| {
                let place =
                    places.get(&*entry.key).filter(|path| document.value(path) == *entry.value);
                let json = place
                    .map_or_else(|| derived(&entry.value), |path| document.source(path).into());
                WrittenSetting { key: entry.key.to_string(), json }
            });
            let meant = self.before.settings.json(field);
            let is_as_typed = entry.is_some_and(|entry| {
                let alone = Json::object([(field.name(), (*entry.value).clone())]);
                super::read(&alone, Some(Dialect::Canonical), self.context)
                    .is_ok_and(|plain| agree(&plain.settings.json(field), &meant))
            });
            let converted = (self.before.is_written(field) && !is_as_typed).then(|| {
                WrittenSetting { key: self.before.spelling(field).into(), json: derived(&meant) }
            });
            Some((field.name().to_owned(), converted.or(typed)?))
        };
        let starts = document.line_starts();
        let line_of =
            |path: &[usize]| starts.partition_point(|&start| start <= document.start(path));
        Outline {
            dialect: self.dialect(),
            settings: Field::canonical().filter_map(setting).collect(),
            lines: places.iter().map(|(key, path)| (key.clone(), line_of(path))).collect(),
        }
    }
}
