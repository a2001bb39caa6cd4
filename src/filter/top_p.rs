//! Top-p: the fewest best tokens that have a share of the mass.

use super::unit::{Basic, Cut, fraction};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn Cut> {
    Box::new(Basic::TopP(fraction(settings.top_p)))
}
