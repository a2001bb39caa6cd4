//! Whole generations with the real model.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use logitwise::{FinishReason, Input, Message, Output, Session, SessionOptions};
use logitwise_candle::Candle;
use serde_json::{Value, json};

fn session() -> MutexGuard<'static, Session<Candle>> {
    static SESSION: LazyLock<Mutex<Session<Candle>>> = LazyLock::new(|| {
        Mutex::new(
            Session::new(Candle::load("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap()).unwrap(),
        )
    });
    SESSION.lock().unwrap_or_else(PoisonError::into_inner)
}

fn generate<'a>(prompt: impl Into<Input<'a>>, request: &Value) -> Output {
    session().generate(prompt, request).unwrap().finish().unwrap()
}

const LOOP: &str = "The cat sat on the mat. The cat sat on the mat.";

#[test]
fn a_penalty_ends_a_repetition_loop() {
    let repeats = |request| generate(LOOP, &request).text.matches("The cat sat").count();
    assert!(repeats(json!({ "max_new_tokens": 30 })) >= 4);
    assert!(
        repeats(
            json!({ "max_new_tokens": 30, "repetition_penalty": 1.3, "frequency_penalty": 0.6 })
        ) <= 1
    );
}

#[test]
fn a_chat_goes_on_from_its_cache_and_an_edit_from_a_copy() {
    let (mut messages, request) =
        (vec![Message::user("Name a fruit.")], json!({ "max_new_tokens": 8 }));
    let first = generate(&messages, &request);
    messages.extend([first.message(), Message::user("Where does it grow?")]);
    let second = generate(&messages, &request);
    assert_eq!(second.usage.cached_tokens, first.prompt.len() + first.tokens.len() - 1);
    messages.extend([Message::assistant("In Oslo."), Message::user("Where?")]);
    let edited = generate(&messages, &request);
    assert_eq!(edited.usage.cached_tokens, second.prompt.len());
    let mut fresh =
        Session::new(Candle::load("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap()).unwrap();
    assert_eq!(
        fresh.generate(&messages, &request).unwrap().finish().unwrap().tokens,
        edited.tokens
    );
}

#[test]
fn every_finished_answer_fits_its_schema() {
    let schemas: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/schemas.json")).unwrap();
    assert_eq!(schemas.len(), 20);
    let mut finished = 0;
    for (seed, schema) in schemas.iter().enumerate() {
        let request = json!({ "json_schema": schema, "temperature": 0.7, "seed": seed, "max_new_tokens": 120 });
        let output = generate(&[Message::user("Make up an example, as JSON.")], &request);
        if output.finish_reason == Some(FinishReason::Stop) {
            let answer = output.parse().unwrap();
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
    let output =
        generate(prompt, &json!({ "structural_tag": { "format": format }, "max_new_tokens": 40 }));
    assert_eq!(output.text.trim(), r#"<function=weather>{"city": "Paris"}</function>"#);
    assert_eq!(output.finish_reason, Some(FinishReason::Stop));
}

#[test]
fn beams_equal_those_of_transformers() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/expected/beams-smollm2.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let prompt: Vec<u32> = serde_json::from_value(case["prompt"].clone()).unwrap();
        let beams = generate(&prompt, &case["params"]).choices;
        assert_eq!(
            json!(beams.iter().map(|result| &result.tokens).collect::<Vec<_>>()),
            case["tokens"]
        );
        for (result, score) in beams.iter().zip(case["scores"].as_array().unwrap()) {
            assert!(
                (result.score.unwrap() - score.as_f64().unwrap()).abs() < 1e-4,
                "{result:?} against {score}"
            );
        }
    }
}

#[test]
fn forced_text_takes_no_pass_and_leaves_the_answer_as_it_was() {
    let question = [Message::user("What is the capital of France?")];
    let request = json!({ "regex": "The capital of France is [A-Z][a-z]+\\." });
    let [quick, slow] = [true, false].map(|is_on| {
        let options = SessionOptions::new().fast_forward(is_on);
        session().generate_with(&question, &request, &options).unwrap().finish().unwrap()
    });
    assert_eq!((&quick.tokens, &*quick.text), (&slow.tokens, "The capital of France is Paris."));
    // One pass reads the prompt, and the two tokens that are not forced take one each.
    assert_eq!([quick.usage.forward_passes, slow.usage.forward_passes], [3, 8]);
}

#[test]
fn the_guards_work_on_a_real_model() {
    let run = |prompt: &str, request: Value| generate(prompt, &request);
    let healed =
        run("The capital of France is Par", json!({ "token_healing": true, "max_new_tokens": 1 }));
    assert_eq!(healed.text, "is");

    assert!(run(LOOP, json!({ "max_new_tokens": 30 })).text.contains("on the mat"));
    let banned = run(LOOP, json!({ "bad_words": ["on the mat"], "max_new_tokens": 30 }));
    assert!(
        banned.text.contains("on the") && !banned.text.contains("on the mat"),
        "{}",
        banned.text
    );

    let loops = json!({ "max_pattern_size": 20, "min_count": 3 });
    let looping = run(LOOP, json!({ "repetition_detection": loops, "max_new_tokens": 60 }));
    assert_eq!(looping.finish_reason, Some(FinishReason::Repetition));
    assert_eq!(looping.text, " The cat sat on the mat.".repeat(3));
}
