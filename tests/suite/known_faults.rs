//! Small inputs on which other samplers have failed. Those about text, grammars and beams are
//! with their topics.

use logitwise::half::f16;
use logitwise::{Code, Params, ParseOptions, Sampler, SamplerOptions};

use crate::support::{Backend, Value, assert_fails, json, params, sampler, sampler_after, test};

on_each_backend!(penalty_arithmetic, filter_boundaries, greedy_choices, invalid_rows);

async fn penalty_arithmetic(backend: &Backend) {
    let all_three = |dialect: &str, bias: Value| json!({ "dialect": dialect, "repetition_penalty": 2, "frequency_penalty": 0.5, "presence_penalty": 0.25, "logit_bias": bias });
    let check =
        async |request: Value, prompt: &[u32], output: &[u32], before: &[f32], after: &[f32]| {
            let mut row = before.to_vec();
            backend
                .penalise(&[sampler_after(request.clone(), row.len(), prompt, output)], &mut row, 0)
                .await;
            assert_eq!(row, after, "{request}");
        };
    // A negative logit is multiplied, not divided.
    check(json!({ "repetition_penalty": 2 }), &[], &[0], &[-1.0, -1.5], &[-2.0, -1.5]).await;
    // Repetition applies once, however often the token occurred.
    check(json!({ "repetition_penalty": 2 }), &[], &[0, 0, 0], &[8.0, 3.0], &[4.0, 3.0]).await;
    // The prompt is not output, and engines differ in order and scope.
    for (dialect, bias, after) in [
        ("default", json!(null), [2.0, 1.375, 4.0]),
        ("vllm", json!(null), [2.0, 0.75, 4.0]),
        ("default", json!({ "1": 1 }), [2.0, 1.875, 4.0]),
        ("tokenspeed", json!({ "1": 1 }), [4.0, 1.75, 4.0]),
        ("sglang", json!({ "1": 1 }), [4.0, 2.375, 4.0]),
        ("vllm", json!({ "1": 1 }), [2.0, 1.25, 4.0]),
    ] {
        check(all_three(dialect, bias), &[0], &[1, 1], &[4.0; 3], &after).await;
    }
}

async fn filter_boundaries(backend: &Backend) {
    let descending = [0.4, 0.3, 0.2, 0.1].map(f32::ln);
    let cases: [(Value, &[f32], &[u32]); 6] = [
        (json!({ "top_p": 0.5 }), &[0.0; 4], &[0, 1]),
        (json!({ "top_p": 0.3 }), &[0.0; 10], &[0, 1, 2]),
        (json!({ "top_k": 1, "top_p": 0.5 }), &[0.0, -0.1, -0.2], &[0]),
        (json!({ "top_k": 2, "top_p": 0.5 }), &descending, &[0]),
        (json!({ "top_k": 2, "top_p": 0.5, "dialect": "sglang" }), &descending, &[0, 1]),
        (json!({ "min_p": 0.1 }), &[-1.0, -2.0, -5.0], &[0, 1]),
    ];
    for (mut request, row, survivors) in cases {
        request["logprobs"] = json!(20);
        request["logprobs_mode"] = json!("processed");
        let step = backend.sample(&mut sampler(request.clone(), row.len()), row).await.unwrap();
        assert_eq!(
            step.top_logprobs.iter().map(|top| top.token).collect::<Vec<_>>(),
            survivors,
            "{request}"
        );
        assert!(survivors.contains(&step.token));
    }
}

async fn greedy_choices(backend: &Backend) {
    let greedy = || json!({ "temperature": 0 });
    // An alias is applied, not just accepted.
    let mut aliased = sampler_after(json!({ "temperature": 0, "repeat_penalty": 5 }), 2, &[], &[0]);
    assert_eq!(backend.token(&mut aliased, &[2.0, 1.0]).await, 1);
    // Ties go to the lower id, and the zeros all tie.
    assert_eq!(backend.token(&mut sampler(greedy(), 3), &[1.0, 3.0, 3.0]).await, 1);
    assert_eq!(backend.token(&mut sampler(greedy(), 4), &[-1.0, -1e-40, 0.0, 1e-40]).await, 1);
    let halves = [0x3C00, 0x4000, 0xC000].map(f16::from_bits);
    assert_eq!(backend.sample(&mut sampler(greedy(), 3), &halves).await.unwrap().token, 1);
    // Padding is never drawn, whatever it holds.
    let mut padded =
        Sampler::with_options(&params(greedy()), &SamplerOptions::new(4).token_count(3)).unwrap();
    assert_eq!(backend.token(&mut padded, &[0.0, 1.0, 0.0, 9.0]).await, 1);
    assert_eq!(backend.token(&mut padded, &[0.0, 1.0, 0.0, f32::NAN]).await, 1);
    // A bad word longer than the history bans nothing.
    let mut short =
        sampler_after(json!({ "temperature": 0, "bad_words_ids": [[0, 1, 2]] }), 3, &[], &[1]);
    assert_eq!(backend.token(&mut short, &[0.0, 0.0, 1.0]).await, 2);
}

async fn invalid_rows(backend: &Backend) {
    let mut top_two = sampler(json!({ "top_k": 2 }), 3);
    assert_fails(
        backend.sample(&mut top_two, &[1.0, f32::NAN, 2.0]).await,
        Code::InvalidLogit,
        "NaN at index 1",
    );
    assert_fails(
        backend.sample(&mut top_two, &[f16::NAN; 3]).await,
        Code::InvalidLogit,
        "NaN at index 0",
    );
    assert!(top_two.output().is_empty());
}

#[test]
fn invalid_requests() {
    let error = assert_fails(Params::builder().top_p(f64::NAN).build(), Code::OutOfRange, "NaN");
    assert_eq!(error.field(), Some("top_p"));
    assert_fails(Params::from_json(r#"{ "repetition_penalty": 0 }"#), Code::OutOfRange, "1 is off");
    assert_eq!(Params::from_json(r#"{ "stop": [""] }"#).unwrap_err().field(), Some("stop"));

    let bias = r#"{ "logit_bias": { "4": -100 } }"#;
    let early = Params::from_json_with(bias, &ParseOptions::new().vocab_size(4));
    assert_eq!(assert_fails(early, Code::OutOfRange, "0 to 3").field(), Some("logit_bias"));
    let late = Sampler::new(&Params::from_json(bias).unwrap(), 4);
    assert_eq!(assert_fails(late, Code::OutOfRange, "0 to 3").field(), Some("logit_bias"));
}

#[test]
fn spellings_of_off() {
    for off in [json!(0), json!(-1), json!(null)] {
        assert_eq!(params(json!({ "top_k": off })), Params::default());
    }
}
