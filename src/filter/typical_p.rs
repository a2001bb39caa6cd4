//! Typical-p keeps the tokens whose surprise is nearest the entropy.

use super::logit_filter::{LogitFilter, fraction, stateless};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    let share = fraction(settings.typical_p);
    stateless(move |survivors, step| survivors.keep_typical(share, step.min_keep))
}
