//! Turns a row of logits into one token: applies the filters, weighs the survivors and draws.
//!
//! These terms are used throughout:
//!
//! - A **block** is a run of `BLOCK` consecutive tokens of the row. To **open** it is to read it.
//! - A block's **bound** is a logit that none of its tokens exceeds, even after penalties. It lets
//!   a search skip the block without opening it.
//! - An **edit** is what biases, penalties and bans do to one token's logit.
//! - The **ranking** orders tokens by falling logit, and then by rising id.
//! - A **cutoff** is the last place in the ranking that a filter keeps, and a **floor** is the
//!   lowest logit that a search looks at.
//! - The **peak** is the highest logit among the survivors.
//! - A token's **weight** is its unnormalised probability, `2^30 * exp((logit - peak) / T)`,
//!   rounded to an integer so that sums do not depend on their order.
//! - A **mass** is a sum of weights, and the **total** is the mass of all survivors.

mod bounded;
mod candidates;
mod logprobs;
mod nucleus;
mod quickselect;
mod random;
mod rejection;
mod row;
mod statistics;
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
