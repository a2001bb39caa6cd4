//! The code of the filters, one to a file. `params/filters.rs` lists them and names their fields.

mod adaptive_p;
mod cutoffs;
mod min_p;
mod mirostat;
mod temperature;
mod top_k;
mod top_n_sigma;
mod top_p;
mod typical_p;
mod unit;
mod xtc;

pub(crate) use unit::{Basic, Cut, Lesson, Memory, Turn};

use crate::params::{Field, Filter, Params, Settings, count};
use crate::select::{Dice, Softmax, Survivors};

/// Makes a filter with a request's values.
fn build(filter: Filter, settings: &Settings) -> Box<dyn Cut> {
    match filter {
        Filter::Temperature => temperature::build(settings),
        Filter::TopNSigma => top_n_sigma::build(settings),
        Filter::TopK => top_k::build(settings),
        Filter::TopP => top_p::build(settings),
        Filter::MinP => min_p::build(settings),
        Filter::TypicalP => typical_p::build(settings),
        Filter::EpsilonCutoff => cutoffs::build_epsilon(settings),
        Filter::EtaCutoff => cutoffs::build_eta(settings),
        Filter::Xtc => xtc::build(settings),
        Filter::Mirostat => mirostat::build(settings),
        Filter::AdaptiveP => adaptive_p::build(settings),
    }
}

/// The filters that a request has on, in their order.
pub(crate) struct Filters {
    /// Each with the name under which `explain` reports it.
    pub stages: Vec<(&'static str, Box<dyn Cut>)>,
    pub min_keep: usize,
    /// The field that turns on a filter which learns, and what that knows at first.
    pub learner: Option<(Field, Memory)>,
}

impl Filters {
    pub fn new(params: &Params) -> Self {
        let settings = params.settings();
        let mut filters =
            Self { stages: Vec::new(), min_keep: count(settings.min_keep), learner: None };
        let order = settings.filter_order.0.iter().chain(Filter::LAST);
        for &filter in order.filter(|&&filter| params.is_stage_on(filter)) {
            let (spec, cut) = (filter.spec(), build(filter, settings));
            if cut.basic() == Some(Basic::Greedy) {
                filters.stages.push((Field::Greedy.name(), cut));
                break;
            }
            debug_assert!(filters.learner.is_none(), "only the last filter may learn");
            filters.learner = cut.first_memory().map(|memory| (spec.enabled_by[0], memory));
            filters.stages.push((spec.name, cut));
        }
        filters
    }

    /// `memory` is None before the first token.
    pub fn turn(&self, dice: Dice, memory: Option<Memory>) -> Turn {
        let memory = memory.or(self.learner.map(|learner| learner.1)).unwrap_or_default();
        Turn { min_keep: self.min_keep, dice, memory }
    }

    /// Returns the distribution that the last filter learns from, if it learns.
    pub fn apply(&self, survivors: &mut Survivors<'_>, turn: Turn) -> Option<Softmax> {
        self.stages.iter().fold(None, |_, (_, cut)| cut.apply(survivors, turn))
    }

    /// The token that a draw gives after the filters. `survivors` are then of no further use, which
    /// lets a closing top-p leave its cut unmade.
    pub fn draw(&self, mut survivors: Survivors<'_>, turn: Turn, bits: u64) -> u32 {
        for (at, (_, cut)) in self.stages.iter().enumerate() {
            if let Some(Basic::TopP(fraction)) = cut.basic()
                && at + 1 == self.stages.len()
                && self.min_keep <= 1
                && let Some(token) = survivors.draw_from_nucleus_by_bounds(fraction, bits)
            {
                return token;
            }
            cut.apply(&mut survivors, turn);
        }
        survivors.draw(bits)
    }

    /// What the last filter knows after a token.
    pub fn learn(&self, turn: Turn, lesson: Lesson) -> Memory {
        let learned = self.stages.last().map(|(_, cut)| cut.learn(turn.memory, lesson));
        learned.filter(|memory| memory.iter().all(|value| value.is_finite())).unwrap_or(turn.memory)
    }
}
