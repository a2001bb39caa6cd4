//! What a backend needs in order to take steps before the sampler has seen their tokens.

use super::Sampler;
use crate::params::Field;
use crate::penalty::{EditBuffers, Edits, Slide, Wanted};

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

    /// The next step's edits, with every position-dependent ban included whether it holds or not.
    pub(crate) fn standing_edits<'a>(&'a self, buffers: &'a mut EditBuffers) -> Edits<'a> {
        debug_assert!(!self.needs_each_token());
        let bans = self.timed_bans(0).map(|ban| (ban.field, ban.tokens));
        self.setup.rules.edits(&self.history, Wanted { penalties: true, bans: &bans }, buffers)
    }

    /// How the token at `position` of the output will change the counts.
    pub(crate) fn slide_at(&self, position: usize) -> Slide {
        self.history.tally.slide(self.prompt().len(), self.prompt().len() + position)
    }
}
