//! An explicit list of tokens and their logits, in order of id.

use super::row::Row;
use crate::kernels::{self, Cutoff, LANES, MASKED};

/// Tokens and their logits in parallel arrays, which the SIMD kernels can filter in place.
#[derive(Default)]
pub(super) struct Candidates {
    logits: Vec<f32>,
    tokens: Vec<u32>,
    len: usize,
}

/// Makes room for `len` values and a kernel's overshoot. Zeroed pages cost nothing until used.
pub(super) fn make_room<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) {
    if buffer.len() < len + 2 * LANES {
        *buffer = vec![T::default(); len + 2 * LANES];
    }
}

/// Pads the first `len` values to whole vectors, as the kernels take them.
pub(super) fn pad(values: &mut [f32], len: usize) -> &mut [f32] {
    values[len..len + LANES].fill(MASKED);
    &mut values[..len.next_multiple_of(LANES)]
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens[..self.len]
    }

    /// The logits, padded to whole vectors.
    pub fn logits(&self) -> &[f32] {
        &self.logits[..self.len.next_multiple_of(LANES)]
    }

    pub fn logits_mut(&mut self) -> &mut [f32] {
        &mut self.logits[..self.len.next_multiple_of(LANES)]
    }

    fn set_len(&mut self, len: usize) -> &mut [f32] {
        self.len = len;
        pad(&mut self.logits, len)
    }

    fn reserve(&mut self, len: usize) {
        make_room(&mut self.logits, len);
        make_room(&mut self.tokens, len);
    }

    pub fn set_only(&mut self, token: u32, logit: f32) {
        self.reserve(1);
        (self.tokens[0], self.logits[0]) = (token, logit);
        self.set_len(1);
    }

    /// Empties the list, and lends its room for a row's logits.
    pub fn room_for(&mut self, row: &Row<'_>) -> &mut [f32] {
        self.reserve(row.len().next_multiple_of(kernels::BLOCK));
        self.len = 0;
        &mut self.logits
    }

    /// Lists the row's tokens from `floor` up. They are always a prefix of the ranking.
    pub fn gather(&mut self, row: &Row<'_>, floor: f32) {
        self.room_for(row);
        let len = row.gather(floor, &mut self.logits, &mut self.tokens);
        let logits = self.set_len(len);
        if floor < f32::MIN_POSITIVE {
            kernels::flush_all(logits);
        }
    }

    /// The cutoff that keeps all tokens above `logit`, and the first `ties` of those at it.
    pub fn cutoff(&self, logit: f32, ties: usize) -> Cutoff {
        let last = kernels::nth_equal(self.logits(), logit, ties);
        Cutoff { logit, last_token: last.map_or(u32::MAX, |index| self.tokens[index]) }
    }

    /// Keeps the tokens that the cutoff keeps if `upper` is true, and otherwise all the others.
    pub fn retain_side(&mut self, cutoff: Cutoff, upper: bool) {
        let logits = &mut self.logits[..self.len.next_multiple_of(LANES)];
        let kept = kernels::retain(logits, &mut self.tokens, cutoff, upper);
        self.set_len(kept);
    }

    pub fn retain(&mut self, keep: impl Fn(u32, f32) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            let (token, logit) = (self.tokens[index], self.logits[index]);
            (self.tokens[kept], self.logits[kept]) = (token, logit);
            kept += usize::from(keep(token, logit));
        }
        self.set_len(kept);
    }

    pub fn best(&self) -> (u32, f32) {
        let peak = kernels::maximum(self.logits());
        (self.cutoff(peak, 1).last_token, peak)
    }
}
