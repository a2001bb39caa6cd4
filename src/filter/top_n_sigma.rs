//! Top-n-sigma keeps the tokens within a number of standard deviations of the best logit.

use super::logit_filter::{LogitFilter, stateless};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    let sigmas = settings.top_n_sigma;
    stateless(move |survivors, step| {
        let gap = -sigmas * survivors.standard_deviation();
        survivors.keep_within(gap as f32, step.min_keep);
    })
}
