//! Sets of objects. Listed properties come in their order, and any others after them.

use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::Translation;
use super::arguments::{Bare, Key};
use super::document::Place;
use super::list::{Breaks, List, Member, Slot, check_excluded};
use super::sets::{ANY_VALUE, Kind, NO_VALUE, Set, Sets};
use super::shape::{Counts, Except, Shape, Shapes};
use super::strings::{STEPS_OF_A_QUESTION, Strings};
use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{NOTHING, Symbol};
use crate::grammar::regexes::{Regex, Regexes};
use crate::grammar::unique_keys::UnlistedKeys;

/// The parser must hold each of them at once as a way to go on.
const MOST_OPTIONAL_IN_A_ROW: usize = 2048;

/// Up to so many keys, an object whose `propertyNames` names each of them is made to end after all.
const MOST_NAMED_KEYS: usize = 64;

/// The keys that are among some strings, or those that are not.
#[derive(Clone)]
struct Keys<'a> {
    strings: Shapes<'a>,
    are_others: bool,
}

impl Keys<'_> {
    fn contains(&self, key: &str) -> bool {
        let has_key = |shape: &Shape<'_>| match shape {
            Shape::Text(text) => *text == key,
            Shape::String(strings) => strings.contains(key),
            _ => false,
        };
        self.strings.iter().any(has_key) != self.are_others
    }

    fn opposite(&self) -> Self {
        Self { strings: self.strings.clone(), are_others: !self.are_others }
    }

    /// The keys that are in each of `all`, and not `listed`.
    fn language(all: &[Self], listed: &[&str], regexes: &mut Regexes) -> Result<Regex> {
        let (any, listed) = (regexes.any_text(0, None), regexes.words(listed.to_vec()));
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
            language = match keys.are_others {
                true => regexes.except(language, strings),
                false => regexes.all_of(&[language, strings]),
            };
        }
        Ok(language)
    }
}

#[derive(Clone, Default)]
pub(super) struct Objects<'a> {
    listed: IndexMap<&'a str, Set>,
    required: IndexSet<&'a str>,
    /// A key that is not listed must have a value of each entry that it is among.
    unlisted: Vec<(Keys<'a>, Set)>,
    counts: Counts,
    /// Some schema of these objects has the keyword `properties`.
    lists_properties: bool,
    /// Some schema of them says what other keys may be, if only that they may be anything.
    speaks_of_others: bool,
}

impl<'a> Objects<'a> {
    pub fn listing(listed: IndexMap<&'a str, Set>) -> Self {
        Self { listed, ..Self::default() }
    }

    pub fn with(required: IndexSet<&'a str>) -> Self {
        Self { required, ..Self::default() }
    }

    pub fn only(listed: IndexMap<&'a str, Set>) -> Self {
        let unlisted = vec![(Keys { strings: [].into(), are_others: true }, NO_VALUE)];
        Self { required: listed.keys().copied().collect(), listed, unlisted, ..Self::default() }
    }

    pub fn read(sets: &mut Sets<'a>, place: Place) -> Result<Self> {
        let (mut objects, mut patterns) = (Self::default(), Vec::new());
        for (source, at) in sets.entries(place, "patternProperties")? {
            let keys = Shape::String(Except::all_of(Strings::matching(sets.pattern(source, at)?)));
            patterns.push(keys.clone());
            let keys = Keys { strings: [keys].into(), are_others: false };
            objects.unlisted.push((keys, sets.schema(at)));
        }
        let mut most_keys = None;
        if let Some(names) = sets.subschema(place, "propertyNames") {
            let strings = sets.shapes(names)?;
            // Otherwise a comma after the last of them would lead only to a repeat.
            if strings.len() <= MOST_NAMED_KEYS
                && strings.iter().all(|shape| matches!(shape, Shape::Text(_)))
            {
                most_keys = Some(strings.len() as u32);
            }
            let is_free = |shape: &Shape<'a>| matches!(shape, Shape::String(all) if all.base.is_whole() && all.excluded.is_empty());
            if !strings.iter().any(is_free) {
                objects.unlisted.push((Keys { strings, are_others: true }, NO_VALUE));
            }
        }
        for (key, at) in sets.entries(place, "properties")? {
            let parts = [sets.schema(at), objects.unlisted_value(key, sets)];
            objects.listed.insert(key, sets.all(parts));
        }
        let others = sets.others(place, "additionalProperties", "unevaluatedProperties")?;
        if others != ANY_VALUE {
            objects.unlisted.push((Keys { strings: patterns.into(), are_others: true }, others));
        }
        objects.lists_properties = sets.document.member(place, "properties").is_some();
        objects.speaks_of_others =
            ["additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"]
                .into_iter()
                .any(|keyword| sets.document.member(place, keyword).is_some());
        if let Some(required) = sets.document.member(place, "required") {
            let keys = sets.items(required)?.into_iter().map(|at| sets.text(at));
            objects.required = keys.collect::<Result<_>>()?;
        }
        objects.counts = sets
            .counts(place, ["minProperties", "maxProperties"])?
            .and(Counts { min: 0, max: most_keys });
        Ok(objects)
    }

    fn unlisted_value(&self, key: &str, sets: &mut Sets<'a>) -> Set {
        sets.all(self.unlisted.iter().filter(|entry| entry.0.contains(key)).map(|entry| entry.1))
    }

    fn value(&self, key: &str, sets: &mut Sets<'a>) -> Set {
        self.listed.get(key).copied().unwrap_or_else(|| self.unlisted_value(key, sets))
    }

    fn shared_value(&self, other: &Self, key: &str, sets: &mut Sets<'a>) -> Set {
        let values = [self.value(key, sets), other.value(key, sets)];
        sets.all(values)
    }

    /// These objects without keys that no schema of theirs names, if all are silent on such keys.
    fn closed(&self) -> Option<Self> {
        if !self.lists_properties || self.speaks_of_others {
            return None;
        }
        let mut closed = self.clone();
        for key in &self.required {
            closed.listed.entry(key).or_insert(ANY_VALUE);
        }
        closed.unlisted.push((Keys { strings: [].into(), are_others: true }, NO_VALUE));
        (self.unlisted.is_empty() && self.counts.min as usize <= closed.listed.len())
            .then_some(closed)
    }

    fn named_keys(&self) -> impl Iterator<Item = &'a str> {
        self.listed.keys().chain(&self.required).copied()
    }
}

impl<'a> Kind<'a> for Objects<'a> {
    fn and(&self, other: &Self, sets: &mut Sets<'a>) -> Result<Self> {
        sets.spend(self.required.len() + other.required.len())?;
        let keys = self.listed.keys().chain(other.listed.keys());
        Ok(Self {
            listed: keys.map(|&key| (key, self.shared_value(other, key, sets))).collect(),
            required: self.required.iter().chain(&other.required).copied().collect(),
            unlisted: [&self.unlisted[..], &other.unlisted].concat(),
            counts: self.counts.and(other.counts),
            lists_properties: self.lists_properties || other.lists_properties,
            speaks_of_others: self.speaks_of_others || other.speaks_of_others,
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

    fn is_whole(&self) -> bool {
        self.named_keys().next().is_none()
            && self.unlisted.is_empty()
            && self.counts == Counts::default()
    }
}

/// Unlisted keys that all the schemas treat alike.
#[derive(Clone)]
struct Region<'a> {
    keys: Vec<Keys<'a>>,
    /// What each schema asks of their values, the object's own first.
    values: Vec<Set>,
}

impl<'a> Translation<'a, '_> {
    pub(super) fn nested_object(&mut self, objects: &Except<Objects<'a>>) -> Result<Symbol> {
        let members = self.style.and_then(|style| style.notation.objects);
        self.object(objects, members.map(|members| Bare { members, untyped: None }))
    }

    /// `bare` is None where keys are strings, as in JSON.
    pub(super) fn object(
        &mut self,
        objects: &Except<Objects<'a>>,
        bare: Option<Bare<'a>>,
    ) -> Result<Symbol> {
        // Closing comes last, so that each part of an `allOf` has added its keys by now.
        let closed = self.cfg.closes_objects.then(|| objects.base.closed()).flatten();
        let closed =
            closed.map(|base| Except { base: Rc::new(base), excluded: objects.excluded.clone() });
        let objects = closed.as_ref().unwrap_or(objects);
        let (own, excluded) = (&*objects.base, self.sets.overlapping(objects)?);
        check_excluded(excluded.len())?;
        if own.counts.is_empty() {
            return Ok(NOTHING);
        }
        let all: Vec<&Objects<'a>> =
            [own].into_iter().chain(excluded.iter().map(Rc::as_ref)).collect();
        let keys: IndexSet<&str> = all.iter().flat_map(|objects| objects.named_keys()).collect();
        let mut keys: Vec<&str> = keys.into_iter().collect();
        if bare.is_some_and(|bare| bare.members.is_sorted) {
            keys.sort_by_cached_key(|key| key.to_lowercase());
        }
        if keys
            .split(|key| own.required.contains(key))
            .any(|run| run.len() > MOST_OPTIONAL_IN_A_ROW)
        {
            let message = format!(
                "it is past the limit of {MOST_OPTIONAL_IN_A_ROW} optional properties in a row"
            );
            return Err(Error::new(Code::LimitExceeded, message));
        }
        let slots =
            keys.iter().map(|key| self.slot(key, &all, bare)).collect::<Result<Vec<_>>>()?;
        let others = self.unlisted_members(&keys, &all, bare)?;
        // A count that cannot be missed would only multiply the states.
        let Counts { min, max } = own.counts;
        let counts = Counts {
            min: if min as usize > own.required.len() { min } else { 0 },
            max: max.filter(|&max| !others.is_empty() || (max as usize) < slots.len()),
        };
        let (brackets, comma) = bare
            .map_or((self.spelling.object, self.spelling.comma), |bare| bare.punctuation(self.cfg));
        let list = List {
            brackets,
            comma,
            slots,
            may_end_early: false,
            others,
            counts,
            excluded_counts: excluded.iter().map(|other| other.counts).collect(),
        };
        list.translate(self.cfg)
    }

    fn slot(&mut self, key: &str, all: &[&Objects<'a>], bare: Option<Bare<'a>>) -> Result<Slot> {
        let values: Vec<Set> =
            all.iter().map(|objects| objects.value(key, &mut self.sets)).collect();
        let members = self.named_members(key, &values, bare)?;
        let needs = |objects: &&Objects<'a>| Breaks::from(objects.required.contains(key));
        let absence = all[1..].iter().rev().fold(0, |breaks, other| breaks << 1 | needs(other));
        Ok(Slot { members, absence: (needs(&all[0]) == 0).then_some(absence) })
    }

    fn regions(&mut self, listed: &[&str], all: &[&Objects<'a>]) -> Result<Vec<Region<'a>>> {
        let mut regions = vec![Region { keys: Vec::new(), values: vec![ANY_VALUE; all.len()] }];
        for (index, objects) in all.iter().enumerate() {
            for (keys, value) in &objects.unlisted {
                for outside in std::mem::take(&mut regions) {
                    let mut inside = outside.clone();
                    inside.values[index] = self.sets.all([inside.values[index], *value]);
                    if keys.strings.is_empty() && keys.are_others {
                        regions.push(inside);
                        continue;
                    }
                    for (mut region, keys) in [(inside, keys.clone()), (outside, keys.opposite())] {
                        self.sets.spend(STEPS_OF_A_QUESTION + listed.len())?;
                        region.keys.push(keys);
                        let language =
                            |scratch: &mut _| Keys::language(&region.keys, listed, scratch);
                        if !Regexes::is_empty(language)? {
                            regions.push(region);
                        }
                    }
                }
                regions.retain(|region| region.values[0] != NO_VALUE);
            }
        }
        Ok(regions)
    }

    fn named_members(
        &mut self,
        key: &str,
        values: &[Set],
        bare: Option<Bare<'a>>,
    ) -> Result<Vec<Member>> {
        let name = match (bare, self.style) {
            (Some(bare), _) => return self.bare_members(Key::Listed(key), values, bare),
            (None, Some(_)) => {
                let spellings = self.styled_texts(&[key])?;
                self.cfg.any_of(&spellings)
            }
            (None, None) => self.spelling.key(key, self.cfg),
        };
        let name = self.cfg.sequence(&[name, self.spelling.colon]);
        self.members(name, values[0], &values[1..])
    }

    fn unlisted_members(
        &mut self,
        listed: &[&str],
        all: &[&Objects<'a>],
        bare: Option<Bare<'a>>,
    ) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        for Region { keys, values } in self.regions(listed, all)? {
            let kind = if keys.is_empty() { UnlistedKeys::Any } else { UnlistedKeys::Restricted };
            self.cfg.unlisted_keys = self.cfg.unlisted_keys.max(kind);
            let regexes = &mut self.cfg.regexes;
            let name = if keys.is_empty() && bare.is_none() && self.style.is_none() {
                let others = self.spelling.other_keys(listed.to_vec(), regexes);
                self.cfg.lexeme(others)
            } else {
                let language = Keys::language(&keys, listed, regexes)?;
                if let Some(bare) = bare {
                    members.extend(self.bare_members(Key::Among(language), &values, bare)?);
                    continue;
                }
                self.string_of(language)
            };
            let name = self.cfg.sequence(&[name, self.spelling.colon]);
            members.extend(self.members(name, values[0], &values[1..])?);
        }
        Ok(members)
    }
}
