//! A context-free grammar over lexemes, which every kind of grammar is translated to.
//!
//! The engine cuts text into lexemes greedily, and never takes a byte back. So a translation must
//! not put a lexeme where it could swallow the start of what follows it.

mod greed;

use std::collections::HashMap;
use std::ops::RangeInclusive;

pub(super) use greed::Greed;
use llguidance::api::GrammarInit;
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::{LexemeIdx, LexerSpec};
use llguidance::earley::{Grammar, SymbolProps};

use super::faults;
use super::regexes::{EMPTY_TEXT, NO_TEXT, Regex, Regexes};
use super::unique_keys::UnlistedKeys;
use crate::error::{Code, Error, Result};
use crate::params::Whitespace;

const MAX_PARTS: usize = 1_000_000;
/// The engine numbers symbols with 16 bits.
const MAX_SYMBOLS: usize = 65_000;
/// The engine compares each new lexeme with all the others.
const MAX_LEXEMES: usize = 16_384;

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
}

impl Definition {
    fn rules(&self) -> &[Vec<Symbol>] {
        if let Self::Rules(rules) = self { rules } else { &[] }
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
    /// The definition of each symbol, indexed by its number.
    definitions: Vec<Definition>,
    /// Maps a definition to its symbol, so that equal definitions share one.
    shared: HashMap<Definition, Symbol>,
    /// The grammar's size plus the work spent on it, which `MAX_PARTS` limits.
    parts: usize,
    /// Symbols that must have some text, each with the place that it was written at.
    required: Vec<(Symbol, String)>,
}

/// A grammar in the engine's own form.
pub(super) struct Finished {
    pub init: GrammarInit,
    /// The number of dotted rules. Only nested or ambiguous text has more parser items in a row.
    pub size: usize,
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
            definitions,
            shared,
            parts: 0,
            required,
        }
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

    pub fn add_rule(&mut self, declared: Symbol, parts: &[Symbol]) {
        self.parts += 1 + parts.len();
        if let Definition::Rules(rules) = &mut self.definitions[declared.0] {
            rules.push(parts.iter().copied().filter(|&part| part != EMPTY).collect());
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

    /// How many lexemes the engine would get. Counting them is far quicker than handing them over.
    fn lexemes_from(&self, start: Symbol, can_end: &[bool]) -> usize {
        let mut is_reached = vec![false; self.definitions.len()];
        let mut pending = vec![start];
        let mut count = 0;
        while let Some(Symbol(symbol)) = pending.pop() {
            if !std::mem::replace(&mut is_reached[symbol], true) {
                count += usize::from(matches!(self.definitions[symbol], Definition::Lexeme(_)));
                let rules = self.definitions[symbol].rules().iter();
                pending
                    .extend(rules.filter(|rule| rule.iter().all(|part| can_end[part.0])).flatten());
            }
        }
        count
    }

    /// Converts the grammar to the engine's form. Rules that cannot be completed are left out, so
    /// that no mask leads into a dead end.
    pub fn finish(mut self, start: Symbol) -> Result<Finished> {
        self.spend(0)?;
        let can_end = self.derives(|_| true);
        if let Some((_, place)) = self.required.iter().find(|(symbol, _)| !can_end[symbol.0]) {
            let message = format!("at {place}: no value satisfies it");
            return Err(Error::new(Code::InvalidGrammar, message));
        }
        if !can_end[start.0] {
            return Err(faults::no_text());
        }
        check_count(
            self.lexemes_from(start, &can_end),
            MAX_LEXEMES,
            "different keys, texts and patterns",
        )?;
        let can_be_empty = self.can_be_empty();
        let mut lexer = LexerSpec::new().map_err(faults::from_engine)?;
        lexer.regex_builder = self.regexes.builder;
        lexer.setup_lexeme_class(RegexAst::NoMatch).map_err(faults::from_engine)?;
        let mut grammar = Grammar::new(None);
        let props = SymbolProps { is_start: true, ..SymbolProps::default() };
        let root = grammar.fresh_symbol_ext("start", props);

        let mut names = HashMap::new();
        let mut pending = Vec::new();
        let mut size = 0;
        let mut name = |symbol: Symbol, grammar: &mut Grammar, pending: &mut Vec<_>| {
            *names.entry(symbol).or_insert_with(|| {
                let name = grammar.fresh_symbol_ext(&symbol.0.to_string(), SymbolProps::default());
                pending.push((symbol, name));
                name
            })
        };
        let first = name(start, &mut grammar, &mut pending);
        grammar.add_rule(root, vec![first]).map_err(faults::from_engine)?;
        while let Some((Symbol(symbol), own_name)) = pending.pop() {
            let definition = &self.definitions[symbol];
            if let Definition::Lexeme(lexeme) = definition {
                let lexeme = add_lexeme(&mut lexer, lexeme)?;
                grammar.make_terminal(own_name, lexeme, &lexer).map_err(faults::from_engine)?;
                continue;
            }
            let is_useful =
                |rule: &&Vec<Symbol>| !rule.is_empty() && rule.iter().all(|part| can_end[part.0]);
            // The engine would find the nullable symbols itself, but in quadratic time.
            let empty = can_be_empty[symbol].then(Vec::new);
            for rule in definition.rules().iter().filter(is_useful).chain(&empty) {
                size += rule.len() + 1;
                let rule = rule.iter().map(|&part| name(part, &mut grammar, &mut pending));
                let rule = rule.collect();
                grammar.add_rule(own_name, rule).map_err(faults::from_engine)?;
            }
        }
        if grammar.num_symbols() > MAX_SYMBOLS {
            check_count(grammar.optimize().num_symbols(), MAX_SYMBOLS, "rules")?;
        }
        Ok(Finished { init: GrammarInit::Internal(grammar, lexer), size })
    }
}

fn add_lexeme(lexer: &mut LexerSpec, lexeme: &Lexeme) -> Result<LexemeIdx> {
    const ANY_LENGTH: usize = usize::MAX;
    let name = String::new();
    match *lexeme {
        Lexeme::Greedy(regex) => {
            lexer.add_greedy_lexeme(name, RegexAst::ExprRef(regex), false, None, ANY_LENGTH)
        }
        Lexeme::Lazy(regex) => {
            let body = RegexAst::ExprRef(regex);
            let no_stop = RegexAst::EmptyString;
            lexer.add_rx_and_stop(name, body, no_stop, true, ANY_LENGTH, false)
        }
        Lexeme::Tokens(ref ids) => lexer.add_special_token(name, ids.clone()),
    }
    .map_err(faults::from_engine)
}
