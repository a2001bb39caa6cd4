//! The epsilon and eta cutoffs: a least probability, fixed or falling with the entropy.

use super::unit::{Unit, stateless};
use crate::params::Field;

pub(super) const EPSILON: Unit = Unit::new("epsilon_cutoff", &[Field::EpsilonCutoff], |settings| {
    let epsilon = settings.epsilon_cutoff;
    stateless(move |survivors, turn| survivors.keep_likely(epsilon, turn.min_keep))
});

pub(super) const ETA: Unit = Unit::new("eta_cutoff", &[Field::EtaCutoff], |settings| {
    let eta = settings.eta_cutoff;
    stateless(move |survivors, turn| {
        let adapted = eta.sqrt() * libm::exp(-survivors.entropy());
        survivors.keep_likely(eta.min(adapted), turn.min_keep);
    })
});
