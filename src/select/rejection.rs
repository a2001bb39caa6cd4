//! The rejection rule of speculative decoding (Leviathan, Kalman and Matias, 2023).

use super::random::{StepRng, Stream};
use super::survivors::Survivors;

/// Keeps the draft token with chance `min(1, p / q)`, or else draws from what `p` has beyond `q`.
/// Here `p` is the distribution of `survivors`, and `q` is the one that the draft was drawn from.
pub(crate) fn accept_or_resample(
    rng: StepRng,
    survivors: &mut Survivors<'_>,
    draft: u32,
    probabilities: &[f32],
) -> u32 {
    let uniform = |stream| (rng.bits(stream) >> 11) as f64 / (1u64 << 53) as f64;
    // Brings the draft's probabilities to the scale of the weights, whatever they add up to.
    let scale = survivors.total() as f64
        / probabilities.iter().map(|&probability| f64::from(probability)).sum::<f64>();
    let expected = |token: u32| f64::from(probabilities[token as usize]) * scale;
    let excess = |token, weight| (f64::from(weight) - expected(token)).max(0.0);

    let (mut draft_weight, mut total_excess) = (0, 0.0);
    survivors.scatter_weights(&mut |token, weight| {
        total_excess += excess(token, weight);
        if token == draft {
            draft_weight = weight;
        }
    });
    if uniform(Stream::Verdict) * expected(draft) < f64::from(draft_weight) {
        return draft;
    }
    let mut rest = uniform(Stream::Replacement) * total_excess;
    let mut replacement = None;
    survivors.scatter_weights(&mut |token, weight| {
        if rest >= 0.0 && excess(token, weight) > 0.0 {
            replacement = Some(token);
            rest -= excess(token, weight);
        }
    });
    // Only rounding can leave no excess.
    replacement.unwrap_or_else(|| survivors.draw(rng.bits(Stream::Replacement)))
}
