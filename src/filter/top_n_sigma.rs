//! Top-n-sigma: the tokens within some standard deviations of the best logit.

use super::unit::{Cut, stateless};
use crate::kernels;
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn Cut> {
    let sigmas = settings.top_n_sigma;
    stateless(move |survivors, turn| {
        let peak = survivors.peak();
        let gap = -sigmas * kernels::spread(survivors.logits(), peak);
        survivors.keep_within(gap as f32, turn.min_keep);
    })
}
