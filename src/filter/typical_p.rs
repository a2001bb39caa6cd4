//! Typical-p: the tokens whose surprise is nearest the entropy.

use super::unit::{Cut, Unit, fraction, stateless};
use crate::params::{Field, Settings};

pub(super) const UNIT: Unit = Unit {
    link: Some(('y', &["typ_p", "typical_p", "typical", "typ"])),
    may_remove_the_best: true,
    ..Unit::new("typical_p", &[Field::TypicalP], cut)
};

fn cut(settings: &Settings) -> Box<dyn Cut> {
    let share = fraction(settings.typical_p);
    stateless(move |survivors, turn| survivors.keep_typical(share, turn.min_keep))
}
