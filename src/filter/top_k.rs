//! Top-k: a fixed number of the best tokens.

use super::unit::{Basic, Cut, Unit};
use crate::params::{Field, Settings, count};

pub(super) const UNIT: Unit =
    Unit { settle, link: Some(('k', &["top_k"])), ..Unit::new("top_k", &[Field::TopK], cut) };

fn settle(settings: &mut Settings) {
    if settings.top_k <= 0 {
        settings.top_k = -1;
    }
}

fn cut(settings: &Settings) -> Box<dyn Cut> {
    Box::new(match settings.top_k {
        1 => Basic::Greedy,
        kept => Basic::TopK(count(kept.max(settings.min_keep))),
    })
}
