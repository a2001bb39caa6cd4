//! Top-n-sigma: the tokens within some standard deviations of the best logit.

use super::unit::{Cut, Unit, stateless};
use crate::kernels;
use crate::params::{Field, Settings};

pub(super) const UNIT: Unit = Unit {
    settle,
    link: Some(('s', &["top_n_sigma"])),
    ..Unit::new("top_n_sigma", &[Field::TopNSigma], cut)
};

fn settle(settings: &mut Settings) {
    if settings.top_n_sigma <= 0.0 {
        settings.top_n_sigma = -1.0;
    }
}

fn cut(settings: &Settings) -> Box<dyn Cut> {
    let sigmas = settings.top_n_sigma;
    stateless(move |survivors, turn| {
        let peak = survivors.peak();
        let gap = -sigmas * kernels::spread(survivors.logits(), peak);
        survivors.keep_within(gap as f32, turn.min_keep);
    })
}
