//! Adds tokens to the output and takes them back, with the text and the finish.

use super::Sampler;
use super::cpu::Choice;
use super::phase::{Phase, Phases};
use super::setup::check_ids;
use super::step::{FinishReason, Step, StopReason, Text};
use crate::error::{Code, Error, Result};
use crate::limits;
use crate::params::{Field, StopScope};
use crate::penalty::{History, ends_in_a_loop};
use crate::text::Ending;

/// A point to which a failed call can rewind. Every part of a sampler keeps its state after each
/// token, so the output's length identifies the rest.
#[derive(Clone, Copy)]
pub(crate) struct Checkpoint {
    length: usize,
    ending: Option<FinishReason>,
}

impl Sampler {
    /// Fails if the sequence has finished, or if its history has no room for another token.
    pub(crate) fn check_open(&self) -> Result<()> {
        if let Some(reason) = self.finish_reason() {
            let message = format!(
                "the sequence has finished ({}); reset it or roll it back to go on",
                reason.as_str()
            );
            return Err(Error::new(Code::Finished, message));
        }
        limits::check(
            "output",
            self.history.tokens().len() + 1,
            limits::HISTORY,
            "tokens, with the prompt",
        )
    }

    pub(crate) fn check_token(&self, token: u32) -> Result<()> {
        check_ids("token", &[token], self.setup.token_count)
    }

    /// Records a valid token of an open sequence. Only a constraint can make this fail.
    pub(crate) fn record(&mut self, choice: Choice) -> Result<Step> {
        self.record_within(choice, true)
    }

    /// Records a token. `may_end` is false when replaying a token that the sequence is known to
    /// have continued after, so that no stop string or loop ends it there.
    pub(super) fn record_within(&mut self, choice: Choice, may_end: bool) -> Result<Step> {
        let Choice { token, logprob, top_logprobs, filter_state } = choice;
        let mut is_stop = self.setup.stop_tokens.binary_search(&token).is_ok();
        let mut ending = if may_end && self.may_stop_at(self.output().len()) {
            Ending::IfStopString
        } else {
            Ending::TooEarly
        };
        if is_stop {
            ending = Ending::StopToken;
        }
        let mut start = self.text_start();
        let was_thinking = self.phases.now() == Phase::Thinking;
        if self.forced_at(self.output().len()).is_some_and(|forced| forced.0 == token) {
            start.healed_bytes = 0;
        }
        if is_stop
            && self.params().is_on(Field::Tools)
            && self.guide.as_ref().is_some_and(|guide| !guide.is_restoring)
        {
            self.check_calls()?;
        }
        if self.guide.is_some() || self.healing_prefix().is_some() {
            is_stop &= self.follow_guide(token)?;
        }
        if let Some((_, first)) = self.setup.filters.stateful {
            self.filter_states
                .push(filter_state.or(self.filter_states.last().copied()).unwrap_or(first));
        }
        self.push_history(token);
        let is_answer = !was_thinking && self.phases.now() == Phase::Answer;
        if self.params().settings().stop_scope == StopScope::Answer
            && !is_answer
            && ending != Ending::StopToken
        {
            ending = Ending::OutOfScope;
        }

        let before = self.text().len();
        let stop_string =
            self.setup.text.as_ref().and_then(|rules| self.text.push(token, rules, start, ending));
        let is_trimmed = stop_string.is_some();
        let stop_reason =
            stop_string.map(StopReason::Text).or(is_stop.then_some(StopReason::Token(token)));
        self.ending =
            stop_reason.as_ref().map(|_| self.closing_reason().unwrap_or(FinishReason::Stop));
        self.stop_reason.clone_from(&stop_reason);
        if may_end && self.finish_reason().is_none() && self.is_looping() {
            self.ending = Some(FinishReason::Repetition);
        }
        let finish_reason = self.finish_reason();
        if may_end && finish_reason.is_some() && !is_trimmed {
            self.text.finish();
        }
        let text = Text::new(&self.text()[before..]);
        Ok(Step { token, text, finish_reason, stop_reason, logprob, top_logprobs })
    }

    fn is_looping(&self) -> bool {
        let rule = self.params().repetition_detection();
        let watches_strings = self.params().end_string_loops() && !self.params().close_at_limit();
        let is_looping = rule.is_some_and(|rule| ends_in_a_loop(self.output(), rule))
            || (watches_strings && self.ends_in_a_looping_string());
        is_looping && self.may_stop_at(self.output().len())
    }

    /// Records each of `tokens` in turn, or none.
    pub(crate) fn record_all(&mut self, field: &str, tokens: &[u32]) -> Result<Vec<Step>> {
        let mut steps = Vec::with_capacity(tokens.len());
        self.replay(field, tokens, &mut |step| steps.push(step)).map(|()| steps)
    }

    fn replay(&mut self, field: &str, tokens: &[u32], visit: &mut dyn FnMut(Step)) -> Result<()> {
        let total = self.history.tokens().len() + tokens.len();
        limits::check(field, total, limits::HISTORY, "tokens, with those before")?;
        check_ids(field, tokens, self.setup.token_count)?;
        if !tokens.is_empty() {
            self.check_needs_no_logits()?;
        }
        self.all_or_none(|sampler| {
            sampler.history.expect(tokens.len());
            let result = tokens.iter().enumerate().try_for_each(|(index, &token)| {
                let step = sampler.check_open().and_then(|()| sampler.record(Choice::of(token)));
                step.map(&mut *visit)
                    .map_err(|error| error.within(format_args!("{field}[{index}]")))
            });
            sampler.history.recount();
            result
        })
    }

    /// Takes back whatever `work` has recorded if it fails.
    pub(super) fn all_or_none<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let checkpoint = self.checkpoint();
        work(self).inspect_err(|_| self.rewind(checkpoint))
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint { length: self.output().len(), ending: self.ending }
    }

    /// Takes back all that a failed call has done, even if the constraint cannot follow.
    pub(crate) fn rewind(&mut self, Checkpoint { length, ending }: Checkpoint) {
        if let Some(guide) = &mut self.guide {
            guide.abandon(length);
        }
        self.truncate(length);
        self.ending = ending;
    }

    /// Rolls everything but the guide back to `length` output tokens, and returns the retracted
    /// text.
    fn truncate(&mut self, length: usize) -> String {
        let tokens = self.output().len() - length;
        self.history.expect(tokens);
        (0..tokens).for_each(|_| self.history.pop());
        self.history.recount();
        self.phases.truncate(self.history.tokens().len());
        self.filter_states.truncate(length);
        self.narrowed.retain(|first| first.0 < length);
        if let Some(binding) = &mut self.binding {
            binding.truncate_output(length);
        }
        if tokens > 0 {
            (self.ending, self.stop_reason) = (None, None);
        }
        let retracted = self.text.truncate(length);
        self.sync_text_with_limit();
        retracted
    }

    /// A prompt can move the length limit, and so end the sequence or reopen it without a step.
    pub(super) fn sync_text_with_limit(&mut self) {
        self.text.set_cut_off(self.ending.is_none() && self.finish_reason().is_some());
    }

    /// Takes back the last `tokens` tokens, and returns the released text that this retracts.
    ///
    /// The whole earlier state comes back, with the finish and any held bytes, so the same
    /// logits give the same tokens again.
    ///
    /// # Errors
    ///
    /// Fails if the output has fewer tokens.
    pub fn rollback(&mut self, tokens: usize) -> Result<String> {
        let Some(length) = self.output().len().checked_sub(tokens) else {
            let have = self.output().len();
            let message = format!("cannot roll back {tokens} tokens; the output has {have}");
            return Err(Error::on(Code::OutOfRange, "n", message));
        };
        if let Some(guide) = &mut self.guide {
            guide.truncate(length)?;
        }
        Ok(self.truncate(length))
    }

    /// Starts the output again from `output`, which is usually empty. The prompt and the seed
    /// stay, so the same logits give the same tokens.
    ///
    /// # Errors
    ///
    /// Fails if an id is out of range or forbidden, if the sequence finishes before its end, or
    /// if mirostat or adaptive-p would need the tokens' logits.
    pub fn reset(&mut self, output: &[u32]) -> Result<()> {
        let mut fresh = self.clone();
        fresh.rollback(fresh.output().len())?;
        fresh.ending = None;
        fresh.replay("output", output, &mut drop)?;
        *self = fresh;
        Ok(())
    }

    /// Replaces the prompt, and keeps the output and the text that was released.
    ///
    /// If that reaches `max_length`, [`finish`](Self::finish) returns the text that was held back.
    ///
    /// # Errors
    ///
    /// Fails if an id is outside the row, if the history would be past its limit, or if the
    /// grammar forbids the output after this prompt, as it may forbid what were thoughts.
    pub fn set_prompt(&mut self, prompt: &[u32]) -> Result<()> {
        self.setup.check_prompt(prompt, self.output().len())?;
        let (prompt, healed) = self.setup.heal(prompt);
        if healed != self.healed && !self.output().is_empty() {
            let rest = "has made the output begin with the end of another prompt; reset it first";
            return Err(self.params().fault(Code::Conflict, Field::TokenHealing, rest).into());
        }
        let mut next = Self {
            history: History::new(&self.setup.params, &self.setup.rules, prompt),
            healed,
            phases: Phases::new(self.setup.markers.as_ref(), prompt),
            narrowed: Vec::new(),
            ..self.clone()
        };
        if let Some(binding) = &mut next.binding {
            binding.forget_history();
        }
        next.restart_guide()?;
        next.check_room_for_answer()?;
        next.history.expect(self.output().len());
        for &token in self.output() {
            let why = format_args!("the output cannot follow this prompt");
            next.follow_guide(token).map_err(|error| error.within(why))?;
            next.push_history(token);
        }
        next.history.recount();
        next.sync_text_with_limit();
        *self = next;
        Ok(())
    }

    /// Ends the sequence now, and returns the text that no call has returned yet.
    pub fn finish(&mut self) -> String {
        self.text.set_cut_off(false);
        let before = self.text().len();
        if self.ending.is_none() {
            self.text.finish();
            self.ending = self.finish_reason().is_none().then_some(FinishReason::Stop);
        }
        self.text()[before..].to_owned()
    }
}
