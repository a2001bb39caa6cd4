//! Top-k keeps a fixed number of the best tokens.

use super::logit_filter::{LogitFilter, ShaderFilter};
use crate::params::{Settings, count};

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    Box::new(match settings.top_k {
        1 => ShaderFilter::Greedy,
        kept => ShaderFilter::TopK(count(kept.max(settings.min_keep))),
    })
}
