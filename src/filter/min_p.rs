//! Min-p: the tokens that are not much less likely than the best.

use super::logit_filter::{LogitFilter, ShaderFilter};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    Box::new(ShaderFilter::MinP(settings.min_p))
}
