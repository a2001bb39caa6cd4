//! The epsilon and eta cutoffs, which remove the tokens below a probability.

use super::logit_filter::{LogitFilter, stateless};
use crate::params::Settings;

/// Builds the epsilon cutoff, whose probability threshold is fixed.
pub(super) fn build_epsilon(settings: &Settings) -> Box<dyn LogitFilter> {
    let epsilon = settings.epsilon_cutoff;
    stateless(move |survivors, step| survivors.keep_likely(epsilon, step.min_keep))
}

/// Builds the eta cutoff, whose probability threshold falls as the entropy rises.
pub(super) fn build_eta(settings: &Settings) -> Box<dyn LogitFilter> {
    let eta = settings.eta_cutoff;
    stateless(move |survivors, step| {
        let adapted = eta.sqrt() * libm::exp(-survivors.entropy());
        survivors.keep_likely(eta.min(adapted), step.min_keep);
    })
}
