//! The one read of the row that every step makes, and the loading of single blocks.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::level::{floats, kernel, load, put, steps};
use super::{BLOCK, Block, LANES, Logits, MASKED};

/// The larger of each pair of lanes; unspecified where one is NaN.
#[inline(always)]
pub(super) fn larger<S: Simd>(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> {
    // On x86, wasm's `max` costs several instructions for its rules on NaN; `pmax` costs one.
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    {
        use fearless_simd::{f32x4, f32x8};
        use std::arch::wasm32::f32x4_pmax;
        #[inline(always)]
        fn half<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
            let ((a0, a1), (b0, b1)) = (a.split(), b.split());
            let low = f32x4::simd_from(a.simd, f32x4_pmax(a0.into(), b0.into()));
            low.combine(f32x4_pmax(a1.into(), b1.into()))
        }
        let ((a0, a1), (b0, b1)) = (a.split(), b.split());
        half(a0, b0).combine(half(a1, b1))
    }
    #[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
    a.max(b)
}

/// The largest lane; unspecified if one is NaN.
#[inline(always)]
fn largest<S: Simd>(vector: f32x16<S>) -> f32 {
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    {
        use std::arch::wasm32::{f32x4_extract_lane, f32x4_pmax, i32x4_shuffle};
        let (low, high) = vector.split();
        let ((a, b), (c, d)) = (low.split(), high.split());
        let four = f32x4_pmax(f32x4_pmax(a.into(), b.into()), f32x4_pmax(c.into(), d.into()));
        let two = f32x4_pmax(four, i32x4_shuffle::<2, 3, 0, 1>(four, four));
        f32x4_extract_lane::<0>(f32x4_pmax(two, i32x4_shuffle::<1, 0, 3, 2>(two, two)))
    }
    #[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
    vector.reduce_max()
}

/// Returns the maximum of a block, and adds its values to `sum`, where any NaN will show.
#[inline(always)]
fn fold_block<S: Simd>(simd: S, block: &[f32; BLOCK], sum: &mut f32x16<S>) -> f32 {
    let mut max = f32x16::splat(simd, MASKED);
    // Four vectors at a time, so that no operation waits for the one before.
    for at in steps(BLOCK, 4 * LANES) {
        let (a, b) = (load(simd, block, at), load(simd, block, at + LANES));
        let (first_max, first_sum) = (larger(a, b), a + b);
        let (c, d) = (load(simd, block, at + 2 * LANES), load(simd, block, at + 3 * LANES));
        max = larger(max, larger(first_max, larger(c, d)));
        *sum += first_sum + (c + d);
    }
    largest(max)
}

/// The last, short block of a row, filled up with `padding`.
fn padded<T: Copy>(tail: &[T], padding: T) -> Option<[T; BLOCK]> {
    (!tail.is_empty()).then(|| {
        let mut block = [padding; BLOCK];
        block[..tail.len()].copy_from_slice(tail);
        block
    })
}

kernel! {
    /// [`block_maxima`] for a row of `f32`.
    fn single_maxima<S>(simd, row: &[f32], maxima: &mut [f32]) -> bool {
        let (blocks, tail) = row.as_chunks::<BLOCK>();
        let mut total = f32x16::splat(simd, 0.0);
        for index in 0..blocks.len() {
            maxima[index] = fold_block(simd, &blocks[index], &mut total);
        }
        if let Some(last) = padded(tail, MASKED) {
            maxima[blocks.len()] = fold_block(simd, &last, &mut total);
        }
        // Positive infinity leaves the sum infinite, or NaN if it meets a mask.
        total.simd_lt(f32::INFINITY).all_true()
    }
}

kernel! {
    /// Compares 16-bit floats as integers, twice as many at a time as `f32`.
    fn half_maxima<S>(simd, row: &[u16], is_bf16: bool, maxima: &mut [f32]) -> bool {
        let infinity = if is_bf16 { bf16::INFINITY.to_bits() } else { f16::INFINITY.to_bits() };
        let (blocks, tail) = row.as_chunks::<BLOCK>();
        let last = padded(tail, infinity | 0x8000);
        let mut highest_bits = S::u16s::splat(simd, 0);
        let mut valid = true;
        for (index, maximum) in maxima.iter_mut().enumerate() {
            let Some(block) = blocks.get(index).or(last.as_ref()) else { break };
            // As signed integers, positive floats sort as they should. If there is none, the
            // largest float is the one whose bits are least.
            let mut positive = S::i16s::splat(simd, i16::MIN);
            let mut least = S::u16s::splat(simd, u16::MAX);
            for at in steps(BLOCK, 2 * S::u16s::LEN) {
                let a: S::u16s = load(simd, block, at);
                let b: S::u16s = load(simd, block, at + S::u16s::LEN);
                positive = positive.max(a.bitcast::<S::i16s>().max(b.bitcast::<S::i16s>()));
                least = least.min(a.min(b));
                highest_bits = highest_bits.max(a.max(b));
            }
            let positive = positive.reduce_max();
            valid &= positive < infinity.cast_signed();
            let bits = if positive >= 0 { positive.cast_unsigned() } else { least.reduce_min() };
            *maximum = match is_bf16 {
                true => f32::from_bits(u32::from(bits) << 16),
                false => f16::from_bits(bits).to_f32(),
            };
        }
        valid && highest_bits.reduce_max() <= infinity | 0x8000
    }
}

/// Writes the maximum of each block of a row of any length.
///
/// Returns false if the row may hold NaN or positive infinity. Huge finite values can cause a
/// false alarm; the maxima are right whenever the row is valid.
pub(crate) fn block_maxima(row: Logits<'_>, maxima: &mut [f32]) -> bool {
    match row {
        Logits::F32(row) => single_maxima(row, maxima),
        Logits::F16(row) => half_maxima(row, false, maxima),
        Logits::Bf16(row) => half_maxima(row, true, maxima),
    }
}

kernel! {
    pub(crate) fn maximum<S>(simd, values: &[f32]) -> f32 {
        let mut max = f32x16::splat(simd, MASKED);
        for at in steps(values.len(), LANES) {
            max = larger(max, load(simd, values, at));
        }
        max.reduce_max()
    }
}

#[inline(always)]
fn widen_f16<S: Simd>(simd: S, bits: S::u32s) -> S::f32s {
    let magnitude = (bits & 0x7FFF) << 13;
    // Read as an `f32`, the shifted bits are too small by 2^112, denormals included.
    let finite = magnitude.bitcast::<S::f32s>() * f32::from_bits((127 + 112) << 23);
    let is_special = magnitude.simd_ge(S::u32s::splat(simd, 0x7C00 << 13));
    let wide = is_special.select(magnitude | 0x7F80_0000, finite.bitcast::<S::u32s>());
    (wide | (bits & 0x8000) << 16).bitcast()
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// x86 has an instruction for this. Returns how many values it has widened.
    fn widen_f16c(avx2: Avx2, halves: &[u16], wide: &mut [f32]) -> usize {
        use fearless_simd::{f32x8, u16x8};
        for (halves, wide) in halves.chunks_exact(8).zip(wide.chunks_exact_mut(8)) {
            let singles =
                std::arch::x86_64::_mm256_cvtph_ps(u16x8::from_slice(avx2, halves).into());
            f32x8::simd_from(avx2, singles).store_slice(wide);
        }
        halves.len() / 8 * 8
    }
);

/// Copies a row of any length as `f32`, to the start of `wide`.
pub(crate) fn widen(row: Logits<'_>, wide: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if let (Logits::F16(halves), Some(avx2)) = (row, super::level::level().as_avx2()) {
        let done = widen_f16c(avx2, halves, wide);
        return (done..row.len()).for_each(|index| wide[index] = row.get(index));
    }
    widen_by_shifts(row, wide);
}

kernel! {
    fn widen_by_shifts<S>(simd, row: Logits<'_>, wide: &mut [f32]) {
        let (halves, is_bf16) = match row {
            Logits::F32(row) => return wide[..row.len()].copy_from_slice(row),
            Logits::F16(row) => (row, false),
            Logits::Bf16(row) => (row, true),
        };
        let lanes = S::u16s::LEN;
        for at in steps(halves.len(), lanes) {
            let (low, high) = load::<S, S::u16s>(simd, halves, at).widen();
            let (low, high): (S::f32s, S::f32s) = match is_bf16 {
                true => ((low << 16).bitcast(), (high << 16).bitcast()),
                false => (widen_f16(simd, low), widen_f16(simd, high)),
            };
            put(low, wide, at);
            put(high, wide, at + lanes / 2);
        }
        let done = halves.len() / lanes * lanes;
        for (index, wide) in wide[..halves.len()].iter_mut().enumerate().skip(done) {
            *wide = row.get(index);
        }
    }
}

kernel! {
    /// Masks the logits whose bit in `allowed` is clear: those of `block`, or a copy of `source`.
    pub(crate) fn mask<S>(simd, source: Option<&[f32; BLOCK]>, block: &mut Block, allowed: &[u32; BLOCK / 32]) {
        let masked = S::f32s::splat(simd, MASKED);
        for at in steps(BLOCK, S::f32s::LEN) {
            let keep = S::mask32s::from_bitmask(simd, (allowed[at / 32] >> (at % 32)).into());
            let logits = floats(simd, source.unwrap_or(&block.0), at);
            put(keep.select(logits, masked), &mut block.0, at);
        }
    }
}

kernel! {
    /// Subtracts `first` and then `second` from any number of logits.
    pub(crate) fn shift<S>(simd, logits: &mut [f32], first: f32, second: f32) {
        for at in steps(logits.len(), S::f32s::LEN) {
            put(floats(simd, logits, at) - first - second, logits, at);
        }
        let done = logits.len() / S::f32s::LEN * S::f32s::LEN;
        logits[done..].iter_mut().for_each(|logit| *logit = *logit - first - second);
    }
}

kernel! {
    /// One bit for each of up to 64 blocks of a token mask, set where it allows under half of the block.
    /// This is a kernel so that it may use the processor's instruction for counting bits.
    pub(crate) fn sparse_blocks<S>(_simd, words: &[u32]) -> u64 {
        let mut sparse = 0;
        for (index, block) in words.as_chunks::<{ BLOCK / 32 }>().0.iter().enumerate() {
            let mut allowed = 0;
            for &[low, high] in block.as_chunks().0 {
                allowed += (u64::from(high) << 32 | u64::from(low)).count_ones() as usize;
            }
            sparse |= u64::from(allowed < BLOCK / 2) << index;
        }
        sparse
    }
}
