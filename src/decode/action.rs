//! What a generation asks of its host.

use super::output::GeneratedStep;

/// The next thing that a host must do. Each variant says how to answer it.
///
/// A host is asked only for what its [`Abilities`](super::Abilities) declare.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "an action is used at once, and never stored")]
pub enum Action {
    /// Run the model, and then `confirm`.
    Forward {
        /// Cut the cache to this many tokens first. Unless the host can cut, that is all or none.
        keep: usize,
        /// The tokens to feed after those.
        tokens: Vec<u32>,
        /// How many of the last tokens need their logits. It may be 0.
        rows: usize,
        /// Copy the last row, as [`Row::Kept`], in place of the one that was kept before.
        keeps_row: bool,
    },
    /// Run the model on a batch of beams, and then `confirm`. The batch takes the cache's place.
    ExtendBeams {
        /// Cut the cache to this many tokens first.
        keep: usize,
        /// For each beam, the sequence of the cache that it goes on from.
        parents: Vec<usize>,
        /// For each beam, the token to feed.
        tokens: Vec<u32>,
    },
    /// Keep a copy of the cache in this slot, in place of any that is there, and then `confirm`.
    Save(usize),
    /// Go back to the copy in this slot, which stays there, and then `confirm`.
    Restore(usize),
    /// The copy in this slot may be freed.
    Release(usize),
    /// Call `feed` with this row of logits.
    Feed(Row),
    /// Tokenize this text without adding special tokens, and call `encoded`.
    Encode(String),
    /// A chunk of the prompt has been read. Tokens that were cached count in neither number.
    Progress {
        /// The tokens that have been fed.
        fed: usize,
        /// The tokens that the whole prefill feeds.
        total: usize,
    },
    /// A token for the user.
    Step(GeneratedStep),
    /// Nothing is left to do.
    Done,
}

/// Names a row of logits that the host holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    /// A row of the latest pass, counted from its end: 0 follows the last token.
    FromEnd(usize),
    /// The row of this beam, after [`Action::ExtendBeams`].
    Beam(usize),
    /// The row that a pass with `keeps_row` has left.
    Kept,
}
