//! Random requests, rows and call sequences, held to the naive reference token for token.

use fastrand::Rng;
use logitwise::half::{bf16, f16};
use logitwise::{Code, Result, Sampler, SamplerOptions, Step};

use crate::oracles::naive::{Naive, NaiveStep};
use crate::support::inputs::{self, below, seeds};
use crate::support::{Backend, Value, canonical, json, params, test};

on_each_backend!(random_steps, steps_on_real_rows);

fn pair(rng: &mut Rng, vocab_size: usize, every_filter: bool) -> (Sampler, Naive) {
    let mut request = inputs::request(rng, vocab_size, every_filter);
    for scope in ["dry_scope", "no_repeat_ngram_scope"] {
        request[scope] = json!(inputs::pick(rng, &["all", "output"]));
    }
    if every_filter && request["mirostat"].is_null() && rng.u8(..5) == 0 {
        request["adaptive_target"] = json!(inputs::pick(rng, &[0.0, 0.3, 1.0]));
        request["adaptive_decay"] = json!(inputs::pick(rng, &[0.0, 0.9]));
    }
    pair_for(request, rng, vocab_size)
}

fn pair_for(request: Value, rng: &mut Rng, vocab_size: usize) -> (Sampler, Naive) {
    let params = params(request);
    let token_count = if rng.u8(..4) == 0 { 1 + below(rng, vocab_size) } else { vocab_size };
    let prompt = inputs::ids(rng, 60, vocab_size);
    let options = SamplerOptions::new(vocab_size).token_count(token_count).prompt(&prompt);
    (
        Sampler::with_options(&params, &options).unwrap(),
        Naive::new(canonical(&params), token_count, &prompt),
    )
}

#[track_caller]
fn assert_same(step: Result<Step>, expected: Option<NaiveStep>, seed: u64, sampler: &Sampler) {
    let step = step.map_err(|error| error.code()).map(|step| NaiveStep {
        token: step.token,
        logprob: step.logprob,
        top_logprobs: step.top_logprobs.iter().map(|top| (top.token, top.logprob)).collect(),
    });
    assert_eq!(step, expected.ok_or(Code::NoTokenLeft), "seed {seed}: {sampler:?}");
}

/// Samples `row` in a random format, and returns the values that this format holds.
async fn sample_in_any_format(
    backend: &Backend,
    rng: &mut Rng,
    sampler: &mut Sampler,
    row: Vec<f32>,
) -> (Result<Step>, Vec<f32>) {
    let within = |x: f32, max: f32| if x.is_finite() { x.clamp(-max, max) } else { x };
    match rng.u8(..4) {
        0 => {
            let row: Vec<f16> = row.iter().map(|&x| f16::from_f32(within(x, 65504.0))).collect();
            (backend.sample(sampler, &row).await, row.iter().map(|x| x.to_f32()).collect())
        }
        1 => {
            let row: Vec<bf16> =
                row.iter().map(|&x| bf16::from_f32(within(x, bf16::MAX.into()))).collect();
            (backend.sample(sampler, &row).await, row.iter().map(|x| x.to_f32()).collect())
        }
        _ => (backend.sample(sampler, &row).await, row),
    }
}

async fn random_steps(backend: &Backend) {
    for seed in seeds(backend.cases(1500, 150)) {
        let rng = &mut Rng::with_seed(seed);
        let vocab_size = inputs::length(rng);
        let (mut sampler, mut naive) = pair(rng, vocab_size, seed % backend.cases(2, 8) == 0);
        for _ in 0..3 {
            let row = inputs::row(rng, vocab_size);
            let (step, row) = sample_in_any_format(backend, rng, &mut sampler, row).await;
            assert_same(step, naive.sample(&row), seed, &sampler);
        }
    }
}

async fn steps_on_real_rows(backend: &Backend) {
    let rows = inputs::real_rows();
    for seed in seeds(backend.cases(40, 12)) {
        let rng = &mut Rng::with_seed(seed);
        let (mut sampler, mut naive) = pair(rng, inputs::REAL_VOCAB_SIZE, seed % 2 == 0);
        // The same row twice, so that the second step penalises its best tokens.
        for _ in 0..2 {
            let row = rows[seed as usize % rows.len()].clone();
            let (step, row) = sample_in_any_format(backend, rng, &mut sampler, row).await;
            assert_same(step, naive.sample(&row), seed, &sampler);
        }
    }
}

#[test]
fn wide_nuclei_and_long_histories() {
    for seed in seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let vocab_size = 4096 + below(rng, 3000);
        let mut request = inputs::request(rng, vocab_size, seed % 3 == 0);
        for field in ["min_keep", "mirostat", "penalty_window", "allowed_token_ids"] {
            request[field] = Value::Null;
        }
        request["top_p"] = json!(inputs::pick(rng, &[0.1, 0.5, 0.95, 0.999]));
        request["top_k"] = json!(inputs::pick(rng, &[-1, -1, -1, -1, 40]));
        request["temperature"] = json!(inputs::pick(rng, &[1, 3, 20]));
        let (mut sampler, mut naive) = pair_for(request, rng, vocab_size);
        let long: Vec<u32> = (0..2000).map(|_| below(rng, naive.token_count) as u32).collect();
        for &token in &long[..inputs::pick(rng, &[0, 0, 2000])] {
            sampler.accept(token).unwrap();
            naive.accept(token);
        }
        let mut row = inputs::row(rng, vocab_size);
        // A pattern in step with the sample, so that the guess at the nucleus's end is wrong.
        let lift = inputs::pick(rng, &[0.0, 0.0, 0.5, -0.5]);
        row.iter_mut().step_by(naive.token_count.max(2048) / 2048).for_each(|logit| *logit += lift);
        assert_eq!(sampler.probabilities(&row).ok(), naive.probabilities(&row), "seed {seed}");
        for _ in 0..2 {
            assert_same(sampler.sample(&row), naive.sample(&row), seed, &sampler);
        }
    }
}

#[test]
fn random_call_sequences() {
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let vocab_size = inputs::pick(rng, &[3, 7, 40, 300]);
        let (mut sampler, mut naive) = pair(rng, vocab_size, true);
        let learns = naive.params["mirostat"] != 0 || naive.params["adaptive_target"] != -1;
        for _ in 0..40 {
            let row = inputs::row(rng, vocab_size);
            match rng.u8(..12) {
                0 => {
                    let count = below(rng, naive.output.len() + 1);
                    sampler.rollback(count).unwrap();
                    naive.truncate(naive.output.len() - count);
                }
                1 => {
                    naive.choice = rng.u32(..4);
                    sampler = sampler.fork_choice(naive.choice).unwrap();
                }
                2 => {
                    naive.prompt = inputs::ids(rng, 20, vocab_size);
                    sampler.set_prompt(&naive.prompt).unwrap();
                }
                3 => {
                    let output = inputs::ids(rng, if learns { 0 } else { 20 }, naive.token_count);
                    sampler.reset(&output).unwrap();
                    naive.truncate(0);
                    output.into_iter().for_each(|token| naive.accept(token));
                }
                4 if !learns => {
                    let token = below(rng, naive.token_count) as u32;
                    sampler.accept(token).unwrap();
                    naive.accept(token);
                }
                5 => {
                    assert_eq!(
                        sampler.probabilities(&row).ok(),
                        naive.probabilities(&row),
                        "seed {seed}"
                    );
                    assert_eq!(
                        sampler.explain(&row).ok().map(|e| e.probabilities),
                        naive.probabilities(&row),
                        "seed {seed}"
                    );
                }
                6 => {
                    let mut penalised = row.clone();
                    sampler.apply_penalties(&mut penalised).unwrap();
                    assert_eq!(penalised, naive.penalised(&row), "seed {seed}");
                    let token = sampler.sample_penalized(&penalised).ok().map(|step| step.token);
                    assert_eq!(token, naive.sample(&row).map(|step| step.token), "seed {seed}");
                }
                7 => {
                    assert!(
                        sampler.sample(&row[1..]).is_err()
                            && sampler.accept(vocab_size as u32).is_err()
                    );
                    assert!(sampler.sample(&[&[f32::NAN], &row[1..]].concat()).is_err());
                    assert!(
                        sampler.rollback(naive.output.len() + 1).is_err()
                            && sampler.reset(&[0, u32::MAX]).is_err()
                    );
                }
                _ => assert_same(sampler.sample(&row), naive.sample(&row), seed, &sampler),
            }
            assert_eq!(sampler.output(), naive.output, "seed {seed}");
        }
    }
}
