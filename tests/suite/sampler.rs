//! A sampler's life: seeds, forks, stops, rollbacks, processors and bad input.

use logitwise::half::{bf16, f16};
use logitwise::{Code, Error, FinishReason, ProcessorContext, Sampler, SamplerOptions, StopReason};

use crate::support::{
    Backend, MASKED, Value, assert_fails, json, params, sampler, spelled, survivors, test,
};

on_each_backend!(
    invalid_values_are_found_anywhere,
    invalid_values_can_be_removed,
    a_fully_masked_row_is_an_error,
    stops_come_before_length,
    processors_edit_a_copy_before_the_masks,
);

fn draws(sampler: &mut Sampler) -> Vec<u32> {
    (0..12).map(|_| sampler.sample(&[0.0; 1000]).unwrap().token).collect()
}

#[test]
fn a_seed_replays_through_fork_reset_rollback_and_accept() {
    let mut first = sampler(json!({ "presence_penalty": 1 }), 1000);
    let mut fork = first.fork();
    let tokens = draws(&mut first);
    assert_eq!(draws(&mut fork), tokens);
    fork.reset(&[]).unwrap();
    assert_eq!(draws(&mut fork), tokens);
    fork.rollback(12).unwrap();
    assert_eq!(draws(&mut fork), tokens);

    let mut resumed =
        sampler(json!({ "presence_penalty": 1, "seed": first.seed().to_string() }), 1000);
    tokens[..5].iter().for_each(|&token| drop(resumed.accept(token).unwrap()));
    assert_eq!(draws(&mut resumed)[..7], tokens[5..]);
    assert_ne!(sampler(json!({}), 1).seed(), first.seed());
}

#[test]
fn the_request_id_stands_in_for_a_missing_seed() {
    let seed = |request| {
        Sampler::with_options(&params(request), &SamplerOptions::new(1).request_id("123456789"))
            .unwrap()
            .seed()
    };
    // The published check value of CRC-32.
    assert_eq!(seed(json!({})), 0xCBF4_3926);
    assert_eq!(seed(json!({ "seed": -1 })), 0xCBF4_3926);
    assert_eq!(seed(json!({ "seed": 0 })), 0);
    assert_eq!(seed(json!({ "seed": -2 })), u64::MAX - 1);
}

#[test]
fn choices_differ_and_do_not_depend_on_n() {
    let options = SamplerOptions::new(1000);
    let outputs = |n: u32| {
        Sampler::choices(&params(json!({ "seed": 5, "n": n })), &options)
            .unwrap()
            .iter_mut()
            .map(draws)
            .collect::<Vec<_>>()
    };
    let three = outputs(3);
    assert!(three.len() == 3 && three[0] != three[1] && three[1] != three[2]);
    assert_eq!(outputs(2), three[..2]);
    assert_eq!(draws(&mut sampler(json!({ "seed": 5 }), 1000)), three[0]);
    let request = params(json!({ "seed": 5, "n": 3 }));
    assert_eq!(
        draws(&mut Sampler::with_options(&request, &options.clone().choice_index(2)).unwrap()),
        three[2]
    );
    assert_fails(
        Sampler::with_options(&request, &options),
        Code::MissingRequirement,
        spelled("choice_index", "choiceIndex"),
    );
}

async fn invalid_values_are_found_anywhere(backend: &Backend) {
    let mut sampler = sampler(json!({ "temperature": 0, "suppress_tokens": [17] }), 4200);
    for index in [0, 17, 255, 256, 4095, 4199] {
        for (value, name) in [(f32::NAN, "NaN"), (-f32::NAN, "NaN"), (f32::INFINITY, "Infinity")] {
            let mut row = vec![-1.0; 4200];
            (row[5], row[4199], row[index]) = (MASKED, f32::INFINITY, value);
            if index < 4096 && value.is_nan() {
                row[4199] = 0.0;
            }
            let words = format!("{name} at index {index};");
            assert_fails(backend.sample(&mut sampler, &row).await, Code::InvalidLogit, &words);
            let halves: Vec<f16> = row.iter().map(|&x| f16::from_f32(x)).collect();
            assert_fails(backend.sample(&mut sampler, &halves).await, Code::InvalidLogit, &words);
            let halves: Vec<bf16> = row.iter().map(|&x| bf16::from_f32(x)).collect();
            assert_fails(backend.sample(&mut sampler, &halves).await, Code::InvalidLogit, &words);
        }
    }
    assert!(sampler.output().is_empty());
}

async fn invalid_values_can_be_removed(backend: &Backend) {
    let mut sampler = sampler(json!({ "remove_invalid_values": true, "logprobs": 3 }), 3);
    let step = backend.sample(&mut sampler, &[f32::NAN, 1.0, f32::INFINITY]).await.unwrap();
    assert_eq!((step.token, step.logprob, step.top_logprobs.len()), (2, Some(0.0), 2));
    assert_eq!(backend.token(&mut sampler, &[f32::NAN, -5.0, f32::NAN]).await, 1);
    assert_fails(backend.sample(&mut sampler, &[f32::NAN; 3]).await, Code::NoTokenLeft, "no token");
}

async fn a_fully_masked_row_is_an_error(backend: &Backend) {
    for request in [json!({}), json!({ "temperature": 0 }), json!({ "top_p": 0.5, "min_keep": 2 })]
    {
        assert_fails(
            backend.sample(&mut sampler(request, 2), &[MASKED; 2]).await,
            Code::NoTokenLeft,
            "masked",
        );
    }
    let mut banned = sampler(json!({ "logit_bias": { "0": false } }), 2);
    assert_fails(backend.sample(&mut banned, &[0.0, MASKED]).await, Code::NoTokenLeft, "banned");
}

async fn stops_come_before_length(backend: &Backend) {
    let run = async |mut request: Value| {
        request["temperature"] = json!(0);
        let mut sampler = sampler(request, 3);
        loop {
            let step = backend.sample(&mut sampler, &[1.0, 2.0, 3.0]).await.unwrap();
            if let Some(reason) = step.finish_reason {
                assert_fails(
                    backend.sample(&mut sampler, &[0.0; 3]).await,
                    Code::Finished,
                    reason.as_str(),
                );
                return (sampler.output().to_vec(), reason, step.stop_reason);
            }
        }
    };
    let stopped =
        |output: &[u32]| (output.to_vec(), FinishReason::Stop, Some(StopReason::Token(2)));
    assert_eq!(run(json!({ "eos_token_id": 2, "max_new_tokens": 1 })).await, stopped(&[2]));
    assert_eq!(
        run(json!({ "eos_token_id": 2, "stop_token_ids": [1], "min_new_tokens": 2 })).await,
        stopped(&[0, 0, 2])
    );
    assert_eq!(
        run(json!({ "eos_token_id": 2, "stop_token_ids": [2], "ignore_eos": true })).await,
        stopped(&[2])
    );
    let ignored =
        json!({ "eos_token_id": 2, "ignore_eos": true, "min_new_tokens": 1, "max_new_tokens": 2 });
    assert_eq!(run(ignored).await, (vec![2, 2], FinishReason::Length, None));
}

#[test]
fn a_rollback_reopens_a_finished_sequence() {
    assert_eq!(
        sampler(json!({ "max_new_tokens": 0 }), 2).finish_reason(),
        Some(FinishReason::Length)
    );
    let mut sampler = sampler(json!({ "eos_token_id": 1 }), 2);
    sampler.reset(&[0, 1]).unwrap();
    sampler.rollback(0).unwrap();
    assert_fails(sampler.accept(0), Code::Finished, "stop");
    assert_fails(sampler.reset(&[1, 0]), Code::Finished, "output[1]");
    assert_eq!(sampler.output(), [0, 1]);
    sampler.rollback(1).unwrap();
    assert_eq!(sampler.finish_reason(), None);
    assert_fails(sampler.rollback(2), Code::OutOfRange, "has 1");
}

#[test]
fn bad_arguments_name_themselves() {
    let plain = params(json!({}));
    let with = |options: SamplerOptions| Sampler::with_options(&plain, &options);
    assert_fails(Sampler::new(&plain, 0), Code::OutOfRange, spelled("vocab_size", "vocabSize"));
    assert_fails(Sampler::new(&plain, 4_194_305), Code::LimitExceeded, "4194304");
    assert_fails(
        with(SamplerOptions::new(4).token_count(5)),
        Code::OutOfRange,
        spelled("token_count", "tokenCount"),
    );
    assert_fails(
        with(SamplerOptions::new(4).prompt(&[0, 4])),
        Code::InvalidToken,
        "prompt[1] is 4",
    );
    assert_fails(with(SamplerOptions::new(4).choice_index(4096)), Code::LimitExceeded, "4096");

    let mut padded = with(SamplerOptions::new(4).token_count(3)).unwrap();
    assert_fails(padded.accept(3), Code::InvalidToken, "0 to 2");
    assert_fails(padded.sample(&[0.0; 8]), Code::WrongLength, "only the last");
    assert_fails(padded.set_prompt(&vec![0; (1 << 24) + 1]), Code::LimitExceeded, "16777216");
    assert!(padded.output().is_empty() && padded.prompt().is_empty());
}

#[test]
fn a_setting_that_lacks_its_needs_is_refused_or_warned_of() {
    for (request, words) in [
        (json!({ "stopSequences": ["a"] }), "stopSequences needs the vocabulary"),
        (json!({ "num_beams": 2 }), "BeamSearch"),
        (json!({ "regex": "a", "eos_token_id": 0 }), "regex needs the grammars"),
        (json!({ "thinking_budget": 4 }), "thinking_start_ids"),
        (json!({ "dry_multiplier": 1 }), "dry_sequence_breakers"),
    ] {
        assert_fails(Sampler::new(&params(request), 4), Code::MissingRequirement, words);
    }
    let idle = sampler(
        json!({ "custom_params": { "a": 1 }, "stream_interval": 2, "forced_eos_token_id": 1 }),
        4,
    );
    let fields: Vec<_> =
        idle.warnings().iter().map(|warning| warning.field.as_deref().unwrap()).collect();
    assert_eq!(fields, ["stream_interval", "custom_params", "forced_eos_token_id"]);
}

async fn processors_edit_a_copy_before_the_masks(backend: &Backend) {
    let request = json!({ "temperature": 0, "suppress_tokens": [3], "logprobs": 0, "custom_params": { "Boost": 9 } });
    let options = SamplerOptions::new(4)
        .prompt(&[1])
        .processor(|logits: &mut [f32], context: &ProcessorContext| {
            logits[context.prompt()[0] as usize] +=
                context.custom_params()["Boost"].as_f64().unwrap() as f32;
            logits[3] = 100.0;
            Ok(())
        })
        .processor(|logits: &mut [f32], context: &ProcessorContext| match context.output().len() {
            0 => Ok(()),
            1 => Err(Error::new(Code::CallbackFailed, "on purpose")),
            _ => {
                logits[2] = f32::NAN;
                Ok(())
            }
        });
    let mut sampler = Sampler::with_options(&params(request), &options).unwrap();
    let step = backend.sample(&mut sampler, &[0.0; 4]).await.unwrap();
    assert_eq!((step.token, step.logprob), (1, Some(0.25f32.ln())));
    assert_fails(backend.sample(&mut sampler, &[0.0; 4]).await, Code::CallbackFailed, "on purpose");
    sampler.accept(0).unwrap();
    assert_fails(
        backend.sample(&mut sampler, &[0.0; 4]).await,
        Code::InvalidLogit,
        "after the processors",
    );
    assert_eq!(sampler.output(), [1, 0]);
}

#[test]
fn accept_with_logits_reports_and_learns_as_sample_does() {
    let row = [2.0, 1.0, 0.0, -1.0, -8.0];
    let mut drawing = sampler(
        json!({ "mirostat": 2, "mirostat_tau": 1, "mirostat_eta": 0.5, "logprobs": 2, "seed": 3 }),
        5,
    );
    let mut told = drawing.fork();
    for _ in 0..20 {
        let step = drawing.sample(&row).unwrap();
        assert_eq!(told.accept_with_logits(step.token, &row).unwrap(), step);
        assert_eq!(survivors(&mut told, &row), survivors(&mut drawing, &row));
    }
    assert_fails(told.accept(0), Code::MissingRequirement, "mirostat");
}

#[test]
fn explain_names_the_stage_that_removed_each_token() {
    let request = json!({
        "allowed_token_ids": [0, 1, 2, 3, 4, 5, 6, 7], "logit_bias": { "1": false }, "eos_token_id": 2,
        "min_new_tokens": 1, "top_k": 3, "top_p": 0.8,
    });
    let mut sampler =
        Sampler::with_options(&params(request), &SamplerOptions::new(10).token_count(9)).unwrap();
    let explanation =
        sampler.explain(&[MASKED, 9.0, 9.0, 4.0, 3.0, 2.0, 1.0, 0.0, 9.0, 9.0]).unwrap();
    let removers: Vec<_> =
        (0..10).map(|token| explanation.removed_by(token).unwrap_or("")).collect();
    assert_eq!(
        removers,
        [
            "logits",
            "logit_bias",
            "min_new_tokens",
            "",
            "",
            "top_p",
            "top_k",
            "top_k",
            "allowed_token_ids",
            "padding"
        ]
    );
    let last = explanation.stages.last().unwrap();
    assert_eq!((last.name, last.survivors), ("top_p", 2));
    assert!(sampler.output().is_empty());
}

#[test]
fn a_sampler_can_move_between_threads() {
    fn is_shareable<T: Send + Sync + Clone>(_: &T) {}
    let sampler = sampler(json!({ "seed": 1 }), 1000);
    is_shareable(&sampler);
    #[cfg(not(target_arch = "wasm32"))]
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(|| draws(&mut sampler.fork())).join().unwrap()),
        draws(&mut sampler.fork())
    );
}
