//! The grammar of an array's or an object's members.
//!
//! A list must fit its own schema, and break each schema that is excluded from it: by a member's
//! value, by a missing key, or by its count. So it is an automaton whose state is the place that it
//! has reached, its count, and the excluded schemas that it has yet to break. Each state is a
//! symbol. With nothing excluded, that is one chain of places.

use std::collections::HashMap;

use super::Translation;
use super::spelling::Brackets;
use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{Cfg, EMPTY, NOTHING, Symbol};
use crate::grammar::schema::sets::shape::Counts;
use crate::grammar::schema::sets::{ANY_VALUE, Set};

const MOST_EXCLUDED: usize = 32;
/// Each subset of them is a way to write a member.
const MOST_CONTESTED: usize = 8;

/// Some of the excluded schemas, by index.
pub(crate) type Breaks = u32;

/// One way to write a member.
pub(crate) struct Member {
    pub symbol: Symbol,
    /// What any value here breaks.
    always: Breaks,
    /// What its value was narrowed to break, one entry for each narrowing.
    by_choice: Vec<Breaks>,
}

pub(crate) struct Slot {
    pub members: Vec<Member>,
    /// What leaving this slot out breaks, if it may be left out.
    pub absence: Option<Breaks>,
}

pub(crate) struct List {
    pub brackets: Brackets,
    pub comma: Symbol,
    pub slots: Vec<Slot>,
    /// An array may end before any slot. An object goes through them all.
    pub may_end_early: bool,
    /// After the slots, any number of these.
    pub others: Vec<Member>,
    pub counts: Counts,
    pub excluded_counts: Vec<Counts>,
}

pub(crate) fn check_excluded(count: usize) -> Result<()> {
    if count <= MOST_EXCLUDED {
        return Ok(());
    }
    Err(too_many_overlaps(MOST_EXCLUDED))
}

fn too_many_overlaps(limit: usize) -> Error {
    let message = format!(
        "oneOf or not is past the limit of {limit} overlapping branches; \
         give each branch a required property with a const of its own"
    );
    Error::new(Code::LimitExceeded, message)
}

impl Translation<'_, '_> {
    /// The ways to write `key` and a value of `own`, where each excluded schema asks for `theirs`.
    pub(crate) fn members(&mut self, key: Symbol, own: Set, theirs: &[Set]) -> Result<Vec<Member>> {
        self.members_by(key, own, theirs, &Self::symbol)
    }

    /// The same, with `spell` for a value.
    pub(crate) fn members_by(
        &mut self,
        key: Symbol,
        own: Set,
        theirs: &[Set],
        spell: &dyn Fn(&mut Self, Set) -> Result<Symbol>,
    ) -> Result<Vec<Member>> {
        let (mut always, mut contested) = (0, indexmap::IndexMap::<Set, Breaks>::new());
        for (index, &set) in theirs.iter().enumerate().filter(|(_, set)| **set != ANY_VALUE) {
            let outside = self.sets.not(set);
            if self.sets.share_no_value(own, set) {
                always |= 1 << index;
            } else if set != own && !self.sets.share_no_value(own, outside) {
                *contested.entry(outside).or_default() |= 1 << index;
            }
        }
        if contested.len() > MOST_CONTESTED {
            return Err(too_many_overlaps(MOST_CONTESTED));
        }
        let mut members = Vec::new();
        for subset in 0..1u32 << contested.len() {
            let chosen = contested.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
            let (narrowings, by_choice): (Vec<Set>, _) = chosen.map(|(_, entry)| entry).unzip();
            let values = self.sets.all([own].into_iter().chain(narrowings));
            let value = spell(self, values)?;
            let symbol = self.cfg.sequence(&[key, value]);
            members.extend((symbol != NOTHING).then_some(Member { symbol, always, by_choice }));
        }
        Ok(members)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    slot: usize,
    /// It stops growing where no larger count differs.
    count: u32,
    unbroken: Breaks,
}

impl List {
    fn unbroken_counts(&self, state: State) -> impl Iterator<Item = Counts> {
        let is_unbroken = move |&(index, _): &(usize, &Counts)| state.unbroken >> index & 1 == 1;
        self.excluded_counts.iter().enumerate().filter(is_unbroken).map(|(_, &counts)| counts)
    }

    fn may_end(&self, state: State) -> bool {
        (self.may_end_early || state.slot == self.slots.len())
            && self.counts.contains(state.count)
            && !self.unbroken_counts(state).any(|counts| counts.contains(state.count))
    }

    /// The state after `member`, unless the list is full or another way to write it serves as well.
    fn after(&self, state: State, member: &Member) -> Option<State> {
        let has_room = self.counts.max.is_none_or(|max| state.count < max);
        let is_needed = member.by_choice.iter().all(|breaks| breaks & state.unbroken != 0);
        let breaks = member.by_choice.iter().fold(member.always, |all, breaks| all | breaks);
        let slot = self.slots.len().min(state.slot + 1);
        let next = State { slot, unbroken: state.unbroken & !breaks, ..state };
        let limits = self.unbroken_counts(next).chain([self.counts]).map(Counts::settled_from);
        let count = (state.count + 1).min(limits.fold(1, u32::max));
        (has_room && is_needed).then_some(State { count, ..next })
    }

    /// By slot: the excluded schemas that a list can still break from there on.
    fn breakable(&self) -> Vec<Breaks> {
        let of_members = |members: &[Member]| {
            let breaks =
                members.iter().flat_map(|member| member.by_choice.iter().chain([&member.always]));
            breaks.fold(0, |all, breaks| all | breaks)
        };
        let has_counts = |counts: &Counts| Breaks::from(*counts != Counts::default());
        let by_count =
            self.excluded_counts.iter().rev().fold(0, |all, counts| all << 1 | has_counts(counts));
        let mut breakable = vec![by_count | of_members(&self.others); self.slots.len() + 1];
        for (index, slot) in self.slots.iter().enumerate().rev() {
            breakable[index] =
                breakable[index + 1] | of_members(&slot.members) | slot.absence.unwrap_or(0);
        }
        breakable
    }

    /// The rest of a list that has only to keep its count.
    fn free_rest(&self, count: u32, cfg: &mut Cfg) -> Symbol {
        let members = self.others.iter().filter(|member| member.by_choice.is_empty());
        let member = cfg.any_of(&members.map(|member| member.symbol).collect::<Vec<_>>());
        let next = cfg.sequence(&[self.comma, member]);
        let Counts { min, max } = self.counts;
        let rest = cfg.repeat(next, min.saturating_sub(count), max.map(|max| max - count));
        cfg.sequence(&[rest, self.brackets.close])
    }

    pub fn translate(&self, cfg: &mut Cfg) -> Result<Symbol> {
        let unbroken = ((1u64 << self.excluded_counts.len()) - 1) as Breaks;
        let (start, first) = (State { slot: 0, count: 0, unbroken }, cfg.declare());
        let (mut symbols, mut pending) = (HashMap::from([(start, first)]), vec![(start, first)]);
        let mut empty = NOTHING;
        let breakable = self.breakable();
        while let Some((state, symbol)) = pending.pop() {
            cfg.spend(1)?;
            let slot = self.slots.get(state.slot);
            if slot.is_none() && state.unbroken == 0 && state.count > 0 {
                let rest = self.free_rest(state.count, cfg);
                cfg.add_rule(symbol, &[rest]);
                continue;
            }
            let comma = if state.count == 0 { EMPTY } else { self.comma };
            let members = slot.map_or(&self.others, |slot| &slot.members).iter();
            let steps = members.filter_map(|m| Some((comma, m.symbol, self.after(state, m)?)));
            let skip = slot.and_then(|slot| slot.absence).map(|breaks| {
                let unbroken = state.unbroken & !breaks;
                (EMPTY, EMPTY, State { slot: state.slot + 1, unbroken, ..state })
            });
            // A state that can never break some schema is a dead end, and there are exponentially many.
            let steps =
                steps.chain(skip).filter(|(.., next)| next.unbroken & !breakable[next.slot] == 0);
            // Members that leave the state as it is are a repeat, and not a recursion.
            let (loops, steps): (Vec<_>, Vec<_>) = steps.partition(|s| s.2 == state);
            let looped: Vec<_> = loops.iter().map(|step| cfg.sequence(&[step.0, step.1])).collect();
            let exit = if looped.is_empty() {
                symbol
            } else {
                let (looped, exit) = (cfg.any_of(&looped), cfg.declare());
                let looped = cfg.repeat(looped, 0, None);
                cfg.add_rule(symbol, &[looped, exit]);
                exit
            };
            for (comma, member, next) in steps {
                let rest = *symbols.entry(next).or_insert_with(|| {
                    pending.push((next, cfg.declare()));
                    pending[pending.len() - 1].1
                });
                cfg.add_rule(exit, &[comma, member, rest]);
            }
            match (self.may_end(state), state.count) {
                (true, 0) => empty = self.brackets.empty,
                (true, _) => cfg.add_rule(exit, &[self.brackets.close]),
                (false, _) => {}
            }
        }
        let filled = cfg.sequence(&[self.brackets.open, first]);
        Ok(cfg.any_of(&[empty, filled]))
    }
}
