//! What helps a small model under a schema: optional keys in any order, quotes, and `close_at_limit`.

use fastrand::Rng;
use logitwise::{Code, FinishReason, Grammars, Params, Sampler, SamplerOptions, Vocabulary};

use crate::support::inputs::seeds;
use crate::support::{Value, assert_fails, json, test};

const EOS: u32 = 256;
const WORDS: [&str; 12] = [
    "</s>", "<think>", "</think>", "{\"", "\": ", "\", \"", "\"}", "[{", "}]", "true", " Inc.", "é",
];

struct Model {
    size: usize,
    options: SamplerOptions,
}

impl Model {
    fn new() -> Self {
        let tokens = (0..=255).map(|byte| vec![byte]).chain(WORDS.map(Vec::from));
        let vocabulary = Vocabulary::from_tokens(tokens, &[EOS]).unwrap();
        let grammars = Grammars::new(&vocabulary).unwrap();
        Self {
            size: vocabulary.size(),
            options: SamplerOptions::new(vocabulary.size()).grammars(&grammars),
        }
    }

    fn sampler(&self, mut request: Value) -> logitwise::Result<Sampler> {
        request["eos_token_id"] = json!(EOS);
        Sampler::with_options(&Params::from_json(request.to_string())?, &self.options)
    }

    fn admits(&self, request: &Value, text: &str) -> bool {
        let tokens: Vec<u32> = text.bytes().map(u32::from).chain([EOS]).collect();
        self.sampler(request.clone()).unwrap().reset(&tokens).is_ok()
    }

    fn run(&self, request: &Value, seed: u64) -> Sampler {
        let (mut sampler, mut rng) = (self.sampler(request.clone()).unwrap(), Rng::with_seed(seed));
        while sampler.finish_reason().is_none() {
            let row: Vec<f32> = (0..self.size)
                .map(|id| 6.0 * rng.f32() + if id > 256 { 3.0 } else { 0.0 })
                .collect();
            sampler.sample(&row).unwrap();
        }
        sampler
    }
}

#[test]
fn optional_keys_come_in_any_order_but_once_and_required_ones_in_theirs() {
    let model = Model::new();
    let extras = [
        json!({}),
        json!({ "maxProperties": 3 }),
        json!({ "minProperties": 3 }),
        json!({ "additionalProperties": false }),
    ];
    for mut schema in extras {
        schema["type"] = json!("object");
        schema["properties"] = json!({ "a": {}, "b": {}, "c": {}, "d": {}, "e": {} });
        schema["required"] = json!(["b", "d"]);
        let request = json!({ "json_schema": schema });
        for number in 0..6_usize.pow(4) {
            let keys =
                (0..4).filter_map(|place| "abcde".chars().nth(number / 6_usize.pow(place) % 6));
            let keys: Vec<char> = keys.collect();
            let text = format!(
                "{{{}}}",
                keys.iter().map(|key| format!("\"{key}\":1")).collect::<Vec<_>>().join(",")
            );
            let value: Value = serde_json::from_str(&text).unwrap();
            let place = |key| keys.iter().position(|&other| other == key);
            let expected = jsonschema::is_valid(&schema, &value)
                && value.as_object().unwrap().len() == keys.len()
                && place('b') < place('d');
            assert_eq!(model.admits(&request, &text), expected, "{schema} {text}");
        }
    }
}

#[test]
fn a_nested_object_remembers_its_own_keys() {
    let schema = json!({ "type": "object", "properties": { "a": { "$ref": "#" }, "b": { "$ref": "#" } }, "additionalProperties": false });
    let (model, request) = (Model::new(), json!({ "json_schema": schema }));
    assert!(model.admits(&request, r#"{"b":{"b":{},"a":{}},"a":{"b":{}}}"#));
    assert!(!model.admits(&request, r#"{"b":{"a":{}},"b":{}}"#));
}

fn quoting(source: &str, more: Value) -> Value {
    let mut schema = more;
    (schema["type"], schema["x-quote"]) = (json!("string"), json!(true));
    json!({ "json_schema": schema, "quote_source": source, "think_first": false, "seed": 1 })
}

#[test]
fn a_quote_is_exactly_a_run_of_the_words_of_its_source() {
    let model = Model::new();
    // Each of these is a word by itself. Those of letters need a space between them.
    let words = ["the", "then", "née", "42", "\"", "\\", ",", "東", "京"];
    for seed in seeds(6) {
        let (mut rng, mut source) = (Rng::with_seed(seed), String::new());
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        for _ in 0..12 {
            let index = rng.usize(..words.len());
            source += rng.choice(&[" ", "\n", "  ", ""][..if index < 4 { 3 } else { 4 }]).unwrap();
            starts.push(source.len());
            source += words[index];
            ends.push(source.len());
        }
        let spans = starts.iter().flat_map(|&start| {
            ends.iter().filter(move |&&end| end > start).map(move |&end| start..end)
        });
        let quotes: Vec<&str> = spans.map(|span| &source[span]).collect();
        let most = [100, 7][seed as usize % 2];
        let request =
            quoting(&source, if most == 7 { json!({ "maxLength": 7 }) } else { json!({}) });
        let edges: Vec<usize> =
            (0..=source.len()).filter(|&at| source.is_char_boundary(at)).collect();
        for (index, &start) in edges.iter().enumerate() {
            for part in edges[index..].iter().map(|&end| &source[start..end]) {
                let expected = quotes.contains(&part) && part.chars().count() <= most;
                assert_eq!(
                    model.admits(&request, &json!(part).to_string()),
                    expected,
                    "{part:?} of {source:?}"
                );
            }
        }
        let drawn: String = serde_json::from_str(&model.run(&request, seed).reply().text).unwrap();
        assert!(quotes.contains(&&*drawn), "{drawn:?} of {source:?}");
    }
}

#[test]
fn a_quote_needs_a_source_that_it_fits() {
    let model = Model::new();
    assert_fails(model.sampler(quoting(" ", json!({}))), Code::MissingRequirement, "quote_source");
    assert_fails(
        model.sampler(json!({ "json_schema": { "x-quote": true } })),
        Code::MissingRequirement,
        "quote_source",
    );
    assert_fails(
        model.sampler(quoting("lengthy", json!({ "maxLength": 3 }))),
        Code::InvalidGrammar,
        "no value",
    );
    assert_fails(
        model.sampler(quoting(&"a ".repeat(100_001), json!({}))),
        Code::LimitExceeded,
        "200000",
    );
    let list = json!({ "json_schema": { "type": "array", "x-quote": true }, "quote_source": "a" });
    assert_fails(model.sampler(list), Code::InvalidGrammar, "mark its items");
    let family = json!({ "json_schema": { "type": "string", "x-quote": true }, "quote_source": "a 👨\u{200D}👧" });
    assert!(model.admits(&family, "\"👨\u{200D}👧\"") && !model.admits(&family, "\"👨\""));
    let nullable =
        json!({ "type": "array", "items": { "type": ["string", "null"], "x-quote": true } });
    let request = json!({ "json_schema": nullable, "quote_source": "Ada met Bo." });
    assert!(
        model.admits(&request, r#"["Bo",null,"Ada met"]"#) && !model.admits(&request, r#"["Ad"]"#)
    );
}

#[test]
fn blanks_after_a_thought_leave_both_the_answer_and_a_call() {
    let request = json!({ "json_schema": { "type": "boolean" }, "tools": [{ "name": "f" }], "tool_format": "hermes" });
    for text in ["\n\ntrue", "\n\n<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>"]
    {
        let tokens: Vec<u32> =
            [257, 258].into_iter().chain(text.bytes().map(u32::from)).chain([EOS]).collect();
        Model::new().sampler(request.clone()).unwrap().reset(&tokens).unwrap();
    }
}

#[test]
fn a_quote_stays_out_of_words_that_the_vocabulary_cannot_spell() {
    let vocabulary = Vocabulary::from_tokens(["</s>", "\"", "a", "b", " "], &[0]).unwrap();
    let options = SamplerOptions::new(5).grammars(&Grammars::new(&vocabulary).unwrap());
    let params = Params::from_json(
        r#"{ "json_schema": { "type": "string", "x-quote": true }, "quote_source": "b ał", "eos_token_id": 0, "temperature": 0 }"#,
    );
    let mut sampler = Sampler::with_options(&params.unwrap(), &options).unwrap();
    while sampler.sample(&[0.0, 1.0, 9.0, 2.0, 5.0]).unwrap().finish_reason.is_none() {}
    assert_eq!(sampler.text(), "\"b\"");
}

fn schemas() -> Vec<Value> {
    let everyday: Value =
        serde_json::from_str(include_str!("../../benches/everyday-schemas.json")).unwrap();
    let mut schemas = vec![
        json!({}),
        json!({ "type": "number", "minimum": 100 }),
        json!({ "type": "array", "minItems": 2, "items": { "type": "string", "format": "date-time" } }),
        json!({ "type": "object", "minProperties": 3 }),
        json!({ "type": "object", "properties": { "next": { "$ref": "#" }, "id": { "type": "string", "minLength": 9 } }, "required": ["id"] }),
    ];
    schemas.extend(everyday.as_array().unwrap().iter().map(|case| case["schema"].clone()));
    schemas
}

fn stated_limit(model: &Model, request: &Value) -> usize {
    let mut request = request.clone();
    request["max_new_tokens"] = json!(0);
    let error =
        assert_fails(model.sampler(request), Code::OutOfRange, "needs a length limit of at least");
    error.diagnostics()[0].min.unwrap() as usize
}

#[test]
fn close_at_limit_leaves_valid_json_from_the_stated_limit_up() {
    let model = Model::new();
    for schema in schemas() {
        let mut request = json!({ "json_schema": schema, "close_at_limit": true });
        let least = stated_limit(&model, &request);
        for seed in seeds(8) {
            let limit = least + [0, 1, 2, 5, 9, 20, 50, 120][seed as usize % 8];
            (request["max_new_tokens"], request["seed"]) = (json!(limit), json!(seed));
            let sampler = model.run(&request, seed);
            let value = serde_json::from_str(&sampler.reply().text);
            assert!(
                value.is_ok_and(|value| jsonschema::is_valid(&schema, &value)),
                "{request}: {}",
                sampler.text()
            );
            let restored = Sampler::restore(sampler.save(), &model.options).unwrap();
            assert_eq!(restored.finish_reason(), sampler.finish_reason());

            // A finish of "stop" says that nothing was changed.
            let unlimited = model.run(
                &json!({ "json_schema": schema, "seed": seed, "max_new_tokens": limit }),
                seed,
            );
            assert!(
                sampler.finish_reason() == Some(FinishReason::Length)
                    || sampler.output() == unlimited.output()
            );
            let far = model.run(&json!({ "json_schema": schema, "seed": seed, "max_new_tokens": limit + 300, "close_at_limit": true }), seed);
            assert!(far.output().starts_with(unlimited.output()), "{request}");
        }
    }
}

#[test]
fn the_stated_limit_is_the_length_of_the_shortest_instance() {
    let schema = json!({ "type": "object", "properties": { "a": { "enum": ["long", "no"] }, "b": {} }, "required": ["a"] });
    let request = json!({ "json_schema": schema, "close_at_limit": true });
    assert_eq!(stated_limit(&Model::new(), &request), r#"{"a":"no"}"#.len());
}

#[test]
fn a_string_that_loops_ends_the_output_or_is_closed() {
    let model = Model::new();
    let run = |request: Value, favourites: &[u32]| {
        let mut sampler = model.sampler(request).unwrap();
        while sampler.finish_reason().is_none() {
            let mut row = vec![0.0; model.size];
            favourites.iter().zip(1..).for_each(|(&token, rank)| row[token as usize] = rank as f32);
            sampler.sample(&row).unwrap();
        }
        (
            sampler.finish_reason().unwrap(),
            sampler.output().len(),
            serde_json::from_str::<Value>(sampler.text()).is_ok(),
        )
    };
    let request = |switch: &str, items: Value| json!({ "json_schema": { "type": "array", "minItems": 1, "items": items }, switch: true, "temperature": 0, "max_new_tokens": 500, "json_whitespace": "compact" });
    let (text, inc) = (json!({ "type": "string" }), [b']'.into(), EOS + 10]);
    assert_eq!(
        run(request("end_string_loops", text.clone()), &inc),
        (FinishReason::Repetition, 104, false)
    );
    assert_eq!(run(request("close_at_limit", text), &inc), (FinishReason::Repetition, 107, true));
    // A list of equal numbers is no loop.
    let zeros = run(request("end_string_loops", json!({ "const": 0 })), &[b','.into()]);
    assert_eq!(zeros, (FinishReason::Length, 500, false));
}
