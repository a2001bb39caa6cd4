//! Applies the logit bias and the penalties, without masks or filters, in the caller's buffer.

use super::Sampler;
use super::cpu::with_workspace;
use crate::error::{Code, Error, Result};
use crate::kernels::{self, Logit};
use crate::names::{FIRST_TOKEN, VOCAB_SIZE};
use crate::penalty::{Edit, EditBuffers, Wanted};

impl Sampler {
    /// Applies the logit bias and the penalties in place, and records nothing.
    ///
    /// Only the affected logits are read or written. A half-precision result is rounded once,
    /// which can swallow a small penalty; [`sample`](Self::sample) has no such loss.
    ///
    /// # Errors
    ///
    /// Fails if the row has the wrong length.
    pub fn apply_penalties<L: Logit>(&self, logits: &mut [L]) -> Result<()> {
        self.check_length(logits.len())?;
        self.apply_penalties_to_shard(logits, 0)
    }

    /// [`apply_penalties`](Self::apply_penalties) for the part of a row that starts at
    /// `first_token`. Shards need nothing from each other.
    ///
    /// # Errors
    ///
    /// Fails if the shard reaches past the end of the row.
    pub fn apply_penalties_to_shard<L: Logit>(
        &self,
        shard: &mut [L],
        first_token: usize,
    ) -> Result<()> {
        self.check_shard(Some(first_token), shard.len())?;
        self.for_each_penalty(first_token, shard.len(), |index, edit| {
            self.penalize(edit, &mut shard[index])
        });
        Ok(())
    }

    /// Checks a shard, or a whole row if there is no `first_token`.
    pub(crate) fn check_shard(&self, first_token: Option<usize>, length: usize) -> Result<()> {
        let Some(first) = first_token else { return self.check_length(length) };
        let vocab_size = self.setup.vocab_size;
        if first.checked_add(length).is_some_and(|end| end <= vocab_size) {
            return Ok(());
        }
        let message = format!(
            "a shard of {length} logits from {FIRST_TOKEN} {first} ends past {VOCAB_SIZE} {vocab_size}"
        );
        Err(Error::on(Code::WrongLength, "firstToken", message))
    }

    /// The edits that change a shard's logits, in order of id.
    pub(crate) fn penalties<'a>(
        &'a self,
        first_token: usize,
        length: usize,
        buffers: &'a mut EditBuffers,
    ) -> impl Iterator<Item = Edit> {
        let mut edits =
            self.setup.rules.edits(&self.history, Wanted { penalties: true, bans: &[] }, buffers);
        edits.advance(first_token as u32, (first_token + length) as u32).filter(Edit::is_penalty)
    }

    /// Visits each edit of [`penalties`](Self::penalties) with its index in the shard.
    pub(crate) fn for_each_penalty(
        &self,
        first_token: usize,
        length: usize,
        mut visit: impl FnMut(usize, &Edit),
    ) {
        with_workspace(|workspace| {
            for edit in self.penalties(first_token, length, &mut workspace.plan.edits) {
                visit(edit.token() as usize - first_token, &edit);
            }
        });
    }

    pub(crate) fn penalize<L: Logit>(&self, edit: &Edit, logit: &mut L) {
        kernels::update(logit, |value| self.setup.rules.formula.penalize(edit, value));
    }
}
