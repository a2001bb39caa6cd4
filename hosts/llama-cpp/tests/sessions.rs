//! Sessions in llama.cpp. `npm run test:models` writes the files, and names their folder.

#[path = "../examples/beside-llama-cpp/own_loop.rs"]
mod own_loop;

use std::path::PathBuf;

use logitwise::serde_json::{Value, json};
use logitwise::{Code, FinishReason, Message, Model, Origin, Output, Session, SessionOptions};
use logitwise_llama_cpp::LlamaCpp;
use own_loop::{OwnLoop, QUESTIONS, context_params};

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("LOGITWISE_MODELS").expect("run `npm run test:models`")).join(name)
}

fn session(name: &str) -> Session<LlamaCpp> {
    let weights = LlamaCpp::load(path(name)).unwrap().model().clone();
    Session::new(LlamaCpp::new(weights, context_params()).unwrap()).unwrap()
}

fn reply(session: &mut Session<LlamaCpp>, messages: &[Message], request: &Value) -> Output {
    session.generate(messages, request).unwrap().finish().unwrap()
}

#[test]
fn a_greedy_chat_is_llama_cpp_s_own_and_feeds_only_what_is_new() {
    let mut session = session("smollm2.gguf");
    let expected = OwnLoop::new(session.model().model()).chat();
    let (mut messages, mut fed_before) = (Vec::new(), 0);
    for (question, turn) in QUESTIONS.iter().zip(expected.chunks(2)) {
        messages.push(Message::user(question));
        let output = reply(&mut session, &messages, &json!({ "max_new_tokens": 40 }));
        assert_eq!((&output.text, output.usage.cached_tokens), (&turn[1], fed_before));
        fed_before = output.prompt.len() + output.tokens.len() - 1;
        messages.push(output.message());
    }
}

#[test]
fn the_file_gives_the_context_the_end_tokens_and_the_defaults() {
    let model = LlamaCpp::load(path("smollm2.gguf")).unwrap();
    assert_eq!((model.abilities().context, model.abilities().can_cut), (Some(8192), true));
    let config = |model: &LlamaCpp| {
        logitwise::Params::from_json(model.info().unwrap().generation_config).unwrap()
    };
    assert!(config(&model).eos_token_id().contains(&2));
    let recurrent = LlamaCpp::load(path("mamba.gguf")).unwrap();
    assert_eq!((config(&recurrent).temperature(), config(&recurrent).top_k()), (0.5, Some(7)));
    assert!(!recurrent.abilities().can_cut);
}

#[test]
fn tools_types_drafts_and_scores_work() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Person {
        name: String,
        age: u8,
    }
    let mut session = session("smollm2.gguf");
    let person: Person =
        session.extract(&[Message::user("Answer in JSON. Ada is 36 years old.")], "{}").unwrap();
    assert_eq!((&*person.name, person.age), ("Ada", 36));

    let city = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    let request = json!({ "tools": [{ "name": "weather", "parameters": city }], "tool_choice": "required", "parallel_tool_calls": false });
    let output = reply(&mut session, &[Message::user("What is the weather in Paris?")], &request);
    assert_eq!(output.tool_calls[0].arguments, json!({ "city": "Paris" }));

    let (text, request) =
        ("The cat sat on the mat. The cat sat on the mat.", r#"{ "max_new_tokens": 24 }"#);
    let plain = session.generate(text, request).unwrap().finish().unwrap();
    let run = session.generate_with(text, request, &SessionOptions::new().draft(4)).unwrap();
    let steps: Vec<_> = run.map(Result::unwrap).collect();
    assert_eq!(steps.iter().map(|step| step.token).collect::<Vec<_>>(), plain.tokens);
    assert!(steps.iter().filter(|step| step.origin == Origin::Drafted).count() > 12);

    let scores = session.score("The opposite of hot is", &[" cold", " green tea"]).unwrap();
    assert!(scores[0].logprob > scores[1].logprob + 3.0, "{scores:?}");
}

#[test]
fn a_recurrent_model_goes_back_through_copies() {
    let mut kept = session("mamba.gguf");
    let mut messages = vec![Message::user("Hello")];
    for (turn, search) in
        [json!({ "n": 2 }), json!({ "num_beams": 2 }), json!({}), json!({})].into_iter().enumerate()
    {
        let request = json!({ "seed": 1, "max_new_tokens": 6, "extra_body": search });
        let output = reply(&mut kept, &messages, &request);
        let fresh = reply(&mut session("mamba.gguf"), &messages, &request);
        let tokens = |output: &Output| {
            output.choices.iter().map(|choice| choice.tokens.clone()).collect::<Vec<_>>()
        };
        assert_eq!(tokens(&output), tokens(&fresh), "turn {turn}");
        assert_eq!(output.usage.cached_tokens > 30, turn > 0, "{:?}", output.usage);
        messages.extend([Message::assistant("An edited reply."), Message::user("Go on")]);
    }
}

#[test]
fn each_fault_has_a_clear_error_and_the_next_turn_is_right() {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let whole = std::fs::read(path("mamba.gguf")).unwrap();
    let at = whole.windows(5).position(|bytes| bytes == b"mamba").unwrap();
    let unknown = [&whole[..at], b"cobra", &whole[at + 5..]].concat();
    for (name, bytes) in [
        ("cut.gguf", &whole[..whole.len() / 2]),
        ("page.gguf", b"<html>"),
        ("cobra.gguf", &unknown),
    ] {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
    for name in ["missing.gguf", "cut.gguf", "page.gguf", "cobra.gguf", ""] {
        let error = LlamaCpp::load(folder.join(name)).unwrap_err();
        assert!(error.code() == Code::InvalidModel && error.to_string().contains(name), "{error}");
    }

    let (mut session, short) = (session("smollm2.gguf"), json!({ "max_new_tokens": 5 }));
    let hello = [Message::user("Hello")];
    let expected = reply(&mut session, &hello, &short).tokens.clone();
    assert_eq!(session.generate(&vec![40; 1024], "{}").unwrap_err().code(), Code::LimitExceeded);
    let full =
        session.generate(&vec![40; 1022], r#"{ "ignore_eos": true }"#).unwrap().finish().unwrap();
    assert_eq!((full.tokens.len(), full.finish_reason), (2, Some(FinishReason::Length)));
    session.generate(&hello, "{}").unwrap().take(2).for_each(drop);
    assert_eq!(reply(&mut session, &hello, &short).tokens, expected);
}
