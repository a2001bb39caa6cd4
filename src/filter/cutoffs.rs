//! The epsilon and eta cutoffs, which remove the tokens below a probability.

use super::unit::{Cut, stateless};
use crate::params::Settings;

/// The least probability is fixed.
pub(super) fn build_epsilon(settings: &Settings) -> Box<dyn Cut> {
    let epsilon = settings.epsilon_cutoff;
    stateless(move |survivors, turn| survivors.keep_likely(epsilon, turn.min_keep))
}

/// The least probability falls as the entropy rises.
pub(super) fn build_eta(settings: &Settings) -> Box<dyn Cut> {
    let eta = settings.eta_cutoff;
    stateless(move |survivors, turn| {
        let adapted = eta.sqrt() * libm::exp(-survivors.entropy());
        survivors.keep_likely(eta.min(adapted), turn.min_keep);
    })
}
