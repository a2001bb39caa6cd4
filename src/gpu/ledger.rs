//! Packs masks and edits into the buffer that the shaders bind as `ledger`.

use super::layout::{self, Job};
use crate::penalty::{Edit, Formula};

/// The bit of an edit's ban that holds in every step.
pub(super) const STANDING_BAN: u32 = 1;

/// Where one row's mask and edits lie in a [`Ledger`].
#[derive(Clone, Copy, Default)]
pub(super) struct RowEdits {
    /// A job in which only the fields that refer to the ledger are filled in.
    pub job: Job,
    /// The device may have added edits, so the host knows only a bound.
    pub most_edits: usize,
}

/// The masks and edits of a group of rows, as the words that the shaders read.
pub(super) struct Ledger {
    pub words: Vec<u32>,
}

impl Default for Ledger {
    /// The first word is what an offset of 0 finds: a count of no edits.
    fn default() -> Self {
        Self { words: vec![0] }
    }
}

impl Ledger {
    /// Appends a mask and then the edits, each with the bits of the bans that name its token.
    pub fn add_row(
        &mut self,
        mask: Option<&[u32]>,
        edits: &mut dyn Iterator<Item = (Edit, u32)>,
        first_token: usize,
    ) -> RowEdits {
        let mut row_edits = RowEdits::default();
        if let Some(mask) = mask {
            row_edits.job.mask_at = self.words.len() as u32;
            self.words.extend_from_slice(mask);
        }
        let count_at = self.words.len();
        self.words.push(0);
        for (Edit { seen, adjustment }, bans) in edits {
            self.words.extend_from_slice(bytemuck::cast_slice(&[layout::Edit {
                index: seen.token - first_token as u32,
                repeated: seen.repeated,
                counted: seen.counted,
                bias: adjustment.bias.to_bits(),
                dry: adjustment.dry.to_bits(),
                bans,
            }]));
            row_edits.most_edits += 1;
        }
        self.words[count_at] = row_edits.most_edits as u32;
        (row_edits.job.edits_at, row_edits.job.bans) = (count_at as u32, STANDING_BAN);
        row_edits
    }
}

impl RowEdits {
    /// Returns a job that applies the row's edits by `formula`.
    pub fn job_with(&self, formula: &Formula) -> Job {
        let stages = formula.stages.iter().map(|&stage| layout::stage_code(stage));
        Job {
            penalty_order: stages.rfold(0, |order, stage| order << 4 | stage),
            presence: formula.presence.to_bits(),
            frequency: formula.frequency.to_bits(),
            repetition: formula.repetition.to_bits(),
            inverse_repetition: formula.inverse_repetition.to_bits(),
            ..self.job
        }
    }
}
