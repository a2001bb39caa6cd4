//! The library's tests, through its public API. The same suite runs natively, in Node and in a browser.
//!
//! Tests declared with `on_each_backend!` run on the CPU and, with the `gpu` feature, on a GPU too.

#[macro_use]
pub(crate) mod support;

pub(crate) mod app_limits;
pub(crate) mod batches;
pub(crate) mod beams;
pub(crate) mod call_sequences;
#[cfg(feature = "chat")]
pub(crate) mod conversations;
pub(crate) mod dialects;
pub(crate) mod differential;
pub(crate) mod edits;
pub(crate) mod exactness;
pub(crate) mod expected;
pub(crate) mod gate;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub(crate) mod gbnf_forms;
pub(crate) mod generation;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub(crate) mod grammar_edges;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub(crate) mod grammars;
pub(crate) mod guards;
pub(crate) mod healing;
pub(crate) mod known_faults;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod layers;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod limits;
pub(crate) mod lost_state;
pub(crate) mod masks;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod native;
pub(crate) mod oracles;
pub(crate) mod own_loop;
pub(crate) mod penalties;
pub(crate) mod phrases;
pub(crate) mod presets;
pub(crate) mod requests;
#[cfg(feature = "gpu")]
pub(crate) mod run_ahead;
#[cfg(feature = "gpu")]
pub(crate) mod run_faults;
pub(crate) mod rust_api;
pub(crate) mod sampler;
#[cfg(all(feature = "session", not(target_arch = "wasm32")))]
pub(crate) mod session;
pub(crate) mod speculation;
pub(crate) mod stored_runs;
pub(crate) mod strict;
pub(crate) mod strict_at_random;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub(crate) mod structural_tags;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub(crate) mod structure;
pub(crate) mod text;
pub(crate) mod thinking;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
pub(crate) mod tools;
#[cfg(all(feature = "gpu-wgpu30", not(target_arch = "wasm32")))]
pub(crate) mod wgpu30;
