//! What a host can do, and which ids its KV cache holds.

use std::collections::BTreeMap;

use crate::error::{Code, Diagnostic, Error, Result};

/// Stands for a token that is not known. It equals no id of a prompt.
pub(super) const UNKNOWN: u32 = u32::MAX;

/// What a host's model and KV cache can do. The default is the least: one row from each pass, and
/// a cache that can only grow or be cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// The cache can be cut back to any length. A recurrent state cannot, nor can a sliding window
    /// once it is full.
    pub can_cut: bool,
    /// The cache can be copied, and brought back to a copy.
    pub can_copy: bool,
    /// One pass can return the logits after several tokens.
    pub returns_rows: bool,
    /// What a pass over several tokens costs. Without it, [`Draft::Auto`](super::Draft) guesses nothing.
    pub pass_cost: Option<PassCost>,
    /// One pass can extend several beams. This needs `can_copy`.
    pub batches_beams: bool,
    /// The most tokens that one pass takes. A longer prompt is fed in chunks.
    pub tokens_per_pass: usize,
    /// The most tokens that the cache can hold.
    pub context: Option<usize>,
}

/// The time that guessed tokens add to a pass, in percent of a pass over one token. Measure it once,
/// with the cut of the cache that follows a wrong guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassCost {
    /// What the first guess adds.
    pub first_guess: u16,
    /// What each further one adds.
    pub further_guess: u16,
}

impl PassCost {
    pub(super) fn of_guesses(self, count: usize) -> f32 {
        1.0 + (f32::from(self.first_guess) + f32::from(self.further_guess) * (count - 1) as f32)
            / 100.0
    }
}

/// A cautious figure for a CPU.
impl Default for PassCost {
    fn default() -> Self {
        Self { first_guess: 50, further_guess: 30 }
    }
}

impl Default for Abilities {
    fn default() -> Self {
        Self {
            can_cut: false,
            can_copy: false,
            returns_rows: false,
            pass_cost: Some(PassCost::default()),
            batches_beams: false,
            tokens_per_pass: 512,
            context: None,
        }
    }
}

/// A copy of the cache that the host holds.
#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    pub ids: Vec<u32>,
    pub can_cut: bool,
}

/// The record of one host's KV cache, which holds ids and no tensors. Keep it beside the cache, and
/// pass it to each [`Generation`](super::Generation).
///
/// While the host is changing something, the record counts that as lost. So a failed pass can cost
/// time in the next turn, but cannot make it wrong.
#[derive(Clone, Debug, Default)]
pub struct CacheRecord {
    /// Update these before a `confirm` if the pass has changed them.
    pub abilities: Abilities,
    pub(super) ids: Vec<u32>,
    pub(super) snapshots: BTreeMap<usize, Snapshot>,
    /// The ids that the kept row follows. It is empty if there is no such row.
    pub(super) before_kept_row: Vec<u32>,
}

impl CacheRecord {
    /// The record of an empty cache.
    pub fn new(abilities: Abilities) -> Self {
        Self { abilities, ..Self::default() }
    }

    /// Forgets what is cached, so that the next prompt is fed whole.
    pub fn clear(&mut self) {
        self.ids.clear();
        self.before_kept_row.clear();
        // The slots stay on record until the host has been told to free them.
        self.snapshots.values_mut().for_each(|snapshot| snapshot.ids.clear());
    }

    /// Says that the cached tokens from `position` on are of no use, whatever their ids. A host
    /// needs this where equal ids can stand for different things, as for two images.
    pub fn forget_from(&mut self, position: usize) {
        let snapshots = self.snapshots.values_mut().map(|snapshot| &mut snapshot.ids);
        for ids in snapshots.chain([&mut self.ids, &mut self.before_kept_row]) {
            ids.iter_mut().skip(position).for_each(|id| *id = UNKNOWN);
        }
    }

    /// Whatever has made a row unusable may have got into the cache too.
    pub(super) fn distrust_after(&mut self, error: &Error) {
        if matches!(error.code(), Code::InvalidLogit | Code::NoTokenLeft) {
            self.clear();
        }
    }

    /// Fails if the model's context has no room for `needed` tokens after a prompt of `length`.
    pub(super) fn check_room(&self, length: usize, needed: usize) -> Result<()> {
        check_room(self.abilities.context, length, needed)
    }
}

pub(crate) fn check_room(context: Option<usize>, length: usize, needed: usize) -> Result<()> {
    let Some(context) = context.filter(|&context| length.saturating_add(needed) > context) else {
        return Ok(());
    };
    let room = if needed > 0 { format!(" and needs room for {needed} more") } else { "".into() };
    let message =
        format!("prompt has {length} tokens{room}, but the context is limited to {context}");
    let most = context.saturating_sub(needed) as f64;
    Err(Diagnostic::new(Code::LimitExceeded, "prompt", message).bounded([None, Some(most)]).into())
}
