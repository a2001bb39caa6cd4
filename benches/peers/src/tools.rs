//! What a tool call costs, beside its schema alone.

use logitwise::{Grammars, Sampler, SamplerOptions, Vocabulary};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::support::*;

const ARGUMENTS: &str = r#"{"born": 1815, "known_for": ["the first published program", "notes on the Analytical Engine"], "name": "Ada Lovelace"}"#;

/// What comes before the arguments, and those.
fn calls() -> [(&'static str, &'static str, String); 8] {
    let list = r#"["the first published program", "notes on the Analytical Engine"]"#;
    let parameter = |key, value| format!("<parameter={key}>\n{value}\n</parameter>\n");
    let xml = [("born", "1815"), ("known_for", list), ("name", "Ada Lovelace")];
    let gemma =
        format!("{{born:1815,known_for:{},name:\"Ada Lovelace\"}}", list.replace(", ", ","));
    [
        ("hermes", "<tool_call>\n{\"name\": \"f0\", \"arguments\": ", ARGUMENTS.into()),
        ("llama3", "{\"name\": \"f0\", \"parameters\": ", ARGUMENTS.into()),
        ("mistral", "[TOOL_CALLS]f0[ARGS]", ARGUMENTS.into()),
        (
            "qwen-xml",
            "<tool_call>\n<function=f0>\n",
            xml.map(|(key, value)| parameter(key, value)).concat(),
        ),
        (
            "lfm2",
            "<|tool_call_start|>[f0",
            format!("(born=1815, known_for={list}, name=\"Ada Lovelace\")"),
        ),
        ("phi", "<|tool_call|>[{\"name\": \"f0\", \"arguments\": ", ARGUMENTS.into()),
        (
            "harmony",
            "<|channel|>commentary to=functions.f0 <|constrain|>json<|message|>",
            ARGUMENTS.into(),
        ),
        ("gemma4", "<|tool_call>call:f0", gemma.replace('"', "<|\"|>")),
    ]
}

/// No two are alike, so that none comes from the engine's cache.
fn schema(number: usize) -> Value {
    let properties = json!({
        "born": { "type": "integer" },
        "known_for": { "type": "array", "items": { "type": "string" } },
        "name": { "type": "string" },
        format!("option_{number}"): { "enum": ["on", format!("level_{number}")] },
    });
    json!({ "type": "object", "properties": properties, "required": ["born", "known_for", "name"], "additionalProperties": false })
}

pub fn tool_table() {
    let titles = [
        "Format",
        "A step in a call, µs",
        "Over its schema alone",
        "Compiling 50 tools, ms",
        "Over their 50 schemas",
    ];
    if !section("Tools", &titles) {
        return;
    }
    let file = crate::tokenizer_json();
    let tokenizer = Tokenizer::from_bytes(&file).unwrap();
    let grammars = Grammars::new(&Vocabulary::from_tokenizer_json(&file).unwrap()).unwrap();
    let (options, rows) = (SamplerOptions::new(RECORDED).grammars(&grammars), rows(RECORDED));
    let sampler = |request: &Value| {
        Sampler::with_options(&params(&with(request, json!({ "eos_token_id": 2 }))), &options)
            .unwrap()
    };
    let step = |request: &Value, before: &str, text: &str| {
        let [before, tokens] = [before, text].map(|text| tokenizer.encode(text, false).unwrap());
        median((0..31).map(|_| {
            let mut sampler = sampler(request);
            sampler.reset(before.get_ids()).unwrap();
            let times = tokens.get_ids().iter().zip(rows.iter().cycle()).map(|(&token, row)| {
                let time = microseconds(|| sampler.sample(row).unwrap());
                sampler.rollback(1).and_then(|_| sampler.accept(token)).map(|_| time).unwrap()
            });
            times.sum::<f64>() / tokens.len() as f64
        }))
    };
    let fifty = |round: usize| 50 * round..50 * (round + 1);
    let alone = |number| json!({ "json_schema": schema(number) });
    let step_alone = step(&alone(0), "", ARGUMENTS);
    let compile_alone = median((1..10).map(|round| {
        fifty(round).map(alone).map(|request| microseconds(|| sampler(&request))).sum()
    }));
    for (format, before, text) in calls() {
        let request = |round| {
            let tool =
                |number| json!({ "name": format!("f{number}"), "parameters": schema(number) });
            json!({ "tool_format": format, "tools": fifty(round).map(tool).collect::<Value>() })
        };
        let step = step(&request(0), before, &text);
        let compile =
            median((1..10).map(request).map(|request| microseconds(|| sampler(&request))));
        println!(
            "| {format} | {step:.0} | {:.2} | {:.1} | {:.2} |",
            step / step_alone,
            compile / 1e3,
            compile / compile_alone
        );
    }

    let closing = json!({ "close_at_limit": true, "max_new_tokens": 1000 });
    let bounded = json!({ "json_schema": { "type": "string", "maxLength": 200 } });
    let text = "\"notes on the Analytical Engine, with the first published program\"";
    println!("\n| Under `close_at_limit` | Over a step without it |\n|---|---|");
    for (name, request, text) in
        [("An object", alone(0), ARGUMENTS), ("A string with a `maxLength`", bounded, text)]
    {
        let ratio = step(&with(&request, closing.clone()), "", text) / step(&request, "", text);
        println!("| {name} | {ratio:.2} |");
    }
}
