//! Lowers the expressions of a GBNF grammar that is not one regular expression to `Cfg` symbols.

use std::collections::{HashMap, HashSet};

use super::folding::{Folding, class};
use super::parse::Expr;
use crate::error::Result;
use crate::grammar::cfg::{Cfg, EMPTY, Symbol};
use crate::grammar::regexes::Regex;

/// The most consecutive items of a sequence that are tried as one lexeme.
const MAX_JOINED: usize = 8;

/// Chooses which parts of the grammar become lexemes.
#[derive(Clone, Copy)]
pub(super) enum Lexemes<'a> {
    Characters,
    /// The longest parts without recursion, except for these, which are taken apart further.
    LongestBut(&'a HashSet<Regex>),
}

/// Returns the symbol of the first rule.
pub(super) fn lower(
    bodies: &[Expr],
    lexemes: Lexemes<'_>,
    last_token: u32,
    cfg: &mut Cfg,
) -> Result<Symbol> {
    let folding = Folding::new(bodies);
    let (symbols, pending) = Default::default();
    let mut lowering = Lowering { bodies, lexemes, folding, last_token, cfg, symbols, pending };
    let root = lowering.symbol(&bodies[0]);
    while let Some((expr, symbol)) = lowering.pending.pop() {
        lowering.define(symbol, expr)?;
    }
    Ok(root)
}

struct Lowering<'a> {
    bodies: &'a [Expr],
    lexemes: Lexemes<'a>,
    folding: Folding<'a>,
    last_token: u32,
    cfg: &'a mut Cfg,
    symbols: HashMap<*const Expr, Symbol>,
    pending: Vec<(&'a Expr, Symbol)>,
}

impl<'a> Lowering<'a> {
    fn symbol(&mut self, expr: &'a Expr) -> Symbol {
        let expr = if let Expr::Rule(rule) = expr { &self.bodies[*rule] } else { expr };
        if let Some(lexeme) = self.lexeme(std::slice::from_ref(expr)) {
            return lexeme;
        }
        *self.symbols.entry(expr).or_insert_with(|| {
            let symbol = self.cfg.declare();
            self.pending.push((expr, symbol));
            symbol
        })
    }

    /// Returns one lexeme for the concatenation of `items`, if it is regular and not barred.
    fn lexeme(&mut self, items: &[Expr]) -> Option<Symbol> {
        let Lexemes::LongestBut(barred) = self.lexemes else { return None };
        let regex = self.folding.run(items, &mut self.cfg.regexes)?;
        (!barred.contains(&regex)).then(|| self.cfg.lexeme(regex))
    }

    fn sequence(&mut self, mut items: &'a [Expr]) -> Vec<Symbol> {
        let mut parts = Vec::new();
        while let Some(first) = items.first() {
            let joined = |count: usize| Some((self.lexeme(&items[..count])?, count));
            let longest = (2..=items.len().min(MAX_JOINED)).rev().find_map(joined);
            let (part, count) = longest.unwrap_or_else(|| (self.symbol(first), 1));
            parts.push(part);
            items = &items[count..];
        }
        parts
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
            Expr::Sequence(items) => self.sequence(items),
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

    /// Returns the symbol of a repeat's item without the repeats inside it. `(a+ | b)*` equals
    /// `(a | b)*`, which has one parse of a run of `a`s instead of one for each way to split it.
    fn without_inner_repeats(&mut self, item: &'a Expr) -> Result<Symbol> {
        let mut options = Vec::new();
        let mut pending = vec![item];
        let mut seen = HashSet::new();
        let mut has_repeats = false;
        let mut may_be_empty = false;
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
