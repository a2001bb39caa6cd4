//! Finds how far down a ranking a count or a mass is reached, in linear time and without sorting.
//!
//! Each turn splits the logits at a pivot, and measures those above it and those that tie with it.
//! The goal is reached in exactly one of the three parts, and only that one is kept. Throughout,
//! `whole` is the measure of what is kept, and `needed` what the goal still lacks after all that
//! ranks before it. The pivot itself is never kept, so the search ends.

use super::candidates::{make_room, pad};
use crate::kernels::{self, Curve};

/// What the best logits must add up to.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// A number of tokens, as for top-k.
    Count(usize),
    /// A `needed` mass, as for top-p, out of the mass `whole` that all the logits have.
    Mass { needed: u64, whole: u64, curve: Curve },
}

/// The lowest logit that is needed, and how many of the tokens that have it.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub logit: f32,
    pub ties: usize,
}

impl Reach {
    /// Returns whichever of the two takes more tokens.
    pub fn or_further(self, other: Self) -> Self {
        if (other.logit, self.ties) < (self.logit, other.ties) { other } else { self }
    }
}

/// The two buffers between which the search partitions its logits.
#[derive(Default)]
pub(super) struct Quickselect {
    current: Vec<f32>,
    above: Vec<f32>,
}

impl Quickselect {
    pub fn reserve(&mut self, len: usize) {
        make_room(&mut self.current, len);
        make_room(&mut self.above, len);
    }

    /// Finds where the best of `logits` reach `goal`, or `None` if all of them together fall short.
    pub fn reach(&mut self, logits: &[f32], goal: Goal) -> Option<Reach> {
        self.reserve(logits.len());
        let mut len = kernels::copy_finite(logits, &mut self.current);
        let (mut needed, mut whole, curve) = match goal {
            Goal::Count(count) => (count as u64, len as u64, None),
            Goal::Mass { needed, whole, curve } => (needed, whole, Some(curve)),
        };
        let measure = |logits: &mut [f32], count: usize| match curve {
            Some(curve) => kernels::mass(pad(logits, count), curve.peak, curve),
            None => count as u64,
        };
        let mut pivot_seed = 0u32;
        while (1..=whole).contains(&needed) {
            let pivot = choose_pivot(&self.current[..len], &mut pivot_seed);
            let (higher, lower) =
                kernels::partition(pad(&mut self.current, len), pivot, &mut self.above);
            let each = curve.map_or(1, |curve| curve.weight(pivot));
            let tied = each * (len - higher - lower) as u64;
            // Weighing the shorter side tells the weight of both.
            let above = match higher <= lower {
                true => measure(&mut self.above, higher),
                false => whole - tied - measure(&mut self.current, lower),
            };
            debug_assert!(higher + lower < len && above + tied <= whole);
            if needed <= above {
                std::mem::swap(&mut self.current, &mut self.above);
                (len, whole) = (higher, above);
            } else if needed <= above + tied {
                return Some(Reach {
                    logit: pivot,
                    ties: (needed - above).div_ceil(each) as usize,
                });
            } else {
                (len, whole, needed) = (lower, whole - above - tied, needed - above - tied);
            }
        }
        None
    }
}

/// An index below `len`, with no pattern from one call to the next.
pub(super) fn scattered(len: usize, pivot_seed: &mut u32) -> usize {
    *pivot_seed = pivot_seed.wrapping_mul(0x2C92_77B5).wrapping_add(0xAC56_4B05);
    ((u64::from(*pivot_seed) * len as u64) >> 32) as usize
}

/// The median of three scattered values. The choice affects only speed.
fn choose_pivot(logits: &[f32], pivot_seed: &mut u32) -> f32 {
    let [a, b, c] = [(); 3].map(|()| logits[scattered(logits.len(), pivot_seed)]);
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if c < low {
        low
    } else if c > high {
        high
    } else {
        c
    }
}
