//! Translates GBNF.
//!
//! GBNF reads character by character, while the engine first cuts text into lexemes, greedily.
//! The two agree if the grammar is one lexeme, as any without recursion becomes, or if every lexeme
//! is one character, which is slow. Between these, an identifier's lexeme could swallow the keyword
//! that follows it. So longer lexemes are used only where [`Greed`] proves that none swallows.

mod folding;
mod lowering;
mod parse;
mod recursion;

use std::collections::HashSet;

use folding::Folding;
use lowering::{Lexemes, lower};
use parse::Expr;

use super::Piece;
use super::cfg::{Cfg, Greed, Symbol};
use crate::error::Result;
use crate::vocabulary::Vocabulary;

/// How many times the lexemes that swallow are split, before every character becomes a lexeme.
const MAX_ATTEMPTS: usize = 24;
/// The longest source, in bytes, for which longer lexemes are tried. Beyond it, that is too slow.
const LONGEST_WITH_LEXEMES: usize = 32 << 10;

/// Whether a grammar stands alone. [`Greed`] proves nothing about one that is embedded, because it
/// must see everything that can surround a lexeme.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Embedding {
    /// The grammar is the whole output, and the first thing in its `Cfg`.
    Alone,
    Embedded,
}

pub(super) fn translate(
    source: &str,
    vocabulary: &Vocabulary,
    embedding: Embedding,
    cfg: &mut Cfg,
) -> Result<Piece> {
    let bodies = parse::parse(source, vocabulary)?.into_iter().enumerate();
    let bodies: Vec<Expr> = bodies.map(|(rule, body)| recursion::as_repeats(body, rule)).collect();
    if let Some(regex) = Folding::new(&bodies).root(&mut cfg.regexes) {
        return Ok(Piece::Regular(regex));
    }
    let last_token = vocabulary.size() as u32 - 1;
    if embedding == Embedding::Alone
        && source.len() <= LONGEST_WITH_LEXEMES
        && let Some(root) = with_lexemes(&bodies, last_token, cfg)
    {
        return Ok(Piece::Symbol(root));
    }
    lower(&bodies, Lexemes::Characters, last_token, cfg).map(Piece::Symbol)
}

/// Replaces `cfg` with a grammar whose lexemes are as long as is safe, or else leaves it alone.
fn with_lexemes(bodies: &[Expr], last_token: u32, cfg: &mut Cfg) -> Option<Symbol> {
    let mut barred = HashSet::new();
    let mut greed = Greed::default();
    let mut attempt = Cfg::new(cfg.whitespace);
    for _ in 0..MAX_ATTEMPTS {
        let root = lower(bodies, Lexemes::LongestBut(&barred), last_token, &mut attempt).ok()?;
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
