//! Keeps `banned_strings` out of the output, by masking or by going back.

use super::Sampler;
use crate::error::Result;
use crate::mask::TokenMask;
use crate::text::BannedStrings;

impl Sampler {
    fn banned_strings(&self) -> Option<&BannedStrings> {
        self.setup.text.as_ref()?.banned_strings.as_ref()
    }

    /// Lets the sampler complete a banned phrase. Its owner then must call `go_back`.
    pub(crate) fn allow_going_back(&mut self) {
        self.refused = self.banned_strings().map(|_| Vec::new());
    }

    /// Fills `mask` with what `banned_strings` allows, and returns whether it is on.
    pub(super) fn mask_phrases(&self, mask: &mut TokenMask) -> bool {
        let Some(phrases) = self.banned_strings() else { return false };
        let mut refused = self.refused_at(self.output().len()).peekable();
        if self.healing_prefix().is_some() {
            mask.clear(self.setup.mask_length());
            mask.allow_below(self.setup.mask_length());
        } else if self.refused.is_some() && refused.peek().is_none() {
            // Going back from a token that holds a whole phrase would only cost a pass.
            phrases.fill_without_whole_phrases(mask);
        } else {
            self.text.mask_phrases(phrases, mask);
        }
        refused.for_each(|token| mask.set(token, false));
        true
    }

    /// The tokens that have been taken back at a position.
    pub(crate) fn refused_at(&self, position: usize) -> impl Iterator<Item = u32> {
        self.refused.iter().flatten().filter(move |entry| entry.0 == position).map(|entry| entry.1)
    }

    /// The position at which a banned phrase begins, if the last token has completed one.
    pub(crate) fn completed_phrase(&self) -> Option<usize> {
        self.text.completed_phrase()
    }

    /// How many tokens of the output will never be taken back.
    pub(crate) fn settled_length(&self) -> usize {
        let phrases = self.banned_strings().filter(|_| self.finish_reason().is_none());
        phrases.map_or(self.output().len(), |phrases| self.text.tokens_before_any_phrase(phrases))
    }

    /// Takes back the tokens from `position` on, and rules out there the one that stood there,
    /// and any that would complete a phrase.
    pub(crate) fn go_back(&mut self, position: usize) -> Result<()> {
        let token = self.output()[position];
        self.rollback(self.output().len() - position)?;
        let refused = self.refused.get_or_insert_default();
        refused.retain(|entry| entry.0 <= position);
        refused.push((position, token));
        Ok(())
    }
}
