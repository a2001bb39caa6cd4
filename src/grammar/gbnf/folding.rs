//! Folds the non-recursive parts of a GBNF grammar into single regular expressions.

use std::collections::HashMap;
use std::fmt::Write;

use super::parse::Expr;
use crate::grammar::regexes::{Regex, Regexes};

/// Rules and brackets that nest deeper than this are not folded.
const MAX_DEPTH: usize = 256;

/// Matches one character of a class. No ranges means any character, as `.` is parsed.
pub(super) fn class(regexes: &mut Regexes, is_negated: bool, ranges: &[(char, char)]) -> Regex {
    if ranges.is_empty() {
        return regexes.any_text(1, Some(1));
    }
    let mut class = String::from(if is_negated { "[^" } else { "[" });
    for &(low, high) in ranges {
        let _ = write!(class, "\\x{{{:X}}}-\\x{{{:X}}}", low as u32, high as u32);
    }
    regexes.known(&(class + "]"))
}

pub(super) struct Folding<'a> {
    bodies: &'a [Expr],
    /// The result for each rule. It is None during folding too, so that recursion ends the attempt.
    rules: HashMap<usize, Option<Regex>>,
}

impl<'a> Folding<'a> {
    pub fn new(bodies: &'a [Expr]) -> Self {
        Self { bodies, rules: HashMap::new() }
    }

    /// Folds the concatenation of `items`. Every call must pass the same `regexes`.
    pub fn run(&mut self, items: &[Expr], regexes: &mut Regexes) -> Option<Regex> {
        self.each(items, MAX_DEPTH, regexes).map(|parts| regexes.sequence(&parts))
    }

    fn each(&mut self, items: &[Expr], depth: usize, regexes: &mut Regexes) -> Option<Vec<Regex>> {
        items.iter().map(|item| self.fold(item, depth, regexes)).collect()
    }

    pub fn root(&mut self, regexes: &mut Regexes) -> Option<Regex> {
        self.rule(0, MAX_DEPTH, regexes)
    }

    fn rule(&mut self, rule: usize, depth: usize, regexes: &mut Regexes) -> Option<Regex> {
        if let Some(&known) = self.rules.get(&rule) {
            return known;
        }
        self.rules.insert(rule, None);
        let regex = self.fold(&self.bodies[rule], depth, regexes);
        self.rules.insert(rule, regex);
        regex
    }

    fn fold(&mut self, expr: &Expr, depth: usize, regexes: &mut Regexes) -> Option<Regex> {
        let depth = depth.checked_sub(1)?;
        match expr {
            Expr::Text(text) => Some(regexes.literal(text)),
            Expr::Class { is_negated, ranges } => Some(class(regexes, *is_negated, ranges)),
            Expr::Token { .. } => None,
            Expr::Rule(rule) => self.rule(*rule, depth, regexes),
            Expr::Sequence(items) => {
                self.each(items, depth, regexes).map(|parts| regexes.sequence(&parts))
            }
            Expr::Choice(options) => {
                self.each(options, depth, regexes).map(|options| regexes.any_of(&options))
            }
            Expr::Repeat { item, min, max } => {
                self.fold(item, depth, regexes).map(|item| regexes.repeat(item, *min, *max))
            }
        }
    }
}
