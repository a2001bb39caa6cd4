//! Splits a sequence's text by its phases.

use std::ops::Range;

use super::Sampler;
use crate::reply::calls::{ID_LENGTH, Parser};
use crate::reply::{Parts, Reply, split_thoughts};
use crate::select::{Dice, Stream};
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
        let (settings, is_over) = (self.params().settings(), self.finish_reason().is_some());
        let is_answer_constrained =
            self.params().grammar().is_some() || self.setup.has_own_constraint;
        let thinking = settings.tool_format.thinking();
        let (mut reasoning, mut text) = (String::new(), String::new());
        if let Some(markers) = &self.setup.markers {
            for (is_thinking, tokens) in self.phases.runs(markers, self.history.tokens(), is_over) {
                *(if is_thinking { &mut reasoning } else { &mut text }) +=
                    &self.marked_text(tokens);
            }
        } else {
            text = self.marked_text(0..self.output().len());
            // A model without tokens for the markers may still spell them.
            if settings.thinking_markers && !is_answer_constrained {
                [reasoning, text] = split_thoughts(&text, [thinking.start, thinking.end], is_over)
                    .map(str::to_owned);
            }
        }
        if reasoning.starts_with(thinking.label) || thinking.label.starts_with(&reasoning) {
            reasoning.drain(..thinking.label.len().min(reasoning.len()));
        }
        let Some(format) = settings.tool_format.0 else {
            return Parts { text, reasoning, calls: Vec::new() };
        };
        let (text, mut calls) =
            Parser { format, tools: &settings.tools.0, is_answer_constrained, is_over }
                .split(&text);
        for (index, call) in calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = self.call_id(index);
        }
        Parts { text, reasoning, calls }
    }

    /// The released text of these tokens, with the tool format's markers even if they are skipped.
    fn marked_text(&self, tokens: Range<usize>) -> String {
        let settings = self.params().settings();
        let markers = settings
            .tool_format
            .0
            .filter(|_| settings.skip_special_tokens)
            .map_or(&[][..], |format| format.markers);
        let (mut text, mut start) = (String::new(), tokens.start);
        for position in tokens.clone().filter(|_| !markers.is_empty()) {
            let (token, is_out) =
                (self.output()[position], self.text.has_released_all_before(position));
            let name = self
                .vocabulary()
                .filter(|known| is_out && known.is_special(token))
                .map(|known| known.piece(token));
            if let Some(marker) = markers.iter().find(|marker| name == Some(marker.as_bytes())) {
                text += self.text.released_by(start..position);
                text += marker;
                start = position;
            }
        }
        text + self.text.released_by(start..tokens.end)
    }

    /// Calls of different turns differ by their prompts' lengths, even under one seed.
    fn call_id(&self, index: usize) -> String {
        const DIGITS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
        let seed = self.seed().wrapping_add(self.prompt().len() as u64);
        let bits =
            Dice { seed, choice: self.choice_index, position: index as u32 }.bits(Stream::CallId);
        let base = DIGITS.len() as u64;
        (0..ID_LENGTH as u32)
            .map(|place| char::from(DIGITS[(bits / base.pow(place) % base) as usize]))
            .collect()
    }

    pub(super) fn vocabulary(&self) -> Option<&Vocabulary> {
        self.setup.text.as_ref().map(|rules| &rules.vocabulary)
    }
}
