//! The validator between strangers and a model: limits, needs and presets.

use logitwise::{Code, Diagnostic, Params, ParseOptions, Report, Sampler, validate_params};

use crate::support::{Value, json, params, test};

fn gate(request: Value, limits: Value) -> Report {
    validate_params(request.to_string(), &ParseOptions::new().limits(&limits.to_string()))
}

fn fields(diagnostics: &[Diagnostic]) -> Vec<&str> {
    diagnostics.iter().filter_map(|diagnostic| diagnostic.field.as_deref()).collect()
}

#[test]
fn a_breach_names_the_key_as_written_with_the_bounds() {
    let limits = json!({ "temperature": { "min": 0.1, "max": 2 }, "logprobs": { "max": 5 }, "ebnf": false, "n": { "max": 4 } });
    let tag = json!({ "format": { "type": "star", "content": { "type": "grammar", "grammar": "root ::= \"a\"" } } });
    for (request, key, max) in [
        (json!({ "dialect": "canonical", "temperature": 50 }), "temperature", Some(2.0)),
        (json!({ "options": { "TEMP": "3" } }), "TEMP", Some(2.0)),
        (json!({ "temp": 0 }), "temp", Some(2.0)),
        (json!({ "do_sample": false }), "do_sample", Some(2.0)),
        (json!({ "search": { "do_sample": true, "Temperature": 9 } }), "Temperature", Some(2.0)),
        (json!({ "dialect": "vllm", "logprobs": -1 }), "logprobs", Some(5.0)),
        (json!({ "n_probs": 6 }), "n_probs", Some(5.0)),
        (json!({ "num_return_sequences": 5 }), "num_return_sequences", Some(4.0)),
        (json!({ "guided_grammar": "root ::= \"a\"" }), "guided_grammar", None),
        (json!({ "structural_tag": tag }), "structural_tag", None),
    ] {
        let report = gate(request, limits.clone());
        assert_eq!(fields(&report.errors), [key]);
        assert_eq!((report.errors[0].code, report.errors[0].max), (Code::OutOfRange, max));
    }
}

#[test]
fn a_request_without_an_end_gets_the_longest() {
    let limits = json!({ "max_new_tokens": { "max": 512 }, "top_k": { "max": 100 } }).to_string();
    for (request, config, length) in [
        (json!({}), json!({}), Some(512)),
        (json!({ "n_predict": -1, "top_k": 0 }), json!({ "max_new_tokens": 9 }), Some(512)),
        (json!({}), json!({ "max_new_tokens": 9000 }), Some(512)),
        (json!({ "max_length": 9000 }), json!({}), Some(512)),
        (json!({ "max_length": 90 }), json!({}), None),
        (json!({ "max_tokens": 9 }), json!({}), Some(9)),
    ] {
        let config = config.to_string();
        let options = ParseOptions::new().limits(&limits).defaults(&config);
        let params = Params::from_json_with(request.to_string(), &options).unwrap();
        assert_eq!((params.max_new_tokens(), params.top_k()), (length, Some(100)), "{request}");
    }
}

#[test]
fn faulty_limits_are_the_app_s_fault() {
    for limits in [
        json!([]),
        json!({ "max_tokens": { "max": 1 } }),
        json!({ "temperature": 2 }),
        json!({ "temperature": { "maximum": 2 } }),
        json!({ "temperature": { "min": 2, "max": 1 } }),
        json!({ "n": { "max": 0 } }),
        json!({ "stop": { "max": 2 } }),
        json!({ "do_sample": false }),
    ] {
        let errors = gate(json!({}), limits).errors;
        assert_eq!(fields(&errors), ["limits"]);
        assert!(errors[0].message.contains("the app's limits are at fault"), "{errors:?}");
    }
    let aliased = gate(json!({}), json!({ "max_tokens": false }));
    assert_eq!(aliased.errors[0].suggestion.as_deref(), Some("max_new_tokens"));
    assert_eq!(fields(&validate_params("{}", &ParseOptions::new().limits("{")).errors), ["limits"]);
}

#[test]
fn a_form_need_not_parse_a_message() {
    let report = gate(
        json!({ "top_p": 2, "temprature": 1, "regex": "a", "choice": "b", "min_keep": -1 }),
        json!({}),
    );
    let facts = |key: &str| {
        let error = report.errors.iter().find(|error| error.field.as_deref() == Some(key)).unwrap();
        (error.min, error.max, error.related.as_deref(), error.suggestion.as_deref())
    };
    assert_eq!(facts("top_p"), (Some(0.0), Some(1.0), None, None));
    assert_eq!(facts("min_keep"), (Some(0.0), None, None, None));
    assert_eq!(facts("temprature"), (None, None, None, Some("temperature")));
    assert_eq!(facts("choice"), (None, None, Some("regex"), None));
}

#[test]
fn what_the_constructor_would_lack_is_missing() {
    for (key, value) in [
        ("stop", json!("x")),
        ("dry_multiplier", json!(0.8)),
        ("thinking_budget", json!(5)),
        ("regex", json!("a")),
        ("n", json!(2)),
        ("tools", json!([{ "name": "f" }])),
        ("thinking_end_ids", json!([1])),
    ] {
        let report = gate(json!({ key: value, "eos_token_id": 0 }), json!({}));
        assert_eq!((report.errors.len(), fields(&report.missing)), (0, vec![key]));
        let thrown = Sampler::new(&report.params.unwrap(), 2).unwrap_err();
        assert_eq!(thrown.diagnostics(), report.missing);
    }
}

#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
#[test]
fn with_an_engine_the_grammar_is_compiled() {
    let request = json!({ "guided_regex": "(", "eos_token_id": 256 }).to_string();
    assert!(validate_params(&request, &ParseOptions::new()).errors.is_empty());
    let report = validate_params(&request, &ParseOptions::new().sampler(&crate::grammars::OPTIONS));
    assert_eq!(
        (fields(&report.errors), report.errors[0].code),
        (vec!["guided_regex"], Code::InvalidGrammar)
    );
}

#[test]
fn one_request_is_laid_over_another() {
    let base = params(
        json!({ "temperature": 0, "top_p": 0.5, "regex": "a", "stop": "x", "max_tokens": 9, "colour": 1 }),
    );
    let config = r#"{ "eos_token_id": 2, "stop": "y" }"#;
    let request = json!({ "temp": 0.7, "choice": ["b"], "max_tokens": -1, "size": 2 }).to_string();
    let laid = Params::from_json_with(request, &ParseOptions::new().defaults(config))
        .unwrap()
        .over(&base)
        .unwrap();
    assert_eq!(
        laid,
        params(
            json!({ "temperature": 0.7, "top_p": 0.5, "choice": ["b"], "stop": "x", "eos_token_id": 2 })
        )
    );
    assert_eq!(fields(laid.warnings()), ["colour", "top_p", "size"]);
    assert_eq!(
        (laid.stop(), laid.eos_token_id(), laid.regex(), laid.greedy()),
        (&["x".to_owned()][..], &[2][..], None, false)
    );
    assert_eq!(
        (laid.filter_order()[0], laid.repetition_scope(), laid.seed(), laid.n()),
        ("temperature", "all", None, 1)
    );
}

#[cfg(feature = "serde")]
#[test]
fn an_app_s_own_types_keep_a_schema_s_order_and_the_warnings() {
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    struct Job {
        sampling: Params,
        #[serde(default)]
        history: Vec<(logitwise::Step, Diagnostic, logitwise::Dialect)>,
    }
    let schema = r#"{"properties":{"b":{},"a":{}}}"#;
    let text = format!(
        r#"{{ "sampling": {{ "json": {schema}, "seed": 18446744073709551615, "colour": 1 }} }}"#
    );
    let mut job: Job = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (job.sampling.json_schema().unwrap(), job.sampling.seed()),
        (schema.into(), Some(u64::MAX))
    );

    let step = crate::support::sampler(json!({ "logprobs": 1, "eos_token_id": 0 }), 1)
        .sample(&[0.0])
        .unwrap();
    job.history.push((step, job.sampling.warnings()[0].clone(), logitwise::Dialect::LlamaCpp));
    let stored = serde_json::to_string(&job).unwrap();
    assert_eq!(serde_json::from_str::<Job>(&stored).unwrap(), job);
    for part in [schema, r#""finish_reason":"stop""#, r#""code":"unknown_field""#, "llama.cpp"] {
        assert!(stored.contains(part), "{stored}");
    }
    let refused = serde_json::from_str::<Job>(r#"{ "sampling": { "top_p": 2 } }"#).unwrap_err();
    assert!(refused.to_string().contains("top_p must be"), "{refused}");
}
