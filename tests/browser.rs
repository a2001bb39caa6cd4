//! Runs the suite in a browser, with `wasm-pack test --headless --chrome`.
//!
//! A test binary runs either in Node or in a browser, so each of the two needs its own.

#![cfg(target_arch = "wasm32")]

mod suite;
use suite::*;

wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);
