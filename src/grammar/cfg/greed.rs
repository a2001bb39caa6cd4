//! Finds the lexemes that a greedy lexer could read too far.
//!
//! The lexer goes on for as long as some lexeme can take the next byte. That loses a text only if a
//! lexeme should have ended there: it has matched, the byte may follow it, and a lexeme begun at
//! the same position (perhaps the same one) swallows that byte. If no pair of lexemes allows that,
//! the grammar keeps its language.
//!
//! The analysis assumes that any two lexemes can begin at one position, and that what may follow a
//! lexeme anywhere may follow it everywhere. Both assumptions err on the safe side.

use std::collections::{HashMap, HashSet};

use llguidance::derivre::Regex as Automaton;

use super::{Cfg, Definition, Lexeme, Symbol};
use crate::grammar::regexes::Regex;

/// The size of the largest grammar that is analysed.
const MAX_PARTS: usize = 8000;
/// The limit on lexemes. Each needs an automaton, which starts from a copy of all patterns.
const MAX_LEXEMES: usize = 600;
/// The limits on work: pairs of states for one grammar, and engine units for one automaton.
const MAX_PAIRS: usize = 50_000;
const MAX_COST: u64 = 200_000;

#[derive(Clone, Copy, Default, PartialEq)]
struct ByteSet([u128; 2]);

impl ByteSet {
    fn has(self, byte: u8) -> bool {
        self.0[usize::from(byte / 128)] >> (byte % 128) & 1 == 1
    }

    fn or(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    fn meets(self, other: Self) -> bool {
        self.0[0] & other.0[0] != 0 || self.0[1] & other.0[1] != 0
    }

    /// Returns whether that has added any.
    fn add(&mut self, other: Self) -> bool {
        std::mem::replace(self, self.or(other)) != *self
    }
}

/// A lexeme's automaton, with the bytes that the lexeme can begin with.
struct LexemeAutomaton {
    automaton: Automaton,
    first: ByteSet,
}

impl LexemeAutomaton {
    fn new(mut automaton: Automaton) -> Self {
        let start = automaton.initial_state();
        let mut first = ByteSet::default();
        for byte in (0..=u8::MAX).filter(|&byte| !automaton.transition(start, byte).is_dead()) {
            first.0[usize::from(byte / 128)] |= 1 << (byte % 128);
        }
        Self { automaton, first }
    }
}

/// The analysis, which keeps its automata for later grammars over the same patterns.
#[derive(Default)]
pub(in crate::grammar) struct Greed {
    automata: HashMap<Regex, LexemeAutomaton>,
    pairs: usize,
}

impl Greed {
    /// Returns the lexemes that could swallow a byte of what follows a lexeme, or None if the
    /// analysis gives up.
    pub fn swallowers(&mut self, cfg: &Cfg) -> Option<HashSet<Regex>> {
        let mut lexemes = Vec::new();
        for (symbol, definition) in cfg.definitions.iter().enumerate() {
            match *definition {
                Definition::Lexeme(Lexeme::Greedy(regex)) => lexemes.push((symbol, regex)),
                Definition::Lexeme(_) => return None,
                Definition::Rules(_) | Definition::Flagged(..) => {}
            }
        }
        if cfg.parts > MAX_PARTS || self.automata.len() + lexemes.len() > MAX_LEXEMES {
            return None;
        }
        let mut first = vec![ByteSet::default(); cfg.definitions.len()];
        for &(symbol, regex) in &lexemes {
            let make = || LexemeAutomaton::new(cfg.regexes.builder.to_regex(regex));
            first[symbol] = self.automata.entry(regex).or_insert_with(make).first;
        }
        let follow = follow_sets(cfg, first.clone());

        let mut swallowers = HashSet::new();
        for &(symbol, ending) in &lexemes {
            for &(_, rival) in lexemes.iter().filter(|rival| first[rival.0].meets(first[symbol])) {
                if !swallowers.contains(&rival) && self.swallows(rival, ending, follow[symbol])? {
                    swallowers.insert(rival);
                }
            }
        }
        Some(swallowers)
    }

    fn automaton(&mut self, regex: Regex) -> Option<&mut Automaton> {
        self.automata.get_mut(&regex).map(|entry| &mut entry.automaton)
    }

    /// Whether `rival` can read a whole text of `ending`, and then a byte of `follow`. It walks the
    /// two automata in step.
    fn swallows(&mut self, rival: Regex, ending: Regex, follow: ByteSet) -> Option<bool> {
        let start =
            (self.automaton(rival)?.initial_state(), self.automaton(ending)?.initial_state());
        // An empty lexeme needs no cut, so the start counts as a match only if it is reached again.
        let mut pending = vec![(start, false)];
        let mut seen = HashSet::new();
        while let Some(((of_rival, of_ending), has_matched)) = pending.pop() {
            self.pairs += 1;
            let cost = self.automaton(rival)?.cost().max(self.automaton(ending)?.cost());
            if self.pairs > MAX_PAIRS || cost > MAX_COST {
                return None;
            }
            let automaton = self.automaton(rival)?;
            let steps = (0..=u8::MAX).map(|byte| (byte, automaton.transition(of_rival, byte)));
            let steps: Vec<_> = steps.filter(|(_, state)| !state.is_dead()).collect();
            let automaton = self.automaton(ending)?;
            for (byte, of_rival) in steps {
                if has_matched && follow.has(byte) {
                    return Some(true);
                }
                let of_ending = automaton.transition(of_ending, byte);
                if !of_ending.is_dead() && seen.insert((of_rival, of_ending)) {
                    pending.push(((of_rival, of_ending), automaton.is_accepting(of_ending)));
                }
            }
        }
        Some(false)
    }
}

/// Computes each symbol's FOLLOW set of bytes by fixed-point iteration. `first` starts with the
/// FIRST set of each lexeme.
fn follow_sets(cfg: &Cfg, mut first: Vec<ByteSet>) -> Vec<ByteSet> {
    let can_be_empty = cfg.can_be_empty();
    let mut follow = vec![ByteSet::default(); first.len()];
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (symbol, definition) in cfg.definitions.iter().enumerate() {
            for rule in definition.rules() {
                // What begins the rest of the rule, and what may come next if that is empty.
                let (mut rest, mut beyond) = (ByteSet::default(), follow[symbol]);
                for &Symbol(part) in rule.iter().rev() {
                    has_grown |= follow[part].add(rest.or(beyond));
                    if !can_be_empty[part] {
                        (rest, beyond) = Default::default();
                    }
                    rest.add(first[part]);
                }
                has_grown |= first[symbol].add(rest);
            }
        }
    }
    follow
}
