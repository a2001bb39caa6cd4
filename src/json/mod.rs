//! JSON as people save it.
//!
//! `serde_json::Value` would hide faults that a validator must report: it drops repeated keys
//! and turns NaN into null. [`Json`] keeps both, and the order of keys.

mod encoding;
mod syntax;
mod value;

pub(crate) use encoding::decode;
pub(crate) use syntax::{explain_syntax, parse};
pub(crate) use value::{Json, excerpt};
