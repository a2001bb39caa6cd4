//! Adaptive-p: favours the tokens whose probability is near a target, as llama.cpp does.
//!
//! The state is a decaying sum of the drawn tokens' probabilities, and the sum of their weights.
//! When the mean strays to one side of the target, the next step aims as far to the other.

use super::logit_filter::{ChosenToken, FilterState, LogitFilter, StepContext};
use crate::params::Settings;
use crate::select::{Softmax, Survivors};

/// A token's new logit falls from `PEAK`, at first with the square of its distance from the aim, in
/// units of `WIDTH`, and then linearly.
const PEAK: f64 = 5.0;
const WIDTH: f64 = 0.3;
const SHARPNESS: f64 = 10.0;

struct AdaptiveP {
    target: f64,
    decay: f64,
}

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    Box::new(AdaptiveP { target: settings.adaptive_target, decay: settings.adaptive_decay })
}

impl LogitFilter for AdaptiveP {
    fn apply(&self, survivors: &mut Survivors<'_>, step: StepContext) -> Option<Softmax> {
        let [sum, weight] = step.state;
        let before = Softmax::of(survivors);
        let aim = (2.0 * self.target - sum / weight).clamp(0.0, 1.0);
        survivors.reweigh(|probability| {
            let distance = (probability - aim).abs() / WIDTH;
            (PEAK - SHARPNESS * distance * distance / (1.0 + distance)) as f32
        });
        Some(before)
    }

    /// The state starts as if every earlier token had met the target.
    fn initial_state(&self) -> Option<FilterState> {
        Some([self.target, 1.0].map(|each| each / (1.0 - self.decay)))
    }

    fn update_state(&self, [sum, weight]: FilterState, chosen: ChosenToken) -> FilterState {
        match chosen.has_survived {
            true => [libm::exp(chosen.logprob) + self.decay * sum, 1.0 + self.decay * weight],
            false => [sum, weight],
        }
    }
}
