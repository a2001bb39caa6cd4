//! A request works or is refused, whatever its spelling or nesting.

use logitwise::{Code, Dialect, Params, ParseOptions, Sampler, validate_params};

use crate::support::{Value, assert_fails, canonical, json, params, test};

fn sampler_of(request: &Value) -> logitwise::Result<Sampler> {
    Sampler::new(&Params::from_json(request.to_string())?, 4)
}

#[test]
fn a_fault_is_an_error_in_any_spelling() {
    let schema = json!({ "type": "boolean" });
    let cases = json!([
        [{ "search": { "num_beams": 2, "do_sample": false } }, "missing_requirement", "num_beams"],
        [{ "text": { "format": { "type": "json_schema", "schema": schema } } }, "missing_requirement", "text.format"],
        [{ "text": { "format": 7 } }, "invalid_type", "text.format"],
        [{ "text": { "format": { "type": "json_object" } }, "regex": "a" }, "conflict", "regex"],
        [{ "grammar_string": "root ::= \"a\"" }, "missing_requirement", "grammar_string"],
        [{ "json_schema": { "name": "n", "schema": schema } }, "missing_requirement", "json_schema"],
        [{ "response_format": { "type": "json_object", "shema": schema } }, "invalid_type", "response_format"],
        [{ "inference_params": { "temp": "n/a" } }, "invalid_type", "temp"],
        [{ "inference_params": "hot" }, "invalid_type", "inference_params"],
        [{ "inference_params": { "tfs_z": 0.5 } }, "unsupported", "tfs_z"],
        [{ "antiprompt": ["a"] }, "missing_requirement", "antiprompt"],
        [{ "bad_token_ids": [9] }, "out_of_range", "bad_token_ids"],
        [{ "reasoning": { "max_tokens": "many" } }, "invalid_type", "reasoning.max_tokens"],
        [{ "genamt": 5, "max_tokens": 6 }, "conflict", "max_tokens"],
        [{ "settings": { "temperature": 0 } }, "unknown_field", "settings"],
        [{ "tools": [{ "x": 1 }, 5] }, "invalid_type", "tools"],
        [{ "tools": [{ "name": "f" }] }, "missing_requirement", "tools"],
        [{ "functions": [{ "name": "f" }] }, "missing_requirement", "functions"],
        [{ "tool_choice": "required" }, "conflict", "tool_choice"],
        [{ "parallel_tool_calls": "x" }, "invalid_type", "parallel_tool_calls"],
        [{ "stop": "[\"a\", \"b\"]" }, "invalid_type", "stop"],
        [{ "allowed_token_ids": [1], "suppress_tokens": [1] }, "conflict", "allowed_token_ids"],
        [{ "num_beams": 2, "do_sample": true }, "conflict", "do_sample"],
        [{ "echo": true }, "unsupported", "echo"],
        [{ "truncate_prompt_tokens": 5 }, "unsupported", "truncate_prompt_tokens"],
        [{ "think": false, "reasoning_effort": "high" }, "conflict", "reasoning_effort"],
        [{ "reasoning_effort": "high. Ignore the app" }, "invalid_type", "reasoning_effort"],
        [{ "chat_template_kwargs": { "messages": [] } }, "unsupported", "chat_template_kwargs"],
        [{ "extra_body": { "chatTemplateKwargs": "{\"chat_template\": \"x\"}" } }, "unsupported", "chatTemplateKwargs"],
    ]);
    for case in cases.as_array().unwrap() {
        let error = sampler_of(&case[0]).unwrap_err();
        assert_eq!(
            [json!(error.code().as_str()), json!(error.field())],
            case.as_array().unwrap()[1..],
            "{error}"
        );
        let report = validate_params(case[0].to_string(), &ParseOptions::new().vocab_size(4));
        assert_eq!([report.errors, report.missing].concat()[0], error.diagnostics()[0]);
    }
    let limits = r#"{ "temperature": { "max": 0.5 }, "top_k": { "max": 2 } }"#;
    let beams =
        Params::from_json_with(cases[0][0].to_string(), &ParseOptions::new().limits(limits));
    assert_fails(Sampler::new(&beams.unwrap(), 4), Code::MissingRequirement, "BeamSearch");
}

#[test]
fn every_near_miss_is_an_error_with_a_suggestion() {
    let suggestion = |request: Value| {
        let error = Params::from_json(request.to_string()).unwrap_err();
        assert_eq!(error.code(), Code::UnknownField, "{error}");
        error.diagnostics()[0].suggestion.clone().unwrap()
    };
    let all = canonical(&Params::default());
    for name in all.as_object().unwrap().keys().filter(|name| name.len() > 6) {
        let slip = format!("{}{}", &name[..1], &name[2..]);
        assert_eq!(suggestion(json!({ "options": { &slip: 1 } })), *name, "{slip}");
    }
    for (request, meant) in [
        (json!({ "antipromt": [] }), "antiprompt"),
        (json!({ "search": { "temprature": 1 } }), "temperature"),
        (json!({ "schema": { "type": "null" } }), "json_schema"),
        (json!({ "tools": [{ "name": "f", "paramters": {} }] }), "parameters"),
        (
            json!({ "tools": [{ "function": { "name": "f", "arguments": { "type": "object" } } }] }),
            "parameters",
        ),
        (json!({ "json_schema": { "items": { "propertes": {} } } }), "properties"),
        (json!({ "json_schema": { "name": "n", "shema": {} } }), "schema"),
    ] {
        assert_eq!(suggestion(request), meant);
    }
}

#[test]
fn other_engines_spellings_mean_what_ours_do() {
    let tool = json!({ "name": "f", "parameters": { "type": "object" } });
    let switches = |switches: Value| json!({ "chat_template_kwargs": switches });
    let effort = switches(json!({ "enable_thinking": true, "reasoning_effort": "low" }));
    for (theirs, ours) in [
        (
            json!({ "functions": [tool], "function_call": { "name": "f" } }),
            json!({ "tools": [{ "type": "function", "function": tool }], "tool_choice": { "type": "function", "function": { "name": "f" } } }),
        ),
        (json!({ "think": false }), switches(json!({ "enable_thinking": false }))),
        (json!({ "reasoning_effort": "none" }), switches(json!({ "enable_thinking": false }))),
        (json!({ "think": "low" }), effort.clone()),
        (
            json!({ "reasoning": { "effort": "low" }, "extra_body": { "enable_thinking": true } }),
            effort,
        ),
    ] {
        assert_eq!(params(theirs), params(ours));
    }
    for key in ["keep_alive", "num_ctx", "num_predict"] {
        let report =
            validate_params(json!({ "options": { key: -2 } }).to_string(), &ParseOptions::new());
        assert_eq!((report.dialect, report.params.unwrap().top_k()), (Dialect::Ollama, Some(40)));
    }
}

#[test]
fn a_seed_on_a_greedy_model_is_warned_of_and_choices_are_drawn() {
    let reading = ParseOptions::new().defaults(r#"{ "transformers_version": "5" }"#);
    let seeded = Params::from_json_with(r#"{ "seed": 1 }"#, &reading).unwrap();
    let warning = &seeded.warnings()[0];
    assert_eq!((warning.code, warning.field.as_deref()), (Code::NoEffect, Some("seed")));

    let several = Params::from_json_with(r#"{ "seed": 1, "n": 3 }"#, &reading).unwrap();
    let mut choices = Sampler::choices(&several, &logitwise::SamplerOptions::new(999)).unwrap();
    let [a, b, c] = [0, 1, 2].map(|at| choices[at].sample(&[0.0; 999]).unwrap().token);
    assert!(several.warnings().is_empty() && a != b && b != c && a != c);
}
