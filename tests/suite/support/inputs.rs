//! Recorded rows, and seeded generators of awkward rows and requests.

use fastrand::Rng;

use super::{MASKED, Value, json};

pub const REAL_VOCAB_SIZE: usize = 49_152;

/// `LOGITWISE_CASES=100` runs a hundred times as many cases.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("LOGITWISE_CASES").map_or(1, |times| times.parse().unwrap())
}

/// Rows that SmolLM2-135M-Instruct gave.
pub fn real_rows() -> Vec<Vec<f32>> {
    let logits = include_bytes!("../../../fixtures/rows.f32").as_chunks().0;
    logits
        .chunks(REAL_VOCAB_SIZE)
        .map(|row| row.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
        .collect()
}

/// A real row made longer with more of its own tail.
pub fn widened(row: &[f32], length: usize, rng: &mut Rng) -> Vec<f32> {
    let mut sorted = row.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    (0..length)
        .map(|id| row.get(id).copied().unwrap_or_else(|| pick(rng, &sorted[2000..])))
        .collect()
}

/// Draws as `u32`, so that 32-bit targets see the same cases.
pub fn below(rng: &mut Rng, bound: usize) -> usize {
    rng.u32(..bound as u32) as usize
}

pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[below(rng, options.len())].clone()
}

pub fn ids(rng: &mut Rng, most: usize, bound: usize) -> Vec<u32> {
    // Often from a few ids, so that they repeat and meet those of other settings.
    let bound = if rng.bool() { bound.min(6) } else { bound };
    (0..below(rng, most + 1)).map(|_| below(rng, bound) as u32).collect()
}

/// A length at or near the edges of vectors, blocks and workgroups.
pub fn length(rng: &mut Rng) -> usize {
    match rng.u8(..8) {
        0..3 => 1 + below(rng, 40),
        3..6 => pick(rng, &[64, 256, 512, 1024, 4096]) + below(rng, 5) - 2,
        _ => 1 + below(rng, 9000),
    }
}

pub fn row(rng: &mut Rng, length: usize) -> Vec<f32> {
    let (kind, offset) = (rng.u8(..9), pick(rng, &[0.0, 0.0, -100.0, 7.0]));
    let extremes = [f32::MAX, f32::MIN, 1e30, -1e30, 65504.0, -1e9, 1.0, 0.0];
    let near_zero = [0.0, -0.0, 1e-40, -1e-40, f32::MIN_POSITIVE, -f32::MIN_POSITIVE, -1e-7, -1.0];
    let mut logit = |id: usize| match kind {
        0 => offset,
        1 => offset + f32::from(rng.u8(..4)),
        2 => offset + rng.f32() * 0.01,
        3 => pick(rng, &extremes),
        4 => pick(rng, &near_zero),
        5 => offset + id as f32 * 0.01,
        // A few likely tokens over a long tail, as from a model.
        _ => offset + (0..6).map(|_| rng.f32()).product::<f32>() * 60.0 + rng.f32() * 4.0,
    };
    let mut row: Vec<f32> = (0..length).map(&mut logit).collect();
    let masked_share = pick(rng, &[0.0, 0.0, 0.0, 0.3, 0.99]);
    row.iter_mut().skip(1).filter(|_| rng.f32() < masked_share).for_each(|logit| *logit = MASKED);
    row
}

/// A request with a random few settings. Without `every_filter`, those that a GPU runs itself.
pub fn request(rng: &mut Rng, vocab_size: usize, every_filter: bool) -> Value {
    let mut filters = [
        "temperature",
        "top_n_sigma",
        "top_k",
        "top_p",
        "min_p",
        "typical_p",
        "epsilon_cutoff",
        "eta_cutoff",
        "xtc",
    ];
    let mut penalties = ["logit_bias", "presence_frequency", "repetition", "dry"];
    (1..filters.len()).for_each(|last| filters.swap(last, below(rng, last + 1)));
    (1..penalties.len()).for_each(|last| penalties.swap(last, below(rng, last + 1)));
    let biases = [json!(false), json!(-5), json!(0.5), json!(30), json!(1e38)];
    let bias: serde_json::Map<_, _> =
        ids(rng, 8, vocab_size).iter().map(|id| (id.to_string(), pick(rng, &biases))).collect();
    let word = |rng: &mut Rng| {
        [ids(rng, 2, vocab_size.min(6)), vec![below(rng, vocab_size.min(6)) as u32]].concat()
    };
    let numbers = |rng: &mut Rng, options: &[f64]| json!(pick(rng, options));
    let mut settings = vec![
        (2, "temperature", numbers(rng, &[0.0, 1e-5, 0.3, 0.7, 1.5, 4.0, 1e30])),
        (3, "top_k", numbers(rng, &[1.0, 2.0, 5.0, 40.0, 300.0, 3000.0, 1e12])),
        (3, "top_p", numbers(rng, &[1e-12, 0.3, 0.5, 0.9, 0.99, 0.999_999])),
        (4, "min_p", numbers(rng, &[1e-30, 0.001, 0.05, 0.5, 1.0])),
        (5, "min_keep", numbers(rng, &[2.0, 7.0, 400.0])),
        (2, "filter_order", json!(filters)),
        (2, "penalty_order", json!(penalties)),
        (3, "presence_penalty", numbers(rng, &[-2.0, 0.2, 1.5])),
        (3, "frequency_penalty", numbers(rng, &[-0.7, 0.1, 2.0])),
        (3, "repetition_penalty", numbers(rng, &[1e-50, 0.5, 1.1, 3.0, 1e300])),
        (3, "repetition_scope", json!("output")),
        (3, "presence_frequency_scope", json!("all")),
        (4, "penalty_window", numbers(rng, &[1.0, 3.0, 20.0])),
        (3, "logit_bias", json!(bias)),
        (6, "sequence_bias", json!([[word(rng), pick(rng, &biases)]])),
        (6, "dry_multiplier", numbers(rng, &[0.8, 50.0])),
        (2, "dry_allowed_length", numbers(rng, &[0.0, 1.0, 3.0])),
        (3, "dry_penalty_last_n", json!(9)),
        (6, "bad_words_ids", json!([word(rng), word(rng)])),
        (2, "bad_words_scope", json!("output")),
        (6, "suppress_tokens", json!(ids(rng, 30, vocab_size))),
        (8, "begin_suppress_tokens", json!(ids(rng, 3, vocab_size))),
        (8, "allowed_token_ids", json!([ids(rng, 600, vocab_size), vec![0]].concat())),
        (6, "no_repeat_ngram_size", numbers(rng, &[1.0, 2.0, 3.0])),
        (3, "logprobs", numbers(rng, &[0.0, 1.0, 5.0, 300.0])),
        (2, "logprobs_mode", json!("processed")),
    ];
    if every_filter {
        settings.extend([
            (5, "typical_p", numbers(rng, &[0.2, 0.9, 0.9999])),
            (5, "top_n_sigma", numbers(rng, &[0.5, 1.0, 3.0])),
            (6, "epsilon_cutoff", numbers(rng, &[3e-4, 0.2])),
            (6, "eta_cutoff", numbers(rng, &[3e-4, 0.2])),
            (4, "xtc_probability", numbers(rng, &[0.5, 1.0])),
            (2, "xtc_threshold", numbers(rng, &[0.0, 0.01, 0.5])),
            (6, "dynatemp_range", numbers(rng, &[0.5, 2.0])),
            (2, "dynatemp_exponent", numbers(rng, &[0.0, 2.0])),
            (8, "mirostat", numbers(rng, &[1.0, 2.0])),
        ]);
    }
    let mut request =
        json!({ "seed": rng.u64(..u64::MAX).to_string(), "dry_sequence_breakers": [] });
    for (one_in, key, value) in settings {
        if rng.u8(..one_in) == 0 {
            request[key] = value;
        }
    }
    // Only stored parameters may ban all of their allowed tokens, and a step must then fail alike.
    if !request["allowed_token_ids"].is_null() {
        request["dialect"] = json!("canonical");
    }
    request
}
