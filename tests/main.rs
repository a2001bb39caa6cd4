//! Runs the suite natively, and in Node with `wasm-pack test --node`.

#[cfg(not(all(target_arch = "wasm32", feature = "gpu")))]
mod suite;
#[cfg(not(all(target_arch = "wasm32", feature = "gpu")))]
use suite::*;

#[cfg(all(target_arch = "wasm32", feature = "gpu"))]
#[wasm_bindgen_test::wasm_bindgen_test]
fn the_gpu_tests_need_a_browser() {
    panic!("Node has no WebGPU: use `wasm-pack test --headless --chrome` with this feature");
}
