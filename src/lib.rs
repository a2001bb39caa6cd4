//! Turns a language model's logits into its next token: exactly, quickly, and the same way
//! natively, in browsers and on a GPU.
//!
//! A request becomes [`Params`]; a [`Sampler`] then takes one row of logits for each step.
//!
//! ```
//! use logitwise::{Params, Sampler};
//!
//! let params = Params::from_json(r#"{ "top_p": 0.9, "presence_penalty": 0.5, "seed": 7 }"#)?;
//! let mut sampler = Sampler::new(&params, 4)?;
//! sampler.set_prompt(&[3, 1])?;
//!
//! let token = sampler.sample(&[1.0, 3.5, -2.0, 3.0])?.token;
//!
//! // The same seed gives the same token, here and in a browser.
//! sampler.rollback(1)?;
//! assert_eq!(sampler.sample(&[1.0, 3.5, -2.0, 3.0])?.token, token);
//! # Ok::<(), logitwise::Error>(())
//! ```
//!
//! - A setting works, or is refused by name.
//! - A call that fails has changed nothing, and no input panics.
//! - [`Vocabulary`] adds text and stop strings, [`sample_batch`] takes many rows, and
//!   [`BeamSearch`] searches instead of drawing.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `threads` (default) | rayon's threads for large batches |
//! | `gpu` | `Gpu`, which samples logits where they are, through wgpu 31 |
//! | `gpu-wgpu30` | The module `wgpu30`, with the same types for wgpu 30, which burn uses |
//! | `grammar` | `Grammars`, for JSON Schema, regular expressions, GBNF and structural tags |
//! | `chat` | `ChatTemplate`, which turns messages into a prompt |
//! | `session` | `Session`: a cached chat, tools and typed output on any `Model`. It brings `chat` and `grammar` |
//! | `clap` | `SamplingArgs`, the sampling flags of a command line |
//! | `serde` | `Serialize` and `Deserialize` for [`Params`], [`Step`], [`Diagnostic`] and their parts |

mod automaton;
mod batch;
mod beam;
#[cfg(feature = "chat")]
mod chat;
mod checksum;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod codegen;
mod constraint;
mod decode;
mod error;
mod filter;
#[cfg(feature = "grammar")]
mod grammar;
mod json;
mod kernels;
mod limits;
mod mask;
mod names;
mod params;
mod penalty;
mod quote;
mod reply;
mod sampler;
mod select;
#[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js")))]
mod session;
mod spelling;
mod text;
mod validate;
mod vocabulary;
#[cfg(all(
    target_arch = "wasm32",
    any(feature = "js", feature = "js-grammar", feature = "js-chat")
))]
mod wasm;
// Its examples are those of `gpu`.
#[cfg(all(feature = "gpu-wgpu30", not(doctest)))]
pub mod wgpu30;
#[cfg(feature = "gpu")]
mod wgpu31;

pub use batch::{accept_batch, apply_penalties_batch, reset_batch, set_prompt_batch};
pub use batch::{sample_batch, sample_each};
pub use beam::{BeamResult, BeamSearch, BeamStep};
#[cfg(feature = "chat")]
pub use chat::{ChatTemplate, Prompt};
pub use constraint::Constraint;
pub use decode::{Abilities, Action, CacheRecord, Candidate, Choice, Delta, GeneratedStep};
pub use decode::{Draft, PassCost};
pub use decode::{Generation, GenerationOptions, Origin, Output, Row, Score, StepLogprobs, Usage};
pub use error::{Code, Diagnostic, Error, Result};
#[cfg(feature = "grammar")]
pub use grammar::Grammars;
pub use half;
pub use kernels::{Dtype, Logit, simd_level};
pub use mask::TokenMask;
pub use ndarray;
pub use params::RepetitionDetection;
pub use params::{Dialect, Params, ParamsBuilder};
pub use params::{Outline, WrittenSetting};
pub use reply::{PendingCall, Reply, ToolCall};
pub use sampler::{Explanation, FinishReason, Processor, ProcessorContext, Sampler};
pub use sampler::{SamplerOptions, StageReport, Step, StopReason, Text};
#[cfg(feature = "session")]
pub use schemars;
pub use select::TokenLogprob;
pub use serde_json;
#[cfg(feature = "session")]
pub use session::{
    Answer, Count, Decision, Input, Message, Model, ModelInfo, Overflow, Question, Run, Session,
    SessionOptions, Settings, Snapshot,
};
#[cfg(feature = "clap")]
pub use validate::SamplingArgs;
pub use validate::{ParseOptions, Report, edit_request, outline_request, validate_params};
pub use vocabulary::Vocabulary;
#[cfg(feature = "gpu")]
pub use wgpu31::{Gpu, GpuIds, GpuLogits, GpuStats, RunAhead, wgpu};

/// Runs the manual's Rust examples.
#[cfg(all(doctest, feature = "gpu", feature = "session", feature = "serde"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/validating.md")]
#[doc = include_str!("../docs/getting-started.md")]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/gpu.md")]
#[doc = include_str!("../docs/tools.md")]
#[doc = include_str!("../docs/conversations.md")]
#[doc = include_str!("../docs/structured-output.md")]
struct Manual;
