//! Sets of objects: what a schema says of them, and how two such sets intersect.

use indexmap::{IndexMap, IndexSet};

use super::document::Place;
use super::shape::{Counts, Except, Shape, Shapes};
use super::strings::Strings;
use super::{ANY_VALUE, NO_VALUE, Set, Sets, TypedSet};
use crate::error::Result;
use crate::grammar::regexes::{Regex, Regexes};

/// If `propertyNames` lists at most this many keys, their count also limits the object's size.
pub(crate) const MAX_NAMED_KEYS: usize = 64;

/// A set of keys: those in `strings`, or all the others if `is_complement` is set.
#[derive(Clone)]
pub(crate) struct Keys<'a> {
    pub strings: Shapes<'a>,
    pub is_complement: bool,
}

impl Keys<'_> {
    pub fn contains(&self, key: &str) -> bool {
        let has_key = |shape: &Shape<'_>| match shape {
            Shape::Text(text) => *text == key,
            Shape::String(strings) => strings.contains(key),
            _ => false,
        };
        self.strings.iter().any(has_key) != self.is_complement
    }

    pub fn opposite(&self) -> Self {
        Self { strings: self.strings.clone(), is_complement: !self.is_complement }
    }

    /// Matches the keys that are in every set of `all` and are not `listed`.
    pub fn language(all: &[Self], listed: &[&str], regexes: &mut Regexes) -> Result<Regex> {
        let any = regexes.any_text(0, None);
        let listed = regexes.words(listed.to_vec());
        let mut language = regexes.except(any, listed);
        for keys in all {
            let mut options = Vec::new();
            for shape in keys.strings.iter() {
                match shape {
                    Shape::Text(text) => options.push(regexes.literal(text)),
                    Shape::String(strings) => options.push(strings.language(regexes)?),
                    _ => {}
                }
            }
            let strings = regexes.any_of(&options);
            language = match keys.is_complement {
                true => regexes.except(language, strings),
                false => regexes.all_of(&[language, strings]),
            };
        }
        Ok(language)
    }
}

/// The objects that meet a schema's object keywords.
#[derive(Clone, Default)]
pub(crate) struct Objects<'a> {
    /// The set of values for each key of `properties`, in the schema's order.
    pub listed: IndexMap<&'a str, Set>,
    pub required: IndexSet<&'a str>,
    /// The value of an unlisted key must be in the set of every entry that contains the key.
    pub unlisted: Vec<(Keys<'a>, Set)>,
    pub counts: Counts,
    /// Whether any of the intersected schemas has the keyword `properties`.
    lists_properties: bool,
    /// Whether any of the intersected schemas has a keyword for unlisted keys, even a permissive
    /// one.
    mentions_unlisted_keys: bool,
}

impl<'a> Objects<'a> {
    pub fn listing(listed: IndexMap<&'a str, Set>) -> Self {
        Self { listed, ..Self::default() }
    }

    pub fn with(required: IndexSet<&'a str>) -> Self {
        Self { required, ..Self::default() }
    }

    pub fn only(listed: IndexMap<&'a str, Set>) -> Self {
        let unlisted = vec![(Keys { strings: [].into(), is_complement: true }, NO_VALUE)];
        Self { required: listed.keys().copied().collect(), listed, unlisted, ..Self::default() }
    }

    pub fn read(sets: &mut Sets<'a>, place: Place) -> Result<Self> {
        let mut objects = Self::default();
        let mut patterns = Vec::new();
        for (source, at) in sets.entries(place, "patternProperties")? {
            let keys = Shape::String(Except::all_of(Strings::matching(sets.pattern(source, at)?)));
            patterns.push(keys.clone());
            let keys = Keys { strings: [keys].into(), is_complement: false };
            objects.unlisted.push((keys, sets.schema(at)));
        }
        let mut max_keys = None;
        if let Some(names) = sets.subschema(place, "propertyNames") {
            let strings = sets.shapes(names)?;
            // Without a limit, a comma after the last possible key could lead only to a duplicate.
            if strings.len() <= MAX_NAMED_KEYS
                && strings.iter().all(|shape| matches!(shape, Shape::Text(_)))
            {
                max_keys = Some(strings.len() as u32);
            }
            let is_free = |shape: &Shape<'a>| matches!(shape, Shape::String(all) if all.base.is_universal() && all.excluded.is_empty());
            if !strings.iter().any(is_free) {
                objects.unlisted.push((Keys { strings, is_complement: true }, NO_VALUE));
            }
        }
        for (key, at) in sets.entries(place, "properties")? {
            let parts = [sets.schema(at), objects.unlisted_value(key, sets)];
            objects.listed.insert(key, sets.all(parts));
        }
        let others = sets.others(place, "additionalProperties", "unevaluatedProperties")?;
        if others != ANY_VALUE {
            objects.unlisted.push((Keys { strings: patterns.into(), is_complement: true }, others));
        }
        objects.lists_properties = sets.document.member(place, "properties").is_some();
        objects.mentions_unlisted_keys =
            ["additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"]
                .into_iter()
                .any(|keyword| sets.document.member(place, keyword).is_some());
        if let Some(required) = sets.document.member(place, "required") {
            let keys = sets.items(required)?.into_iter().map(|at| sets.text(at));
            objects.required = keys.collect::<Result<_>>()?;
        }
        objects.counts = sets
            .counts(place, ["minProperties", "maxProperties"])?
            .and(Counts { min: 0, max: max_keys });
        Ok(objects)
    }

    pub fn unlisted_value(&self, key: &str, sets: &mut Sets<'a>) -> Set {
        sets.all(self.unlisted.iter().filter(|entry| entry.0.contains(key)).map(|entry| entry.1))
    }

    pub fn value(&self, key: &str, sets: &mut Sets<'a>) -> Set {
        self.listed.get(key).copied().unwrap_or_else(|| self.unlisted_value(key, sets))
    }

    fn shared_value(&self, other: &Self, key: &str, sets: &mut Sets<'a>) -> Set {
        let values = [self.value(key, sets), other.value(key, sets)];
        sets.all(values)
    }

    /// Returns these objects with unnamed keys forbidden, if their schemas list properties, say
    /// nothing about other keys, and name enough keys for `minProperties`.
    pub fn closed(&self) -> Option<Self> {
        if !self.lists_properties || self.mentions_unlisted_keys {
            return None;
        }
        let mut closed = self.clone();
        for key in &self.required {
            closed.listed.entry(key).or_insert(ANY_VALUE);
        }
        closed.unlisted.push((Keys { strings: [].into(), is_complement: true }, NO_VALUE));
        (self.unlisted.is_empty() && self.counts.min as usize <= closed.listed.len())
            .then_some(closed)
    }

    pub fn named_keys(&self) -> impl Iterator<Item = &'a str> {
        self.listed.keys().chain(&self.required).copied()
    }
}

impl<'a> TypedSet<'a> for Objects<'a> {
    fn and(&self, other: &Self, sets: &mut Sets<'a>) -> Result<Self> {
        sets.spend(self.required.len() + other.required.len())?;
        let keys = self.listed.keys().chain(other.listed.keys());
        Ok(Self {
            listed: keys.map(|&key| (key, self.shared_value(other, key, sets))).collect(),
            required: self.required.iter().chain(&other.required).copied().collect(),
            unlisted: [&self.unlisted[..], &other.unlisted].concat(),
            counts: self.counts.and(other.counts),
            lists_properties: self.lists_properties || other.lists_properties,
            mentions_unlisted_keys: self.mentions_unlisted_keys || other.mentions_unlisted_keys,
        })
    }

    fn are_disjoint(&self, other: &Self, sets: &mut Sets<'a>, depth: usize) -> Result<bool> {
        let is_impossible = |key: &&str| {
            let value = self.shared_value(other, key, sets);
            sets.is_empty(value, depth)
        };
        Ok(self.counts.and(other.counts).is_empty()
            || self.required.iter().chain(&other.required).any(is_impossible))
    }

    fn is_universal(&self) -> bool {
        self.named_keys().next().is_none()
            && self.unlisted.is_empty()
            && self.counts == Counts::default()
    }
}
