//! Sets of arrays.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Translation;
use super::document::Place;
use super::list::{List, Slot, check_excluded};
use super::sets::{ANY_VALUE, Kind, NO_VALUE, Set, Sets};
use super::shape::{Counts, Except, Shape};
use crate::error::Result;
use crate::grammar::cfg::{EMPTY, NOTHING, Symbol};
use crate::json::Json;

/// Each subset of them is a symbol.
const MOST_UNIQUE_VALUES: usize = 12;

pub(super) struct Arrays {
    first: Vec<Set>,
    rest: Set,
    counts: Counts,
    /// Where `uniqueItems` asks for distinct items.
    unique_at: Option<Place>,
}

impl Default for Arrays {
    fn default() -> Self {
        Self { first: Vec::new(), rest: ANY_VALUE, counts: Counts::default(), unique_at: None }
    }
}

impl Arrays {
    pub fn only(items: Vec<Set>) -> Self {
        Self { counts: Counts::exactly(items.len()), first: items, ..Self::default() }
    }

    pub fn read(sets: &mut Sets<'_>, place: Place) -> Result<Rc<Except<Self>>> {
        let json = sets.document.json(place);
        // Before draft 2020-12, a list under `items` gave the first items.
        let is_older = matches!(json.get("items"), Some(Json::List(_)));
        let [first, rest] =
            if is_older { ["items", "additionalItems"] } else { ["prefixItems", "items"] };
        let first = sets.document.member(place, first).map(|at| sets.items(at)).transpose()?;
        let base = Self {
            first: first.into_iter().flatten().map(|at| sets.schema(at)).collect(),
            rest: sets.others(place, rest, "unevaluatedItems")?,
            counts: sets.counts(place, ["minItems", "maxItems"])?,
            unique_at: (json.get("uniqueItems") == Some(&Json::Bool(true))).then_some(place),
        };
        let mut excluded = Vec::new();
        if let Some(wanted) = sets.subschema(place, "contains") {
            let Counts { min, max } = sets.counts(place, ["minContains", "maxContains"])?;
            if min > 1 || max.is_some() {
                sets.cannot_enforce(place, "maxContains, or minContains above 1,")?;
            } else if min == 1 || json.get("minContains").is_none() {
                excluded.push(Rc::new(Self { rest: sets.not(wanted), ..Self::default() }));
            }
        }
        Ok(Rc::new(Except { base: Rc::new(base), excluded }))
    }

    fn item(&self, index: usize) -> Set {
        self.first.get(index).copied().unwrap_or(self.rest)
    }
}

impl<'a> Kind<'a> for Arrays {
    fn and(&self, other: &Self, sets: &mut Sets<'a>) -> Result<Self> {
        let first = 0..self.first.len().max(other.first.len());
        Ok(Self {
            first: first.map(|index| sets.all([self.item(index), other.item(index)])).collect(),
            rest: sets.all([self.rest, other.rest]),
            counts: self.counts.and(other.counts),
            unique_at: self.unique_at.or(other.unique_at),
        })
    }

    fn are_disjoint(&self, other: &Self, sets: &mut Sets<'a>, depth: usize) -> Result<bool> {
        let counts = self.counts.and(other.counts);
        let needed = (counts.min as usize).min(self.first.len().max(other.first.len()) + 1);
        let is_impossible = |index| {
            let item = sets.all([self.item(index), other.item(index)]);
            sets.is_empty(item, depth)
        };
        Ok(counts.is_empty() || (0..needed).any(is_impossible))
    }

    fn is_whole(&self) -> bool {
        self.first.is_empty()
            && self.rest == ANY_VALUE
            && self.counts == Counts::default()
            && self.unique_at.is_none()
    }
}

impl<'a> Translation<'a, '_> {
    pub(super) fn array(&mut self, arrays: &Except<Arrays>) -> Result<Symbol> {
        let (own, excluded) = (&*arrays.base, self.sets.overlapping(arrays)?);
        check_excluded(excluded.len())?;
        if own.counts.is_empty() {
            return Ok(NOTHING);
        }
        if let Some(place) = excluded.iter().find_map(|excluded| excluded.unique_at) {
            self.sets.cannot_enforce(place, "uniqueItems under oneOf, not or if")?;
        }
        if let Some(place) = own.unique_at.filter(|_| own.counts.max.is_none_or(|max| max > 1)) {
            if own.first.is_empty()
                && excluded.is_empty()
                && let Some(values) = self.few_values(own.rest)?
            {
                return self.distinct(&values, own.counts);
            }
            let what = format!(
                "uniqueItems, unless the items are an enum of at most {MOST_UNIQUE_VALUES} strings or numbers,"
            );
            self.sets.cannot_enforce(place, &what)?;
        }
        let listed =
            excluded.iter().map(|other| other.first.len()).fold(own.first.len(), usize::max);
        let mut members_at = |index: usize| {
            let is_full = own.counts.max.is_some_and(|max| index >= max as usize);
            let theirs: Vec<Set> = excluded.iter().map(|other| other.item(index)).collect();
            self.members(EMPTY, if is_full { NO_VALUE } else { own.item(index) }, &theirs)
        };
        let slot = |index| members_at(index).map(|members| Slot { members, absence: None });
        let list = List {
            slots: (0..listed).map(slot).collect::<Result<_>>()?,
            others: members_at(listed)?,
            may_end_early: true,
            brackets: self.spelling.array,
            comma: self.spelling.comma,
            counts: own.counts,
            excluded_counts: excluded.iter().map(|other| other.counts).collect(),
        };
        list.translate(self.cfg)
    }

    /// A lexeme for each value of a set that lists only a few, and no array or object.
    fn few_values(&mut self, set: Set) -> Result<Option<Vec<Symbol>>> {
        let (shapes, mut values) = (self.sets.shapes(set)?, BTreeMap::new());
        for shape in shapes.iter() {
            let spelling = match shape {
                Shape::Null => "null".to_owned(),
                Shape::Boolean(value) => value.to_string(),
                Shape::Text(text) => serde_json::Value::from(*text).to_string(),
                Shape::Number(numbers) => match numbers.only_spelling() {
                    Some(spelling) => spelling,
                    None => return Ok(None),
                },
                _ => return Ok(None),
            };
            values.insert(spelling, shape);
        }
        if values.len() > MOST_UNIQUE_VALUES {
            return Ok(None);
        }
        let symbol = |(spelling, shape): (String, &Shape<'a>)| {
            let styled = self.styled_scalars(std::slice::from_ref(shape))?;
            Ok(if styled.is_empty() {
                self.cfg.literal(&spelling)
            } else {
                self.cfg.any_of(&styled)
            })
        };
        values.into_iter().map(symbol).collect::<Result<_>>().map(Some)
    }

    /// Lists in which none of `values` comes twice. A symbol stands for the rest after each subset.
    fn distinct(&mut self, values: &[Symbol], counts: Counts) -> Result<Symbol> {
        let (brackets, cfg) = (self.spelling.array, &mut *self.cfg);
        let rests: Vec<Symbol> = (0..1usize << values.len()).map(|_| cfg.declare()).collect();
        for (used, &rest) in rests.iter().enumerate() {
            let (before, end) = match used {
                0 => (brackets.open, brackets.empty),
                _ => (self.spelling.comma, brackets.close),
            };
            if counts.contains(used.count_ones()) {
                cfg.add_rule(rest, &[end]);
            }
            for (bit, &value) in values.iter().enumerate().filter(|(bit, _)| used >> bit & 1 == 0) {
                cfg.add_rule(rest, &[before, value, rests[used | 1 << bit]]);
            }
        }
        cfg.spend(0).map(|()| rests[0])
    }
}
