//! Translates GBNF to Lark.
//!
//! GBNF reads character by character, while the engine first cuts text into lexemes, greedily.
//! The two agree if the grammar is one lexeme, or if every lexeme is one character. So a grammar
//! without recursion becomes one lexeme, and any other is read by characters, except for runs of
//! a wide class such as `[^"]*`. Those match most of the vocabulary, and only a lexeme can mask
//! them in good time.

use std::fmt::Write;

use super::gbnf::{self, Expr};
use super::lark::{self, Rules};
use crate::error::Result;

#[derive(Clone, Copy, Default, PartialEq)]
struct Traits {
    has_wide_class: bool,
    has_wide_run: bool,
}

/// A class of more characters than this is wide: letters are, digits and spaces are not.
const NARROW: u32 = 24;

/// A chain of more rules than this is not folded into one lexeme.
const DEEPEST_LEXEME: usize = 48;

struct Translation<'a> {
    /// By rule; none if it is not regular.
    traits: Vec<Option<Traits>>,
    /// Sets this grammar's names apart from those of others in a structural tag.
    id: usize,
    out: &'a mut Rules,
    /// By rule, whether it is needed as a rule, and whether as a lexeme.
    needed: Vec<[bool; 2]>,
    pending: Vec<(usize, bool)>,
}

/// Adds the grammar's definitions to `out`, and returns the name of its root.
pub(super) fn translate(source: &str, out: &mut Rules) -> Result<String> {
    let bodies = gbnf::parse(source)?;
    let (traits, needed) = (vec![None; bodies.len()], vec![[false; 2]; bodies.len()]);
    let mut translation = Translation { traits, id: out.fresh(), out, needed, pending: Vec::new() };
    for _ in 0..DEEPEST_LEXEME {
        let traits: Vec<_> = bodies.iter().map(|body| translation.traits_of(body)).collect();
        if traits == std::mem::replace(&mut translation.traits, traits.clone()) {
            break;
        }
    }
    let root = translation.name(0, translation.traits[0].is_some());
    while let Some((rule, is_lexeme)) = translation.pending.pop() {
        let body = translation.write(&bodies[rule], is_lexeme);
        let name = translation.name(rule, is_lexeme);
        translation.out.define(&name, &body);
    }
    Ok(root)
}

impl Translation<'_> {
    fn traits_of(&self, expr: &Expr) -> Option<Traits> {
        match expr {
            Expr::Text(_) => Some(Traits::default()),
            Expr::Class { is_negated, ranges } => {
                let width = ranges.iter().fold(0u32, |sum, &(low, high)| {
                    sum.saturating_add(high as u32 - low as u32 + 1)
                });
                Some(Traits { has_wide_class: *is_negated || width > NARROW, has_wide_run: false })
            }
            Expr::Token(_) => None,
            Expr::Rule(rule) => self.traits[*rule],
            Expr::Sequence(items) | Expr::Choice(items) => self.traits_of_all(items),
            Expr::Repeat { item, max, .. } => self.traits_of(item).map(|inner| Traits {
                has_wide_run: inner.has_wide_run
                    || (inner.has_wide_class && max.is_none_or(|max| max > 1)),
                ..inner
            }),
        }
    }

    fn traits_of_all(&self, items: &[Expr]) -> Option<Traits> {
        items.iter().try_fold(Traits::default(), |all, item| {
            let one = self.traits_of(item)?;
            let has_wide_class = all.has_wide_class || one.has_wide_class;
            Some(Traits { has_wide_class, has_wide_run: all.has_wide_run || one.has_wide_run })
        })
    }

    fn name(&mut self, rule: usize, is_lexeme: bool) -> String {
        if !std::mem::replace(&mut self.needed[rule][usize::from(is_lexeme)], true) {
            self.pending.push((rule, is_lexeme));
        }
        format!("{}{}_{rule}", if is_lexeme { "G" } else { "g" }, self.id)
    }

    fn write_run(&mut self, items: &[Expr], in_lexeme: bool) -> String {
        let is_wide =
            !in_lexeme && self.traits_of_all(items).is_some_and(|traits| traits.has_wide_run);
        let parts: Vec<String> =
            items.iter().map(|item| self.write(item, in_lexeme || is_wide)).collect();
        if is_wide { self.out.lexeme(&parts.join(" ")) } else { parts.join(" ") }
    }

    fn write(&mut self, expr: &Expr, in_lexeme: bool) -> String {
        if !in_lexeme && self.traits_of(expr).is_some_and(|traits| traits.has_wide_run) {
            return self.write_run(std::slice::from_ref(expr), false);
        }
        match expr {
            Expr::Text(text) if in_lexeme || text.is_empty() => lark::literal(text),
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
            Expr::Rule(rule) => self.name(*rule, in_lexeme),
            Expr::Sequence(items) if items.is_empty() => lark::literal(""),
            Expr::Sequence(items) => {
                // Regular neighbours join a wide run's lexeme, so that it knows where to end.
                let is_regular: Vec<bool> =
                    items.iter().map(|item| self.traits_of(item).is_some()).collect();
                let (mut rest, mut parts) = (&items[..], Vec::new());
                for run in is_regular.chunk_by(|a, b| a == b) {
                    parts.push(
                        self.write_run(rest.split_off(..run.len()).unwrap_or_default(), in_lexeme),
                    );
                }
                parts.join(" ")
            }
            Expr::Choice(options) => {
                let body = options
                    .iter()
                    .map(|option| self.write(option, in_lexeme))
                    .collect::<Vec<_>>()
                    .join(" | ");
                self.group(&body, in_lexeme)
            }
            Expr::Repeat { max: Some(0), .. } => lark::literal(""),
            Expr::Repeat { item, min, max } => {
                let item = self.write(item, in_lexeme);
                let item = self.group(&item, in_lexeme);
                format!("{item}{{{min},{}}}", max.map(|max| max.to_string()).unwrap_or_default())
            }
        }
    }

    /// A name in place of parentheses, whose depth the engine limits.
    fn group(&mut self, body: &str, in_lexeme: bool) -> String {
        if in_lexeme { self.out.lexeme(body) } else { self.out.rule(body) }
    }
}
