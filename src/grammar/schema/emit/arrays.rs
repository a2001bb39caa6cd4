//! The grammar of a set of arrays.

use super::SchemaEmitter;
use super::list::{List, Slot, check_excluded};
use crate::error::Result;
use crate::grammar::cfg::{EMPTY, NOTHING, Symbol};
use crate::grammar::schema::sets::arrays::Arrays;
use crate::grammar::schema::sets::shape::{Counts, Except, Shape};
use crate::grammar::schema::sets::{NO_VALUE, Set};
use std::collections::BTreeMap;

/// The largest enum for which `uniqueItems` is enforced. Each subset of its values needs a symbol.
const MAX_UNIQUE_VALUES: usize = 12;

impl<'a> SchemaEmitter<'a, '_> {
    pub(crate) fn array(&mut self, arrays: &Except<Arrays>) -> Result<Symbol> {
        let own = &*arrays.base;
        let excluded = self.sets.overlapping(arrays)?;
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
                && let Some(values) = self.enum_symbols(own.rest)?
            {
                return self.distinct(&values, own.counts);
            }
            let what = format!(
                "uniqueItems, unless the items are an enum of at most {MAX_UNIQUE_VALUES} strings or numbers,"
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
            movable: Vec::new(),
            may_end_early: true,
            brackets: self.spelling.array,
            comma: self.spelling.comma,
            counts: own.counts,
            excluded_counts: excluded.iter().map(|other| other.counts).collect(),
        };
        list.translate(self.cfg)
    }

    /// Returns a symbol for each value of `set`, if it consists of a few scalar constants.
    fn enum_symbols(&mut self, set: Set) -> Result<Option<Vec<Symbol>>> {
        let shapes = self.sets.shapes(set)?;
        let mut values = BTreeMap::new();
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
        if values.len() > MAX_UNIQUE_VALUES {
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

    /// Matches arrays in which none of `values` occurs twice. For each subset of values already
    /// written, one symbol stands for the rest of the array.
    fn distinct(&mut self, values: &[Symbol], counts: Counts) -> Result<Symbol> {
        let brackets = self.spelling.array;
        let cfg = &mut *self.cfg;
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
