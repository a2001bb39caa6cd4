//! The token history, and the sparse edits and bans that follow from it.

mod boosts;
mod dry;
mod edits;
mod history;
mod loops;
mod ngrams;
mod repeats;
mod rules;
mod tally;

pub(crate) use edits::{Edit, Edits, Formula};
pub(crate) use history::{History, Tokens};
pub(crate) use loops::ends_in_a_loop;
pub(crate) use rules::{EditBuffers, PenaltyRules, Wanted};
#[cfg(feature = "_gpu")]
pub(crate) use tally::{Slide, Windows};
