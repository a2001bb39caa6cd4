//! The trait that each filter implements, and what a filter is given at a step.

use crate::select::{Softmax, StepRng, Survivors};

/// The values that a stateful filter, such as mirostat, carries from one step to the next.
pub(crate) type FilterState = [f64; 2];

/// The inputs of a filter that belong to the current step.
#[derive(Clone, Copy)]
pub(crate) struct StepContext {
    /// The fewest tokens that a filter should leave.
    pub min_keep: usize,
    pub rng: StepRng,
    pub state: FilterState,
}

/// The token that a step has chosen, from which a stateful filter updates its state.
#[derive(Clone, Copy)]
pub(crate) struct ChosenToken {
    /// The token's log-probability under the softmax that [`LogitFilter::apply`] returned.
    pub logprob: f64,
    /// Whether the token survived the filters. One that the caller has chosen may have been
    /// removed.
    pub has_survived: bool,
}

/// A filter, configured with one request's values. The sampler holds any state on the filter's
/// behalf, so that forks, rollback, drafts and saving work for every filter.
pub(crate) trait LogitFilter: Send + Sync {
    /// Narrows or reweighs the survivors. A stateful filter returns the distribution in which the
    /// chosen token is to be scored for [`update_state`](Self::update_state).
    fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax>;

    /// The state before the first token, or `None` if the filter is stateless.
    fn initial_state(&self) -> Option<FilterState> {
        None
    }

    /// The state for the next step, once `chosen` has been recorded.
    fn update_state(&self, state: FilterState, _chosen: ChosenToken) -> FilterState {
        state
    }

    /// The GPU shaders' equivalent of this filter. Without one, rows are read back to the CPU.
    fn as_shader_filter(&self) -> Option<ShaderFilter> {
        None
    }
}

/// Wraps a function as a filter that has no state.
pub(super) fn stateless(
    narrow: impl Fn(&mut Survivors<'_>, StepContext) + Send + Sync + 'static,
) -> Box<dyn LogitFilter> {
    struct Stateless<F>(F);

    impl<F: Fn(&mut Survivors<'_>, StepContext) + Send + Sync> LogitFilter for Stateless<F> {
        fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax> {
            self.0(survivors, step);
            None
        }
    }

    Box::new(Stateless(narrow))
}

/// The filters that the GPU shaders implement too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ShaderFilter {
    Greedy,
    Temperature(f64),
    TopK(usize),
    /// The nucleus's share of the probability mass, in units of 2^-32.
    TopP(u32),
    MinP(f64),
}

impl LogitFilter for ShaderFilter {
    fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax> {
        match *self {
            Self::Greedy => survivors.keep_best(1),
            Self::Temperature(temperature) => survivors.set_temperature(temperature),
            Self::TopK(count) => survivors.keep_best(count),
            Self::TopP(fraction) => survivors.keep_mass(fraction, step.min_keep),
            Self::MinP(ratio) => {
                let gap = Survivors::gap_of_ratio(survivors.temperature(), ratio);
                survivors.keep_within(gap, step.min_keep);
            }
        }
        None
    }

    fn as_shader_filter(&self) -> Option<ShaderFilter> {
        Some(*self)
    }
}

/// Converts a share to units of 2^-32. It rounds down, so that 0.3 of ten equal tokens is three.
pub(super) fn fraction(share: f64) -> u32 {
    (share * 2f64.powi(32)) as u32
}
