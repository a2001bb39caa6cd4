//! Typical-p: the tokens whose surprise is nearest the entropy.

use super::unit::{Cut, fraction, stateless};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn Cut> {
    let share = fraction(settings.typical_p);
    stateless(move |survivors, turn| survivors.keep_typical(share, turn.min_keep))
}
