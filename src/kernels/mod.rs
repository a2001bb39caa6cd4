//! SIMD passes over logits.
//!
//! Each kernel is written once over the widest vector of the machine. Results never depend on
//! that width: maxima and integer sums do not care about order, and floats meet only separate,
//! correctly rounded multiplications and additions.
//!
//! Unless it says otherwise, a kernel takes a multiple of [`LANES`] values, padded with negative
//! infinity, and may write up to [`LANES`] values past those that it reports.

mod compact;
mod estimate;
mod level;
mod logits;
mod scan;
mod spread;
mod weigh;

pub(crate) use compact::{Cutoff, copy_finite, count_at_least, flush_all, gather, nth_equal};
pub(crate) use compact::{at_least, divide, equal_ids, partition, retain};
pub(crate) use estimate::Estimator;
pub use level::simd_level;
pub use logits::{Dtype, Logit};
pub(crate) use logits::{Logits, update};
pub(crate) use scan::{block_maxima, mask, maximum, shift, sparse_blocks, widen};
pub(crate) use spread::Spread;
pub(crate) use weigh::{Curve, FULL_WEIGHT, block_masses, mass, mass_and_surprise};
#[cfg(feature = "_gpu")]
pub(crate) use weigh::{LOWEST_EXPONENT, POLYNOMIAL, WEIGHTLESS_DEPTH};
pub(crate) use weigh::{weights, weights_up_to_peak};

/// The number of consecutive logits in a block, for which the scan keeps one maximum.
pub(crate) const BLOCK: usize = 256;

/// The most lanes that a vector of `f32` has.
pub(crate) const LANES: usize = 16;

/// The logit of a token that cannot be drawn.
pub(crate) const MASKED: f32 = f32::NEG_INFINITY;

/// Room for one block, aligned so that no vector straddles a cache line.
#[repr(align(64))]
pub(crate) struct Block(pub [f32; BLOCK]);

impl Default for Block {
    fn default() -> Self {
        Self([MASKED; BLOCK])
    }
}

/// Turns -0 and denormals into 0, as some GPUs do whether asked or not.
#[inline(always)]
pub(crate) fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0.0 } else { value }
}

/// Maps a float to an integer that sorts as the float does.
pub(crate) fn ordered(value: f32) -> u32 {
    let bits = value.to_bits();
    if bits >> 31 == 0 { bits | 1 << 31 } else { !bits }
}

pub(crate) fn from_ordered(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key & !(1 << 31) } else { !key })
}
