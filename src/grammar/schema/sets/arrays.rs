//! Sets of arrays: what a schema says of them, and how two such sets intersect.

use std::rc::Rc;

use super::document::Place;
use super::shape::{Counts, Except};
use super::{ANY_VALUE, Set, Sets, TypedSet};
use crate::error::Result;
use crate::json::Json;

/// The arrays that meet a schema's array keywords.
pub(crate) struct Arrays {
    /// The set for each leading item, as `prefixItems` gives them.
    pub first: Vec<Set>,
    /// The set for every item after those of `first`.
    pub rest: Set,
    pub counts: Counts,
    /// The schema whose `uniqueItems` asks for distinct items, kept for error messages.
    pub unique_at: Option<Place>,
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

    /// Reads the array keywords at `place`. `contains` is expressed by excluding the arrays in
    /// which no item matches.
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

    pub fn item(&self, index: usize) -> Set {
        self.first.get(index).copied().unwrap_or(self.rest)
    }
}

impl<'a> TypedSet<'a> for Arrays {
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

    fn is_universal(&self) -> bool {
        self.first.is_empty()
            && self.rest == ANY_VALUE
            && self.counts == Counts::default()
            && self.unique_at.is_none()
    }
}
