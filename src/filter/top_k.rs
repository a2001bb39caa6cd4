//! Top-k: a fixed number of the best tokens.

use super::unit::{Basic, Cut};
use crate::params::{Settings, count};

pub(super) fn build(settings: &Settings) -> Box<dyn Cut> {
    Box::new(match settings.top_k {
        1 => Basic::Greedy,
        kept => Basic::TopK(count(kept.max(settings.min_keep))),
    })
}
