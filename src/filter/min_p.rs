//! Min-p keeps the tokens whose probability is at least a given fraction of the best token's.

use super::logit_filter::{LogitFilter, ShaderFilter};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    Box::new(ShaderFilter::MinP(settings.min_p))
}
