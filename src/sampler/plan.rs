//! Works out, from the host's state alone, everything that a backend needs for one step.

use super::Sampler;
use super::setup::mask_words;
use crate::constraint::{Guidance, Situation};
use crate::error::Result;
use crate::params::{Field, Scope, count};
use crate::penalty::{EditBuffers, History, Wanted};
use crate::select::{Chance, Overlay, Stream, random_bits};

pub(crate) struct Plan<'a> {
    pub sampler: &'a Sampler,
    /// Overrides the overlay and the filters, and names the setting behind it.
    pub forced: Option<(u32, &'static str)>,
    pub overlay: Overlay<'a>,
    pub chance: Chance,
    pub draw_bits: u64,
}

#[derive(Default)]
pub(crate) struct PlanBuffers {
    pub edits: EditBuffers,
    mask: Vec<u32>,
}

impl Sampler {
    /// `is_penalized` says that the row has been through `apply_penalties`.
    pub(crate) fn plan<'a>(
        &'a mut self,
        is_penalized: bool,
        buffers: &'a mut PlanBuffers,
    ) -> Result<Plan<'a>> {
        self.check_open()?;
        let PlanBuffers { edits, mask } = buffers;
        let mut forced = self.forced().map(|(token, field)| (token, field.name()));
        let mut is_guided = false;
        let is_thinking = self.thoughts().is_some();
        if let Some(guide) = self.guide.as_mut().filter(|_| forced.is_none()) {
            mask.clear();
            mask.resize(mask_words(self.setup.token_count), 0);
            match guide.guide(situation(&self.setup, &self.history, is_thinking), mask)? {
                Guidance::Force(token) => forced = Some((token, "grammar")),
                Guidance::Mask => is_guided = true,
            }
        }

        let setup = &*self.setup;
        let settings = setup.params.settings();
        let mut may_stop = self.has_min_length();
        if is_guided {
            if let Some(allowed) = &setup.allowed {
                mask.iter_mut().zip(allowed).for_each(|(word, allowed)| *word &= allowed);
            }
            may_stop = may_stop || allows_only(mask, &setup.stop_tokens);
        }
        let minimum =
            if settings.min_new_tokens > 0 { Field::MinNewTokens } else { Field::MinLength };
        let is_beginning = self.output().len() == usize::from(self.forces_bos_at(0));
        let bans: [(Field, &[u32]); 2] = [
            (minimum, if may_stop { &[] } else { &setup.stop_tokens }),
            (
                Field::BeginSuppressTokens,
                if is_beginning { &settings.begin_suppress_tokens.0 } else { &[] },
            ),
        ];
        let overlay = Overlay {
            allowed: if is_guided { Some(mask) } else { setup.allowed.as_deref() },
            edits: setup.rules.edits(
                &self.history,
                Wanted { penalties: !is_penalized, bans: &bans },
                edits,
            ),
            formula: if is_penalized { Overlay::none().formula } else { &setup.rules.formula },
        };
        let xtc_bits = if settings.xtc_probability > 0.0 { self.random(Stream::Xtc) } else { 0 };
        let chance = Chance { xtc_bits, mu: self.mu() };
        Ok(Plan { sampler: self, forced, overlay, chance, draw_bits: self.random(Stream::Draw) })
    }

    pub(super) fn random(&self, stream: Stream) -> u64 {
        random_bits(self.setup.seed, self.choice_index, self.output().len() as u32, stream)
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

    /// Whether the next token may end the sequence.
    pub(super) fn has_min_length(&self) -> bool {
        let settings = self.setup.params.settings();
        self.output().len() >= count(settings.min_new_tokens)
            && self.history.tokens().len() >= count(settings.min_length)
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

    /// The token that a setting forces next.
    pub(super) fn forced(&self) -> Option<(u32, Field)> {
        let (settings, position) = (self.setup.params.settings(), self.output().len());
        if let Some(&eos) = settings.forced_eos_token_id.0.first()
            && self.length_limit() == Some(position + 1)
        {
            return Some((eos, Field::ForcedEosTokenId));
        }
        if self.forces_bos_at(position) {
            return Some((settings.forced_bos_token_id.0?, Field::ForcedBosTokenId));
        }
        let budget = count(settings.thinking_budget?);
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
