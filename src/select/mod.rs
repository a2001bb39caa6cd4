//! From a row and its edits to one token: filters, weights, random bits and the draw.

mod candidates;
mod filters;
mod logprobs;
mod nucleus;
mod quickselect;
mod random;
mod row;
mod survivors;
mod typical;

pub(crate) use filters::{Chance, Filters, Memory};
pub(crate) use logprobs::Softmax;
pub use logprobs::TokenLogprob;
pub(crate) use random::{Dice, Stream};
pub(crate) use row::{Overlay, Row, Scan};
pub(crate) use survivors::{Pool, Survivors, no_token_left};
#[cfg(feature = "gpu")]
pub(crate) use {filters::Narrowing, row::invalid_logit};
