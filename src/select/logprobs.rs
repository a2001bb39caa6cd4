//! Log-probabilities, which come from logits and so stay exact where weights round to zero.

use super::survivors::Survivors;
use crate::kernels::{self, FULL_WEIGHT};

/// A token with its natural log-probability.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct TokenLogprob {
    /// The token's id.
    pub token: u32,
    /// The natural logarithm of the token's probability, which is always finite.
    pub logprob: f32,
}

/// Turns the logits of one distribution into log-probabilities.
#[derive(Clone, Copy)]
pub(crate) struct Softmax {
    peak: f64,
    temperature: f64,
    log_total: f64,
}

impl Softmax {
    pub fn new(peak: f32, temperature: f64, total: u64) -> Self {
        Self { peak: peak.into(), temperature, log_total: libm::log(total as f64 / FULL_WEIGHT) }
    }

    pub fn of(survivors: &mut Survivors<'_>) -> Self {
        Self::new(survivors.peak(), survivors.temperature(), survivors.total())
    }

    pub fn exact(self, logit: f32) -> f64 {
        (f64::from(logit) - self.peak) / self.temperature - self.log_total
    }

    /// The log-probability of `logit`. It is finite even for a masked token, so JSON can hold it.
    pub fn logprob(self, logit: f32) -> f32 {
        (self.exact(logit) as f32).max(f32::MIN)
    }

    /// Turns a whole row at temperature 1 into its log-softmax.
    pub fn normalise(self, logits: &mut [f32]) {
        kernels::shift(logits, self.peak as f32, self.log_total as f32);
    }

    pub fn label(self, ranked: impl Iterator<Item = (u32, f32)>) -> Vec<TokenLogprob> {
        ranked.map(|(token, logit)| TokenLogprob { token, logprob: self.logprob(logit) }).collect()
    }
}
