//! Finds the length of the shortest text of each symbol, and of the rest of a lexeme.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};

use llguidance::derivre::{self, StateID};

use super::{Cfg, Definition, Lexeme, Symbol, check_count};
use crate::error::Result;
use crate::grammar::faults;

/// The length of a text that does not exist. Two of them add up without overflow.
pub(super) const ENDLESS: usize = usize::MAX / 2;
const MAX_LEXEME_STATES: usize = 200_000;
/// The bytes that are kept for an unlisted key to differ from the others.
const ROOM_FOR_KEY: usize = 2;

/// The lexemes as one automaton, in which two bytes that number a lexeme lead to its start.
pub(super) struct Lexemes {
    pub automaton: derivre::Regex,
    /// One byte for each class of bytes that the automaton treats alike.
    bytes: Vec<u8>,
    pub starts: HashMap<Symbol, StateID>,
    distances: HashMap<u32, usize>,
}

impl Lexemes {
    /// `reached` are the lexemes that the output can come to.
    pub fn new(cfg: &mut Cfg, reached: &[Symbol]) -> Result<Self> {
        let number = |index: usize| vec![(index >> 7) as u8, index as u8 & 0x7F];
        let texts = reached.iter().enumerate().filter_map(|(index, &symbol)| {
            match cfg.definitions[symbol.0] {
                Definition::Lexeme(Lexeme::Greedy(regex) | Lexeme::Lazy(regex)) => {
                    Some((symbol, number(index), regex))
                }
                _ => None,
            }
        });
        let texts: Vec<_> = texts.collect();
        let all = cfg.regexes.branches(texts.iter().map(|text| (text.1.clone(), text.2)).collect());
        let mut automaton =
            cfg.regexes.builder.to_regex_limited(all, u64::MAX).map_err(faults::from_engine)?;
        let initial = automaton.initial_state();
        let starts = texts
            .iter()
            .map(|text| (text.0, automaton.transition_bytes(initial, &text.1)))
            .collect();
        let mut classes = HashSet::new();
        let bytes = (0..=255).filter(|&byte| classes.insert(automaton.alpha().map(byte))).collect();
        Ok(Self { automaton, bytes, starts, distances: HashMap::new() })
    }

    /// The fewest bytes that end the lexeme, by a search in order of length.
    pub fn distance(&mut self, from: StateID) -> Result<usize> {
        if let Some(&known) = self.distances.get(&from.as_u32()) {
            return Ok(known);
        }
        let mut parents = HashMap::from([(from.as_u32(), None)]);
        let mut queue = VecDeque::from([(from, 0)]);
        let (mut best, mut end) = (ENDLESS, None);
        while let Some((state, depth)) = queue.pop_front().filter(|next| next.1 < best) {
            let known = self.distances.get(&state.as_u32()).copied();
            if let Some(rest) = known.or(self.automaton.is_accepting(state).then_some(0)) {
                if depth + rest < best {
                    (best, end) = (depth + rest, Some((state.as_u32(), depth)));
                }
                continue;
            }
            for &byte in &self.bytes {
                let next = self.automaton.transition(state, byte);
                if !next.is_dead() && !parents.contains_key(&next.as_u32()) {
                    parents.insert(next.as_u32(), Some((state.as_u32(), depth)));
                    queue.push_back((next, depth + 1));
                }
            }
            check_count(parents.len(), MAX_LEXEME_STATES, "states for close_at_limit")?;
        }
        // Each state on a shortest way has the rest of that way as its own distance.
        self.distances.insert(from.as_u32(), best);
        while let Some((state, depth)) = end {
            self.distances.insert(state, best - depth);
            end = parents[&state];
        }
        Ok(best)
    }
}

/// The length of each symbol's shortest text, by Knuth's form of Dijkstra's algorithm.
pub(super) fn shortest_texts(cfg: &Cfg, lexemes: &mut Lexemes) -> Result<Vec<usize>> {
    let mut lengths = vec![ENDLESS; cfg.definitions.len()];
    let mut uses = vec![Vec::new(); lengths.len()];
    // Each rule's symbol, how many of its parts have no length yet, and the sum of the others.
    let mut rules = Vec::new();
    let mut found = BinaryHeap::new();
    for (symbol, definition) in cfg.definitions.iter().enumerate() {
        let length = match (definition, lexemes.starts.get(&Symbol(symbol))) {
            (Definition::Lexeme(Lexeme::Tokens(_)), _) => Some(1),
            (_, Some(&start)) => Some(lexemes.distance(start)?),
            _ => None,
        };
        found.extend(length.map(|length| Reverse((length, symbol))));
        for parts in definition.rules() {
            let spare = if Symbol(symbol) == cfg.room_for_key { ROOM_FOR_KEY } else { 0 };
            parts.iter().for_each(|part| uses[part.0].push(rules.len()));
            rules.push((symbol, parts.len(), 0));
            found.extend(parts.is_empty().then_some(Reverse((spare, symbol))));
        }
    }
    while let Some(Reverse((length, symbol))) = found.pop() {
        if length < lengths[symbol] {
            lengths[symbol] = length;
            for &rule in &uses[symbol] {
                let (owner, waiting, sum) = &mut rules[rule];
                (*waiting, *sum) = (*waiting - 1, ENDLESS.min(*sum + length));
                found.extend((*waiting == 0).then_some(Reverse((*sum, *owner))));
            }
        }
    }
    Ok(lengths)
}
