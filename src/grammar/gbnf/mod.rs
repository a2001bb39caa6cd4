//! Translates GBNF.
//!
//! GBNF reads character by character, while the engine first cuts text into lexemes, greedily.
//! The two agree if the grammar is one lexeme, as any without recursion becomes, or if every lexeme
//! is one character, which is slow. Between these, an identifier's lexeme could swallow the keyword
//! that follows it. So longer lexemes are used only where [`Greed`] proves that none swallows.

mod folding;
mod parse;
mod reading;
mod recursion;

use std::collections::HashSet;

use folding::Folding;
use parse::Expr;
use reading::{Lexemes, read};

use super::Piece;
use super::cfg::{Cfg, Greed, Symbol};
use crate::error::Result;
use crate::vocabulary::Vocabulary;

/// How often the lexemes that swallow are taken apart, before all are.
const MOST_ATTEMPTS: usize = 24;
/// In bytes. The attempts on a longer grammar would take too long.
const LONGEST_WITH_LEXEMES: usize = 32 << 10;

/// The proof needs to see all that can stand before, beside and after the grammar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// It is the whole output, and the first thing in its `Cfg`.
    Alone,
    AmongOthers,
}

pub(super) fn translate(
    source: &str,
    vocabulary: &Vocabulary,
    place: Place,
    cfg: &mut Cfg,
) -> Result<Piece> {
    let bodies = parse::parse(source, vocabulary)?.into_iter().enumerate();
    let bodies: Vec<Expr> = bodies.map(|(rule, body)| recursion::as_repeats(body, rule)).collect();
    if let Some(regex) = Folding::new(&bodies).root(&mut cfg.regexes) {
        return Ok(Piece::Regular(regex));
    }
    let last_token = vocabulary.size() as u32 - 1;
    if place == Place::Alone
        && source.len() <= LONGEST_WITH_LEXEMES
        && let Some(root) = with_lexemes(&bodies, last_token, cfg)
    {
        return Ok(Piece::Symbol(root));
    }
    read(&bodies, Lexemes::Characters, last_token, cfg).map(Piece::Symbol)
}

/// Replaces `cfg` with a grammar whose lexemes are as long as is safe, or else leaves it alone.
fn with_lexemes(bodies: &[Expr], last_token: u32, cfg: &mut Cfg) -> Option<Symbol> {
    let (mut barred, mut greed) = (HashSet::new(), Greed::default());
    let mut attempt = Cfg::new(cfg.whitespace);
    for _ in 0..MOST_ATTEMPTS {
        let root = read(bodies, Lexemes::LongestBut(&barred), last_token, &mut attempt).ok()?;
        let swallowers = greed.swallowers(&attempt)?;
        if swallowers.is_empty() {
            *cfg = attempt;
            return Some(root);
        }
        barred.extend(swallowers);
        attempt = attempt.without_rules();
    }
    None
}
