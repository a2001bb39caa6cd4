//! Applies a grammar, token healing and a thinking budget to the choice of the next token.

use super::phase::{Phase, Phases};
use super::{FinishReason, Sampler, Setup};
use crate::constraint::{Guidance, Situation};
use crate::error::Result;
use crate::mask::TokenMask;
use crate::params::Field;
use crate::penalty::History;

/// How the next token is restricted. Each variant names the cause, for `explain` to report.
pub(super) enum Steering {
    /// The mask has been filled with the allowed tokens.
    Mask(&'static str),
    /// Only this token may come next.
    Force(u32, &'static str),
}

/// Describes the sequence to its guide. `heals` says that the first output token heals the prompt.
pub(super) fn situation<'a>(
    setup: &'a Setup,
    history: &'a History,
    phases: &Phases,
    heals: bool,
) -> Situation<'a> {
    let markers = setup.markers.as_ref().filter(|markers| !markers.are_in_grammar);
    let expects_thoughts = || Field::EXPECT_THOUGHTS.iter().any(|&field| setup.params.is_on(field));
    let is_invited =
        setup.params.settings().think_first && (!phases.prompt_has_thought || expects_thoughts());
    let is_free = markers.is_some() && phases.now() == Phase::Thinking;
    let output = history.output().get(usize::from(heals)..).unwrap_or_default();
    let opener = markers.filter(|_| is_invited).map_or(&[][..], |markers| &markers.start);
    let blanks = markers.map_or(&[][..], |markers| markers.blanks(phases.now()));
    let thought_length = opener.len() + setup.longest_thought_end();
    let drops_opener = !opener.is_empty()
        && output.is_empty()
        && !setup.has_room_before_answer(history, thought_length);
    let drops_blanks = !blanks.is_empty() && !setup.has_room_before_answer(history, 1);
    let thought = phases.thoughts(history.tokens()).filter(|_| is_free);
    Situation {
        settings: setup.params.settings(),
        position: history.output().len(),
        output,
        token_count: setup.token_count,
        is_free,
        opener: if drops_opener { &[] } else { opener },
        blanks: if drops_blanks { &[] } else { blanks },
        is_hurried: drops_opener || drops_blanks,
        calls_in_thought: thought.map_or(&[], |thought| setup.calls_ending(thought.output)),
    }
}

impl Sampler {
    pub(super) fn situation(&self) -> Situation<'_> {
        situation(&self.setup, &self.history, &self.phases, self.healed.is_some())
    }

    fn are_thoughts_in_grammar(&self) -> bool {
        self.setup.markers.as_ref().is_some_and(|markers| markers.are_in_grammar)
    }

    /// The token of the end marker that the thinking budget or `close_at_limit` asks for.
    fn budget_forced_token(&self) -> Option<u32> {
        let (markers, thoughts) =
            (self.setup.markers.as_ref()?, self.phases.thoughts(self.history.tokens())?);
        let is_due = markers.is_budget_spent(thoughts)
            || (!markers.are_in_grammar && self.thought_has_no_room());
        is_due.then(|| markers.next_of_end(thoughts))
    }

    /// The allowed tokens that go on with the unfinished character that the text ends in.
    fn character_endings(&self) -> impl Iterator<Item = u32> {
        let endings = self.setup.text.iter().flat_map(|rules| self.text.character_endings(rules));
        let fixed = self.setup.allowed.as_ref();
        endings.filter(move |&token| {
            (token as usize) < self.setup.token_count && fixed.is_none_or(|mask| mask.allows(token))
        })
    }

    /// Restricts the next token, filling `mask` if need be. Returns `None` if no restriction
    /// applies.
    pub(super) fn steer(&mut self, mask: &mut TokenMask) -> Result<Option<Steering>> {
        let due = self.budget_forced_token();
        let is_unsteered = due.is_none() && self.guide.is_none() && self.healing_prefix().is_none();
        if is_unsteered || self.forced_at(self.output().len()).is_some() {
            return Ok(None);
        }
        mask.clear(self.setup.mask_length());
        if self.healing_prefix().is_some() {
            return self
                .fill_healing_mask(mask)
                .map(|()| Some(Steering::Mask(Field::TokenHealing.name())));
        }
        let most = self.narrowing()?.map(|narrowing| narrowing.most);
        let is_guided = due.is_none() || self.are_thoughts_in_grammar();
        if let Some(guide) = self.guide.as_mut().filter(|_| is_guided) {
            let guidance = guide.guide(
                situation(&self.setup, &self.history, &self.phases, self.healed.is_some()),
                most,
                mask,
            )?;
            // A grammar that covers the thoughts decides how soon they can end.
            return Ok(Some(match (guidance, due.filter(|&token| mask.allows(token))) {
                (Guidance::Force(token), _) => Steering::Force(token, "grammar"),
                (Guidance::Mask, Some(token)) => {
                    Steering::Force(token, Field::ThinkingBudget.name())
                }
                (Guidance::Mask, None) => Steering::Mask("grammar"),
            }));
        }
        let mut steering = due.map(|token| Steering::Force(token, Field::ThinkingBudget.name()));
        for token in self.character_endings() {
            mask.set(token, true);
            steering = Some(Steering::Mask(Field::ThinkingBudget.name()));
        }
        Ok(steering)
    }

    /// The whole characters that the grammar makes come next, which may be none.
    ///
    /// A caller can spell them with its tokenizer, [`accept`](Self::accept) those tokens, and feed
    /// them to the model in one pass. A special token is written as its name.
    ///
    /// # Errors
    ///
    /// Fails if the grammar does.
    pub fn forced_text(&mut self) -> Result<String> {
        let is_decided = self.finish_reason().is_some()
            || self.forced_at(self.output().len()).is_some()
            || self.budget_forced_token().is_some()
            || self.healing_prefix().is_some();
        let Some(guide) = self.guide.as_mut().filter(|_| !is_decided) else {
            return Ok(String::new());
        };
        let bytes = guide.forced_bytes(situation(
            &self.setup,
            &self.history,
            &self.phases,
            self.healed.is_some(),
        ))?;
        Ok(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned())
    }

    /// How many of `tokens` the grammar would take in a row.
    pub(crate) fn allowed_length(&mut self, tokens: &[u32]) -> Result<usize> {
        let now = self.situation();
        let is_free = now.is_free || !now.blanks.is_empty();
        let position = now.position;
        self.guide
            .as_mut()
            .filter(|_| !is_free)
            .map_or(Ok(tokens.len()), |guide| guide.allowed_length(tokens, position))
    }

    /// Advances the guide by `token`. Returns false if the token is an EOS that the length limit
    /// forces on an unfinished answer.
    pub(super) fn follow_guide(&mut self, token: u32) -> Result<bool> {
        let forced = self.forced_at(self.output().len()).filter(|forced| forced.0 == token);
        let is_due = self.budget_forced_token() == Some(token);
        if self.healing_prefix().is_some() && forced.is_none() {
            return self.accept_healing_token(token).map(|()| true);
        }
        let ends_thought_early = is_due && self.thought_has_no_room();
        let narrowed = self.narrowing()?.map(|narrowing| narrowing.reason);
        let Some(guide) = &mut self.guide else { return Ok(true) };
        let now = situation(&self.setup, &self.history, &self.phases, self.healed.is_some());
        let may_end = match forced {
            Some((_, Field::ForcedEosTokenId)) => !now.is_free && guide.is_complete()?,
            None if !(is_due && now.is_free) => guide.accept(token, now).map(|()| true)?,
            _ => true,
        };
        if let Some(reason) =
            narrowed.or((ends_thought_early || now.is_hurried).then_some(FinishReason::Length))
        {
            self.note_narrowing(reason);
        }
        Ok(may_end)
    }

    /// Adds a token that the guide has seen to the history.
    pub(super) fn push_history(&mut self, token: u32) {
        self.history.push(token, &self.setup.rules);
        if let Some(markers) = &self.setup.markers {
            let is_answering = self.guide.as_ref().is_some_and(|guide| guide.is_answering());
            self.phases.push(
                markers,
                self.history.tokens(),
                is_answering && !markers.are_in_grammar,
            );
        }
    }

    /// Resets the guide to the start of the output. A grammar that covers the thoughts may spell
    /// their start marker too, so the guide is given that marker if the prompt has opened a block.
    pub(super) fn restart_guide(&mut self) -> Result<()> {
        let is_open = self.phases.now() == Phase::Thinking;
        let markers = self.setup.markers.as_ref().filter(|m| m.are_in_grammar && is_open);
        let lead = markers.map_or(&[][..], |markers| &markers.start);
        self.guide.as_mut().map_or(Ok(()), |guide| guide.restart(lead))
    }
}
