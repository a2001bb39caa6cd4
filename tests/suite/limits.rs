//! Each limit refuses its input by name, and before memory grows with that input.

use logitwise::ndarray::ArrayView2;
use logitwise::{
    BeamSearch, Code, Params, Result, Sampler, SamplerOptions, Vocabulary, sample_batch,
};

use crate::support::{json, params, sampler, test};

#[track_caller]
fn assert_refused<T>(limit: &str, call: impl FnOnce() -> Result<T>) {
    let mut error = None;
    let used = allocation_counter::measure(|| error = call().err()).bytes_max;
    let error = error.unwrap_or_else(|| panic!("the limit of {limit} let its input through"));
    assert!(matches!(error.code(), Code::LimitExceeded | Code::OutOfRange), "{error}");
    assert!(error.to_string().contains(limit), "{error}");
    assert!(used < 1 << 20, "the limit of {limit} took {used} bytes");
}

#[test]
fn requests() {
    for (limit, request) in [
        ("16777216", " ".repeat((16 << 20) + 1)),
        ("128", "[".repeat(16 << 20)),
        ("4096", json!({ "stop": vec!["a"; 4097] }).to_string()),
        ("4096", json!({ "stop": "a".repeat(4097) }).to_string()),
        ("4096", json!({ "n": 4097 }).to_string()),
        ("4096", json!({ "num_beams": 4097 }).to_string()),
        ("256", json!({ "dry_sequence_breakers": vec!["a"; 257] }).to_string()),
        ("64", json!({ "thinking_end_ids": vec![1; 65] }).to_string()),
    ] {
        assert_refused(limit, || Params::from_json(&request));
    }
}

#[test]
fn vocabularies() {
    assert_refused("4194304", || Sampler::new(&Params::default(), 4_194_305));
    assert_refused("4194304", || Sampler::new(&Params::default(), usize::MAX));
    assert_refused("4194304", || {
        Vocabulary::from_tokenizer_json(r#"{"model":{"vocab":{"a":4194304}}}"#)
    });
    let file = vec![0; (256 << 20) + 1];
    assert_refused("268435456", || Vocabulary::from_tokenizer_json(&file));
}

#[test]
fn histories_and_batches() {
    let (mut one, ids) = (sampler(json!({ "repetition_penalty": 1.1 }), 2), vec![0; (1 << 24) + 1]);
    assert_refused("16777216", || one.set_prompt(&ids));
    assert_refused("16777216", || one.reset(&ids));
    assert_refused("16777216", || one.set_output_counts(&[u32::MAX; 2]));
    let (mut many, logits) = (vec![one; 4097], [0.0f32; 2 * 4097]);
    let rows = ArrayView2::from_shape((4097, 2), &logits).unwrap();
    assert_refused("4096", || sample_batch(&mut many, rows));
}

#[test]
fn choices_and_beams_share_their_prompt() {
    let prompt: Vec<u32> = (0..300_000).map(|n: u32| n.wrapping_mul(2_654_435_761) >> 22).collect();
    let (options, rows) = (SamplerOptions::new(1024).prompt(&prompt), vec![0.0; 64 * 1024]);
    let request = |key: &str, count: u32| {
        params(json!({ key: count, "no_repeat_ngram_size": 3, "repetition_penalty": 1.1 }))
    };
    let used = allocation_counter::measure(|| {
        let mut choices = Sampler::choices(&request("n", 4096), &options).unwrap();
        choices.iter_mut().for_each(|choice| drop(choice.sample(&rows[..1024]).unwrap()));
        let mut beams = BeamSearch::new(&request("num_beams", 64), &options).unwrap();
        beams.step(&rows[..1024]).unwrap();
        beams.step(&rows).unwrap();
    });
    assert!(used.bytes_max < 64 << 20, "{} bytes", used.bytes_max);
}
