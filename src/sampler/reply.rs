//! Splits a sequence's text by its phases.

use super::Sampler;
use super::phase::{END_MARKER, START_MARKER};
use crate::reply::{Parts, Reply, split_thoughts};
use crate::text::Vocabulary;

impl Sampler {
    /// The released text so far, split into the answer, the thoughts and the finished calls.
    ///
    /// ```
    /// use logitwise::{Params, Sampler, SamplerOptions, Vocabulary};
    ///
    /// let vocabulary = Vocabulary::from_tokens(["<think>", "Hm.", "</think>", "\n", "Yes."], &[])?;
    /// let options = SamplerOptions::new(5).vocabulary(&vocabulary);
    /// let mut sampler = Sampler::with_options(&Params::default(), &options)?;
    /// sampler.reset(&[0, 1, 2, 3, 4])?;
    /// let reply = sampler.reply();
    /// assert_eq!([reply.reasoning, reply.text], ["Hm.", "Yes."]);
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    pub fn reply(&self) -> Reply {
        self.reply_parts().into()
    }

    pub(crate) fn reply_parts(&self) -> Parts {
        let (mut parts, is_over) = (Parts::default(), self.finish_reason().is_some());
        let Some(markers) = &self.setup.markers else {
            // A model without tokens for the markers may still spell them.
            let may_think = self.params().thinking_markers() && self.guide.is_none();
            let [reasoning, text] = match may_think {
                true => split_thoughts(self.text(), [START_MARKER, END_MARKER], is_over),
                false => ["", self.text()],
            };
            return Parts { text: text.into(), reasoning: reasoning.into(), ..parts };
        };
        for (is_thinking, tokens) in self.phases.runs(markers, self.history.tokens(), is_over) {
            let part = if is_thinking { &mut parts.reasoning } else { &mut parts.text };
            part.push_str(self.text.released_by(tokens));
        }
        parts
    }

    pub(super) fn vocabulary(&self) -> Option<&Vocabulary> {
        self.setup.text.as_ref().map(|rules| &rules.vocabulary)
    }
}
