//! Translates GBNF to Lark.
//!
//! GBNF reads character by character, while the engine first cuts text into lexemes, greedily.
//! The two agree if the grammar is one lexeme, or if every lexeme is one character. So a grammar
//! without recursion becomes one lexeme, and any other is read by characters. A mixture would be
//! faster, but an identifier's lexeme would swallow the keywords that begin like it.

use std::fmt::Write;

use super::gbnf::{self, Expr};
use super::lark::{self, Rules};
use crate::error::Result;

/// A chain of more rules than this is not folded into one lexeme.
const DEEPEST_LEXEME: usize = 48;

struct Translation<'a> {
    /// The grammar is regular, so all of it is one lexeme.
    is_lexeme: bool,
    /// Sets this grammar's names apart from those of others in a structural tag.
    id: usize,
    out: &'a mut Rules,
    is_needed: Vec<bool>,
    pending: Vec<usize>,
}

/// Adds the grammar's definitions to `out`, and returns the name of its root.
pub(super) fn translate(source: &str, out: &mut Rules) -> Result<String> {
    let bodies = gbnf::parse(source)?;
    let mut regular = vec![false; bodies.len()];
    for _ in 0..DEEPEST_LEXEME {
        let next: Vec<bool> = bodies.iter().map(|body| is_regular(body, &regular)).collect();
        if next == std::mem::replace(&mut regular, next.clone()) {
            break;
        }
    }
    let (is_lexeme, is_needed) = (regular[0], vec![false; bodies.len()]);
    let mut translation =
        Translation { is_lexeme, id: out.fresh(), out, is_needed, pending: Vec::new() };
    let root = translation.name(0);
    while let Some(rule) = translation.pending.pop() {
        let (name, body) = (translation.name(rule), translation.write(&bodies[rule]));
        translation.out.define(&name, &body);
    }
    Ok(root)
}

/// `rules` says which rules are known to be regular so far.
fn is_regular(expr: &Expr, rules: &[bool]) -> bool {
    match expr {
        Expr::Text(_) | Expr::Class { .. } => true,
        Expr::Token(_) => false,
        Expr::Rule(rule) => rules[*rule],
        Expr::Sequence(items) | Expr::Choice(items) => {
            items.iter().all(|item| is_regular(item, rules))
        }
        Expr::Repeat { item, .. } => is_regular(item, rules),
    }
}

impl Translation<'_> {
    fn name(&mut self, rule: usize) -> String {
        if !std::mem::replace(&mut self.is_needed[rule], true) {
            self.pending.push(rule);
        }
        format!("{}{}_{rule}", if self.is_lexeme { "G" } else { "g" }, self.id)
    }

    fn join(&mut self, items: &[Expr], separator: &str) -> String {
        items.iter().map(|item| self.write(item)).collect::<Vec<_>>().join(separator)
    }

    fn write(&mut self, expr: &Expr) -> String {
        match expr {
            Expr::Text(text) if self.is_lexeme || text.is_empty() => lark::literal(text),
            Expr::Text(text) => {
                text.chars().map(|c| lark::literal(&c.to_string())).collect::<Vec<_>>().join(" ")
            }
            Expr::Class { ranges, .. } if ranges.is_empty() => "/(?s:.)/".into(),
            Expr::Class { is_negated, ranges } => {
                let mut class = String::from(if *is_negated { "/[^" } else { "/[" });
                for &(low, high) in ranges {
                    let _ = write!(class, "\\x{{{:X}}}-\\x{{{:X}}}", low as u32, high as u32);
                }
                class + "]/"
            }
            Expr::Token(id) => format!("<[{id}]>"),
            Expr::Rule(rule) => self.name(*rule),
            Expr::Sequence(items) if items.is_empty() => lark::literal(""),
            Expr::Sequence(items) => self.join(items, " "),
            Expr::Choice(options) => {
                let body = self.join(options, " | ");
                self.group(&body)
            }
            Expr::Repeat { max: Some(0), .. } => lark::literal(""),
            Expr::Repeat { item, min, max } => {
                let item = self.write(item);
                let item = self.group(&item);
                format!("{item}{{{min},{}}}", max.map(|max| max.to_string()).unwrap_or_default())
            }
        }
    }

    /// A name in place of parentheses, whose depth the engine limits.
    fn group(&mut self, body: &str) -> String {
        if self.is_lexeme { self.out.lexeme(body) } else { self.out.rule(body) }
    }
}
