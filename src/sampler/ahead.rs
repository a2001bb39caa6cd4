//! What a backend needs in order to take steps before the sampler has seen their tokens.

use super::Sampler;
use crate::mask::TokenMask;
use crate::params::Field;
use crate::penalty::{EditBuffers, Edits, Slide};

impl Sampler {
    /// Whether planning a step takes more than its position and the counts of the tokens before it.
    pub(crate) fn needs_each_token(&self) -> bool {
        self.guide.is_some()
            || self.healing_prefix().is_some()
            || self.params().is_on(Field::BadWords)
            || self.params().is_on(Field::BannedStrings)
            || self.params().is_on(Field::ThinkingBudget)
            || self.setup.rules.look_at_sequences(&self.history)
    }

    /// Whether a step with only the standing mask and edits would mostly draw the right token.
    pub(crate) fn can_be_guessed(&self) -> bool {
        self.guide.is_none()
    }

    /// The mask that holds whichever tokens came last.
    pub(crate) fn standing_mask(&self) -> Option<TokenMask> {
        let bad_words = self.setup.text.as_ref().and_then(|rules| rules.bad_words.as_ref());
        let Some(mut mask) = bad_words.map(|words| words.clean.clone()) else {
            return self.setup.allowed.clone();
        };
        mask.intersect(self.setup.allowed.as_ref().map_or(&[], TokenMask::words));
        Some(mask)
    }

    /// The edits that do not depend on the order of the last tokens, with every position-dependent
    /// ban included whether it holds or not.
    pub(crate) fn standing_edits<'a>(&'a self, buffers: &'a mut EditBuffers) -> Edits<'a> {
        let bans = self.timed_bans(0).map(|ban| (ban.field, ban.tokens));
        self.setup.rules.standing_edits(&self.history, &bans, buffers)
    }

    /// How the token at `position` of the output will change the counts.
    pub(crate) fn slide_at(&self, position: usize) -> Slide {
        self.history.tally.slide(self.prompt().len(), self.prompt().len() + position)
    }
}
