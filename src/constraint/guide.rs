//! Leads a sequence through an optional thinking block, then its constraint, then EOS.

use super::{Constraint, Rest};
use crate::error::{Code, Error, Result};
use crate::mask::TokenMask;
use crate::params::Settings;

/// Where a sequence stands, as far as its constraint cares.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub settings: &'a Settings,
    /// The position of the next token in the output.
    pub position: usize,
    /// The output so far, without any first token that heals the prompt.
    pub output: &'a [u32],
    pub token_count: usize,
    /// Whether the sequence is in a thinking block that the constraint does not cover.
    pub is_free: bool,
    /// The marker with which the model may open a thinking block before it answers.
    pub opener: &'a [u32],
    /// The tokens, sorted, that may come before the answer without being a part of it.
    pub blanks: &'a [u32],
    /// Whether an opener or a blank is left out of those, so that the answer fits the length limit.
    pub is_hurried: bool,
    /// The end of an open thought, if that reads as whole calls. Some models then end their turn.
    pub calls_in_thought: &'a [u32],
}

/// What the constraint makes of a step.
pub(crate) enum Guidance {
    /// The mask has been filled.
    Mask,
    Force(u32),
}

/// Wraps a [`Constraint`] with the handling of thinking blocks, stop tokens and rollback.
pub(crate) struct Guide {
    constraint: Box<dyn Constraint>,
    /// The positions in the output of the tokens that the constraint has accepted.
    answer: Vec<u32>,
    /// How many tokens of the prompt the constraint has accepted before the answer.
    lead: usize,
    /// How many tokens the constraint has yet to roll back. Its next use does that first.
    pending_rollback: usize,
    /// Whether the tokens come from a saved state. Such a state is restored whole even if it holds
    /// text that its schema should have ruled out, such as 29 February 2025.
    pub is_restoring: bool,
    /// The position of the first restored token that the constraint forbids. The output can
    /// continue only after a rollback to there.
    first_violation: Option<usize>,
}

impl Clone for Guide {
    fn clone(&self) -> Self {
        Self { constraint: self.constraint.fork(), answer: self.answer.clone(), ..*self }
    }
}

impl Guide {
    pub fn new(constraint: Box<dyn Constraint>) -> Self {
        Self {
            constraint,
            answer: Vec::new(),
            lead: 0,
            pending_rollback: 0,
            is_restoring: false,
            first_violation: None,
        }
    }

    /// The constraint, after any pending rollback has brought it level with the output.
    fn constraint(&mut self) -> Result<&mut dyn Constraint> {
        if self.pending_rollback > 0 {
            let why =
                format_args!("the constraint is still ahead of the output, after a failed call");
            self.constraint.rollback(self.pending_rollback).map_err(|error| error.within(why))?;
            self.pending_rollback = 0;
        }
        Ok(&mut *self.constraint)
    }

    fn check_no_violation(&self) -> Result<()> {
        let Some(position) = self.first_violation else { return Ok(()) };
        let message = format!(
            "the saved output breaks its grammar at position {position}; roll it back to there to go on"
        );
        Err(Error::on(Code::ForbiddenToken, "saved", message))
    }

    /// Resets the constraint, and feeds it the prompt tokens `lead` if it accepts all of them.
    pub fn restart(&mut self, lead: &[u32]) -> Result<()> {
        self.abandon(0);
        self.pending_rollback += std::mem::take(&mut self.lead);
        for &token in lead {
            if !self.constraint()?.accept(token)? {
                self.pending_rollback = std::mem::take(&mut self.lead);
                break;
            }
            self.lead += 1;
        }
        self.constraint().map(drop)
    }

    pub fn is_answering(&self) -> bool {
        !self.answer.is_empty()
    }

    pub fn answer_positions(&self) -> impl Iterator<Item = usize> {
        self.answer.iter().map(|&position| position as usize)
    }

    pub fn is_complete(&mut self) -> Result<bool> {
        self.constraint()?.is_complete()
    }

    pub fn rest(&mut self) -> Result<Rest> {
        self.constraint()?.bytes_to_close()
    }

    /// Whether the calls in an open thought would do as the whole answer.
    fn thought_is_complete(&mut self, now: Situation<'_>) -> Result<bool> {
        if now.calls_in_thought.is_empty()
            || self.is_answering()
            || !self.begin_with(now.calls_in_thought)?
        {
            return Ok(false);
        }
        let is_complete = self.is_complete();
        self.abandon(0);
        is_complete
    }

    /// The rest of a start marker whose beginning is all that the output holds.
    fn rest_of_opener<'a>(&self, now: Situation<'a>) -> &'a [u32] {
        let may_open = !self.is_answering() && !now.is_free;
        now.opener.strip_prefix(now.output).filter(|_| may_open).unwrap_or_default()
    }

    /// Restricts the next token. `mask` must arrive cleared, and may be longer than the token count
    /// needs. With `most`, the answer may need only that many bytes after the token.
    pub fn guide(
        &mut self,
        now: Situation<'_>,
        most: Option<usize>,
        mask: &mut TokenMask,
    ) -> Result<Guidance> {
        self.check_no_violation()?;
        let opener = self.rest_of_opener(now).first().copied();
        if let Some(next) = opener.filter(|_| !now.output.is_empty()) {
            return Ok(Guidance::Force(next));
        }
        let is_complete;
        if now.is_free {
            is_complete = self.thought_is_complete(now)?;
            mask.allow_below(now.token_count);
            now.settings.stop_token_ids.0.iter().for_each(|&stop| mask.set(stop, false));
        } else {
            self.constraint()?.fill_mask(mask.words_mut(now.token_count))?;
            is_complete = self.is_complete()?;
            if let Some(most) = most {
                self.constraint()?.mask_to_close(mask.words_mut(now.token_count), most)?;
            }
        }
        let is_stop = |token: &u32| now.settings.stop_token_ids.0.binary_search(token).is_ok();
        let blanks = now.blanks.iter().filter(|token| !is_stop(token));
        let stops = now.settings.stop_token_ids.0.iter().filter(|_| is_complete);
        stops.chain(&opener).chain(blanks).for_each(|&token| mask.set(token, true));
        now.settings.eos_token_id.0.iter().for_each(|&eos| mask.set(eos, is_complete));
        mask.forbid_from(now.token_count);
        Ok(Guidance::Mask)
    }

    /// The bytes that the constraint forces next. There are none if the model has another way to
    /// continue.
    pub fn forced_bytes(&mut self, now: Situation<'_>) -> Result<Vec<u8>> {
        let has_choice =
            now.is_free || !now.blanks.is_empty() || !self.rest_of_opener(now).is_empty();
        if has_choice || self.first_violation.is_some() || self.is_complete()? {
            return Ok(Vec::new());
        }
        self.constraint()?.forced_bytes()
    }

    /// Advances by `token`. If the constraint forbids it, this fails and changes nothing.
    pub fn accept(&mut self, token: u32, now: Situation<'_>) -> Result<()> {
        if self.first_violation.is_some() {
            return if self.is_restoring { Ok(()) } else { self.check_no_violation() };
        }
        let is_eos = now.settings.eos_token_id.0.binary_search(&token).is_ok();
        let is_stop = is_eos || now.settings.stop_token_ids.0.binary_search(&token).is_ok();
        let is_blank = !is_stop && now.blanks.binary_search(&token).is_ok();
        let opens = self.rest_of_opener(now).first().map(|&next| next == token);
        let is_allowed = match opens {
            _ if now.is_free => !is_stop || self.thought_is_complete(now)?,
            Some(opens) if !now.output.is_empty() => opens,
            Some(true) if now.opener.len() == 1 => true,
            _ if is_stop && self.is_complete()? => true,
            // Only a call may begin with whitespace, so a blank would rule out the schema's answer.
            _ if is_blank
                && now.settings.json_schema.0.is_some()
                && !now.settings.tools.0.is_empty() =>
            {
                true
            }
            // A blank, or the first token of a longer marker, counts as the answer's if it can be.
            _ if !is_eos && self.answer_with(token, now.position)? => true,
            _ => is_blank || opens == Some(true),
        };
        if is_allowed || self.is_restoring {
            self.first_violation = (!is_allowed).then_some(now.position);
            return Ok(());
        }
        let message =
            format!("the grammar forbids token {token} at output position {}", now.position);
        Err(Error::on(Code::ForbiddenToken, "token", message))
    }

    /// Fills `words` with what the constraint itself allows, ignoring markers and stop tokens.
    pub fn fill_bare_mask(&mut self, words: &mut [u32]) -> Result<()> {
        self.constraint()?.fill_mask(words)
    }

    /// Takes all of `tokens` in place of the output's first token, or else none.
    pub fn begin_with(&mut self, tokens: &[u32]) -> Result<bool> {
        debug_assert!(!self.is_answering());
        for &token in tokens {
            let result = self.answer_with(token, 0);
            if !matches!(result, Ok(true)) {
                self.abandon(0);
                return result;
            }
        }
        Ok(true)
    }

    /// Whether [`begin_with`](Self::begin_with) would take `tokens`. It keeps none of them.
    pub fn would_begin_with(&mut self, tokens: &[u32]) -> Result<bool> {
        self.begin_with(tokens).inspect(|_| self.abandon(0))
    }

    /// How many of `tokens` the constraint would take in a row, from `position`. It keeps none.
    pub fn allowed_length(&mut self, tokens: &[u32], position: usize) -> Result<usize> {
        let mut length = Ok(0);
        for (index, &token) in tokens.iter().enumerate() {
            match self.answer_with(token, position + index) {
                Ok(true) => length = Ok(index + 1),
                Ok(false) => break,
                Err(error) => {
                    length = Err(error);
                    break;
                }
            }
        }
        self.abandon(position);
        length
    }

    fn answer_with(&mut self, token: u32, position: usize) -> Result<bool> {
        let is_allowed = self.constraint()?.accept(token)?;
        self.answer.extend(is_allowed.then_some(position as u32));
        Ok(is_allowed)
    }

    fn accepted_before(&self, output_length: usize) -> usize {
        self.answer.partition_point(|&position| (position as usize) < output_length)
    }

    /// Goes back to an earlier output, or fails and stays put.
    pub fn truncate(&mut self, output_length: usize) -> Result<()> {
        let kept = self.accepted_before(output_length);
        let taken_back = self.answer.len() - kept;
        if taken_back > 0 {
            self.constraint()?.rollback(taken_back)?;
            self.answer.truncate(kept);
        }
        self.first_violation.take_if(|position| *position >= output_length);
        Ok(())
    }

    /// Goes back to an earlier output without failing. If the constraint cannot follow, each later
    /// use of it retries the rollback.
    pub fn abandon(&mut self, output_length: usize) {
        if self.truncate(output_length).is_err() {
            let kept = self.accepted_before(output_length);
            self.pending_rollback += self.answer.len() - kept;
            self.answer.truncate(kept);
        }
    }
}
