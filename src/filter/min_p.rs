//! Min-p: the tokens that are not much less likely than the best.

use super::unit::{Basic, Cut};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn Cut> {
    Box::new(Basic::MinP(settings.min_p))
}
