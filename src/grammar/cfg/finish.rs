//! Hands a grammar over to the engine.

use std::collections::HashMap;

use llguidance::api::GrammarInit;
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::{LexemeIdx, LexerSpec};
use llguidance::earley::{Grammar, ParamCond, ParamExpr, ParamRef, ParamValue, SymbolProps};

use super::{Cfg, Definition, Distances, Lexeme, Symbol, check_count};
use crate::error::{Code, Error, Result};
use crate::grammar::faults;

/// The engine numbers symbols with 16 bits.
const MAX_SYMBOLS: usize = 65_000;
/// The engine compares each new lexeme with all the others.
const MAX_LEXEMES: usize = 16_384;

/// A grammar in the engine's own form.
pub(in crate::grammar) struct Finished {
    pub init: GrammarInit,
    /// The number of dotted rules. Only nested or ambiguous text has more parser items in a row.
    pub size: usize,
    pub distances: Option<Distances>,
}

impl Cfg {
    /// The lexemes that the engine would get. Counting them is far quicker than handing them over.
    fn lexemes_from(&self, start: Symbol, can_end: &[bool]) -> Vec<Symbol> {
        let mut is_reached = vec![false; self.definitions.len()];
        let mut pending = vec![start];
        let mut lexemes = Vec::new();
        while let Some(Symbol(symbol)) = pending.pop() {
            if !std::mem::replace(&mut is_reached[symbol], true) {
                if let Definition::Lexeme(_) = self.definitions[symbol] {
                    lexemes.push(Symbol(symbol));
                }
                let rules = self.definitions[symbol].rules().iter();
                pending
                    .extend(rules.filter(|rule| rule.iter().all(|part| can_end[part.0])).flatten());
            }
        }
        lexemes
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
        let lexemes = self.lexemes_from(start, &can_end);
        check_count(lexemes.len(), MAX_LEXEMES, "different keys, texts and patterns")?;
        let vocabulary = self.vocabulary.take();
        let distances = vocabulary
            .map(|vocabulary| Distances::new(&mut self, start, &lexemes, vocabulary))
            .transpose()?;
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
            if let Some(&name) = names.get(&symbol) {
                return Ok(name);
            }
            let name = grammar.fresh_symbol_ext(&symbol.0.to_string(), SymbolProps::default());
            if self.definitions[symbol.0].is_flagged() {
                grammar.make_parametric(name).map_err(faults::from_engine)?;
            }
            names.insert(symbol, name);
            pending.push((symbol, name));
            Ok::<_, Error>(name)
        };
        let cleared = |part: Symbol| match self.definitions[part.0].is_flagged() {
            true => ParamExpr::Const(ParamValue(0)),
            false => ParamExpr::Null,
        };
        let first = vec![(name(start, &mut grammar, &mut pending)?, cleared(start))];
        grammar.add_rule_ext(root, ParamCond::True, first).map_err(faults::from_engine)?;
        while let Some((Symbol(symbol), own_name)) = pending.pop() {
            let definition = &self.definitions[symbol];
            if let Definition::Lexeme(lexeme) = definition {
                let lexeme = add_lexeme(&mut lexer, lexeme)?;
                grammar.make_terminal(own_name, lexeme, &lexer).map_err(faults::from_engine)?;
                continue;
            }
            for (index, rule) in definition.rules().iter().enumerate() {
                if rule.is_empty() || !rule.iter().all(|part| can_end[part.0]) {
                    continue;
                }
                size += rule.len() + 1;
                let named = |&part| Ok((name(part, &mut grammar, &mut pending)?, cleared(part)));
                let mut parts = rule.iter().map(named).collect::<Result<Vec<_>>>()?;
                let (condition, passed_on) = use_of(definition.flag(index));
                if let Some((_, flags)) = parts.last_mut().filter(|last| !last.1.is_null())
                    && definition.is_flagged()
                {
                    *flags = passed_on;
                }
                grammar.add_rule_ext(own_name, condition, parts).map_err(faults::from_engine)?;
            }
            // The engine would find the nullable symbols itself, but in quadratic time.
            if can_be_empty[symbol] {
                size += 1;
                grammar.add_rule(own_name, Vec::new()).map_err(faults::from_engine)?;
            }
        }
        if grammar.num_symbols() > MAX_SYMBOLS {
            check_count(grammar.optimize().num_symbols(), MAX_SYMBOLS, "rules")?;
        }
        Ok(Finished { init: GrammarInit::Internal(grammar, lexer), size, distances })
    }
}

/// When a rule with this flag may be used, and the flags that it passes on.
fn use_of(flag: u64) -> (ParamCond, ParamExpr) {
    if flag == 0 {
        return (ParamCond::True, ParamExpr::SelfRef);
    }
    let bit = ParamRef::single_bit(flag.trailing_zeros() as u8);
    (ParamCond::EQ(bit, ParamValue(0)), ParamExpr::BitOr(ParamValue(flag)))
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
