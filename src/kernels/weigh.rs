//! Logits to integer weights: `2^30 * exp((x - peak) / T)`, rounded to nearest even.
//!
//! For one logit `x`:
//!
//! ```text
//! exponent = max((x - peak) * scale, -40)    // in powers of two
//! whole    = round(exponent)
//! f        = exponent - whole                // from -0.5 to 0.5
//! weight   = round(((((c4 * f + c3) * f + c2) * f + c1) * f + c0) * 2^whole)
//! ```
//!
//! These operations, in this order, define which token a seed gives, here and in `weigh.wgsl`.
//! They must never change.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u32x16};

use super::level::{kernel, load, put, steps};
use super::{BLOCK, LANES, flush};

/// The weight of the best token.
pub(crate) const FULL_WEIGHT: f64 = (1u32 << 30) as f64;

const FULL: f32 = FULL_WEIGHT as f32;

/// `2^30 * 2^f` for `|f| <= 0.5`, lowest power first. Exact at 0, and within 2.9e-6 elsewhere.
pub(crate) const POLYNOMIAL: [f32; 5] =
    [FULL, 0.693_124_2 * FULL, 0.240_240_99 * FULL, 0.055_906_456 * FULL, 0.009_582_863 * FULL];

/// Exponents are held above this, where even a weight times its exponent rounds to zero.
pub(crate) const LOWEST_EXPONENT: f32 = -40.0;

/// A logit that lies more powers of two than this below the peak has a weight of zero.
pub(crate) const WEIGHTLESS_DEPTH: f32 = 31.5;

/// Adding this rounds a small float to an integer, and leaves that integer in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Adding this does what `ROUNDER` does, for values from 0 to 2^23.
const UNSIGNED_ROUNDER: f32 = (1 << 23) as f32;

/// Maps a logit to its weight.
#[derive(Clone, Copy)]
pub(crate) struct Curve {
    pub peak: f32,
    /// The factor from logits to powers of two: `log2(e) / T`.
    pub scale: f32,
}

impl Curve {
    pub fn new(peak: f32, temperature: f64) -> Self {
        let scale = (std::f64::consts::LOG2_E / temperature) as f32;
        Self { peak, scale: scale.max(f32::MIN_POSITIVE) }
    }

    /// Returns a logit below which every weight is zero.
    pub fn floor(self) -> f32 {
        (self.peak - WEIGHTLESS_DEPTH / self.scale).max(f32::MIN)
    }

    pub fn weight(self, logit: f32) -> u64 {
        mass(&[logit; LANES], self.peak, self) / LANES as u64
    }
}

/// The exponents of the vectors of logits with these indices from `at`, and their weights before
/// rounding. A processor cannot look far enough ahead to overlap such long chains, so they advance
/// side by side. The macro unrolls them, because a compiler would not always do so.
macro_rules! evaluate {
    ($simd:expr, $curve:expr, $logits:expr, $at:expr, [$($i:literal),+]) => {{
        let x = [$(load::<_, f32x16<_>>($simd, $logits, $at + $i * LANES)),+];
        let unbounded = [$((x[$i] - $curve.peak) * $curve.scale),+];
        // No exponent is positive, so the lower one has the higher bits.
        let lowest = LOWEST_EXPONENT.to_bits();
        let exponent = [$(f32x16::from_bits(unbounded[$i].to_bits().min(lowest))),+];
        let whole = [$(exponent[$i] + ROUNDER),+];
        let f = [$(exponent[$i] - (whole[$i] - ROUNDER)),+];
        let [c0, c1, c2, c3, c4] = POLYNOMIAL;
        let power = [$(f[$i] * c4 + c3),+];
        let power = [$(power[$i] * f[$i] + c2),+];
        let power = [$(power[$i] * f[$i] + c1),+];
        let power = [$(power[$i] * f[$i] + c0),+];
        (exponent, [$(f32x16::from_bits(power[$i].to_bits() + (whole[$i].to_bits() << 23))),+])
    }};
}

#[inline(always)]
fn rounded<S: Simd>(value: f32x16<S>) -> u32x16<S> {
    value.round_ties_even().to_int::<i32x16<S>>().bitcast()
}

/// Adds up to a block of 31-bit integers without overflowing a lane.
struct WideSum<S: Simd> {
    /// The whole sum, modulo 2^32.
    wrapped: u32x16<S>,
    high_halves: u32x16<S>,
}

impl<S: Simd> WideSum<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { wrapped: u32x16::splat(simd, 0), high_halves: u32x16::splat(simd, 0) }
    }

    #[inline(always)]
    fn add(&mut self, terms: u32x16<S>) {
        self.wrapped += terms;
        self.high_halves += terms >> 16;
    }

    #[inline(always)]
    fn total(self) -> u64 {
        let high = u64::from(self.high_halves.reduce_sum()) << 16;
        high + u64::from(self.wrapped.reduce_sum().wrapping_sub(high as u32))
    }
}

/// The mass of up to a block, taking as many vectors at a time as there are indices.
macro_rules! block_mass {
    ($simd:expr, $curve:expr, $block:expr, $is_light:expr, [$($i:literal),+]) => {{
        let (block, step): (&[f32], _) = ($block, [$($i),+].len() * LANES);
        if $is_light {
            let mut sum = u32x16::splat($simd, 0);
            for at in steps(block.len(), step) {
                let weights = evaluate!($simd, $curve, block, at, [$($i),+]).1;
                $(sum += (weights[$i] + UNSIGNED_ROUNDER).to_bits();)+
            }
            let rounders = UNSIGNED_ROUNDER.to_bits().wrapping_mul(block.len() as u32);
            sum.reduce_sum().wrapping_sub(rounders).into()
        } else {
            let mut sum = WideSum::new($simd);
            for at in steps(block.len(), step) {
                let weights = evaluate!($simd, $curve, block, at, [$($i),+]).1;
                $(sum.add(rounded(weights[$i]));)+
            }
            sum.total()
        }
    }};
}

kernel! {
    /// Writes the mass of each block of `logits` whose bound lies from the floor to the peak.
    pub(crate) fn block_masses<S>(simd, logits: &[f32], bounds: &[f32], curve: Curve, masses: &mut [u64]) {
        let floor = curve.floor();
        for index in 0..logits.len().div_ceil(BLOCK) {
            let (bound, rest) = (bounds[index], &logits[index * BLOCK..]);
            if !(floor..=curve.peak).contains(&flush(bound)) {
                continue;
            }
            // Nearly all blocks of a real row weigh under 2^23 a token, which rounds and adds
            // faster.
            let is_light = (bound - curve.peak) * curve.scale < -7.1;
            masses[index] = match (S::f32s::LEN, rest.first_chunk::<BLOCK>()) {
                (16, Some(block)) => block_mass!(simd, curve, block, is_light, [0, 1, 2, 3, 4, 5, 6, 7]),
                (8, Some(block)) => block_mass!(simd, curve, block, is_light, [0, 1, 2, 3]),
                _ => block_mass!(simd, curve, &rest[..rest.len().min(BLOCK)], is_light, [0]),
            };
        }
    }
}

/// The sum of the weights of `logits`, none of which is above `bound` or the peak.
pub(crate) fn mass(logits: &[f32], bound: f32, curve: Curve) -> u64 {
    let bounds = [if bound < curve.peak { bound } else { curve.peak }];
    let mut total = 0;
    for block in logits.chunks(BLOCK) {
        let mut mass = [0];
        block_masses(block, &bounds, curve, &mut mass);
        total += mass[0];
    }
    total
}

/// [`mass_and_surprise`] for a light block, taking as many vectors at a time as there are indices.
macro_rules! light_mass_and_surprise {
    ($simd:expr, $curve:expr, $block:expr, [$($i:literal),+]) => {{
        let [mut mass, mut surprise] = [u32x16::splat($simd, 0); 2];
        for at in steps(BLOCK, [$($i),+].len() * LANES) {
            let (exponents, weights) = evaluate!($simd, $curve, $block, at, [$($i),+]);
            $(mass += (weights[$i] + UNSIGNED_ROUNDER).to_bits();)+
            // No exponent is positive, so this adds the product's size.
            $(surprise += (-(weights[$i] * exponents[$i]) + UNSIGNED_ROUNDER).to_bits();)+
        }
        let rounders = UNSIGNED_ROUNDER.to_bits().wrapping_mul(BLOCK as u32);
        // A closure would not be compiled for this instruction set.
        let sums = [mass.reduce_sum(), surprise.reduce_sum()];
        [sums[0].wrapping_sub(rounders).into(), sums[1].wrapping_sub(rounders).into()]
    }};
}

kernel! {
    /// For up to a block of logits, none of which is above `bound` or the peak: the sum of the
    /// weights, and that of each weight times how many bits more surprising than the best its token is.
    pub(crate) fn mass_and_surprise<S>(simd, logits: &[f32], bound: f32, curve: Curve) -> [u64; 2] {
        // From here down, even a weight times its exponent is under 2^23.
        let is_light = (bound - curve.peak) * curve.scale < -10.6;
        if let Some(block) = logits.first_chunk::<BLOCK>().filter(|_| is_light) {
            return match S::f32s::LEN {
                8.. => light_mass_and_surprise!(simd, curve, block, [0, 1, 2, 3]),
                _ => light_mass_and_surprise!(simd, curve, block, [0]),
            };
        }
        let (mut mass, mut surprise) = (WideSum::new(simd), WideSum::new(simd));
        for at in steps(logits.len(), LANES) {
            let ([exponent], [weight]) = evaluate!(simd, curve, logits, at, [0]);
            mass.add(rounded(weight));
            surprise.add(rounded(weight * exponent.abs()));
        }
        [mass.total(), surprise.total()]
    }
}

kernel! {
    /// Writes the weight of each logit. No logit may be above the peak.
    pub(crate) fn weights<S>(simd, logits: &[f32], curve: Curve, weights: &mut [u32]) {
        for at in steps(logits.len(), LANES) {
            let (_, [weight]) = evaluate!(simd, curve, logits, at, [0]);
            put(rounded(weight), weights, at);
        }
    }
}

kernel! {
    /// [`weights`], in which a logit above the peak counts as the peak.
    pub(crate) fn weights_up_to_peak<S>(simd, logits: &[f32], curve: Curve, weights: &mut [u32]) {
        let mut held = [0.0; LANES];
        for at in steps(logits.len(), LANES) {
            put(load::<S, f32x16<S>>(simd, logits, at).min(curve.peak), &mut held, 0);
            let (_, [weight]) = evaluate!(simd, curve, &held, 0, [0]);
            put(rounded(weight), weights, at);
        }
    }
}
