//! Spells a tool format's markers, as special tokens where the vocabulary has them.

use super::cfg::{Cfg, Symbol};
use crate::vocabulary::Vocabulary;

/// Spells a format's fixed texts.
#[derive(Clone, Copy)]
pub(super) struct Lexicon<'a> {
    pub vocabulary: &'a Vocabulary,
}

impl Lexicon<'_> {
    /// Returns the special token with this name. A marker that has none is ordinary text.
    pub fn special(self, name: &str) -> Option<u32> {
        let [token] = self.vocabulary.markers([name]);
        token.filter(|&token| self.vocabulary.is_special(token))
    }

    pub fn text(self, text: &str, cfg: &mut Cfg) -> Symbol {
        match self.special(text) {
            Some(token) => cfg.token(vec![token..=token]),
            None => cfg.literal(text),
        }
    }
}
