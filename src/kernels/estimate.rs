//! Bounds on a block's mass, for a third of the work of weighing it.
//!
//! The bits of a float, read as a number in fixed point, are nearly its logarithm. So writing an
//! exponent `n + f` into them gives `2^n * (1 + f)`, which is from 1 to 1.0615 times `2^(n + f)`.
//! No token depends on the bits of an estimate, so it may use fused multiply-adds.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::level::{kernel, load, steps};
use super::scan::larger;
use super::{BLOCK, Curve, LANES};

/// An exponent has 15 bits after the point, so that with its 8 others it fills a float's fraction.
const ONE: f64 = (1 << 15) as f64;
/// From here to twice this, a float's fraction is a whole number.
const WHOLE: f64 = (1 << 23) as f64;
/// The value of a float's exponent field for a weight of 1.
const UNIT: f64 = 127.0;
/// The value of that field for the best token's weight, 2^30.
const FULL: f64 = UNIT + 30.0;
/// Lighter tokens, masks among them, count as 2^-10.
const LIGHTEST: f32 = (WHOLE + (UNIT - 10.0) * ONE) as f32;

/// With a peak within so many powers of two of 0, all roundings together stay under 2e-4.
const FURTHEST_PEAK: f64 = 1024.0;
/// What an estimate may be multiplied by to give the true mass, with 1e-3 for those roundings.
const ERROR: [f32; 2] = [0.999 / 1.0615, 1.001];

/// Maps a logit to a float whose fraction is the exponent of its weight.
#[derive(Clone, Copy)]
pub(crate) struct Estimator {
    slope: f32,
    offset: f32,
}

impl Estimator {
    /// Returns `None` if the scaled peak is so far from 0 that rounding could break the bounds.
    pub fn new(Curve { peak, scale }: Curve) -> Option<Self> {
        let peak = f64::from(peak) * f64::from(scale);
        let offset = (WHOLE + (FULL - peak) * ONE) as f32;
        (peak.abs() <= FURTHEST_PEAK).then_some(Self { slope: scale * ONE as f32, offset })
    }

    /// The least and the most that the weights of `block` add up to. No logit is above the peak.
    #[inline]
    pub fn bounds(self, block: &[f32; BLOCK]) -> [u64; 2] {
        let sum = estimate(block, self.slope, self.offset);
        let [least, most] = [(sum * ERROR[0]) as i64, (sum * ERROR[1]) as i64];
        // Each true weight is rounded to a whole number.
        [(least - BLOCK as i64).max(0) as u64, (most + BLOCK as i64) as u64]
    }
}

#[inline(always)]
fn weights<S: Simd>(logits: f32x16<S>, slope: f32, offset: f32) -> f32x16<S> {
    let lightest = f32x16::splat(logits.simd, LIGHTEST);
    f32x16::from_bits(larger(logits.mul_add(slope, offset), lightest).to_bits() << 8)
}

kernel! {
    fn estimate<S>(simd, block: &[f32; BLOCK], slope: f32, offset: f32) -> f32 {
        let (mut even, mut odd) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        for at in steps(BLOCK, 2 * LANES) {
            even += weights(load(simd, block, at), slope, offset);
            odd += weights(load(simd, block, at + LANES), slope, offset);
        }
        (even + odd).reduce_sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::{MASKED, mass};

    #[test]
    fn the_bounds_hold_for_every_exponent() {
        let peaks = [0.0, 1e-38, 23.7, -709.0, 709.0, 3e38];
        for (peak, temperature) in
            peaks.into_iter().flat_map(|p| [1e-6, 0.04, 1.0, 1e37].map(|t| (p, t)))
        {
            let curve = Curve::new(peak, temperature);
            let Some(estimator) = Estimator::new(curve) else { continue };
            let logits = (0..45_000).map(|step| peak - step as f32 * 0.001 / curve.scale);
            for logit in logits.chain([MASKED, f32::MIN]) {
                let [least, most] = estimator.bounds(&[logit; BLOCK]);
                let exact = mass(&[logit; BLOCK], peak, curve);
                assert!((least..=most).contains(&exact), "{logit} under {peak} at {temperature}");
            }
        }
    }
}
