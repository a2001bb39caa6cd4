//! Kernels that pack the logits which pass a test next to each other, keeping their order.

use fearless_simd::prelude::*;

use super::level::{floats, kernel, load, put, steps};
use super::{BLOCK, Block, MASKED};

/// A place in the ranking, given by the lowest-ranked token that it keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cutoff {
    pub logit: f32,
    /// Tokens that tie with `logit` are kept up to and including this id.
    pub last_token: u32,
}

impl Cutoff {
    pub fn keeps(self, token: u32, logit: f32) -> bool {
        logit > self.logit || (logit == self.logit && token <= self.last_token)
    }
}

#[inline(always)]
fn flushed<S: Simd>(simd: S, logits: &[f32], at: usize) -> S::f32s {
    let vector = floats(simd, logits, at);
    vector.abs().simd_lt(f32::MIN_POSITIVE).select(S::f32s::splat(simd, 0.0), vector)
}

#[inline(always)]
fn count<S: Simd>(mask: S::mask32s) -> usize {
    mask.to_bitmask().count_ones() as usize
}

/// Returns one bit for each of up to 64 values, set where the value reaches `floor`.
#[inline(always)]
fn hits<S: Simd>(simd: S, values: &[f32], floor: f32) -> u64 {
    let mut hits = 0;
    for at in steps(values.len(), S::f32s::LEN) {
        let passes = floats(simd, values, at).simd_ge(floor);
        hits |= passes.to_bitmask() << at;
    }
    hits
}

kernel! {
    /// Writes the logits of `block` from `floor` up, with their ids, and returns how many.
    pub(crate) fn gather<S>(
        simd,
        block: &[f32; BLOCK],
        first_token: u32,
        floor: f32,
        logits: &mut [f32],
        tokens: &mut [u32],
    ) -> usize {
        const GROUP: usize = u64::BITS as usize;
        let lanes = S::f32s::LEN;
        let mut found = 0;
        for (index, group) in block.as_chunks::<GROUP>().0.iter().enumerate() {
            let first = first_token + (index * GROUP) as u32;
            let mut hits = hits(simd, group, floor);
            // Narrow vectors pack slowly, so a few hits are better picked out one by one.
            if lanes < 16 && (hits.count_ones() as usize) < GROUP / lanes {
                while hits != 0 {
                    let lane = hits.trailing_zeros();
                    (logits[found], tokens[found]) = (group[lane as usize % GROUP], first + lane);
                    found += 1;
                    hits &= hits - 1;
                }
                continue;
            }
            let mut ids = S::u32s::from_fn(simd, |lane| lane as u32) + first;
            for at in steps(GROUP, lanes) {
                let vector = floats(simd, group, at);
                let passes = vector.simd_ge(floor);
                put(vector.compress(passes), logits, found);
                put(ids.compress(passes), tokens, found);
                found += count::<S>(passes);
                ids += lanes as u32;
            }
        }
        found
    }
}

kernel! {
    /// [`flush`](super::flush) for many logits.
    pub(crate) fn flush_all<S>(simd, logits: &mut [f32]) {
        for at in steps(logits.len(), S::f32s::LEN) {
            put(flushed(simd, logits, at), logits, at);
        }
    }
}

kernel! {
    /// Leaves in `above` only the logits above `high`. Packs those from `low` to `high` into
    /// `band`, and returns how many.
    pub(crate) fn divide<S>(
        simd,
        block: &[f32],
        low: f32,
        high: f32,
        above: &mut Block,
        band: &mut [f32],
    ) -> usize {
        let mut found = 0;
        for at in steps(block.len().min(BLOCK), S::f32s::LEN) {
            let vector = flushed(simd, block, at);
            let is_above = vector.simd_gt(high);
            let passes = vector.simd_ge(low) & !is_above;
            put(is_above.select(vector, S::f32s::splat(simd, MASKED)), &mut above.0, at);
            put(vector.compress(passes), band, found);
            found += count::<S>(passes);
        }
        found
    }
}

kernel! {
    pub(crate) fn count_at_least<S>(simd, logits: &[f32], floor: f32) -> usize {
        let [zero, one] = [0, 1].map(|value| S::u32s::splat(simd, value));
        let mut found = zero;
        for at in steps(logits.len(), S::f32s::LEN) {
            found += floats(simd, logits, at).simd_ge(floor).select(one, zero);
        }
        found.reduce_sum() as usize
    }
}

kernel! {
    /// Copies the logits that are not masked, and returns how many.
    pub(crate) fn copy_finite<S>(simd, logits: &[f32], copy: &mut [f32]) -> usize {
        let mut found = 0;
        for at in steps(logits.len(), S::f32s::LEN) {
            let vector = floats(simd, logits, at);
            let passes = vector.simd_gt(MASKED);
            put(vector.compress(passes), copy, found);
            found += count::<S>(passes);
        }
        found
    }
}

kernel! {
    /// Moves the logits above `pivot` to `above`, and packs those below it where they are.
    /// Returns how many there are of each.
    pub(crate) fn partition<S>(simd, logits: &mut [f32], pivot: f32, above: &mut [f32]) -> (usize, usize) {
        let lanes = S::f32s::LEN;
        let (mut higher, mut lower) = (0, 0);
        for at in steps(logits.len(), lanes) {
            let vector = floats(simd, logits, at);
            let is_higher = vector.simd_gt(pivot);
            let is_lower = vector.simd_lt(pivot) & vector.simd_gt(MASKED);
            put(vector.compress(is_higher), above, higher);
            put(vector.compress(is_lower), logits, lower);
            higher += count::<S>(is_higher);
            lower += count::<S>(is_lower);
        }
        (higher, lower)
    }
}

kernel! {
    /// Where the `n`th logit equal to `value` is, counting from 1.
    pub(crate) fn nth_equal<S>(simd, logits: &[f32], value: f32, n: usize) -> Option<usize> {
        let mut before = 0;
        for at in steps(logits.len(), S::f32s::LEN) {
            let mut hits = floats(simd, logits, at).simd_eq(value).to_bitmask();
            let here = hits.count_ones() as usize;
            if before + here >= n {
                for _ in before + 1..n {
                    hits &= hits - 1;
                }
                return Some(at + hits.trailing_zeros() as usize);
            }
            before += here;
        }
        None
    }
}

kernel! {
    /// Keeps the tokens on one side of `cutoff`, and returns how many.
    pub(crate) fn retain<S>(simd, logits: &mut [f32], tokens: &mut [u32], cutoff: Cutoff, upper: bool) -> usize {
        let lanes = S::f32s::LEN;
        let mut kept = 0;
        for at in steps(logits.len(), lanes) {
            let vector = floats(simd, logits, at);
            let ids: S::u32s = load(simd, tokens, at);
            let wins_tie = vector.simd_eq(cutoff.logit) & ids.simd_le(cutoff.last_token);
            let is_above = vector.simd_gt(cutoff.logit) | wins_tie;
            let passes = if upper { is_above } else { !is_above & vector.simd_gt(MASKED) };
            put(vector.compress(passes), logits, kept);
            put(ids.compress(passes), tokens, kept);
            kept += count::<S>(passes);
        }
        kept
    }
}

kernel! {
    /// One bit for each of up to 64 values, set where it reaches `floor`.
    pub(crate) fn at_least<S>(simd, values: &[f32], floor: f32) -> u64 {
        hits(simd, values, floor)
    }
}

kernel! {
    /// One bit for each of up to 64 ids, set where it is `wanted`. The ids need no padding.
    pub(crate) fn equal_ids<S>(simd, ids: &[u32], wanted: u32) -> u64 {
        let lanes = S::u32s::LEN;
        let mut hits = 0;
        for at in steps(ids.len(), lanes) {
            hits |= load::<S, S::u32s>(simd, ids, at).simd_eq(wanted).to_bitmask() << at;
        }
        let done = ids.len() / lanes * lanes;
        (done..ids.len()).fold(hits, |hits, at| hits | u64::from(ids[at] == wanted) << at)
    }
}
