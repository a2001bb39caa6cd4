//! Top-p: the fewest best tokens that have a share of the mass.

use super::unit::{Basic, Cut, Unit, fraction};
use crate::params::{Field, Settings};

pub(super) const UNIT: Unit =
    Unit { link: Some(('p', &["top_p", "nucleus"])), ..Unit::new("top_p", &[Field::TopP], cut) };

fn cut(settings: &Settings) -> Box<dyn Cut> {
    Box::new(Basic::TopP(fraction(settings.top_p)))
}
