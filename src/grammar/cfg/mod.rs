//! A context-free grammar over lexemes, which every kind of grammar is translated to.
//!
//! The engine cuts text into lexemes greedily, and never takes a byte back. So a translation must
//! not put a lexeme where it could swallow the start of what follows it.

mod distances;
mod finish;
mod greed;
mod shortest;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

pub(super) use distances::{Distances, Position};
pub(super) use finish::Finished;
pub(super) use greed::Greed;

use super::regexes::{EMPTY_TEXT, NO_TEXT, Regex, Regexes};
use super::spans::QuoteSource;
use super::unique_keys::UnlistedKeys;
use crate::error::{Code, Error, Result};
use crate::params::Whitespace;
use crate::vocabulary::Vocabulary;

const MAX_PARTS: usize = 1_000_000;
/// The engine gives a symbol 64 bits to remember things by.
pub(super) const MAX_FLAGS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Symbol(usize);

/// The symbol that derives only the empty text.
pub(super) const EMPTY: Symbol = Symbol(0);
/// The symbol that derives no text at all.
pub(super) const NOTHING: Symbol = Symbol(1);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Lexeme {
    Greedy(Regex),
    /// A lexeme that ends at its first match.
    Lazy(Regex),
    Tokens(Vec<RangeInclusive<u32>>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Definition {
    Lexeme(Lexeme),
    Rules(Vec<Vec<Symbol>>),
    /// Rules that each may have a flag, and can be used only while that is not set. Using one sets
    /// it. The flags pass to a rule's last part if that is flagged too, and else start cleared.
    Flagged(Vec<Vec<Symbol>>, Vec<Option<u8>>),
}

impl Definition {
    fn rules(&self) -> &[Vec<Symbol>] {
        if let Self::Rules(rules) | Self::Flagged(rules, _) = self { rules } else { &[] }
    }

    fn is_flagged(&self) -> bool {
        matches!(self, Self::Flagged(..))
    }

    /// The bit of a rule's flag, or 0 if it has none.
    fn flag(&self, rule: usize) -> u64 {
        if let Self::Flagged(_, flags) = self { flags[rule].map_or(0, |bit| 1 << bit) } else { 0 }
    }
}

pub(super) struct Cfg {
    pub regexes: Regexes,
    /// The whitespace that each JSON Schema in the grammar allows.
    pub whitespace: Whitespace,
    /// Whether objects of the current schema reject the keys that they do not list.
    pub closes_objects: bool,
    /// Which unlisted keys the objects translated so far allow.
    pub unlisted_keys: UnlistedKeys,
    /// The text that quotes are taken from.
    pub quote_source: Option<Rc<QuoteSource>>,
    /// Follows each unlisted key. It derives only the empty text, but under `close_at_limit` it
    /// keeps room for the key to differ from those that its object has already.
    pub room_for_key: Symbol,
    /// Is set if the finished grammar is to have its [`Distances`].
    vocabulary: Option<Vocabulary>,
    /// The definition of each symbol, indexed by its number.
    definitions: Vec<Definition>,
    /// Maps a definition to its symbol, so that equal definitions share one.
    shared: HashMap<Definition, Symbol>,
    /// The grammar's size plus the work spent on it, which `MAX_PARTS` limits.
    parts: usize,
    /// Symbols that must have some text, each with the place that it was written at.
    required: Vec<(Symbol, String)>,
}

fn check_count(count: usize, limit: usize, things: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::new(Code::LimitExceeded, format!("it unfolds past the limit of {limit} {things}")))
}

impl Cfg {
    pub fn new(whitespace: Whitespace) -> Self {
        let definitions = vec![Definition::Rules(vec![Vec::new()]), Definition::Rules(Vec::new())];
        let (regexes, shared, required) = Default::default();
        Self {
            regexes,
            whitespace,
            closes_objects: false,
            unlisted_keys: UnlistedKeys::None,
            quote_source: None,
            room_for_key: EMPTY,
            vocabulary: None,
            definitions,
            shared,
            parts: 0,
            required,
        }
    }

    pub fn keep_distances(&mut self, vocabulary: &Vocabulary) {
        self.vocabulary = Some(vocabulary.clone());
        self.room_for_key = self.declare();
        self.add_rule(self.room_for_key, &[]);
    }

    /// Returns an empty grammar in which this one's `Regex` handles stay valid.
    pub fn without_rules(self) -> Self {
        Self { regexes: self.regexes, ..Self::new(self.whitespace) }
    }

    /// Counts work that adds no rule, and fails once the grammar is too large. Every loop of a
    /// translation that could run long must come through here.
    pub fn spend(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        check_count(self.parts, MAX_PARTS, "parts")?;
        self.regexes.check()
    }

    fn share(&mut self, definition: Definition) -> Symbol {
        self.parts += 1 + definition.rules().iter().map(Vec::len).sum::<usize>();
        *self.shared.entry(definition).or_insert_with_key(|definition| {
            self.definitions.push(definition.clone());
            Symbol(self.definitions.len() - 1)
        })
    }

    /// A symbol that is to get its rules from [`add_rule`](Self::add_rule).
    pub fn declare(&mut self) -> Symbol {
        self.parts += 1;
        self.definitions.push(Definition::Rules(Vec::new()));
        Symbol(self.definitions.len() - 1)
    }

    /// Like [`declare`](Self::declare), for a symbol whose rules may have flags.
    pub fn declare_flagged(&mut self) -> Symbol {
        let symbol = self.declare();
        self.definitions[symbol.0] = Definition::Flagged(Vec::new(), Vec::new());
        symbol
    }

    pub fn add_rule(&mut self, declared: Symbol, parts: &[Symbol]) {
        self.add_flagged_rule(declared, parts, None);
    }

    /// The grammar is analysed as if no flag were ever set. So a symbol that can be completed at
    /// all must be able to do that without using a flagged rule twice, or after another.
    pub fn add_flagged_rule(&mut self, declared: Symbol, parts: &[Symbol], flag: Option<u8>) {
        self.parts += 1 + parts.len();
        let rule = parts.iter().copied().filter(|&part| part != EMPTY).collect();
        match &mut self.definitions[declared.0] {
            Definition::Rules(rules) => {
                debug_assert!(flag.is_none());
                rules.push(rule);
            }
            Definition::Flagged(rules, flags) => {
                rules.push(rule);
                flags.push(flag);
            }
            Definition::Lexeme(_) => unreachable!("a lexeme is never declared"),
        }
    }

    /// Makes it an error if `symbol` has no text, even where the grammar could do without it.
    pub fn require(&mut self, symbol: Symbol, place: &str) {
        self.required.push((symbol, place.to_owned()));
    }

    pub fn lexeme(&mut self, regex: Regex) -> Symbol {
        match regex {
            NO_TEXT => NOTHING,
            EMPTY_TEXT => EMPTY,
            _ => self.share(Definition::Lexeme(Lexeme::Greedy(regex))),
        }
    }

    /// A lexeme that ends as soon as it can.
    pub fn lazy(&mut self, regex: Regex) -> Symbol {
        self.share(Definition::Lexeme(Lexeme::Lazy(regex)))
    }

    pub fn literal(&mut self, text: &str) -> Symbol {
        let regex = self.regexes.literal(text);
        self.lexeme(regex)
    }

    /// Matches one token whose id lies in any of the ranges.
    pub fn token(&mut self, ids: Vec<RangeInclusive<u32>>) -> Symbol {
        if ids.is_empty() { NOTHING } else { self.share(Definition::Lexeme(Lexeme::Tokens(ids))) }
    }

    pub fn sequence(&mut self, parts: &[Symbol]) -> Symbol {
        let parts: Vec<Symbol> = parts.iter().copied().filter(|&part| part != EMPTY).collect();
        match parts[..] {
            _ if parts.contains(&NOTHING) => NOTHING,
            [] => EMPTY,
            [only] => only,
            _ => self.share(Definition::Rules(vec![parts])),
        }
    }

    pub fn any_of(&mut self, options: &[Symbol]) -> Symbol {
        let options: Vec<Symbol> = options.iter().copied().filter(|&o| o != NOTHING).collect();
        let rule = |option| if option == EMPTY { Vec::new() } else { vec![option] };
        match options[..] {
            [] => NOTHING,
            [only] => only,
            _ => self.share(Definition::Rules(options.into_iter().map(rule).collect())),
        }
    }

    /// Matches `min` to `max` repeats of `item`. The number of new symbols is logarithmic in the
    /// counts.
    pub fn repeat(&mut self, item: Symbol, min: u32, max: Option<u32>) -> Symbol {
        let more = match max {
            Some(max) if max < min => return NOTHING,
            Some(max) => self.at_most(item, max - min),
            None => {
                // This is left recursion, which an Earley parser handles in constant space.
                let many = self.declare();
                self.add_rule(many, &[]);
                self.add_rule(many, &[many, item]);
                many
            }
        };
        let first = self.exactly(item, min);
        self.sequence(&[first, more])
    }

    fn exactly(&mut self, item: Symbol, count: u32) -> Symbol {
        if count == 0 {
            return EMPTY;
        }
        let half = self.exactly(item, count / 2);
        self.sequence(&[half, half, if count % 2 == 1 { item } else { EMPTY }])
    }

    /// Matches up to `count` items, by halving. Each number of items has exactly one parse: pairs
    /// and perhaps one more, after an optional leading item if `count` is even.
    fn at_most(&mut self, item: Symbol, count: u32) -> Symbol {
        if count == 0 {
            return EMPTY;
        }
        let pair = self.sequence(&[item, item]);
        let pairs = self.at_most(pair, (count - 1) / 2);
        let last = self.any_of(&[EMPTY, item]);
        match count % 2 {
            1 => self.sequence(&[pairs, last]),
            _ => {
                let some = self.sequence(&[item, pairs, last]);
                self.any_of(&[EMPTY, some])
            }
        }
    }

    /// Returns, for each symbol, whether it derives a string of lexemes that all pass `test`.
    fn derives(&self, test: impl Fn(&Lexeme) -> bool) -> Vec<bool> {
        let mut derives = vec![false; self.definitions.len()];
        // Each rule's symbol, and how many of its parts are still in doubt.
        let mut rules: Vec<(usize, usize)> = Vec::new();
        let mut uses: Vec<Vec<usize>> = vec![Vec::new(); derives.len()];
        let mut found = Vec::new();
        for (symbol, definition) in self.definitions.iter().enumerate() {
            if matches!(definition, Definition::Lexeme(lexeme) if test(lexeme)) {
                found.push(symbol);
            }
            for rule in definition.rules() {
                rule.iter().for_each(|part| uses[part.0].push(rules.len()));
                rules.push((symbol, rule.len()));
                found.extend(rule.is_empty().then_some(symbol));
            }
        }
        while let Some(symbol) = found.pop() {
            if !std::mem::replace(&mut derives[symbol], true) {
                for &rule in &uses[symbol] {
                    rules[rule].1 -= 1;
                    found.extend((rules[rule].1 == 0).then_some(rules[rule].0));
                }
            }
        }
        derives
    }

    fn can_be_empty(&self) -> Vec<bool> {
        self.derives(|lexeme| match *lexeme {
            Lexeme::Greedy(regex) | Lexeme::Lazy(regex) => self.regexes.builder.is_nullable(regex),
            Lexeme::Tokens(_) => false,
        })
    }
}
