//! Times a session beside llama-cpp-2's own loop, on SmolLM2.
//! Usage: beside-llama-cpp FILE.gguf [costs | drafts].

mod drafts;
mod own_loop;

use std::sync::Arc;
use std::time::Instant;

use logitwise::serde_json::{self, Value, json};
use logitwise::{Message, Session};
use logitwise_llama_cpp::LlamaCpp;
use logitwise_llama_cpp::llama_cpp_2::json_schema_to_grammar;
use logitwise_llama_cpp::llama_cpp_2::model::LlamaModel;
use logitwise_llama_cpp::llama_cpp_2::sampling::LlamaSampler;
use own_loop::{OwnLoop, QUESTIONS, context_params};

const REPEATS: usize = 5;

/// Times `ours` and `theirs` in turns, each from an empty cache, and prints the least times.
fn compare(
    job: &str,
    model: &Arc<LlamaModel>,
    ours: impl Fn(&mut Session<LlamaCpp>),
    theirs: impl Fn(&mut OwnLoop<'_>),
) {
    let mut least = [f64::INFINITY; 2];
    for _ in 0..REPEATS {
        let mut session =
            Session::new(LlamaCpp::new(model.clone(), context_params()).unwrap()).unwrap();
        let start = Instant::now();
        ours(&mut session);
        least[0] = least[0].min(start.elapsed().as_secs_f64());
        let mut own = OwnLoop::new(model);
        let start = Instant::now();
        theirs(&mut own);
        least[1] = least[1].min(start.elapsed().as_secs_f64());
    }
    println!("| {job} | {:.2} | {:.2} | {:.3} |", least[0], least[1], least[0] / least[1]);
}

fn main() {
    let path = std::env::args().nth(1).expect("usage: beside-llama-cpp FILE.gguf");
    let model = &LlamaCpp::load(path).unwrap().model().clone();
    match std::env::args().nth(2).as_deref() {
        Some("costs") => return drafts::costs(model),
        Some("drafts") => return drafts::gains(model),
        _ => {}
    }
    println!(
        "| Job | Seconds in a session | In llama-cpp-2's own loop | Ratio |\n|---|---|---|---|"
    );

    let chat = |session: &mut Session<LlamaCpp>| {
        let mut messages = Vec::new();
        for question in QUESTIONS {
            messages.push(Message::user(question));
            let run = session.generate(&messages, r#"{ "max_new_tokens": 40 }"#).unwrap();
            messages.push(run.finish().unwrap().message());
        }
    };
    compare("Five turns of at most 40 tokens", model, chat, |own| drop(own.chat()));

    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../../benches/everyday-schemas.json")).unwrap();
    let question = |case: &Value| format!("Answer in JSON. {}", case["text"].as_str().unwrap());
    let ours = |session: &mut Session<LlamaCpp>| {
        for case in &cases {
            let request = json!({ "json_schema": case["schema"], "max_new_tokens": 200 });
            let output = session
                .generate(&[Message::user(question(case))], &request)
                .unwrap()
                .finish()
                .unwrap();
            output.parse::<Value>().unwrap();
        }
    };
    let theirs = |own: &mut OwnLoop<'_>| {
        for case in &cases {
            // llama.cpp's converter lacks the groups of the date's pattern. Its format says the same.
            let mut schema = case["schema"].clone();
            schema
                .pointer_mut("/properties/date")
                .and_then(Value::as_object_mut)
                .map(|date| date.remove("pattern"));
            let grammar = json_schema_to_grammar(&schema.to_string()).unwrap();
            let grammar = LlamaSampler::grammar(model, &grammar, "root").unwrap();
            let text = own.reply(
                &[question(case)],
                LlamaSampler::chain_simple([grammar, LlamaSampler::greedy()]),
                200,
            );
            serde_json::from_str::<Value>(&text).unwrap();
        }
    };
    compare("Ten everyday schemas", model, ours, theirs);
}
