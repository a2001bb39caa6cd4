//! The pass over a whole row that adds up its weights.

use super::{Row, edits_in};
use crate::kernels::{self, BLOCK, Block, Curve, LANES, Logits, MASKED, flush};
use crate::penalty::Edits;

impl Row<'_> {
    /// Writes the mass of each block that has any.
    pub fn weigh_blocks(&self, curve: Curve, masses: &mut [u64]) {
        // Weighing a block where it lies and then mending the sum beats copying it for its edits.
        // That is ruled out only where an edit has brought a logit down from above the peak.
        let in_place = match (self.logits, self.overlay.allowed) {
            (Logits::F32(row), None) => &row[..row.len() / BLOCK * BLOCK],
            _ => &[],
        };
        kernels::block_masses(in_place, self.bounds, curve, masses);
        let mut buffer = Block::default();
        let mut weigh = |index: usize, edits: Edits<'_>| {
            masses[index] =
                kernels::mass(self.open(index, edits, &mut buffer), self.bounds[index], curve);
        };
        let mut rest = self.overlay.edits;
        self.for_each_index(curve.peak.next_up(), |index| {
            if flush(self.bounds[index]) > curve.peak {
                weigh(index, edits_in(index, &mut rest));
            }
        });
        for index in in_place.len() / BLOCK..self.len().div_ceil(BLOCK) {
            if (curve.floor()..=curve.peak).contains(&flush(self.bounds[index])) {
                weigh(index, Edits::default());
            }
        }
        self.add_edit_deltas(curve, masses);
    }

    /// One block's mass, given what [`add_edit_deltas`](Self::add_edit_deltas) adds to it.
    pub fn block_mass(
        &self,
        index: usize,
        curve: Curve,
        edit_delta: u64,
        buffer: &mut Block,
    ) -> u64 {
        let bound = self.bounds[index];
        match flush(bound) > curve.peak {
            true => kernels::mass(self.block(index, buffer), bound, curve),
            false => kernels::mass(self.unedited_block(index, buffer), bound, curve)
                .wrapping_add(edit_delta),
        }
    }

    /// Adds to each block's mass the change that edits make to its weights, modulo 2^64. Blocks
    /// whose bound is above the peak are skipped, because those are weighed after their edits.
    pub fn add_edit_deltas(&self, curve: Curve, masses: &mut [u64]) {
        const PAIRS: usize = BLOCK / 2;
        let mut edits = self.overlay.edits;
        let formula = self.overlay.formula;
        while !edits.is_empty() {
            let mut pairs = [[MASKED; 2]; PAIRS];
            let mut blocks = [0; PAIRS];
            let mut weights = [0; BLOCK];
            let mut len = 0;
            edits.for_next(PAIRS, |edit| {
                let token = edit.token() as usize;
                let before = self.unedited(token);
                if before > MASKED && flush(self.bounds[token / BLOCK]) <= curve.peak {
                    (blocks[len], pairs[len]) =
                        (token / BLOCK, [before, formula.apply(edit, before)]);
                    len += 1;
                }
            });
            kernels::weights(
                &pairs.as_flattened()[..(2 * len).next_multiple_of(LANES)],
                curve,
                &mut weights,
            );
            for (&block, &[before, after]) in blocks[..len].iter().zip(weights.as_chunks().0) {
                masses[block] =
                    masses[block].wrapping_add_signed(i64::from(after) - i64::from(before));
            }
        }
    }
}
