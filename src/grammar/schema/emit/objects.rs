//! The grammar of a set of objects: required keys in the order of the schema and then any unlisted
//! ones, with optional keys anywhere among them.

use super::SchemaEmitter;
use super::arguments::{Bare, Key};
use super::list::{Breaks, List, Member, Slot, check_excluded};
use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{NOTHING, Symbol};
use crate::grammar::regexes::Regexes;
use crate::grammar::schema::sets::objects::{Keys, Objects};
use crate::grammar::schema::sets::shape::{Counts, Except};
use crate::grammar::schema::sets::strings::STEPS_PER_AUTOMATON;
use crate::grammar::schema::sets::{ANY_VALUE, NO_VALUE, Set};
use crate::grammar::unique_keys::UnlistedKeys;
use indexmap::IndexSet;
use std::rc::Rc;

/// The parser must track every property in a run of optional ones at once, so runs are limited.
const MAX_OPTIONAL_IN_A_ROW: usize = 2048;

/// Unlisted keys that all the schemas treat alike.
#[derive(Clone)]
struct Region<'a> {
    keys: Vec<Keys<'a>>,
    /// What each schema asks of their values, the object's own first.
    values: Vec<Set>,
}

impl<'a> SchemaEmitter<'a, '_> {
    pub(crate) fn nested_object(&mut self, objects: &Except<Objects<'a>>) -> Result<Symbol> {
        let members = self.style.and_then(|style| style.notation.objects);
        self.object(objects, members.map(|members| Bare { members, untyped: None }))
    }

    /// Matches `objects`. `bare` is None if their keys are quoted strings, as in JSON.
    pub(crate) fn object(
        &mut self,
        objects: &Except<Objects<'a>>,
        bare: Option<Bare<'a>>,
    ) -> Result<Symbol> {
        // The object is closed only here, after each part of an `allOf` has added its keys.
        let closed = self.cfg.closes_objects.then(|| objects.base.closed()).flatten();
        let closed =
            closed.map(|base| Except { base: Rc::new(base), excluded: objects.excluded.clone() });
        let objects = closed.as_ref().unwrap_or(objects);
        let own = &*objects.base;
        let excluded = self.sets.overlapping(objects)?;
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
        if keys.split(|key| own.required.contains(key)).any(|run| run.len() > MAX_OPTIONAL_IN_A_ROW)
        {
            let message = format!(
                "it is past the limit of {MAX_OPTIONAL_IN_A_ROW} optional properties in a row"
            );
            return Err(Error::new(Code::LimitExceeded, message));
        }
        let slots =
            keys.iter().map(|key| self.slot(key, &all, bare)).collect::<Result<Vec<_>>>()?;
        let others = self.unlisted_members(&keys, &all, bare)?;
        // Count limits that always hold are dropped, since they would only multiply the states.
        let Counts { min, max } = own.counts;
        let counts = Counts {
            min: if min as usize > own.required.len() { min } else { 0 },
            max: max.filter(|&max| !others.is_empty() || (max as usize) < slots.len()),
        };
        let (brackets, comma) = bare
            .map_or((self.spelling.object, self.spelling.comma), |bare| bare.punctuation(self.cfg));
        let mut list = List {
            brackets,
            comma,
            slots,
            movable: Vec::new(),
            may_end_early: false,
            others,
            counts,
            excluded_counts: excluded.iter().map(|other| other.counts).collect(),
        };
        list.free_optional_slots();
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

    /// Partitions the unlisted keys into regions, and drops those that the object itself forbids.
    fn regions(&mut self, listed: &[&str], all: &[&Objects<'a>]) -> Result<Vec<Region<'a>>> {
        let mut regions = vec![Region { keys: Vec::new(), values: vec![ANY_VALUE; all.len()] }];
        for (index, objects) in all.iter().enumerate() {
            for (keys, value) in &objects.unlisted {
                for outside in std::mem::take(&mut regions) {
                    let mut inside = outside.clone();
                    inside.values[index] = self.sets.all([inside.values[index], *value]);
                    if keys.strings.is_empty() && keys.is_complement {
                        regions.push(inside);
                        continue;
                    }
                    for (mut region, keys) in [(inside, keys.clone()), (outside, keys.opposite())] {
                        self.sets.spend(STEPS_PER_AUTOMATON + listed.len())?;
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
            let name = self.cfg.sequence(&[name, self.cfg.room_for_key, self.spelling.colon]);
            members.extend(self.members(name, values[0], &values[1..])?);
        }
        Ok(members)
    }
}
