//! Mirostat steers the surprise of the drawn tokens towards a target. Its state is `mu`, the most
//! surprise that it allows, in bits.

use std::f64::consts::LN_2;

use super::logit_filter::{ChosenToken, FilterState, LogitFilter, StepContext};
use crate::params::Settings;
use crate::select::{Softmax, Survivors};

struct Mirostat {
    version: i64,
    target: f64,
    learning_rate: f64,
}

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    let Settings { mirostat: version, mirostat_tau: target, mirostat_eta: learning_rate, .. } =
        *settings;
    Box::new(Mirostat { version, target, learning_rate })
}

impl LogitFilter for Mirostat {
    fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax> {
        let [mu, _] = step.state;
        if self.version == 1 {
            let count = zipf_count(survivors, mu);
            survivors.keep_best(count.max(step.min_keep));
        } else {
            survivors.keep_likely(libm::exp(-mu * LN_2), step.min_keep);
        }
        Some(Softmax::of(survivors))
    }

    fn initial_state(&self) -> Option<FilterState> {
        Some([2.0 * self.target, 0.0])
    }

    fn update_state(&self, [mu, _]: FilterState, chosen: ChosenToken) -> FilterState {
        let surprise = -chosen.logprob / LN_2;
        [mu - self.learning_rate * (surprise - self.target), 0.0]
    }
}

/// Mirostat 1: fits Zipf's law to the best tokens, and solves for the k whose surprise is `mu`.
fn zipf_count(survivors: &mut Survivors<'_>, mu: f64) -> usize {
    const FITTED: usize = 100;
    let temperature = survivors.temperature();
    let vocabulary = survivors.row().len() as f64;
    let (mut products, mut squares, mut previous) = (0.0, 0.0, 0.0);
    for (rank, (_, logit)) in survivors.ranked(FITTED).enumerate() {
        if rank > 0 {
            let log_ratio = libm::log((rank + 1) as f64 / rank as f64);
            products += log_ratio * ((previous - f64::from(logit)) / temperature);
            squares += log_ratio * log_ratio;
        }
        previous = logit.into();
    }
    let exponent = products / squares;
    let excess = exponent - 1.0;
    let scaled = excess * libm::exp(mu * LN_2) / (1.0 - libm::pow(vocabulary, -excess));
    // A single survivor gives NaN, which the cast turns into 0.
    libm::pow(scaled, 1.0 / exponent) as usize
}
