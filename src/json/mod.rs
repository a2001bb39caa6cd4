//! Reads and writes JSON, with errors that help with files which people edit by hand.
//!
//! serde_json would hide faults that a validator must report, since it drops repeated keys and
//! has no NaN. [`Json`] keeps both, and the order of keys.
//! The tests hold this reader to serde_json.

mod document;
mod encoding;
mod numbers;
pub(crate) mod quotes;
mod reader;
pub(crate) mod schema;
mod value;

pub(crate) use document::{Document, Path};
pub(crate) use encoding::decode;
pub(crate) use numbers::{parse_float, parse_integer};
pub(crate) use reader::{Reader, parse};
pub(crate) use value::{Json, excerpt, pointer_to};
