//! Works out, from the host's state alone, everything that a backend needs for one step.

use std::sync::Arc;

use super::Sampler;
use super::processor::{Processor, ProcessorContext};
use super::steer::Steering;
use crate::error::Result;
use crate::filter::{FilterState, Filters, StepContext};
use crate::mask::TokenMask;
use crate::params::{Field, LogprobsMode, Scope, count};
use crate::penalty::{EditBuffers, Edits, Wanted};
use crate::select::{Overlay, StepRng};

/// One step, as plain data.
pub(crate) struct Plan<'a> {
    pub vocab_size: usize,
    /// The row's logits from here on are padding.
    pub token_count: usize,
    pub remove_invalid: bool,
    pub processors: &'a [Arc<dyn Processor>],
    pub context: ProcessorContext<'a>,
    /// A token that overrides the overlay and the filters, with the name of the setting behind it.
    pub forced: Option<(u32, &'static str)>,
    /// The part of the overlay's mask that `allowed_token_ids` makes.
    pub fixed_mask: Option<&'a [u32]>,
    /// The part of the overlay's mask that `bad_words` makes.
    pub text_mask: Option<&'a [u32]>,
    /// That part together with the one that `banned_strings` makes.
    pub phrase_mask: Option<&'a [u32]>,
    /// The name of the setting that makes the rest of the overlay's mask.
    pub steered_by: &'static str,
    pub overlay: Overlay<'a>,
    pub filters: &'a Filters,
    pub logprobs: Logprobs,
    /// The stateful filter's state, or `None` before the first token.
    pub filter_state: Option<FilterState>,
    pub rng: StepRng,
}

impl Plan<'_> {
    pub fn filter_context(&self) -> StepContext {
        self.filters.context(self.rng, self.filter_state)
    }
}

/// Which distribution a step reports, and how many of its best tokens.
#[derive(Clone, Copy)]
pub(crate) enum Logprobs {
    Off,
    /// The logprobs are those of the row as the model gave it.
    Raw(usize),
    /// The logprobs are those of the distribution that the token was drawn from.
    Processed(usize),
}

/// Tokens that a setting bans at some positions only.
#[derive(Clone, Copy)]
pub(crate) struct TimedBan<'a> {
    pub field: Field,
    pub tokens: &'a [u32],
    /// Whether the ban applies at the position that was asked about.
    pub holds: bool,
}

/// The memory that a [`Plan`] borrows, which is reused from step to step.
#[derive(Default)]
pub(crate) struct PlanBuffers {
    pub edits: EditBuffers,
    mask: TokenMask,
    text_mask: TokenMask,
    phrase_mask: TokenMask,
}

impl Sampler {
    /// Plans the next step. `is_penalized` says that the row has been through `apply_penalties`.
    pub(crate) fn plan<'a>(
        &'a mut self,
        is_penalized: bool,
        buffers: &'a mut PlanBuffers,
    ) -> Result<Plan<'a>> {
        self.check_open()?;
        let PlanBuffers { edits, mask, text_mask, phrase_mask } = buffers;
        let position = self.output().len();
        let steering = self.steer(mask)?;

        let mut plan = self.plan_at(position, is_penalized);
        let [mut early_stops, first_tokens] = self.timed_bans(position);
        if let Some(rules) = &self.setup.text
            && let Some(bad_words) =
                rules.bad_words.as_ref().filter(|_| self.healing_prefix().is_none())
        {
            self.text.mask_bad_words(bad_words, rules, self.text_start(), text_mask);
            text_mask.intersect(plan.fixed_mask.unwrap_or_default());
            plan.text_mask = Some(text_mask.words());
            plan.overlay.allowed = plan.text_mask;
        }
        if self.mask_phrases(phrase_mask) {
            phrase_mask.intersect(plan.overlay.allowed.unwrap_or_default());
            plan.phrase_mask = Some(phrase_mask.words());
            plan.overlay.allowed = plan.phrase_mask;
        }
        match steering {
            Some(Steering::Force(token, by)) => plan.forced = Some((token, by)),
            Some(Steering::Mask(by)) => {
                mask.intersect(plan.overlay.allowed.unwrap_or_default());
                early_stops.holds = early_stops.holds && !mask.allows_only(early_stops.tokens);
                (plan.overlay.allowed, plan.steered_by) = (Some(mask.words()), by);
            }
            None => {}
        }
        let bans = [early_stops, first_tokens]
            .map(|ban| (ban.field, if ban.holds { ban.tokens } else { &[] }));
        let wanted = Wanted { penalties: !is_penalized, bans: &bans };
        plan.overlay.edits = self.setup.rules.edits(&self.history, wanted, edits);
        Ok(plan)
    }

    /// Plans as much of the step at `position` of the output as is known without the tokens before
    /// it. That leaves out the edits, and the masks of grammars, thinking budgets and bad words.
    pub(crate) fn plan_at(&self, position: usize, is_penalized: bool) -> Plan<'_> {
        let setup = &*self.setup;
        let settings = self.params().settings();
        let rng =
            StepRng { seed: setup.seed, choice: self.choice_index, position: position as u32 };
        Plan {
            vocab_size: setup.vocab_size,
            token_count: setup.token_count,
            remove_invalid: settings.remove_invalid_values,
            processors: &setup.processors,
            context: ProcessorContext {
                setup,
                prompt: self.prompt(),
                output: self.output(),
                binding: self.binding.as_deref(),
            },
            forced: self.forced_at(position).map(|(token, field)| (token, field.name())),
            fixed_mask: setup.allowed.as_ref().map(TokenMask::words),
            text_mask: None,
            phrase_mask: None,
            steered_by: "",
            overlay: Overlay {
                allowed: setup.allowed.as_ref().map(TokenMask::words),
                edits: Edits::default(),
                formula: if is_penalized { Overlay::none().formula } else { &setup.rules.formula },
            },
            filters: &setup.filters,
            logprobs: match (settings.logprobs.0.map(count), settings.logprobs_mode) {
                (None, _) => Logprobs::Off,
                (Some(top), LogprobsMode::Raw) => Logprobs::Raw(top),
                (Some(top), LogprobsMode::Processed) => Logprobs::Processed(top),
            },
            filter_state: self.filter_states.last().copied(),
            rng,
        }
    }

    /// The two position-dependent bans: stop tokens before the minimum length, and
    /// `begin_suppress_tokens`.
    pub(crate) fn timed_bans(&self, position: usize) -> [TimedBan<'_>; 2] {
        let settings = self.params().settings();
        let minimum =
            if settings.min_new_tokens > 0 { Field::MinNewTokens } else { Field::MinLength };
        [
            TimedBan {
                field: minimum,
                tokens: &self.setup.stop_tokens,
                holds: !self.may_stop_at(position),
            },
            TimedBan {
                field: Field::BeginSuppressTokens,
                tokens: &settings.begin_suppress_tokens.0,
                holds: position == usize::from(self.forces_bos_at(0)),
            },
        ]
    }

    /// The most tokens that the output may have.
    pub(crate) fn length_limit(&self) -> Option<usize> {
        self.setup.length_limit(self.prompt().len())
    }

    /// Whether the token at `position` of the output may end the sequence.
    pub(super) fn may_stop_at(&self, position: usize) -> bool {
        let settings = self.setup.params.settings();
        position >= count(settings.min_new_tokens)
            && self.prompt().len() + position >= count(settings.min_length)
    }

    pub(super) fn forces_bos_at(&self, position: usize) -> bool {
        let settings = self.setup.params.settings();
        settings.forced_bos_token_id.0.is_some()
            && match settings.forced_bos_scope {
                Scope::Output => position == 0,
                Scope::All => self.prompt().len() + position == 1,
            }
    }

    /// The token that a setting forces at `position` of the output, whatever comes before it.
    pub(super) fn forced_at(&self, position: usize) -> Option<(u32, Field)> {
        let settings = self.setup.params.settings();
        if let Some(&eos) = settings.forced_eos_token_id.0.first()
            && self.length_limit() == Some(position + 1)
        {
            return Some((eos, Field::ForcedEosTokenId));
        }
        let bos = settings.forced_bos_token_id.0.filter(|_| self.forces_bos_at(position))?;
        Some((bos, Field::ForcedBosTokenId))
    }
}
