//! Implements the filters, one to a file. `params/filters.rs` lists them and names their fields.

mod adaptive_p;
mod cutoffs;
mod logit_filter;
mod min_p;
mod mirostat;
mod temperature;
mod top_k;
mod top_n_sigma;
mod top_p;
mod typical_p;
mod xtc;

pub(crate) use logit_filter::{ChosenToken, FilterState, LogitFilter, ShaderFilter, StepContext};

use crate::params::{Field, Filter, Params, Settings, count};
use crate::select::{Softmax, StepRng, Survivors};

/// Makes a filter with a request's values.
fn build(filter: Filter, settings: &Settings) -> Box<dyn LogitFilter> {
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
    /// Each filter, with the name under which `explain` reports it.
    pub stages: Vec<(&'static str, Box<dyn LogitFilter>)>,
    pub min_keep: usize,
    /// The field that turns on the stateful filter, if there is one, and that filter's initial
    /// state.
    pub stateful: Option<(Field, FilterState)>,
}

impl Filters {
    pub fn new(params: &Params) -> Self {
        let settings = params.settings();
        let mut filters =
            Self { stages: Vec::new(), min_keep: count(settings.min_keep), stateful: None };
        let order = settings.filter_order.0.iter().chain(Filter::LAST);
        for &filter in order.filter(|&&filter| params.is_stage_on(filter)) {
            let spec = filter.spec();
            let filter = build(filter, settings);
            if filter.as_shader_filter() == Some(ShaderFilter::Greedy) {
                filters.stages.push((Field::Greedy.name(), filter));
                break;
            }
            debug_assert!(filters.stateful.is_none(), "only the last filter may keep state");
            filters.stateful = filter.initial_state().map(|state| (spec.enabled_by[0], state));
            filters.stages.push((spec.name, filter));
        }
        filters
    }

    /// Makes a step's context. `state` is `None` before the first token.
    pub fn context(&self, rng: StepRng, state: Option<FilterState>) -> StepContext {
        let state = state.or(self.stateful.map(|stateful| stateful.1)).unwrap_or_default();
        StepContext { min_keep: self.min_keep, rng, state }
    }

    /// Applies every filter in order. If the last is stateful, returns the distribution that its
    /// update needs.
    pub fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax> {
        self.stages.iter().fold(None, |_, (_, filter)| filter.apply(survivors, step))
    }

    /// Applies the filters and draws a token. Because `survivors` is consumed, a final top-p can
    /// skip finding the end of its nucleus.
    pub fn draw(&self, mut survivors: Survivors<'_>, step: StepContext, bits: u64) -> u32 {
        for (at, (_, filter)) in self.stages.iter().enumerate() {
            if let Some(ShaderFilter::TopP(fraction)) = filter.as_shader_filter()
                && at + 1 == self.stages.len()
                && self.min_keep <= 1
                && let Some(token) = survivors.draw_from_nucleus_by_bounds(fraction, bits)
            {
                return token;
            }
            filter.apply(&mut survivors, step);
        }
        survivors.draw(bits)
    }

    /// The last filter's state after `chosen`. An update that is not finite is ignored.
    pub fn update_state(&self, step: StepContext, chosen: ChosenToken) -> FilterState {
        let updated = self.stages.last().map(|(_, filter)| filter.update_state(step.state, chosen));
        updated.filter(|state| state.iter().all(|value| value.is_finite())).unwrap_or(step.state)
    }
}
