//! The trait that each filter implements, and what a filter is given at a step.

use crate::select::{Dice, Softmax, Survivors};

/// What a filter that learns carries from one step to the next.
pub(crate) type Memory = [f64; 2];

/// What a cut may use of its step.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub min_keep: usize,
    pub dice: Dice,
    pub memory: Memory,
}

/// A recorded token, in the distribution that a cut has asked to learn from.
#[derive(Clone, Copy)]
pub(crate) struct Lesson {
    pub logprob: f64,
    /// A token of the caller's choice may not have.
    pub has_survived: bool,
}

/// A filter with one request's values. Forks, rollback, drafts and saved state keep its memory.
pub(crate) trait Cut: Send + Sync {
    /// Narrows or reweighs the survivors. One that learns returns the distribution to learn from.
    fn apply(&self, survivors: &mut Survivors<'_>, turn: Turn) -> Option<Softmax>;

    fn first_memory(&self) -> Option<Memory> {
        None
    }

    fn learn(&self, memory: Memory, _lesson: Lesson) -> Memory {
        memory
    }

    /// With any other cut, a GPU's rows are read back.
    fn basic(&self) -> Option<Basic> {
        None
    }
}

/// A cut with no memory is just a function.
pub(super) fn stateless(
    narrow: impl Fn(&mut Survivors<'_>, Turn) + Send + Sync + 'static,
) -> Box<dyn Cut> {
    struct Stateless<F>(F);

    impl<F: Fn(&mut Survivors<'_>, Turn) + Send + Sync> Cut for Stateless<F> {
        fn apply(&self, survivors: &mut Survivors<'_>, turn: Turn) -> Option<Softmax> {
            self.0(survivors, turn);
            None
        }
    }

    Box::new(Stateless(narrow))
}

/// The cuts that the shaders have too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basic {
    Greedy,
    Temperature(f64),
    TopK(usize),
    /// The share of the mass, over 2^32.
    TopP(u32),
    MinP(f64),
}

impl Cut for Basic {
    fn apply(&self, survivors: &mut Survivors<'_>, turn: Turn) -> Option<Softmax> {
        match *self {
            Self::Greedy => survivors.keep_best(1),
            Self::Temperature(temperature) => survivors.set_temperature(temperature),
            Self::TopK(count) => survivors.keep_best(count),
            Self::TopP(fraction) => survivors.keep_mass(fraction, turn.min_keep),
            Self::MinP(ratio) => {
                let gap = Survivors::gap_of_ratio(survivors.temperature(), ratio);
                survivors.keep_within(gap, turn.min_keep);
            }
        }
        None
    }

    fn basic(&self) -> Option<Basic> {
        Some(*self)
    }
}

/// Over 2^32, and rounded down, so that 0.3 of ten equal tokens is three.
pub(super) fn fraction(share: f64) -> u32 {
    (share * 2f64.powi(32)) as u32
}
