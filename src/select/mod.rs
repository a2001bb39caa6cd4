//! From a row and its edits to one token: cuts, weights, random bits and the draw.

mod bounded;
mod candidates;
mod logprobs;
mod nucleus;
mod quickselect;
mod random;
mod rejection;
mod row;
mod survivors;
mod typical;

pub(crate) use logprobs::Softmax;
pub use logprobs::TokenLogprob;
pub(crate) use random::{StepRng, Stream};
pub(crate) use rejection::accept_or_resample;
#[cfg(feature = "_gpu")]
pub(crate) use row::invalid_logit;
pub(crate) use row::{Overlay, Row, Scan};
pub(crate) use survivors::{Pool, Survivors, no_token_left};
