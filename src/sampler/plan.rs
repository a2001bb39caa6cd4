//! Works out, from the host's state alone, everything that a backend needs for one step.

use std::sync::Arc;

use super::Sampler;
use super::processor::{Processor, ProcessorContext};
use super::setup::mask_words;
use crate::constraint::{Guidance, Situation};
use crate::error::Result;
use crate::params::{Field, LogprobsMode, Scope, count};
use crate::penalty::{EditBuffers, Edits, History, Wanted};
use crate::select::{Chance, Dice, Filters, Overlay, Stream};

/// One step, as plain data.
pub(crate) struct Plan<'a> {
    pub vocab_size: usize,
    /// The row's logits from here on are padding.
    pub token_count: usize,
    pub remove_invalid: bool,
    pub processors: &'a [Arc<dyn Processor>],
    pub context: ProcessorContext<'a>,
    /// Overrides the overlay and the filters, and names the setting behind it.
    pub forced: Option<(u32, &'static str)>,
    /// The part of the overlay's mask that `allowed_token_ids` makes.
    pub fixed_mask: Option<&'a [u32]>,
    pub overlay: Overlay<'a>,
    pub filters: &'a Filters,
    pub logprobs: Logprobs,
    pub chance: Chance,
    pub dice: Dice,
}

/// Which distribution a step reports, and how many of its best tokens.
#[derive(Clone, Copy)]
pub(crate) enum Logprobs {
    Off,
    /// The row as the model gave it.
    Raw(usize),
    /// What the token was drawn from.
    Processed(usize),
}

/// Tokens that a setting bans at some positions only.
#[derive(Clone, Copy)]
pub(crate) struct TimedBan<'a> {
    pub field: Field,
    pub tokens: &'a [u32],
    pub holds: bool,
}

#[derive(Default)]
pub(crate) struct PlanBuffers {
    pub edits: EditBuffers,
    mask: Vec<u32>,
}

impl Sampler {
    /// The next step. `is_penalized` says that the row has been through `apply_penalties`.
    pub(crate) fn plan<'a>(
        &'a mut self,
        is_penalized: bool,
        buffers: &'a mut PlanBuffers,
    ) -> Result<Plan<'a>> {
        self.check_open()?;
        let PlanBuffers { edits, mask } = buffers;
        let (position, forced) = (self.output().len(), self.forced());
        let is_thinking = self.thoughts().is_some();
        let mut guidance = None;
        if let Some(guide) = self.guide.as_mut().filter(|_| forced.is_none()) {
            mask.clear();
            mask.resize(mask_words(self.setup.token_count), 0);
            guidance = Some(guide.guide(situation(&self.setup, &self.history, is_thinking), mask)?);
        }

        let mut plan = self.plan_at(position, is_penalized);
        let [mut early_stops, first_tokens] = self.timed_bans(position);
        plan.forced = forced.map(|(token, field)| (token, field.name()));
        match guidance {
            Some(Guidance::Force(token)) => plan.forced = Some((token, "grammar")),
            Some(Guidance::Mask) => {
                if let Some(fixed) = plan.fixed_mask {
                    mask.iter_mut().zip(fixed).for_each(|(word, fixed)| *word &= fixed);
                }
                early_stops.holds = early_stops.holds && !allows_only(mask, early_stops.tokens);
                plan.overlay.allowed = Some(mask);
            }
            None => {}
        }
        let bans = [early_stops, first_tokens]
            .map(|ban| (ban.field, if ban.holds { ban.tokens } else { &[] }));
        let wanted = Wanted { penalties: !is_penalized, bans: &bans };
        plan.overlay.edits = self.setup.rules.edits(&self.history, wanted, edits);
        Ok(plan)
    }

    /// As much of the step at `position` of the output as is known without the tokens before it.
    /// That leaves out the edits, and whatever a grammar or a thinking budget would add.
    pub(crate) fn plan_at(&self, position: usize, is_penalized: bool) -> Plan<'_> {
        let (setup, settings) = (&*self.setup, self.params().settings());
        let dice = Dice { seed: setup.seed, choice: self.choice_index, position: position as u32 };
        let xtc_bits = if settings.xtc_probability > 0.0 { dice.bits(Stream::Xtc) } else { 0 };
        Plan {
            vocab_size: setup.vocab_size,
            token_count: setup.token_count,
            remove_invalid: settings.remove_invalid_values,
            processors: &setup.processors,
            context: ProcessorContext { setup, prompt: self.prompt(), output: self.output() },
            forced: self.forced_at(position).map(|(token, field)| (token, field.name())),
            fixed_mask: setup.allowed.as_deref(),
            overlay: Overlay {
                allowed: setup.allowed.as_deref(),
                edits: Edits::default(),
                formula: if is_penalized { Overlay::none().formula } else { &setup.rules.formula },
            },
            filters: &setup.filters,
            logprobs: match (settings.logprobs.0.map(count), settings.logprobs_mode) {
                (None, _) => Logprobs::Off,
                (Some(top), LogprobsMode::Raw) => Logprobs::Raw(top),
                (Some(top), LogprobsMode::Processed) => Logprobs::Processed(top),
            },
            chance: Chance { xtc_bits, mu: self.mu() },
            dice,
        }
    }

    /// The stop tokens before the minimum length, and `begin_suppress_tokens`.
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

    pub(super) fn mu(&self) -> f64 {
        self.mus.last().copied().unwrap_or(2.0 * self.setup.params.settings().mirostat_tau)
    }

    /// The most tokens that the output may have.
    pub(crate) fn length_limit(&self) -> Option<usize> {
        let settings = self.setup.params.settings();
        let whole = || Some(count(settings.max_length?).saturating_sub(self.prompt().len()));
        settings.max_new_tokens.map(count).or_else(whole)
    }

    /// Whether the token at `position` of the output may end the sequence.
    pub(super) fn may_stop_at(&self, position: usize) -> bool {
        let settings = self.setup.params.settings();
        position >= count(settings.min_new_tokens)
            && self.prompt().len() + position >= count(settings.min_length)
    }

    /// The open thinking block. Markers inside a constrained answer are just text.
    pub(super) fn thoughts(&self) -> Option<&[u32]> {
        self.history
            .thoughts()
            .filter(|_| !self.guide.as_ref().is_some_and(|guide| guide.is_answering()))
    }

    fn forces_bos_at(&self, position: usize) -> bool {
        let settings = self.setup.params.settings();
        settings.forced_bos_token_id.0.is_some()
            && match settings.forced_bos_scope {
                Scope::Output => position == 0,
                Scope::All => self.prompt().len() + position == 1,
            }
    }

    /// The token that a setting forces at `position` of the output, whatever comes before it.
    fn forced_at(&self, position: usize) -> Option<(u32, Field)> {
        let settings = self.setup.params.settings();
        if let Some(&eos) = settings.forced_eos_token_id.0.first()
            && self.length_limit() == Some(position + 1)
        {
            return Some((eos, Field::ForcedEosTokenId));
        }
        let bos = settings.forced_bos_token_id.0.filter(|_| self.forces_bos_at(position))?;
        Some((bos, Field::ForcedBosTokenId))
    }

    /// The token that a setting forces next.
    pub(super) fn forced(&self) -> Option<(u32, Field)> {
        if let Some(forced) = self.forced_at(self.output().len()) {
            return Some(forced);
        }
        let budget = count(self.params().settings().thinking_budget?);
        let thoughts = self.thoughts().filter(|thoughts| thoughts.len() >= budget)?;
        Some((self.setup.rules.markers.as_ref()?.next_of_end(thoughts), Field::ThinkingBudget))
    }
}

pub(super) fn situation<'a>(
    setup: &'a super::Setup,
    history: &'a History,
    is_thinking: bool,
) -> Situation<'a> {
    // A model that merely has the markers is not thereby invited to think.
    let is_invited =
        [Field::ThinkingBudget, Field::ThinkingStartIds].iter().any(|&f| setup.params.is_on(f));
    Situation {
        settings: setup.params.settings(),
        output: history.output(),
        token_count: setup.token_count,
        is_thinking,
        opener: setup
            .rules
            .markers
            .as_ref()
            .filter(|_| is_invited)
            .map_or(&[], |markers| &markers.start),
    }
}

fn allows_only(mask: &[u32], tokens: &[u32]) -> bool {
    let is_set = |token: &&u32| {
        mask.get(**token as usize / 32).is_some_and(|word| word >> (*token % 32) & 1 == 1)
    };
    mask.iter().map(|word| word.count_ones() as usize).sum::<usize>()
        == tokens.iter().filter(is_set).count()
}
