//! An edit changes one setting of a request, in its engine's own form, and nothing else.

use logitwise::{
    Code, Dialect, Params, ParseOptions, edit_request, outline_request, validate_params,
};

use crate::support::{Value, assert_fails, json, test};

fn samples() -> Vec<(Dialect, Value)> {
    let pair = |key: &str, value| json!({ "key": format!("llm.prediction.{key}"), "value": value });
    let format = json!({ "type": "json_schema", "json_schema": { "name": "n", "schema": { "type": "object" } } });
    let mut samples = vec![
        (
            Dialect::Default,
            json!({ "metadata": { "top_k": 9 }, "parameters": { "topK": 3, "temp": 0.5 }, "Temperature": 0.5 }),
        ),
        (
            Dialect::OpenAi,
            json!({ "model": "m", "messages": [], "logprobs": true, "top_logprobs": 3, "response_format": format }),
        ),
        (
            Dialect::OpenAi,
            json!({ "input": "hi", "text": { "format": { "type": "text" } }, "reasoning": { "effort": "low" } }),
        ),
        (Dialect::Sglang, json!({ "text": "hi", "sampling_params": { "top_k": 5 } })),
        (
            Dialect::Vllm,
            json!({ "model": "m", "max_tokens": 30, "max_completion_tokens": 40, "structured_outputs": {} }),
        ),
        (
            Dialect::HuggingFace,
            json!({ "do_sample": true, "temperature": 0.6, "eos_token_id": [2], "transformers_version": "4.42" }),
        ),
        (
            Dialect::LlamaCpp,
            json!({ "prompt": "hi", "n_probs": 2, "post_sampling_probs": true, "repeat_last_n": 32 }),
        ),
        (
            Dialect::LlamaCpp,
            json!({ "samplers": ["dry", "penalties", "min_p", "top_k", "temperature"], "n_predict": 50 }),
        ),
        (Dialect::TensorRtLlm, json!({ "sampling_config": { "top_k": 4, "end_id": 2 } })),
        (
            Dialect::Ollama,
            json!({ "model": "m", "prompt": "hi", "format": "json", "think": true, "options": { "num_predict": 40 } }),
        ),
        (
            Dialect::OnnxRuntimeGenAi,
            json!({ "model": { "eos_token_id": 2, "context_length": 512 }, "search": { "do_sample": false, "max_length": 0 } }),
        ),
        (
            Dialect::LmStudio,
            json!({ "name": "p", "load_params": { "seed": -1 }, "inference_params": { "temp": 0.8, "antiprompt": ["", "a"] } }),
        ),
        (
            Dialect::LmStudio,
            json!({ "name": "p", "load": { "fields": [] }, "operation": { "fields": [
            pair("temperature", json!(0.7)),
            pair("minPSampling", json!({ "checked": false, "value": 0.1 })),
            pair("promptTemplate", json!({ "stopStrings": ["<end>"] })),
            pair("llama.mirostatSampling", json!({ "version": 0, "learningRate": 0.2, "targetEntropy": 4 })),
        ] } }),
        ),
    ];
    for is_dynamic in [false, true] {
        samples.push((Dialect::SillyTavern, json!({
            "temp": 0.9, "temperature_last": true, "top_k": 0, "rep_pen": 1, "rep_pen_range": 0, "eta_cutoff": 3,
            "dynatemp": is_dynamic, "min_temp": 0.5, "max_temp": 1.7, "do_sample": true, "json_schema": {},
            "banned_tokens": "[4, 5]\n\"no\"", "grammar_string": "", "logit_bias": [],
            "sampler_priority": ["temperature", "quadratic_sampling", "min_p", "top_k", "tfs", "top_p"],
        })));
    }
    samples.extend(Dialect::all().map(|dialect| (dialect, json!({}))));
    samples
}

/// A value for each canonical field, which is not its default.
fn values() -> Vec<(String, Value)> {
    let chosen = r#"{
        "temperature": 1.3, "top_k": 7, "top_p": 0.7, "min_keep": 2, "top_n_sigma": 1.5, "epsilon_cutoff": 0.0007,
        "eta_cutoff": 0.0009, "mirostat": 2, "adaptive_target": 0.3, "repetition_penalty": 1.2, "dry_base": 2,
        "filter_order": ["top_n_sigma", "min_p", "top_p", "top_k", "typical_p", "epsilon_cutoff", "eta_cutoff", "xtc", "temperature"],
        "penalty_order": ["dry", "repetition", "presence_frequency", "logit_bias"],
        "presence_frequency_scope": "all", "repetition_scope": "output", "dry_scope": "output", "bad_words_scope": "output",
        "no_repeat_ngram_scope": "output", "forced_bos_scope": "all", "stop_scope": "all", "logprobs_mode": "processed",
        "dry_sequence_breakers": ["x"], "logit_bias": { "3": -2 }, "sequence_bias": [[[1, 2], 1]], "boost_phrases": { "a": 2 },
        "allowed_token_ids": [1, 2, 3], "suppress_tokens": [6], "begin_suppress_tokens": [6], "bad_words": ["x"],
        "banned_strings": ["x", "y z"], "bad_words_ids": [[1, 3]], "forced_eos_token_id": [2], "thinking_start_ids": [7],
        "thinking_end_ids": [8], "json_schema": { "type": "string" }, "regex": "a+", "ebnf": "root ::= \"a\"", "choice": ["a"],
        "structural_tag": { "type": "structural_tag", "format": { "type": "const_string", "value": "a" } },
        "json_whitespace": "compact", "closed_objects": "all", "quote_source": "a b", "tool_format": "hermes",
        "tools": [{ "name": "f" }], "tool_choice": "none", "eos_token_id": [9], "stop_token_ids": [10], "stop": ["x", "y"],
        "repetition_detection": { "max_pattern_size": 4, "min_count": 3 }, "seed": "18446744073709551557",
        "max_length": 300, "max_total_tokens": 300, "max_new_tokens": 64, "early_stopping": "never", "prediction": "p",
        "custom_params": { "a": 1 }, "chat_template_kwargs": { "a": 1 }
    }"#;
    let chosen: Value = serde_json::from_str(chosen).unwrap();
    let neutral: Value = serde_json::from_str(&Params::default().to_json()).unwrap();
    let fields = neutral.as_object().unwrap().iter().filter(|(field, _)| *field != "dialect");
    let value = |(field, usual): (&String, &Value)| match (&chosen[field], usual) {
        (Value::Null, Value::Bool(usual)) => json!(!usual),
        (Value::Null, _)
            if field.ends_with("_p")
                || field.starts_with("xtc")
                || field.starts_with("dyna")
                || field.ends_with("decay") =>
        {
            json!(0.3)
        }
        (Value::Null, _) => json!(2),
        (value, _) => value.clone(),
    };
    fields.map(|field| (field.0.clone(), value(field))).collect()
}

/// Rounds numbers, since a change of scale may move their last digit.
fn rounded(params: &Params) -> Value {
    let mut all: Value = serde_json::from_str(&params.to_json()).unwrap();
    for value in all.as_object_mut().unwrap().values_mut().filter(|value| value.is_number()) {
        *value = json!((value.as_f64().unwrap() * 1e9).round());
    }
    all
}

/// The oracle is the request's flat preset, in which a field is set by its own name.
#[test]
fn each_field_of_each_dialect_reads_back_and_the_rest_stays() {
    let mut refused = Vec::new();
    for (dialect, sample) in samples() {
        let (text, options) = (format!("{sample:#}"), ParseOptions::new().dialect(dialect));
        let report = validate_params(&text, &options);
        let preset: Value = serde_json::from_str(&report.given.expect(&text)).unwrap();
        for (field, value) in values() {
            for value in [value, Value::Null] {
                let about = format!("{field} = {value} in {sample}");
                let edited = match edit_request(&text, &field, Some(&value.to_string()), &options) {
                    Ok(edited) => edited,
                    Err(error) => {
                        assert_eq!(error.code(), Code::Unsupported, "{about}: {error}");
                        refused.push(format!("{dialect} {field}"));
                        continue;
                    }
                };
                let mut expected = preset.clone();
                expected[&field] = match value.as_f64() {
                    Some(cutoff)
                        if dialect == Dialect::SillyTavern && field.ends_with("_cutoff") =>
                    {
                        json!(cutoff * 1e4)
                    }
                    _ => value.clone(),
                };
                // A preset has `greedy` in place of `do_sample`, which would conflict with beams.
                if field == "num_beams"
                    && sample["do_sample"] == true
                    && dialect == Dialect::HuggingFace
                {
                    expected["do_sample"] = json!(true);
                }
                if field == "filter_order" && dialect == Dialect::LlamaCpp {
                    expected["samplers"] = Value::Null;
                    expected["penalty_order"] = json!(
                        rounded(&Params::from_json_with(&text, &options).unwrap())["penalty_order"]
                    );
                }
                let [found, expected] = [&edited, &expected.to_string()].map(|text| {
                    Params::from_json_with(text, &options)
                        .map(|params| rounded(&params))
                        .map_err(|error| error.code())
                });
                assert_eq!(found, expected, "{about} gave {edited}");
                if found.is_ok() && (value.is_number() || value.is_boolean()) {
                    assert_eq!(
                        outline_request(&edited, &options).unwrap().settings[&field].json,
                        value.to_string(),
                        "{about}"
                    );
                }
            }
        }
    }
    refused.dedup();
    // Those orders are held in one list, which cannot be removed or changed in part.
    assert_eq!(
        refused,
        ["llama.cpp filter_order", "llama.cpp penalty_order", "sillytavern filter_order"]
    );
}

#[track_caller]
fn assert_edits(before: Value, field: &str, value: Value, after: Value) {
    let edited =
        edit_request(&before.to_string(), field, Some(&value.to_string()), &ParseOptions::new());
    assert_eq!(serde_json::from_str::<Value>(&edited.unwrap()).unwrap(), after);
}

#[test]
fn a_key_goes_where_its_engine_reads_it() {
    let ollama = |options| json!({ "model": "m", "prompt": "hi", "options": options });
    assert_edits(
        ollama(json!({ "num_ctx": 9 })),
        "temperature",
        json!(0.5),
        ollama(json!({ "num_ctx": 9, "temperature": 0.5 })),
    );
    assert_edits(
        ollama(json!({ "num_ctx": 9 })),
        "max_new_tokens",
        json!(5),
        ollama(json!({ "num_ctx": 9, "num_predict": 5 })),
    );
    // The request would be of no dialect without this key.
    assert_edits(
        ollama(json!({ "num_predict": 5 })),
        "max_new_tokens",
        Value::Null,
        ollama(json!({ "num_predict": null })),
    );

    let preset = |low, high, cutoff| json!({ "sampler_order": [6], "temp": 1, "dynatemp": true, "min_temp": low, "max_temp": high, "eta_cutoff": cutoff });
    assert_edits(preset(0.5, 1.5, 0), "dynatemp_range", json!(0.3), preset(0.7, 1.3, 0));
    assert_edits(preset(0.5, 1.5, 0), "temperature", json!(1.1), preset(0.6, 1.6, 0));
    assert_edits(preset(0.5, 1.5, 0), "eta_cutoff", json!(0.0003), preset(0.5, 1.5, 3));

    assert_edits(
        json!({ "do_sample": true }),
        "greedy",
        json!(true),
        json!({ "do_sample": false }),
    );
    let logprobs = |count| json!({ "logprobs": true, "top_logprobs": count });
    assert_edits(logprobs(3), "logprobs", json!(5), logprobs(5));
    let genai = |search| json!({ "model": {}, "search": search });
    let (buffer, kwargs) = ("past_present_share_buffer", json!({ "enable_thinking": false }));
    assert_edits(
        genai(json!({ buffer: true })),
        "top_k",
        json!(5),
        genai(json!({ buffer: true, "top_k": 5 })),
    );
    assert_edits(
        json!({ "think": true }),
        "chat_template_kwargs",
        kwargs.clone(),
        json!({ "think": false, "chat_template_kwargs": kwargs }),
    );
    let studio = |fields| json!({ "operation": { "fields": fields } });
    let top_p =
        json!({ "key": "llm.prediction.topPSampling", "value": { "checked": true, "value": 0.5 } });
    assert_edits(studio(json!([])), "top_p", json!(0.5), studio(json!([top_p])));
}

#[test]
fn the_rest_of_the_text_stays_as_it_was_typed() {
    let edit = |text, field, value| edit_request(text, field, value, &ParseOptions::new());
    let typed = "\u{FEFF}\r\n{\r\n\t\"seed\" :18446744073709551557,\r\n\t\"TopK\": 3.0\r\n}\r\n";
    assert_eq!(edit(typed, "top_k", Some("4")).unwrap(), typed.replace("3.0", "4"));
    let longer = edit(typed, "min_p", Some("0.10")).unwrap();
    assert_eq!(longer, typed.replace("3.0", "3.0,\r\n\t\"min_p\": 0.10"));
    assert_eq!(edit(&longer, "min_p", None).unwrap(), typed);

    assert_fails(edit("{}", "top_k", Some("1, \"n\": 2")), Code::InvalidJson, "value");
    assert_fails(edit("{}", "temp", Some("1")), Code::UnknownField, "field");
    assert_eq!(edit("{", "top_k", None).unwrap_err().code(), Code::InvalidJson);
    let preset = r#"{ "sampler_order": [6], "tfs": 0.5 }"#;
    assert_fails(
        edit(preset, "banned_strings", Some(r#""a\nb""#)),
        Code::Unsupported,
        "banned_strings",
    );
    assert_fails(edit(preset, "dynatemp_range", Some("2")), Code::Unsupported, "dynatemp_range");
    assert_fails(edit(preset, "penalty_window", Some("0")), Code::Unsupported, "penalty_window");
}

#[test]
fn an_outline_has_the_line_of_the_key_that_is_read() {
    let text = "\n\n{\"tools\": [{\"name\": \"f\", \"parameters\": {\"properties\": {\"top_p\": {}}}}],\n\"n\": 1,\n\"top_p\": 7}";
    let outline = outline_request(text, &ParseOptions::new()).unwrap();
    assert_eq!((outline.lines["top_p"], &*outline.settings["top_p"].json), (5, "7"));
}

#[test]
fn damaged_requests_are_edited_or_refused() {
    let (samples, values) = (samples(), values());
    let junk =
        [json!(null), json!([]), json!({}), json!("x"), json!(-1), json!([[{}]]), json!(true)];
    fn damage(value: &mut Value, rng: &mut fastrand::Rng, junk: &[Value]) {
        match value {
            _ if rng.u8(..9) == 0 => *value = junk[rng.usize(..junk.len())].clone(),
            Value::Array(items) => items.iter_mut().for_each(|item| damage(item, rng, junk)),
            Value::Object(members) => members.values_mut().for_each(|item| damage(item, rng, junk)),
            _ => {}
        }
    }
    for seed in crate::support::inputs::seeds(1500) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (mut sample, (field, mut value)) =
            (samples[rng.usize(..15)].1.clone(), values[rng.usize(..values.len())].clone());
        damage(&mut sample, rng, &junk);
        damage(&mut value, rng, &junk);
        if let Ok(edited) = edit_request(
            &sample.to_string(),
            &field,
            Some(&value.to_string()),
            &ParseOptions::new(),
        ) {
            assert!(serde_json::from_str::<Value>(&edited).unwrap().is_object(), "seed {seed}");
            outline_request(&edited, &ParseOptions::new()).unwrap();
        }
    }
}
