//! The validator: ranges, every error at once, input as people write it, and the canonical form.

use fastrand::Rng;
use logitwise::{Code, Params, ParseOptions, Report, Vocabulary, validate_params};

use crate::support::{Value, assert_fails, canonical, inputs, json, params, test};

fn report(request: &Value) -> Report {
    validate_params(request.to_string(), &ParseOptions::new().vocab_size(100))
}

fn fields(diagnostics: &[logitwise::Diagnostic]) -> Vec<(&str, Code)> {
    diagnostics.iter().map(|d| (d.field.as_deref().unwrap_or(""), d.code)).collect()
}

#[test]
fn each_field_refuses_bad_values_by_name() {
    let refused = json!({
        "temperature": [-0.1, "NaN", "Infinity", "warm", true, [1]],
        "top_k": [-2, 2.5, "x"],
        "top_p": [0, 1.01, -1],
        "min_p": [-0.1, 1.1],
        "presence_penalty": [2.1, -2.1],
        "frequency_penalty": [2.1, -2.1],
        "repetition_penalty": [0, -1],
        "typical_p": [0, 2],
        "epsilon_cutoff": [1],
        "xtc_probability": [1.5],
        "dry_base": [0.5],
        "mirostat": [3],
        "max_new_tokens": [-2, 1.5],
        "min_new_tokens": [-1],
        "stream_interval": [0],
        "logprobs": [-1, "some"],
        "n": [0, 4097],
        "seed": [1.5, 1e19, "18446744073709551616", "-9223372036854775809", "abc"],
        "stop": ["", [""], [1], ["a".repeat(4097)]],
        "eos_token_id": [100, -1, [1.5], "</s>"],
        "logit_bias": [{ "100": 1 }, { "-1": 1 }, { "1": "NaN" }, { "1": "Infinity" }, { "1": true }, { "word": 1 }, [[1, 1], [1, 2]], [1], 5],
        "bad_words_ids": [[1], [[]]],
        "allowed_token_ids": [[]],
        "choice": [[]],
        "json_schema": ["{", 5, [1]],
        "response_format": [{ "type": "json_schema" }, { "type": "yaml" }, "xml"],
        "filter_order": [["top_k", "top_k"], ["top_z"]],
        "repetition_scope": ["prompt"],
        "ignore_eos": [2, "maybe"],
        "dialect": ["klingon"],
        "options": [5],
    });
    for (field, values) in refused.as_object().unwrap() {
        for value in values.as_array().unwrap() {
            let report = report(&json!({ field: value }));
            assert!(
                report.params.is_none() && report.errors.len() == 1,
                "{field}: {value}: {report:?}"
            );
            assert_eq!(report.errors[0].field.as_ref(), Some(field));
            assert!(report.errors[0].message.starts_with(field), "{}", report.errors[0]);
        }
    }
}

#[test]
fn all_errors_come_at_once_under_the_caller_s_spelling() {
    let text = r#"{ "Top-P": 2, "temprature": 1, "minTokens": 9, "max_tokens": 3, "tfs_z": 0.9, "colour": 1 }"#;
    let report = validate_params(text, &ParseOptions::new());
    let expected = [
        ("Top-P", Code::OutOfRange),
        ("temprature", Code::UnknownField),
        ("tfs_z", Code::Unsupported),
        ("minTokens", Code::Conflict),
    ];
    assert_eq!(fields(&report.errors), expected);
    assert_eq!(report.errors[0].message, "Top-P must be a number in (0, 1], got 2");
    assert!(report.errors[1].message.ends_with("did you mean temperature?"));
    assert!(report.errors[3].message.starts_with("minTokens 9 conflicts with max_tokens 3"));
    assert_eq!(fields(&report.warnings), [("colour", Code::UnknownField)]);
}

#[test]
fn a_conflict_says_which_setting_the_caller_did_not_write() {
    let options = ParseOptions::new().defaults(r#"{ "max_new_tokens": 256 }"#);
    let report = validate_params(r#"{ "min_tokens": 300 }"#, &options);
    let expected = "min_tokens 300 conflicts with max_new_tokens 256 (set outside the request): ";
    assert!(report.errors[0].message.starts_with(expected), "{}", report.errors[0].message);
}

#[test]
fn settings_that_cannot_hold_together_name_each_other() {
    for (request, first, second) in [
        (json!({ "temp": 1, "temperature": 2 }), "temp", "temperature"),
        (json!({ "regex": "a", "ebnf": "root ::= \"a\"" }), "regex", "ebnf"),
        (json!({ "json_schema": {}, "structural_tag": {} }), "json_schema", "structural_tag"),
        (
            json!({ "regex": "a", "response_format": { "type": "json_object" } }),
            "regex",
            "response_format",
        ),
        (json!({ "choice": ["a"], "ignore_eos": true }), "choice", "ignore_eos"),
        (json!({ "n": 3, "num_beams": 2 }), "n 3", "num_beams 2"),
        (json!({ "min_length": 3, "max_length": 2 }), "min_length", "max_length"),
        (json!({ "logprobs": false, "top_logprobs": 2 }), "logprobs", "top_logprobs"),
        (json!({ "do_sample": true, "greedy": true }), "do_sample", "greedy"),
        (
            json!({ "xtc_probability": 0.5, "filter_order": ["top_k"] }),
            "xtc_probability",
            "filter_order",
        ),
        (
            json!({ "dry_multiplier": 1, "penalty_order": ["repetition"] }),
            "dry_multiplier",
            "penalty_order",
        ),
        (json!({ "samplers": [], "filter_order": ["top_k"] }), "samplers", "filter_order"),
    ] {
        let error = assert_fails(Params::from_json(request.to_string()), Code::Conflict, first);
        assert!(error.to_string().contains(second), "{error}");
    }
    assert_fails(Params::from_json(r#"{ "top_k": 1, "top_k": 2 }"#), Code::Conflict, "disagrees");
}

#[test]
fn equivalent_requests_are_equal() {
    let groups = json!([
        [{}, { "temperature": 1.0000001, "top_k": 0, "min_keep": 0, "seed": -1, "max_tokens": -1, "logprobs": false, "top_n_sigma": 0 },
            { "grammar": "", "stop": [], "logit_bias": {}, "temperature": null, "presence_penalty": -0.0, "response_format": { "type": "text" } },
            { "model": "x", "messages": [{ "top_k": 5 }], "stream": true, "pad_token_id": 0, "tfs_z": 1, "n_probs": 0, "logit_bias": { "1": 0 } },
            { "dialect": "vllm" }, { "filter_order": ["top_p"] }, { "penalty_window": 0, "rep_pen": 2 }],
        [{ "temperature": 0 }, { "temperature": 1e-7, "top_k": 40 }, { "top_k": 1, "temperature": 0.5 }, { "do_sample": false }, { "greedy": 1 }, { "dialect": "huggingface" }],
        [{ "temperature": 0.7, "top_k": 40 }, { "TEMP": " 0.7 ", "topK": 40.0 }, { "options": { "top-k": "40" }, "sampling_params": { "temp": 0.7 }, "temperature": 0.7 }],
        [{ "seed": "18446744073709551614" }, { "random_seed": -2 }, { "seed": 18446744073709551614u64 }],
        [{ "logit_bias": { "2": false, "10": 1 } }, { "logit_bias": [[10, 1.0], ["2", "-Infinity"]] }],
        [{ "logprobs": 3 }, { "logprobs": true, "top_logprobs": 3 }, { "n_probs": 3 }],
        [{ "logprobs": 0 }, { "logprobs": true }, { "logprobs": "True", "top_logprobs": 0 }],
        [{ "stop": ["a"], "eos_token_id": [1, 2] }, { "stop_sequence": "a", "eos_token_id": [2, 1, 2] }],
        [{ "json_schema": { "type": "object" } }, { "json_schema": "{\"type\": \"object\"}" }, { "format": "json" }, { "format": { "type": "object" } },
            { "response_format": { "type": "json_schema", "json_schema": { "name": "x", "schema": { "type": "object" } } } }],
    ]);
    for group in groups.as_array().unwrap() {
        for request in group.as_array().unwrap() {
            assert_eq!(
                params(request.clone()).to_json(),
                params(group[0].clone()).to_json(),
                "{request}"
            );
        }
    }
    let greedy = canonical(&params(json!({ "temperature": 0 })));
    assert_eq!(
        [&greedy["dialect"], &greedy["greedy"], &greedy["temperature"], &greedy["top_k"]],
        [&json!("canonical"), &json!(true), &json!(1), &json!(1)]
    );
    assert_eq!(
        Params::from_json(r#"{"logit_bias": {"2": -Infinity}}"#).unwrap(),
        params(json!({ "logit_bias": { "2": false } }))
    );
}

#[test]
fn canonical_json_is_a_fixed_point() {
    let dialects = [
        "default",
        "openai",
        "tokenspeed",
        "sglang",
        "vllm",
        "huggingface",
        "llama.cpp",
        "tensorrt-llm",
    ];
    let mut valid = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let mut request = inputs::request(rng, 50, true);
        request["dialect"] = json!(inputs::pick(rng, &dialects));
        let Ok(first) = Params::from_json(request.to_string()) else { continue };
        // Whatever dialect the caller names, stored parameters keep their meaning.
        let again = Params::from_json_with(
            first.to_json(),
            &ParseOptions::new().dialect(logitwise::Dialect::LlamaCpp),
        );
        assert_eq!(again.unwrap().to_json(), first.to_json(), "{request}");
        valid += 1;
    }
    assert!(valid > 1500, "{valid}");
}

#[test]
fn schemas_and_custom_params_keep_their_keys() {
    let text = r#"{"json_schema":{"properties":{"Z":{},"top-P":{},"A":{}}},"custom_params":{"topK":[1.5,null]}}"#;
    let stored = Params::from_json(text).unwrap().to_json();
    assert!(
        stored.contains(r#"{"Z":{},"top-P":{},"A":{}}"#)
            && stored.contains(r#"{"topK":[1.5,null]}"#)
    );
    assert_eq!(params(json!({ "json_schema": {} })).features(), ["json_schema"]);
    assert_fails(Params::from_json(r#"{"custom_params": {"a": NaN}}"#), Code::InvalidType, "NaN");
}

#[test]
fn features_list_what_is_not_neutral() {
    let request = json!({
        "temperature": 0.5, "top_k": 5, "top_p": 0.5, "min_p": 0.5, "presence_penalty": 1, "frequency_penalty": 1,
        "repetition_penalty": 2, "logit_bias": { "1": 1 },
    });
    let all = [
        "temperature",
        "top_k",
        "top_p",
        "min_p",
        "presence_penalty",
        "frequency_penalty",
        "repetition_penalty",
        "logit_bias",
    ];
    assert_eq!(params(request).features(), all);
    for neutral in [
        json!({}),
        json!({ "temperature": 0 }),
        json!({ "top_k": 1 }),
        json!({ "temperature": 1.0000005 }),
    ] {
        assert!(params(neutral).features().is_empty());
    }
}

#[test]
fn a_disabled_setting_is_warned_of() {
    for (request, field) in [
        (json!({ "temperature": 0, "top_p": 0.9 }), "top_p"),
        (json!({ "temperature": 0, "topK": 40 }), "topK"),
        (json!({ "top_k": 1, "temp": 0.5 }), "temp"),
        (json!({ "mirostat": 2, "min_p": 0.1 }), "min_p"),
        (json!({ "num_beams": 2, "temperature": 0.5 }), "temperature"),
        (json!({ "length_penalty": 2 }), "length_penalty"),
        (json!({ "max_new_tokens": 5, "max_length": 9 }), "max_length"),
        (json!({ "repeat_last_n": 0, "repeat_penalty": 1.1 }), "repeat_penalty"),
        (json!({ "xtc_probability": 0.5, "xtc_threshold": 0.6 }), "xtc_probability"),
        (json!({ "dialect": "huggingface", "temperature": 0.7 }), "temperature"),
    ] {
        assert_eq!(fields(&report(&request).warnings), [(field, Code::NoEffect)], "{request}");
    }
    // Before a greedy step, XTC still decides which token is best.
    assert!(
        report(
            &json!({ "dialect": "llama.cpp", "temperature": 0, "xtc_probability": 1, "top_k": 9 })
        )
        .warnings
        .is_empty()
    );
}

#[test]
fn a_bias_may_name_a_token_by_its_text() {
    let vocabulary = Vocabulary::from_tokens(["a", " b", "a"], &[]).unwrap();
    let read =
        |text: &str| Params::from_json_with(text, &ParseOptions::new().vocabulary(&vocabulary));
    assert_eq!(
        read(r#"{"logit_bias": {"a": 1, " b": false}}"#).unwrap(),
        params(json!({ "logit_bias": { "0": 1, "1": false, "2": 1 } }))
    );
    assert_fails(read(r#"{"logit_bias": [["a b", 1]]}"#), Code::OutOfRange, "single tokens");
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let text = "{\r\n\t\"temperature\": 0.7,\r\n\t\"stop\": \"é😀\"\r\n}\r\n";
    let marked = format!("\u{FEFF}{text}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    for file in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ] {
        assert_eq!(
            Params::from_json(file).unwrap(),
            params(json!({ "temperature": 0.7, "stop": "é😀" }))
        );
    }
    let unmarked = utf16(r#"{ "top_k": 1 }"#, u16::to_le_bytes);
    assert_fails(Params::from_json(unmarked), Code::InvalidJson, "looks like UTF-16");
}

#[test]
fn broken_text_gets_its_place_and_its_cause() {
    let broken: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"{\n\"top_k\": 1,\n}", "line 3"),
        (b"{\"top_k\": 1", "cut off"),
        (b"{ // hot\n}", "no comments"),
        (b"{'top_k': 1}", "double quotes"),
        ("{“top_k”: 1}".as_bytes(), "typographic"),
        (b"{\"do_sample\": True}", "Python"),
        (b"{\"top_p\": 0,9}", "comma"),
        (b"{\n\"stop\": \"caf\xE9\"}", "not UTF-8 at line 2"),
    ];
    for (text, words) in broken {
        assert_fails(Params::from_json(text), Code::InvalidJson, words);
    }
    assert_fails(Params::from_json(r#"{"top_p": "0,7"}"#), Code::InvalidType, "comma");
    assert_fails(Params::from_json("[1]"), Code::InvalidType, "object");
}

#[test]
fn limits_are_named() {
    let nested = |depth: usize| {
        format!(r#"{{"custom_params": {}1{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    assert!(Params::from_json(Params::from_json(nested(128)).unwrap().to_json()).is_ok());
    assert_fails(Params::from_json(nested(129)), Code::LimitExceeded, "128 levels");
    assert_fails(Params::from_json("[".repeat(1 << 20)), Code::LimitExceeded, "128 levels");
    assert_fails(Params::from_json(vec![b' '; (16 << 20) + 1]), Code::LimitExceeded, "16777216");
    let stops: Vec<String> = (0..4097).map(|stop| stop.to_string()).collect();
    assert_fails(
        Params::from_json(json!({ "stop": stops }).to_string()),
        Code::LimitExceeded,
        "4096",
    );
    let keys: serde_json::Map<_, _> = stops.into_iter().map(|key| (key, json!(1))).collect();
    assert_fails(Params::from_json(json!(keys).to_string()), Code::LimitExceeded, "1024");
}

fn random_json(rng: &mut Rng, depth: u32) -> Value {
    let text = |rng: &mut Rng| {
        (0..rng.u8(..6))
            .map(|_| inputs::pick(rng, &['a', '"', '\\', '/', '\n', '\u{1}', '\u{7F}', 'é', '😀']))
            .collect::<String>()
    };
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => inputs::pick(
            rng,
            &[json!(null), json!(true), json!(false), json!(u64::MAX), json!(i64::MIN)],
        ),
        1 => json!(rng.i32(..)),
        2 => json!(
            Some(f64::from_bits(rng.u64(..u64::MAX)))
                .filter(|float| float.fract() != 0.0 || float.abs() > 1e21)
        ),
        3 => json!(rng.f64() + 0.5e-20),
        4 => json!(text(rng)),
        5 => (0..rng.u8(..4)).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (text(rng), random_json(rng, depth - 1))).collect(),
    }
}

#[test]
fn json_is_read_and_written_as_serde_json_does() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let request = json!({ "custom_params": [random_json(rng, 3)] });
        let escaped =
            format!("{request:#}").replace('😀', "\\ud83d\\uDE00").replace('é', "\\u00e9");
        assert_eq!(
            canonical(&Params::from_json(&escaped).unwrap())["custom_params"],
            request["custom_params"]
        );
        // Cut anywhere, it is an error and never a panic.
        assert!(
            Params::from_json(&escaped.as_bytes()[..inputs::below(rng, escaped.len())]).is_err()
        );
    }
    for broken in [
        r#""\ud83d""#,
        r#""\udc00""#,
        r#""\x""#,
        "\"\\é\"",
        "\"a\nb\"",
        "1e",
        "--1",
        "[1 2]",
        "tru",
    ] {
        assert_fails(
            Params::from_json(format!(r#"{{"custom_params": {broken}}}"#)),
            Code::InvalidJson,
            "column",
        );
    }
}
