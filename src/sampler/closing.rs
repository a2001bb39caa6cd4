//! Keeps enough of the length limit for a structured answer to be whole, and notices a string that
//! loops.
//!
//! A token has at least one byte. So an answer stays safe while the bytes that its grammar still
//! needs are no more than the tokens that are left.

use super::step::FinishReason;
use super::{Sampler, Setup};
use crate::error::{Code, Result};
use crate::params::Field;
use crate::penalty::History;

/// A string loops if its last 96 tokens are copies of one pattern of up to 24.
const LOOP_TOKENS: usize = 96;
const LONGEST_PATTERN: usize = 24;
/// The search reads the whole output, so it is made only this often.
const LOOP_INTERVAL: usize = 8;
/// A thought may have to finish a character before its end marker.
const LONGEST_CHARACTER_END: usize = 3;

/// Why `close_at_limit` narrows a step, and the most bytes that the answer may need after it.
#[derive(Clone, Copy)]
pub(super) struct Narrowing {
    pub reason: FinishReason,
    pub most: usize,
}

impl Setup {
    /// The tokens that the answer may still have, the next one included, if it must fit in them.
    fn room(&self, history: &History) -> Option<usize> {
        let limit =
            self.length_limit(history.prompt().len()).filter(|_| self.params.close_at_limit())?;
        let forces_eos = self.params.is_on(Field::ForcedEosTokenId);
        Some(limit.saturating_sub(history.output().len() + usize::from(forces_eos)))
    }

    /// Whether `tokens` more can come before the answer begins.
    pub(super) fn has_room_before_answer(&self, history: &History, tokens: usize) -> bool {
        self.room(history).is_none_or(|room| room >= self.shortest_answer + tokens)
    }

    /// The tokens that it may take to end a thought.
    pub(super) fn longest_thought_end(&self) -> usize {
        self.markers.as_ref().map_or(0, |markers| markers.end.len() + LONGEST_CHARACTER_END)
    }
}

impl Sampler {
    /// Fails if the length limit is too small for any answer.
    pub(super) fn check_room_for_answer(&mut self) -> Result<()> {
        let (Some(room), Some(limit)) = (self.setup.room(&self.history), self.length_limit())
        else {
            return Ok(());
        };
        let is_thinking = self.situation().is_free;
        let markers = self.setup.markers.as_ref().filter(|_| is_thinking);
        let first_tokens = usize::from(self.healed.is_some() || self.forces_bos_at(0));
        let needed = self.setup.shortest_answer
            + markers.map_or(0, |markers| markers.end.len())
            + first_tokens;
        if needed <= room {
            return Ok(());
        }
        let least = needed + limit - room;
        let rest = format!(
            "needs a length limit of at least {least} tokens for this schema, but it is {limit}"
        );
        let fault = self.params().fault(Code::OutOfRange, Field::CloseAtLimit, &rest);
        Err(fault.bounded([Some(least as f64), None]).into())
    }

    /// Whether a thought must end now, so that the answer fits.
    pub(super) fn thought_has_no_room(&self) -> bool {
        !self.setup.has_room_before_answer(&self.history, self.setup.longest_thought_end() + 1)
    }

    /// How `close_at_limit` narrows the grammar's next mask, if it does.
    pub(super) fn narrowing(&mut self) -> Result<Option<Narrowing>> {
        if !self.params().close_at_limit() || self.situation().is_free {
            return Ok(None);
        }
        let (room, is_looping) = (self.setup.room(&self.history), self.ends_in_a_looping_string());
        let Some(guide) = self.guide.as_mut().filter(|_| is_looping || room.is_some()) else {
            return Ok(None);
        };
        let rest = guide.rest()?;
        let (reason, room) = match room {
            _ if is_looping => (FinishReason::Repetition, rest.now),
            room => (FinishReason::Length, room.unwrap_or(usize::MAX)),
        };
        let most = room.saturating_sub(1);
        Ok((rest.after_any_token > most).then_some(Narrowing { reason, most }))
    }

    /// The finish reason of an output that `close_at_limit` has changed. A loop is named first.
    pub(super) fn closing_reason(&self) -> Option<FinishReason> {
        let reasons = [FinishReason::Repetition, FinishReason::Length];
        reasons.into_iter().find(|reason| self.narrowed.iter().any(|first| first.1 == *reason))
    }

    /// Whether `close_at_limit` has brought the answer to its end.
    pub(crate) fn is_closed(&mut self) -> Result<bool> {
        let closes = self.params().close_at_limit();
        let is_ended = self.stop_reason.is_some();
        self.guide
            .as_mut()
            .filter(|_| closes)
            .map_or(Ok(false), |guide| Ok(is_ended || guide.is_complete()?))
    }

    pub(super) fn note_narrowing(&mut self, reason: FinishReason) {
        if self.narrowed.iter().all(|first| first.1 != reason) {
            self.narrowed.push((self.output().len(), reason));
        }
    }

    pub(super) fn ends_in_a_looping_string(&self) -> bool {
        let output = self.output();
        let Some(vocabulary) = self.vocabulary() else { return false };
        let Some(last) = output.last_chunk::<LOOP_TOKENS>() else { return false };
        let is_pattern = |size: usize| last[size..] == last[..LOOP_TOKENS - size];
        if !output.len().is_multiple_of(LOOP_INTERVAL) || !(1..=LONGEST_PATTERN).any(is_pattern) {
            return false;
        }
        // The position of the token that has opened the string which the output ends in.
        let (mut opened_at, mut is_escaped) = (None, false);
        for position in self.guide.iter().flat_map(|guide| guide.answer_positions()) {
            for &byte in vocabulary.piece(output[position]) {
                if byte == b'"' && !is_escaped {
                    opened_at = opened_at.xor(Some(position));
                }
                is_escaped = byte == b'\\' && !is_escaped;
            }
        }
        opened_at.is_some_and(|position| output.len() - position > LOOP_TOKENS)
    }
}
