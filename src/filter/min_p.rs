//! Min-p: the tokens that are not much less likely than the best.

use super::unit::{Basic, Cut, Unit};
use crate::params::{Field, Settings};

pub(super) const UNIT: Unit =
    Unit { link: Some(('m', &["min_p"])), ..Unit::new("min_p", &[Field::MinP], cut) };

fn cut(settings: &Settings) -> Box<dyn Cut> {
    Box::new(Basic::MinP(settings.min_p))
}
