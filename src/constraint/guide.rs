//! Leads a sequence through an optional thinking block, then its constraint, then EOS.

use super::Constraint;
use crate::error::{Code, Error, Result};
use crate::params::Settings;

/// Where a sequence stands, as far as its constraint cares.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub settings: &'a Settings,
    pub output: &'a [u32],
    pub token_count: usize,
    pub is_thinking: bool,
    /// The marker with which the model may open a thinking block before it answers.
    pub opener: &'a [u32],
}

/// What the constraint makes of a step.
pub(crate) enum Guidance {
    /// The mask has been filled.
    Mask,
    Force(u32),
}

pub(crate) struct Guide {
    constraint: Box<dyn Constraint>,
    /// The constraint has accepted the output's tokens in this range.
    answer: std::ops::Range<usize>,
}

impl Clone for Guide {
    fn clone(&self) -> Self {
        Self { constraint: self.constraint.fork(), answer: self.answer.clone() }
    }
}

fn set(mask: &mut [u32], token: u32, is_allowed: bool) {
    if let Some(word) = mask.get_mut(token as usize / 32) {
        *word = *word & !(1 << (token % 32)) | u32::from(is_allowed) << (token % 32);
    }
}

impl Guide {
    pub fn new(constraint: Box<dyn Constraint>) -> Self {
        Self { constraint, answer: 0..0 }
    }

    pub fn is_answering(&self) -> bool {
        !self.answer.is_empty()
    }

    pub fn is_complete(&mut self) -> Result<bool> {
        self.constraint.is_complete()
    }

    /// The rest of a start marker whose beginning is all that the output holds.
    fn rest_of_opener<'a>(&self, now: Situation<'a>) -> &'a [u32] {
        let may_open = !self.is_answering() && !now.is_thinking;
        now.opener.strip_prefix(now.output).filter(|_| may_open).unwrap_or_default()
    }

    /// `mask` is cleared, and may be longer than the token count needs.
    pub fn guide(&mut self, now: Situation<'_>, mask: &mut [u32]) -> Result<Guidance> {
        let opener = self.rest_of_opener(now).first().copied();
        if let Some(next) = opener.filter(|_| !now.output.is_empty()) {
            return Ok(Guidance::Force(next));
        }
        let mask = &mut mask[..now.token_count.div_ceil(32)];
        let mut is_complete = false;
        if now.is_thinking {
            mask.fill(u32::MAX);
            now.settings.stop_token_ids.0.iter().for_each(|&stop| set(mask, stop, false));
        } else {
            self.constraint.fill_mask(mask)?;
            is_complete = self.constraint.is_complete()?;
        }
        let stops = now.settings.stop_token_ids.0.iter().filter(|_| is_complete);
        stops.chain(&opener).for_each(|&token| set(mask, token, true));
        now.settings.eos_token_id.0.iter().for_each(|&eos| set(mask, eos, is_complete));
        (now.token_count..mask.len() * 32).for_each(|padding| set(mask, padding as u32, false));
        Ok(Guidance::Mask)
    }

    /// Refuses a token that the constraint forbids, and then has changed nothing.
    pub fn accept(&mut self, token: u32, now: Situation<'_>) -> Result<()> {
        let is_eos = now.settings.eos_token_id.0.binary_search(&token).is_ok();
        let is_stop = is_eos || now.settings.stop_token_ids.0.binary_search(&token).is_ok();
        let opens = self.rest_of_opener(now).first().map(|&next| next == token);
        let is_allowed = match opens {
            _ if now.is_thinking => !is_stop,
            Some(opens) if !now.output.is_empty() => opens,
            Some(true) if now.opener.len() == 1 => true,
            _ if is_stop && self.constraint.is_complete()? => true,
            // The first token of a longer marker counts as the answer's if it can be.
            _ => (!is_eos && self.answer_with(token, now.output.len())?) || opens == Some(true),
        };
        if is_allowed {
            return Ok(());
        }
        let message =
            format!("the grammar forbids token {token} at output position {}", now.output.len());
        Err(Error::on(Code::ForbiddenToken, "token", message))
    }

    fn answer_with(&mut self, token: u32, position: usize) -> Result<bool> {
        let is_allowed = self.constraint.accept(token)?;
        if is_allowed {
            let start = if self.is_answering() { self.answer.start } else { position };
            self.answer = start..position + 1;
        }
        Ok(is_allowed)
    }

    pub fn truncate(&mut self, output_length: usize) -> Result<()> {
        let end = output_length.clamp(self.answer.start, self.answer.end);
        if end < self.answer.end {
            self.constraint.rollback(self.answer.end - end)?;
            self.answer.end = end;
        }
        Ok(())
    }
}
