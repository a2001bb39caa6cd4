//! The trait that each filter implements, and what a filter is given at a step.

use crate::select::{Softmax, StepRng, Survivors};

/// What a filter that learns carries from one step to the next.
pub(crate) type FilterState = [f64; 2];

/// What a filter may use of its step.
#[derive(Clone, Copy)]
pub(crate) struct StepContext {
    pub min_keep: usize,
    pub rng: StepRng,
    pub state: FilterState,
}

/// A recorded token, in the distribution that a filter has asked to update_state from.
#[derive(Clone, Copy)]
pub(crate) struct ChosenToken {
    pub logprob: f64,
    /// A token of the caller's choice may not have.
    pub has_survived: bool,
}

/// A filter with one request's values. Forks, rollback, drafts and saved state keep its state.
pub(crate) trait LogitFilter: Send + Sync {
    /// Narrows or reweighs the survivors. One that learns returns the distribution to update_state from.
    fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax>;

    fn initial_state(&self) -> Option<FilterState> {
        None
    }

    fn update_state(&self, state: FilterState, _lesson: ChosenToken) -> FilterState {
        state
    }

    /// With any other filter, a GPU's rows are read back.
    fn as_shader_filter(&self) -> Option<ShaderFilter> {
        None
    }
}

/// A filter with no state is just a function.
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

/// The cuts that the shaders have too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ShaderFilter {
    Greedy,
    Temperature(f64),
    TopK(usize),
    /// The share of the mass, over 2^32.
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

/// Over 2^32, and rounded down, so that 0.3 of ten equal tokens is three.
pub(super) fn fraction(share: f64) -> u32 {
    (share * 2f64.powi(32)) as u32
}
