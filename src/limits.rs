//! The sizes past which input is refused before any large allocation.

use crate::error::{Code, Error, Result};

pub(crate) const VOCABULARY: usize = 1 << 22;
pub(crate) const HISTORY: usize = 1 << 24;
pub(crate) const PARAMETER_BYTES: usize = 16 << 20;
pub(crate) const NESTING: usize = 128;
pub(crate) const TOKENIZER_BYTES: usize = 256 << 20;
pub(crate) const STOP_STRINGS: usize = 4096;
pub(crate) const STOP_BYTES: usize = 4096;
/// The most texts in each of `bad_words`, `banned_strings` and `boost_phrases`.
pub(crate) const PHRASES: usize = 16_384;
pub(crate) const PHRASE_BYTES: usize = 256;
/// The most tokens in a pattern that `repetition_detection` looks for.
pub(crate) const PATTERN: usize = 4096;
/// The most rows in a batch, and the most choices or beams of a request.
pub(crate) const SEQUENCES: usize = 4096;

/// Fails if `size` exceeds `limit`. `things` names the unit in the message, such as "bytes".
pub(crate) fn check(field: &str, size: usize, limit: usize, things: &str) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let message = format!("{} has {size} {things}; the limit is {limit}", crate::names::of(field));
    Err(Error::on(Code::LimitExceeded, field, message))
}
