//! Translates GBNF.
//!
//! GBNF reads character by character, while the engine first cuts text into lexemes, greedily.
//! The two agree if the grammar is one lexeme, or if every lexeme is one character. So a grammar
//! without recursion becomes one lexeme, and any other is read by characters. A mixture would be
//! faster, but an identifier's lexeme would swallow the keywords that begin like it.

mod parse;
mod recursion;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use parse::Expr;

use super::Piece;
use super::cfg::{Cfg, EMPTY, Symbol};
use super::regexes::{Regex, Regexes};
use crate::error::Result;
use crate::text::Vocabulary;

/// Rules and brackets that nest deeper than this are not folded into one lexeme.
const DEEPEST_LEXEME: usize = 256;

pub(super) fn translate(source: &str, vocabulary: &Vocabulary, cfg: &mut Cfg) -> Result<Piece> {
    let bodies = parse::parse(source, vocabulary)?.into_iter().enumerate();
    let bodies: Vec<Expr> = bodies.map(|(rule, body)| recursion::as_repeats(body, rule)).collect();
    let mut folding = Folding { bodies: &bodies, regexes: &mut cfg.regexes, rules: HashMap::new() };
    if let Some(regex) = folding.rule(0, DEEPEST_LEXEME) {
        return Ok(Piece::Regular(regex));
    }
    let last_token = vocabulary.size() as u32 - 1;
    let (symbols, pending) = Default::default();
    let mut reading = ByCharacters { bodies: &bodies, last_token, cfg, symbols, pending };
    let root = reading.symbol(&bodies[0]);
    while let Some((expr, symbol)) = reading.pending.pop() {
        reading.define(symbol, expr)?;
    }
    Ok(Piece::Symbol(root))
}

fn class(regexes: &mut Regexes, is_negated: bool, ranges: &[(char, char)]) -> Regex {
    if ranges.is_empty() {
        return regexes.any_text(1, Some(1));
    }
    let mut class = String::from(if is_negated { "[^" } else { "[" });
    for &(low, high) in ranges {
        let _ = write!(class, "\\x{{{:X}}}-\\x{{{:X}}}", low as u32, high as u32);
    }
    regexes.known(&(class + "]"))
}

/// Makes one lexeme of a grammar without recursion.
struct Folding<'a> {
    bodies: &'a [Expr],
    regexes: &'a mut Regexes,
    /// None for a rule that is being folded, so that meeting it again ends the attempt.
    rules: HashMap<usize, Option<Regex>>,
}

impl Folding<'_> {
    fn rule(&mut self, rule: usize, depth: usize) -> Option<Regex> {
        if let Some(&known) = self.rules.get(&rule) {
            return known;
        }
        self.rules.insert(rule, None);
        let regex = self.fold(&self.bodies[rule], depth);
        self.rules.insert(rule, regex);
        regex
    }

    fn fold(&mut self, expr: &Expr, depth: usize) -> Option<Regex> {
        let depth = depth.checked_sub(1)?;
        let mut each = |items: &[Expr]| -> Option<Vec<Regex>> {
            items.iter().map(|item| self.fold(item, depth)).collect()
        };
        match expr {
            Expr::Text(text) => Some(self.regexes.literal(text)),
            Expr::Class { is_negated, ranges } => Some(class(self.regexes, *is_negated, ranges)),
            Expr::Token { .. } => None,
            Expr::Rule(rule) => self.rule(*rule, depth),
            Expr::Sequence(items) => each(items).map(|parts| self.regexes.sequence(&parts)),
            Expr::Choice(options) => each(options).map(|options| self.regexes.any_of(&options)),
            Expr::Repeat { item, min, max } => {
                self.fold(item, depth).map(|item| self.regexes.repeat(item, *min, *max))
            }
        }
    }
}

/// Gives each expression a symbol, and each character a lexeme.
struct ByCharacters<'a> {
    bodies: &'a [Expr],
    last_token: u32,
    cfg: &'a mut Cfg,
    symbols: HashMap<*const Expr, Symbol>,
    pending: Vec<(&'a Expr, Symbol)>,
}

impl<'a> ByCharacters<'a> {
    fn symbol(&mut self, expr: &'a Expr) -> Symbol {
        let expr = if let Expr::Rule(rule) = expr { &self.bodies[*rule] } else { expr };
        *self.symbols.entry(expr).or_insert_with(|| {
            let symbol = self.cfg.declare();
            self.pending.push((expr, symbol));
            symbol
        })
    }

    fn define(&mut self, symbol: Symbol, expr: &'a Expr) -> Result<()> {
        let parts = match expr {
            Expr::Text(text) => {
                self.cfg.spend(text.len())?;
                text.chars().map(|c| self.cfg.literal(c.encode_utf8(&mut [0; 4]))).collect()
            }
            Expr::Class { is_negated, ranges } => {
                let class = class(&mut self.cfg.regexes, *is_negated, ranges);
                vec![self.cfg.lexeme(class)]
            }
            &Expr::Token { is_negated: false, id } => vec![self.cfg.token(vec![id..=id])],
            &Expr::Token { is_negated: true, id } => {
                let below = id.checked_sub(1).map(|before| 0..=before);
                let above = (id < self.last_token).then(|| id + 1..=self.last_token);
                vec![self.cfg.token(below.into_iter().chain(above).collect())]
            }
            Expr::Rule(_) => vec![self.symbol(expr)],
            Expr::Sequence(items) => items.iter().map(|item| self.symbol(item)).collect(),
            Expr::Choice(options) => {
                let options: Vec<_> = options.iter().map(|option| self.symbol(option)).collect();
                vec![self.cfg.any_of(&options)]
            }
            Expr::Repeat { item, min: min @ (0 | 1), max: None } => {
                let item = self.without_inner_repeats(item)?;
                vec![self.cfg.repeat(item, *min, None)]
            }
            Expr::Repeat { item, min, max } => {
                let item = self.symbol(item);
                vec![self.cfg.repeat(item, *min, *max)]
            }
        };
        self.cfg.add_rule(symbol, &parts);
        self.cfg.spend(0)
    }

    /// `(a+ | b)*` is `(a | b)*`, which has one parse of a run of `a`s, and not one for each split.
    fn without_inner_repeats(&mut self, item: &'a Expr) -> Result<Symbol> {
        let (mut options, mut pending, mut seen) = (Vec::new(), vec![item], HashSet::new());
        let (mut has_repeats, mut may_be_empty) = (false, false);
        while let Some(expr) = pending.pop() {
            self.cfg.spend(1)?;
            match expr {
                Expr::Rule(rule) => pending.extend(seen.insert(rule).then(|| &self.bodies[*rule])),
                Expr::Choice(inner) => pending.extend(inner),
                Expr::Sequence(inner) if inner.len() == 1 => pending.extend(inner),
                Expr::Repeat { item, min: min @ (0 | 1), max } if *max != Some(0) => {
                    has_repeats = true;
                    may_be_empty |= *min == 0;
                    pending.push(item);
                }
                _ => options.push(expr),
            }
        }
        if !has_repeats {
            return Ok(self.symbol(item));
        }
        let options = options.into_iter().map(|option| self.symbol(option));
        let options: Vec<Symbol> = options.chain(may_be_empty.then_some(EMPTY)).collect();
        Ok(self.cfg.any_of(&options))
    }
}
