//! Emits the grammar of an array's items or an object's members, both called a list here.
//!
//! A list must fit its own schema and break each schema that is excluded from it, by a member's
//! value, a missing key or its count. It is therefore built as an automaton whose state is the next
//! slot, the count so far and the excluded schemas that have yet to be broken. Each state becomes a
//! symbol. With nothing excluded, the automaton is one chain of slots.
//!
//! An optional key may come at any place, but only once. That would take a state for each subset of
//! those keys, so each has a flag in the grammar instead.

use std::collections::HashMap;

use super::SchemaEmitter;
use super::spelling::Brackets;
use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{Cfg, EMPTY, MAX_FLAGS, NOTHING, Symbol};
use crate::grammar::schema::sets::shape::Counts;
use crate::grammar::schema::sets::{ANY_VALUE, Set};

/// The limit on excluded schemas, each of which needs a bit of [`Breaks`].
const MAX_EXCLUDED: usize = 32;
/// The limit on excluded sets that one value may or may not break. Each subset of them is a
/// separate way to write the member.
const MAX_CONTESTED: usize = 8;
/// The largest `maxProperties` beside which keys can move. Each count then needs its own rules.
const MAX_COUNTED: u32 = 128;

/// A bit set of the excluded schemas that something breaks.
pub(crate) type Breaks = u32;

/// One way to write a member.
pub(crate) struct Member {
    pub symbol: Symbol,
    /// The excluded schemas that every value of this member breaks.
    always: Breaks,
    /// The excluded schemas that the value was narrowed to break, with one entry per narrowing.
    by_choice: Vec<Breaks>,
}

/// A fixed position in a list: a listed property, or a leading item of an array.
pub(crate) struct Slot {
    pub members: Vec<Member>,
    /// The excluded schemas that omitting this slot breaks, or None if the slot is required.
    pub absence: Option<Breaks>,
}

pub(crate) struct List {
    pub brackets: Brackets,
    pub comma: Symbol,
    pub slots: Vec<Slot>,
    /// The members that may come once, before or after any slot.
    pub movable: Vec<Symbol>,
    /// An array may end before any slot. An object goes through them all.
    pub may_end_early: bool,
    /// The members that may follow the slots, any number of times.
    pub others: Vec<Member>,
    pub counts: Counts,
    pub excluded_counts: Vec<Counts>,
}

pub(crate) fn check_excluded(count: usize) -> Result<()> {
    if count <= MAX_EXCLUDED {
        return Ok(());
    }
    Err(too_many_overlaps(MAX_EXCLUDED))
}

fn too_many_overlaps(limit: usize) -> Error {
    let message = format!(
        "oneOf or not is past the limit of {limit} overlapping branches; \
         give each branch a required property with a const of its own"
    );
    Error::new(Code::LimitExceeded, message)
}

impl SchemaEmitter<'_, '_> {
    /// Returns the ways to write `key` and a value of `own`. `theirs` holds the set that each
    /// excluded schema demands of that value.
    pub(crate) fn members(&mut self, key: Symbol, own: Set, theirs: &[Set]) -> Result<Vec<Member>> {
        self.members_by(key, own, theirs, &Self::symbol)
    }

    /// Works like [`Self::members`], but calls `spell` for the symbol of each value.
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
        if contested.len() > MAX_CONTESTED {
            return Err(too_many_overlaps(MAX_CONTESTED));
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
    /// The number of members so far. It saturates once all larger counts behave alike.
    count: u32,
    unbroken: Breaks,
    /// Whether a slot has just been left out. A movable member would have come before that.
    has_skipped: bool,
}

impl List {
    /// Makes movable the optional slots on which no excluded schema depends.
    pub fn free_optional_slots(&mut self) {
        let required = self.slots.iter().filter(|slot| slot.absence.is_none()).count();
        // The grammar could not tell whether enough unused keys are left to reach a count.
        if self.counts.min as usize > required + 1
            || self.counts.max.is_some_and(|max| max > MAX_COUNTED)
            || self.excluded_counts.iter().any(|&counts| counts != Counts::default())
        {
            return;
        }
        self.slots.retain(|slot| match slot.members[..] {
            [Member { symbol, always: 0, ref by_choice }]
                if slot.absence == Some(0)
                    && by_choice.is_empty()
                    && self.movable.len() < MAX_FLAGS =>
            {
                self.movable.push(symbol);
                false
            }
            _ => true,
        });
    }

    fn unbroken_counts(&self, state: State) -> impl Iterator<Item = Counts> {
        let is_unbroken = move |&(index, _): &(usize, &Counts)| state.unbroken >> index & 1 == 1;
        self.excluded_counts.iter().enumerate().filter(is_unbroken).map(|(_, &counts)| counts)
    }

    fn may_end(&self, state: State) -> bool {
        (self.may_end_early || state.slot == self.slots.len())
            && self.counts.contains(state.count)
            && !self.unbroken_counts(state).any(|counts| counts.contains(state.count))
    }

    /// The state with one more member, unless the list is full.
    fn counted(&self, state: State) -> Option<State> {
        let has_room = self.counts.max.is_none_or(|max| state.count < max);
        let limits = self.unbroken_counts(state).chain([self.counts]).map(Counts::settled_from);
        let count = (state.count + 1).min(limits.fold(1, u32::max));
        has_room.then_some(State { count, has_skipped: false, ..state })
    }

    /// The state after `member`, unless the list is full or another way to write it serves as well.
    fn after(&self, state: State, member: &Member) -> Option<State> {
        let is_needed = member.by_choice.iter().all(|breaks| breaks & state.unbroken != 0);
        let breaks = member.by_choice.iter().fold(member.always, |all, breaks| all | breaks);
        let slot = self.slots.len().min(state.slot + 1);
        self.counted(State { slot, unbroken: state.unbroken & !breaks, ..state })
            .filter(|_| is_needed)
    }

    /// Returns, for each slot, the excluded schemas that a list can still break from there on.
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

    /// Matches the rest of a list that is past its slots and has broken every excluded schema.
    fn free_rest(&self, count: u32, cfg: &mut Cfg) -> Symbol {
        let members = self.others.iter().filter(|member| member.by_choice.is_empty());
        let member = cfg.any_of(&members.map(|member| member.symbol).collect::<Vec<_>>());
        let next = cfg.sequence(&[self.comma, member]);
        let Counts { min, max } = self.counts;
        let rest = cfg.repeat(next, min.saturating_sub(count), max.map(|max| max - count));
        cfg.sequence(&[rest, self.brackets.close])
    }

    /// Explores the automaton from its start state, adding the rules of each state to `cfg`.
    pub fn translate(&self, cfg: &mut Cfg) -> Result<Symbol> {
        let unbroken = ((1u64 << self.excluded_counts.len()) - 1) as Breaks;
        let start = State { slot: 0, count: 0, unbroken, has_skipped: false };
        let has_flags = !self.movable.is_empty();
        let declare = if has_flags { Cfg::declare_flagged } else { Cfg::declare };
        let first = declare(cfg);
        let mut symbols = HashMap::from([(start, first)]);
        let mut pending = vec![(start, first)];
        let mut empty = NOTHING;
        let breakable = self.breakable();
        while let Some((state, symbol)) = pending.pop() {
            cfg.spend(1)?;
            let slot = self.slots.get(state.slot);
            if slot.is_none() && state.unbroken == 0 && state.count > 0 && !has_flags {
                let rest = self.free_rest(state.count, cfg);
                cfg.add_rule(symbol, &[rest]);
                continue;
            }
            let comma = if state.count == 0 { EMPTY } else { self.comma };
            let members = slot.map_or(&self.others, |slot| &slot.members).iter();
            let steps = members.filter_map(|m| Some((comma, m.symbol, self.after(state, m)?)));
            let skip = slot.and_then(|slot| slot.absence).map(|breaks| {
                let unbroken = state.unbroken & !breaks;
                (
                    EMPTY,
                    EMPTY,
                    State { slot: state.slot + 1, unbroken, has_skipped: has_flags, ..state },
                )
            });
            // States that can never break some schema are dropped, as there are exponentially many.
            let steps =
                steps.chain(skip).filter(|(.., next)| next.unbroken & !breakable[next.slot] == 0);
            // Members that leave the state unchanged become a repeat, which is cheaper to parse
            // than right recursion.
            let (loops, steps): (Vec<_>, Vec<_>) = steps.partition(|s| s.2 == state);
            let looped: Vec<_> = loops.iter().map(|step| cfg.sequence(&[step.0, step.1])).collect();
            let exit = if looped.is_empty() {
                symbol
            } else {
                let looped = cfg.any_of(&looped);
                let exit = declare(cfg);
                let looped = cfg.repeat(looped, 0, None);
                cfg.add_rule(symbol, &[looped, exit]);
                exit
            };
            let steps = steps.into_iter().map(|(comma, member, next)| (comma, member, next, None));
            let movable = (0..).zip(&self.movable).filter(|_| !state.has_skipped);
            let moves = movable.filter_map(|(flag, &member)| {
                Some((comma, member, self.counted(state)?, Some(flag)))
            });
            for (comma, member, next, flag) in steps.chain(moves) {
                let rest = *symbols.entry(next).or_insert_with(|| {
                    pending.push((next, declare(cfg)));
                    pending[pending.len() - 1].1
                });
                cfg.add_flagged_rule(exit, &[comma, member, rest], flag);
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
