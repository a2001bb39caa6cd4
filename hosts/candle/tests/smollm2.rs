//! Whole generations with the real model.

use std::sync::{LazyLock, Mutex, PoisonError};

use logitwise::{
    BeamSearch, FinishReason, Grammars, Params, ParseOptions, Sampler, SamplerOptions,
};
use logitwise_real_model::decode::{self, Prefilled, Tally};
use logitwise_real_model::files::DEFAULT_MODEL;
use logitwise_real_model::model::Model;
use serde_json::{Value, json};

static MODEL: LazyLock<Mutex<(Model, Grammars)>> = LazyLock::new(|| {
    let model = Model::load(DEFAULT_MODEL, None).unwrap();
    let grammars = Grammars::new(&model.vocabulary).unwrap();
    Mutex::new((model, grammars))
});

fn generate(prompt: &str, is_raw: bool, request: &Value, draft: Option<usize>) -> (Sampler, Tally) {
    let (model, grammars) = &mut *MODEL.lock().unwrap_or_else(PoisonError::into_inner);
    let params = Params::from_json_with(
        request.to_string(),
        &ParseOptions::new().defaults(&model.generation_config),
    )
    .unwrap();
    let prompt = model.encode(prompt, is_raw).unwrap();
    let options = SamplerOptions::new(model.vocab_size()).prompt(&prompt).grammars(grammars);
    let (mut sampler, mut tally) =
        (Sampler::with_options(&params, &options).unwrap(), Tally::default());
    let state = Prefilled::new(model, sampler.prompt()).unwrap();
    match draft {
        Some(most) => {
            decode::speculate(model, state, &mut sampler, most, &mut tally, &mut |_, _| Ok(()))
        }
        None => decode::sample(model, state, &mut sampler, &mut tally, &mut |_, _| Ok(())),
    }
    .unwrap();
    (sampler, tally)
}

const LOOP: &str = "The cat sat on the mat. The cat sat on the mat.";

#[test]
fn a_penalty_ends_a_repetition_loop() {
    let repeats =
        |request| generate(LOOP, true, &request, None).0.text().matches("The cat sat").count();
    assert!(repeats(json!({ "max_new_tokens": 30 })) >= 4);
    assert!(
        repeats(
            json!({ "max_new_tokens": 30, "repetition_penalty": 1.3, "frequency_penalty": 0.6 })
        ) <= 1
    );
}

#[test]
fn look_up_drafts_leave_the_tokens_as_they_were() {
    let (mut drafted, mut accepted) = (0, 0);
    for seed in 1..=3 {
        let request = json!({ "temperature": 0.6, "seed": seed, "max_new_tokens": 24, "presence_penalty": 0.1 });
        let (speculated, tally) = generate(LOOP, true, &request, Some(4));
        assert_eq!(speculated.output(), generate(LOOP, true, &request, None).0.output());
        (drafted, accepted) = (drafted + tally.drafted, accepted + tally.drafts_accepted);
    }
    assert!(0 < accepted && accepted < drafted, "{accepted} of {drafted} drafts stood");
}

#[test]
fn every_finished_answer_fits_its_schema() {
    let schemas: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/schemas.json")).unwrap();
    assert_eq!(schemas.len(), 20);
    let mut finished = 0;
    for (seed, schema) in schemas.iter().enumerate() {
        let request = json!({ "json_schema": schema, "temperature": 0.7, "seed": seed, "max_new_tokens": 120 });
        let (sampler, _) = generate("Make up an example, as JSON.", false, &request, None);
        if sampler.finish_reason() == Some(FinishReason::Stop) {
            let answer = serde_json::from_str(sampler.text())
                .unwrap_or_else(|_| panic!("{}", sampler.text()));
            assert!(jsonschema::is_valid(schema, &answer), "{schema}: {answer}");
            finished += 1;
        }
    }
    println!("{finished} of 20 finished");
    assert!(finished >= 18, "{finished}");
}

#[test]
fn a_tool_call_is_completed() {
    let arguments = json!({ "type": "object", "properties": { "city": { "type": "string", "maxLength": 20 } }, "required": ["city"], "additionalProperties": false });
    let call = json!({ "type": "tag", "begin": "<function=weather>", "content": { "type": "json_schema", "json_schema": arguments }, "end": "</function>" });
    let format = json!({ "type": "triggered_tags", "triggers": ["<function="], "tags": [call], "stop_after_first": true });
    let prompt = "Q: Weather in Rome?\nA: <function=weather>{\"city\": \"Rome\"}</function>\n\
        Q: Weather in Oslo?\nA: <function=weather>{\"city\": \"Oslo\"}</function>\nQ: Weather in Paris?\nA:";
    let (sampler, _) = generate(
        prompt,
        true,
        &json!({ "structural_tag": { "format": format }, "max_new_tokens": 40 }),
        None,
    );
    assert_eq!(sampler.text().trim(), r#"<function=weather>{"city": "Paris"}</function>"#);
    assert_eq!(sampler.finish_reason(), Some(FinishReason::Stop));
}

#[test]
fn beams_equal_those_of_transformers() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/expected/beams-smollm2.json")).unwrap();
    let (model, _) = &mut *MODEL.lock().unwrap_or_else(PoisonError::into_inner);
    assert_eq!(cases.len(), 3);
    for case in cases {
        let prompt: Vec<u32> = serde_json::from_value(case["prompt"].clone()).unwrap();
        let params = Params::from_json(case["params"].to_string()).unwrap();
        let mut beams =
            BeamSearch::new(&params, &SamplerOptions::new(model.vocab_size()).prompt(&prompt))
                .unwrap();
        let state = Prefilled::new(model, &prompt).unwrap();
        decode::search(model, state, &mut beams, &mut Tally::default()).unwrap();
        assert_eq!(
            json!(beams.results().iter().map(|result| &result.tokens).collect::<Vec<_>>()),
            case["tokens"]
        );
        for (result, score) in beams.results().iter().zip(case["scores"].as_array().unwrap()) {
            assert!(
                (result.score - score.as_f64().unwrap()).abs() < 1e-4,
                "{result:?} against {score}"
            );
        }
    }
}

#[test]
fn forced_text_takes_no_pass_and_leaves_the_answer_as_it_was() {
    let request = |logprobs: bool| json!({ "temperature": 0, "logprobs": logprobs, "regex": "The capital of France is [A-Z][a-z]+\\." });
    let [(quick, tally), (slow, _)] = [false, true].map(|logprobs| {
        generate("What is the capital of France?", false, &request(logprobs), None)
    });
    assert_eq!((quick.output(), quick.text()), (slow.output(), "The capital of France is Paris."));
    assert_eq!(tally.forced, 5);
}

#[test]
fn the_guards_work_on_a_real_model() {
    let run = |prompt: &str, request: Value| generate(prompt, true, &request, None).0;
    let healed =
        run("The capital of France is Par", json!({ "token_healing": true, "max_new_tokens": 1 }));
    assert_eq!(healed.text(), "is");

    assert!(run(LOOP, json!({ "max_new_tokens": 30 })).text().contains("on the mat"));
    let banned = run(LOOP, json!({ "bad_words": ["on the mat"], "max_new_tokens": 30 }));
    assert!(
        banned.text().contains("on the") && !banned.text().contains("on the mat"),
        "{}",
        banned.text()
    );

    let loops = json!({ "max_pattern_size": 20, "min_count": 3 });
    let looping = run(LOOP, json!({ "repetition_detection": loops, "max_new_tokens": 60 }));
    assert_eq!(looping.finish_reason(), Some(FinishReason::Repetition));
    assert_eq!(looping.text(), " The cat sat on the mat.".repeat(3));
}
