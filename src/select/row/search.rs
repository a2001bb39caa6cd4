//! Finds a row's highest logits, in the blocks whose bounds allow for them.

use super::{Row, edits_in, with_zeros};
use crate::kernels::{self, BLOCK, Block, LANES, MASKED, flush};
use crate::penalty::Edits;

/// Whether a token, with its logit, ranks before another. A tie goes to the lower id.
fn outranks((token, logit): (u32, f32), (other, other_logit): (u32, f32)) -> bool {
    logit > other_logit || (logit == other_logit && token < other)
}

impl Row<'_> {
    /// [`gather`](Self::gather) for one block, whose edits `rest` has not passed yet.
    #[inline]
    fn gather_block(
        &self,
        index: usize,
        floor: f32,
        rest: &mut Edits<'_>,
        buffer: &mut Block,
        (logits, tokens): (&mut [f32], &mut [u32]),
    ) -> usize {
        const FEW: usize = 16;
        let first = (index * BLOCK) as u32;
        let found = kernels::gather(
            self.open(index, Edits::default(), buffer),
            first,
            floor,
            logits,
            tokens,
        );
        if rest.is_empty() {
            return found;
        }
        if found > FEW || self.has_rising_edits {
            return match edits_in(index, rest) {
                edits if edits.is_empty() => found,
                edits => {
                    kernels::gather(self.open(index, edits, buffer), first, floor, logits, tokens)
                }
            };
        }
        // Only the few logits found are looked up, so a long history costs next to nothing.
        let mut kept = 0;
        for at in 0..found {
            let (token, raw) = (tokens[at], logits[at]);
            let logit =
                rest.take_token(token).map_or(raw, |edit| self.overlay.formula.apply(&edit, raw));
            (tokens[kept], logits[kept]) = (token, logit);
            kept += usize::from(logit >= floor);
        }
        kept
    }

    /// Writes the final logits from `floor` up, with their ids, and returns how many.
    pub fn gather(&self, floor: f32, logits: &mut [f32], tokens: &mut [u32]) -> usize {
        let mut rest = self.overlay.edits;
        let mut buffer = Block::default();
        let mut len = 0;
        self.for_each_index(floor, |index| {
            let list = (&mut logits[len..], &mut tokens[len..]);
            len += self.gather_block(index, with_zeros(floor), &mut rest, &mut buffer, list);
        });
        len
    }

    /// The best token and its logit, unless all are masked.
    pub fn best(&self) -> Option<(u32, f32)> {
        // The block with the highest bound gives a floor that few others reach.
        let highest = kernels::maximum(self.bounds);
        let first = kernels::nth_equal(self.bounds, highest, 1).filter(|_| highest > MASKED)?;
        let (mut logits, mut tokens) = ([MASKED; BLOCK + LANES], [0; BLOCK + LANES]);
        let mut best = (u32::MAX, MASKED);
        let mut buffer = Block::default();
        let mut improve_best =
            |best: &mut (u32, f32), index: usize, floor: f32, rest: &mut Edits<'_>| {
                let found =
                    self.gather_block(index, floor, rest, &mut buffer, (&mut logits, &mut tokens));
                for (&token, &logit) in tokens.iter().zip(&logits[..found]) {
                    if outranks((token, flush(logit)), *best) {
                        *best = (token, flush(logit));
                    }
                }
            };
        // Unless an edit has lowered it, that bound is the best logit itself.
        for floor in [highest, MASKED] {
            if best.1 == MASKED {
                improve_best(&mut best, first, with_zeros(floor), &mut { self.overlay.edits });
            }
        }
        let mut rest = self.overlay.edits;
        self.for_each_index(best.1, |index| {
            let bound = flush(self.bounds[index]);
            let floor = with_zeros(best.1);
            if index != first && outranks(((index * BLOCK) as u32, bound), best) {
                improve_best(&mut best, index, floor, &mut rest);
            }
        });
        Some(best).filter(|best| best.1 > MASKED)
    }
}
