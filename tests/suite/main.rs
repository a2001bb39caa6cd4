//! The library's tests, through its public API. The same suite runs natively and in a browser.
//!
//! Tests declared with `on_each_backend!` run on the CPU and, with the `gpu` feature, on a GPU too.

#[macro_use]
mod support;

mod app_limits;
mod batches;
mod beams;
mod call_sequences;
mod dialects;
mod differential;
mod exactness;
mod expected;
mod gate;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
mod gbnf_forms;
#[cfg(feature = "gpu")]
mod gpu;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
mod grammar_edges;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
mod grammars;
mod guards;
mod healing;
mod known_faults;
#[cfg(not(target_arch = "wasm32"))]
mod limits;
mod lost_state;
mod masks;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod oracles;
mod own_loop;
mod penalties;
mod presets;
mod requests;
#[cfg(feature = "gpu")]
mod run_ahead;
#[cfg(feature = "gpu")]
mod run_faults;
mod rust_api;
mod sampler;
mod speculation;
mod stored_runs;
mod strict;
mod strict_at_random;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
mod structural_tags;
mod text;
mod thinking;
#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
mod tools;

#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);
