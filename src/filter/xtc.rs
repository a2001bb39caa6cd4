//! XTC ("exclude top choices"): now and then removes all but the least likely of the likely tokens.

use super::logit_filter::{LogitFilter, stateless};
use crate::params::Settings;
use crate::select::Stream;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    let chance = (settings.xtc_probability * 2f64.powi(64)) as u128;
    let threshold = settings.xtc_threshold;
    stateless(move |survivors, step| {
        if u128::from(step.rng.bits(Stream::Xtc)) >= chance {
            return;
        }
        let excess = survivors.count_likely(threshold).saturating_sub(1);
        if excess > 0 && (step.min_keep <= 1 || survivors.count() - excess >= step.min_keep) {
            survivors.remove_best(excess);
        }
    })
}
