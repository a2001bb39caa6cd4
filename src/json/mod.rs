//! JSON as people save it.
//!
//! serde_json would hide faults that a validator must report, since it drops repeated keys and
//! has no NaN, and it would add 30 KB to the wasm download. [`Json`] keeps both, and the order of
//! keys. The tests hold this reader to serde_json.

mod encoding;
mod reader;
mod value;

pub(crate) use encoding::decode;
pub(crate) use reader::{Reader, parse};
pub(crate) use value::{Json, excerpt, pointer_to};

/// A whole number that fits 64 bits, signed or not.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    text.parse().ok().filter(|number| (i64::MIN.into()..=u64::MAX.into()).contains(number))
}
