//! Forced tokens, lengths that count the prompt, thinking budgets and DRY's breakers.
//! The other masks are held to the naive reference.

use logitwise::{Code, FinishReason, Sampler, SamplerOptions, Vocabulary};

use crate::support::{
    Backend, MASKED, Value, assert_fails, json, params, sampler_after, survivors, test,
    text_sampler,
};

on_each_backend!(
    forced_tokens_override_every_mask,
    lengths_may_count_the_prompt,
    a_thinking_budget_forces_the_end_marker
);

/// Greedy output for a row that never changes.
async fn run(backend: &Backend, mut request: Value, prompt: &[u32], row: &[f32]) -> Vec<u32> {
    request["temperature"] = json!(0);
    let mut sampler = sampler_after(request, row.len(), prompt, &[]);
    while sampler.finish_reason().is_none() {
        backend.sample(&mut sampler, row).await.unwrap();
    }
    sampler.output().to_vec()
}

async fn forced_tokens_override_every_mask(backend: &Backend) {
    let row = [MASKED, 1.0, 2.0, 3.0];
    let request = json!({
        "forced_bos_token_id": 0, "forced_eos_token_id": 1, "suppress_tokens": [0, 1],
        "begin_suppress_tokens": [3], "max_new_tokens": 4,
    });
    assert_eq!(run(backend, request, &[2, 2], &row).await, [0, 2, 3, 1]);

    let as_transformers =
        json!({ "dialect": "huggingface", "forced_bos_token_id": 0, "max_new_tokens": 2 });
    assert_eq!(run(backend, as_transformers.clone(), &[2], &row).await, [0, 3]);
    assert_eq!(run(backend, as_transformers, &[2, 2], &row).await, [3, 3]);

    for (mode, logprob, reported) in [("raw", 0.5f32.ln(), 2), ("processed", 0.0, 1)] {
        let mut sampler = sampler_after(
            json!({ "forced_bos_token_id": 1, "logprobs": 2, "logprobs_mode": mode }),
            2,
            &[],
            &[],
        );
        assert_fails(
            backend.sample(&mut sampler, &[f32::NAN, 0.0]).await,
            Code::InvalidLogit,
            "index 0",
        );
        let step = backend.sample(&mut sampler, &[0.0, 0.0]).await.unwrap();
        assert_eq!(
            (step.token, step.logprob, step.top_logprobs.len()),
            (1, Some(logprob), reported)
        );
    }
}

async fn lengths_may_count_the_prompt(backend: &Backend) {
    let row = [0.0, 1.0];
    assert_eq!(run(backend, json!({ "max_length": 5 }), &[0; 3], &row).await, [1, 1]);
    assert_eq!(
        run(backend, json!({ "max_length": 5, "max_new_tokens": 3 }), &[0; 3], &row).await,
        [1, 1, 1]
    );
    assert_eq!(
        run(backend, json!({ "min_length": 5, "eos_token_id": 1 }), &[0; 3], &row).await,
        [0, 0, 1]
    );
    assert_eq!(
        run(
            backend,
            json!({ "min_length": 5, "min_new_tokens": 1, "eos_token_id": 1 }),
            &[0; 3],
            &row
        )
        .await,
        [0, 1]
    );
    assert_eq!(
        sampler_after(json!({ "max_length": 2 }), 2, &[0; 3], &[]).finish_reason(),
        Some(FinishReason::Length)
    );
}

async fn a_thinking_budget_forces_the_end_marker(backend: &Backend) {
    let request = |budget: u32| json!({ "thinking_budget": budget, "thinking_start_ids": [1], "thinking_end_ids": [2, 3], "max_new_tokens": 5 });
    let row = [1.0, 0.0, 0.0, 0.0];
    assert_eq!(run(backend, request(2), &[1], &row).await, [0, 0, 2, 3, 0]);
    assert_eq!(run(backend, request(0), &[1], &row).await, [2, 3, 0, 0, 0]);
    // The prompt's thoughts count, and a marker that it has begun is finished.
    assert_eq!(run(backend, request(2), &[1, 0], &row).await, [0, 2, 3, 0, 0]);
    assert_eq!(run(backend, request(2), &[1, 0, 2], &row).await, [3, 0, 0, 0, 0]);
    assert_eq!(run(backend, request(0), &[1, 2, 3], &row).await, [0; 5]);
}

#[test]
fn thinking_markers_come_from_the_vocabulary_and_survive_rollback() {
    let vocabulary = Vocabulary::from_tokens(["a", "<think>", "</think>"], &[]).unwrap();
    let mut sampler =
        text_sampler(json!({ "thinking_budget": 1, "thinking_in_answer": true }), &vocabulary);
    sampler.reset(&[0, 1, 0, 2]).unwrap();
    for expected in [&[0, 1, 2][..], &[2], &[0, 1, 2], &[0, 1, 2]] {
        assert_eq!(survivors(&mut sampler, &[0.0; 3]), expected);
        sampler.rollback(1).unwrap();
    }
    let padded = SamplerOptions::new(3).token_count(2).vocabulary(&vocabulary);
    assert_fails(
        Sampler::with_options(&params(json!({ "thinking_budget": 1 })), &padded),
        Code::OutOfRange,
        "thinking_end_ids",
    );
}

#[test]
fn dry_repeats_stop_at_a_breaker() {
    let vocabulary = Vocabulary::from_tokens(["a", "b", "c", "x:", "-", "->"], &[]).unwrap();
    let penalties = |breakers: Value, output: &[u32]| {
        let mut sampler = text_sampler(
            json!({ "dry_multiplier": 1, "dry_base": 2, "dry_sequence_breakers": breakers }),
            &vocabulary,
        );
        sampler.reset(output).unwrap();
        let mut row = [0.0; 6];
        sampler.apply_penalties(&mut row).unwrap();
        row
    };
    let repeat = [0, 3, 0, 1, 2, 0, 3, 0, 1];
    assert_eq!(penalties(json!([]), &repeat)[2], -4.0);
    assert_eq!(penalties(json!(null), &repeat)[2], -1.0);
    // A breaker itself is spared.
    assert_eq!(penalties(json!([]), &[0, 1, 3, 0, 1])[3], -1.0);
    assert_eq!(penalties(json!(null), &[0, 1, 3, 0, 1]), [0.0; 6]);
    // A breaker may span tokens.
    let spanning = [4, 5, 0, 1, 2, 4, 5, 0, 1];
    assert_eq!(penalties(json!(["-->"]), &spanning)[2], -1.0);
    assert_eq!(penalties(json!(["--->"]), &spanning)[2], -4.0);
}
