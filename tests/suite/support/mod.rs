//! What the tests share: short constructors, rows, and the backends.

pub mod backend;
pub mod fake_host;
pub mod inputs;

#[cfg(not(target_arch = "wasm32"))]
pub use std::prelude::v1::test;

pub use backend::Backend;
use logitwise::{Code, Error, Params, Sampler, SamplerOptions, Vocabulary};
pub use serde_json::{Value, json};
#[cfg(target_arch = "wasm32")]
pub use wasm_bindgen_test::wasm_bindgen_test as test;

pub const MASKED: f32 = f32::NEG_INFINITY;

macro_rules! async_test {
    ($name:ident, $body:expr) => {
        #[cfg(not(target_arch = "wasm32"))]
        #[test]
        fn $name() {
            pollster::block_on($body);
        }

        #[cfg(target_arch = "wasm32")]
        #[wasm_bindgen_test::wasm_bindgen_test]
        async fn $name() {
            $body.await;
        }
    };
}

/// Runs each `async fn(&Backend)` as one test for each backend.
macro_rules! on_each_backend {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::Backend;

            async_test!(cpu, super::$name(&Backend::Cpu));
            #[cfg(feature = "gpu")]
            async_test!(gpu, async { super::$name(&Backend::Gpu(crate::support::backend::shared_gpu().await)).await });
        }
    )+};
}

#[track_caller]
pub fn params(request: Value) -> Params {
    Params::from_json(request.to_string()).unwrap()
}

pub fn canonical(params: &Params) -> Value {
    serde_json::from_str(&params.to_json()).unwrap()
}

#[track_caller]
pub fn sampler(request: Value, vocab_size: usize) -> Sampler {
    Sampler::new(&params(request), vocab_size).unwrap()
}

#[track_caller]
pub fn sampler_after(request: Value, vocab_size: usize, prompt: &[u32], output: &[u32]) -> Sampler {
    let options = SamplerOptions::new(vocab_size).prompt(prompt);
    let mut sampler = Sampler::with_options(&params(request), &options).unwrap();
    sampler.reset(output).unwrap();
    sampler
}

#[track_caller]
pub fn text_sampler(request: Value, vocabulary: &Vocabulary) -> Sampler {
    Sampler::with_options(
        &params(request),
        &SamplerOptions::new(vocabulary.size()).vocabulary(vocabulary),
    )
    .unwrap()
}

/// The ids that could be drawn.
#[track_caller]
pub fn survivors(sampler: &mut Sampler, logits: &[f32]) -> Vec<u32> {
    (0..)
        .zip(sampler.probabilities(logits).unwrap())
        .filter(|entry| entry.1 > 0.0)
        .map(|entry| entry.0)
        .collect()
}

/// How messages spell an argument: as Rust does, or as JavaScript does in the npm package's build.
pub fn spelled<'a>(in_rust: &'a str, in_javascript: &'a str) -> &'a str {
    if cfg!(all(target_arch = "wasm32", feature = "js")) { in_javascript } else { in_rust }
}

/// Asserts the error's code, and that its message holds `words`.
#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, Error>,
    code: Code,
    words: &str,
) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(error.to_string().contains(words), "{error:?} lacks {words:?}");
    error
}

/// Asserts by Pearson's test that `counts` came from `probabilities`. A right sampler would fail
/// for about one seed in a million.
#[track_caller]
pub fn assert_drawn_from(counts: &[u32], probabilities: &[f64]) {
    let draws = f64::from(counts.iter().sum::<u32>());
    // The unlikely tokens share the first cell.
    let mut cells = vec![(0.0, 0.0)];
    for (&count, &probability) in counts.iter().zip(probabilities) {
        assert!(probability > 0.0 || count == 0, "an impossible token was drawn");
        let cell = (f64::from(count), draws * probability);
        match cell.1 < 10.0 {
            true => cells[0] = (cells[0].0 + cell.0, cells[0].1 + cell.1),
            false => cells.push(cell),
        }
    }
    cells.retain(|cell| cell.1 > 0.0);
    assert!(cells.len() > 2, "the distribution is too narrow to test");
    let statistic: f64 =
        cells.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    let freedom = cells.len() as f64 - 1.0;
    // Wilson and Hilferty's approximation, at 4.75 standard deviations.
    let spread = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - spread + 4.75 * spread.sqrt()).powi(3);
    assert!(statistic < limit, "chi-squared is {statistic:.1} with {freedom} degrees of freedom");
}
