//! Does what a generation asks, on a [`Model`].

use std::collections::HashMap;

use super::model::{Model, Snapshot};
use super::options::OnProgress;
use crate::decode::{Abilities, Action, CacheRecord, GeneratedStep, Generation, Row};
use crate::error::{Code, Error, Result};

/// A model with all that is kept of its passes between calls.
pub(super) struct Driver<M> {
    pub model: M,
    pub cache: CacheRecord,
    vocab_size: usize,
    snapshots: HashMap<usize, Snapshot>,
    /// The rows of the latest pass.
    logits: Vec<f32>,
    kept_row: Vec<f32>,
}

fn abilities_of(model: &impl Model) -> Abilities {
    // The trait has one sequence, so each beam gets a pass of its own.
    Abilities { batches_beams: false, ..model.abilities() }
}

impl<M: Model> Driver<M> {
    pub fn new(model: M, vocab_size: usize) -> Self {
        let cache = CacheRecord::new(abilities_of(&model));
        let (snapshots, logits, kept_row) = Default::default();
        Self { model, cache, vocab_size, snapshots, logits, kept_row }
    }

    /// Runs `generation` up to its next step, or to its end, which `on_progress` may bring about.
    pub fn next_step(
        &mut self,
        generation: &mut Generation,
        on_progress: Option<&OnProgress>,
    ) -> Result<Option<GeneratedStep>> {
        loop {
            match generation.poll(&mut self.cache)? {
                Action::Forward { keep, tokens, rows, keeps_row } => {
                    self.forward(keep, &tokens, rows)?;
                    if keeps_row {
                        self.kept_row.clone_from(&self.logits);
                    }
                    generation.confirm(&mut self.cache)?;
                }
                Action::Save(slot) => {
                    // The old copy goes first, so that the two are never in memory together.
                    self.snapshots.remove(&slot);
                    self.snapshots.insert(slot, self.model.save()?);
                    generation.confirm(&mut self.cache)?;
                }
                Action::Restore(slot) => {
                    // A copy that cannot be restored would otherwise fail every later turn too.
                    self.model
                        .restore(&self.snapshots[&slot])
                        .inspect_err(|_| self.cache.clear())?;
                    generation.confirm(&mut self.cache)?;
                }
                Action::Release(slot) => drop(self.snapshots.remove(&slot)),
                Action::Feed(Row::Kept) => generation.feed(&self.kept_row, &mut self.cache)?,
                Action::Feed(Row::FromEnd(back)) => {
                    let row = self.logits.rchunks(self.vocab_size).nth(back).unwrap_or_default();
                    generation.feed(row, &mut self.cache)?;
                }
                Action::Encode(text) => generation.encoded(&self.model.encode(&text, false)?)?,
                Action::Progress { fed, total } => {
                    if on_progress.is_some_and(|report| report(fed, total).is_break()) {
                        return generation.stop().map(|_| None);
                    }
                }
                Action::Step(step) => return Ok(Some(step)),
                Action::Done => return Ok(None),
                Action::ExtendBeams { .. } | Action::Feed(Row::Beam(_)) => {
                    unreachable!("a Model does not batch beams")
                }
            }
        }
    }

    fn forward(&mut self, keep: usize, tokens: &[u32], rows: usize) -> Result<()> {
        self.logits.clear();
        self.model.forward(keep, tokens, rows, &mut self.logits)?;
        self.cache.abilities = abilities_of(&self.model);
        // A model may return the last row even if none is wanted.
        if rows == 0 || self.logits.len() == rows * self.vocab_size {
            return Ok(());
        }
        let (length, width) = (self.logits.len(), self.vocab_size);
        let message = format!(
            "the model returned {length} logits, but {rows} rows of {width} were asked for"
        );
        Err(Error::new(Code::ModelFailed, message))
    }
}
