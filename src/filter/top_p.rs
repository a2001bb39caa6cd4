//! Top-p keeps the nucleus: the fewest best tokens that hold a given share of the probability mass.
//!
//! The CPU and the shaders both run it as a [`ShaderFilter`]. The CPU's search is
//! `Survivors::keep_mass`, which `select/nucleus.rs` explains.

use super::logit_filter::{LogitFilter, ShaderFilter, fraction};
use crate::params::Settings;

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    Box::new(ShaderFilter::TopP(fraction(settings.top_p)))
}
