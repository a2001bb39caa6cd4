//! Sessions: a chat, tools and typed output on a model that keeps its KV cache.
//!
//! `call.rs`, `describe.rs` and `decide` hold the rules by which a session reads a call, and serve
//! JavaScript's `Session` too. The other files are Rust's `Session`.

mod call;
pub(crate) mod decide;
#[cfg(feature = "session")]
mod decisions;
mod describe;
#[cfg(feature = "session")]
mod driver;
#[cfg(feature = "session")]
mod input;
#[cfg(feature = "session")]
mod model;
#[cfg(feature = "session")]
mod options;
#[cfg(feature = "session")]
mod prepare;
#[cfg(feature = "session")]
mod run;
#[cfg(feature = "session")]
mod turns;
#[cfg(feature = "session")]
mod typed;

#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use call::{Call, CheckedCall, ModelFacts, without_second_bos};
#[cfg(feature = "session")]
pub use {
    decisions::{Answer, Decision, Question},
    input::{Input, Message, Settings},
    model::{Model, ModelInfo, Snapshot},
    options::{Overflow, SessionOptions},
    run::Run,
    turns::{Count, Session},
};
