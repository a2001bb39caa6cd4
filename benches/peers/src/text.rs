//! Loading a tokenizer and masking by a grammar, against the libraries that do only that.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use logitwise::{Grammars, Sampler, SamplerOptions, Vocabulary};
use serde_json::json;
use tokenizers::Tokenizer;

use crate::support::*;

pub fn tokenizer_table() {
    if section("Loading SmolLM2's tokenizer.json: ms", &["logitwise", "tokenizers", "Gain"]) {
        let file = crate::tokenizer_json();
        let ours = median(
            (0..15).map(|_| microseconds(|| Vocabulary::from_tokenizer_json(&file).unwrap())),
        );
        let theirs =
            median((0..15).map(|_| microseconds(|| Tokenizer::from_bytes(&file).unwrap())));
        println!("| {:.1} | {:.1} | {:.1} |", ours / 1e3, theirs / 1e3, theirs / ours);
    }
}

pub fn grammar_table() {
    if !section(
        "Grammar: µs a step along a JSON answer",
        &["Constrained step", "llguidance's mask and advance", "Plain step", "Ratio to their sum"],
    ) {
        return;
    }
    let file = crate::tokenizer_json();
    let vocabulary = Vocabulary::from_tokenizer_json(&file).unwrap();
    let answer = r#"{"name": "Ada Lovelace", "born": 1815, "known_for": ["the first published program", "notes on the Analytical Engine"]}"#;
    let tokens =
        Tokenizer::from_bytes(&file).unwrap().encode(answer, false).unwrap().get_ids().to_vec();
    let properties = json!({ "name": { "type": "string" }, "born": { "type": "integer" }, "known_for": { "type": "array", "items": { "type": "string" } } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["name", "born", "known_for"], "additionalProperties": false });

    let words =
        llguidance::token_bytes_from_tokenizer_json(&serde_json::from_slice(&file).unwrap())
            .unwrap();
    let environment: TokEnv = Arc::new(ApproximateTokEnv::new(TokTrie::from(
        &TokRxInfo::new(words.len() as u32, 2),
        &words,
    )));
    let factory = ParserFactory::new_simple(&environment).unwrap();
    let options = SamplerOptions::new(RECORDED).grammars(&Grammars::new(&vocabulary).unwrap());
    let rows = rows(RECORDED);
    let along_the_answer = |step: &mut dyn FnMut(u32, &[f32]) -> f64| {
        let times =
            tokens.iter().zip(rows.iter().cycle()).map(|(&token, row)| step(token, &row.clone()));
        times.sum::<f64>() / tokens.len() as f64
    };
    let ours = |request| {
        median((0..31).map(|_| {
            let mut sampler = Sampler::with_options(&params(&request), &options).unwrap();
            along_the_answer(&mut |token, row| {
                let time = microseconds(|| sampler.sample(row).unwrap());
                sampler.rollback(1).and_then(|_| sampler.accept(token)).map(|_| time).unwrap()
            })
        }))
    };
    let theirs = median((0..31).map(|_| {
        let mut matcher =
            Matcher::new(factory.create_parser(TopLevelGrammar::from_json_schema(schema.clone())));
        matcher.compute_mask().unwrap();
        along_the_answer(&mut |token, _| {
            microseconds(|| {
                matcher.compute_mask().and_then(|_| matcher.consume_token(token)).unwrap()
            })
        })
    }));
    let (constrained, plain) =
        (ours(json!({ "json_schema": schema, "eos_token_id": 2 })), ours(json!({})));
    println!(
        "| {constrained:.1} | {theirs:.1} | {plain:.1} | {:.2} |",
        constrained / (theirs + plain)
    );
}
