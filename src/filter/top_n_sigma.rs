//! Top-n-sigma keeps the tokens within a number of standard deviations of the best logit.

use super::logit_filter::{LogitFilter, stateless};
use crate::kernels;
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    let sigmas = settings.top_n_sigma;
    stateless(move |survivors, step| {
        let peak = survivors.peak();
        let gap = -sigmas * kernels::spread(survivors.logits(), peak);
        survivors.keep_within(gap as f32, step.min_keep);
    })
}
