//! Requests and presets from other programs, which must be read, or refused by name.

use logitwise::{Code, Params, ParseOptions, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Value, assert_fails, json, params, test};

/// The same file, as another hand or another system might have written it.
fn retyped(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.to_string()),
        Value::Array(items) => items.iter().map(retyped).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| (key.to_uppercase(), retyped(value))).collect()
        }
        other => other.clone(),
    }
}

/// Asserts what `file` means, in canonical terms, and which of its keys are warned of.
#[track_caller]
fn assert_reads(file: Value, mut meaning: Value, warned: &[&str]) {
    meaning["dialect"] = json!("canonical");
    meaning["think_first"] =
        json!(!meaning["json_schema"].is_null() || !meaning["thinking_budget"].is_null());
    meaning["thinking_in_answer"] = json!(false);
    let read = params(file.clone());
    assert_eq!(read, params(meaning), "{file}");
    let keys: Vec<_> =
        read.warnings().iter().filter_map(|warning| warning.field.as_deref()).collect();
    assert_eq!(keys, warned, "{:?}", read.warnings());
    assert_eq!(Params::from_json(read.given()).unwrap(), read, "{}", read.given());
    if read.json_schema().is_none() {
        let saved = format!("\u{FEFF}{:#}", retyped(&file)).replace('\n', "\r\n");
        assert_eq!(Params::from_json(saved).unwrap(), read, "{file}");
    }
}

fn sillytavern(changes: Value) -> Value {
    let mut preset = json!({
        "temp": 0.9, "temperature_last": false, "top_p": 1, "top_k": 0, "tfs": 1, "top_a": 0, "rep_pen": 1,
        "rep_pen_range": 0, "rep_pen_slope": 1, "encoder_rep_pen": 1, "dynatemp": false, "min_temp": 0.5,
        "max_temp": 1.5, "json_schema": {}, "ban_eos_token": false, "add_bos_token": true, "banned_tokens": "",
        "grammar_string": "", "logit_bias": [], "dry_penalty_last_n": 0, "adaptive_target": -0.01,
        "sampler_priority": ["temperature", "quadratic_sampling", "min_p", "top_k", "tfs", "top_p"],
        "samplers": ["top_k", "typ_p", "tfs_z", "typical_p"], "sampler_order": [6, 0, 1, 3, 4, 2, 5],
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| preset[key] = value.clone());
    preset
}

#[test]
fn sillytavern_s_presets() {
    assert_reads(sillytavern(json!({})), json!({ "temperature": 0.9 }), &[]);
    assert_reads(
        sillytavern(
            json!({ "rep_pen": 1.2, "temperature_last": true, "top_k": 9, "min_p": 0.1, "eta_cutoff": 5 }),
        ),
        json!({ "temperature": 0.9, "repetition_penalty": 1.2, "top_k": 9, "min_p": 0.1, "eta_cutoff": 5e-4,
            "filter_order": ["min_p", "top_k", "eta_cutoff", "temperature"] }),
        &[],
    );
    assert_reads(
        sillytavern(
            json!({ "sampler_priority": null, "samplers": null, "top_k": 9, "rep_pen_slope": 0.7 }),
        ),
        json!({ "temperature": 0.9, "top_k": 9, "filter_order": ["top_k", "temperature"] }),
        &[],
    );
    assert_reads(sillytavern(json!({ "top_p": 0, "temp": 1 })), json!({ "greedy": true }), &[]);
    assert_reads(sillytavern(json!({ "dynatemp": true })), json!({ "dynatemp_range": 0.5 }), &[]);
    assert_reads(
        sillytavern(
            json!({ "temp": 1, "ban_eos_token": true, "eos_token_id": 2, "banned_tokens": "[4, 5]\n",
            "logit_bias": [{ "text": "[7]", "value": 1 }, { "text": "[7, 8]", "value": -2 }], "genamt": 80, "max_length": 4096,
            "dry_multiplier": 0.8, "dry_sequence_breakers": r#"["\n", ":"]"# }),
        ),
        json!({ "eos_token_id": 2, "suppress_tokens": [2, 4, 5], "logit_bias": { "7": -2, "8": -2 }, "max_new_tokens": 80,
            "dry_multiplier": 0.8, "dry_sequence_breakers": ["\n", ":"] }),
        &[],
    );
    assert_fails(
        Params::from_json(sillytavern(json!({ "tfs": 0.9 })).to_string()),
        Code::Unsupported,
        "tfs",
    );
}

#[test]
fn ollama_lm_studio_and_onnxruntime_genai() {
    let like_llama_cpp = |mut rest: Value| {
        rest["filter_order"] = json!(["top_k", "top_p", "min_p", "temperature"]);
        rest
    };
    assert_reads(
        json!({ "model": "m", "prompt": "Hi", "keep_alive": "5m", "options": { "num_predict": -2, "repeat_penalty": 1.1, "num_ctx": 8 } }),
        like_llama_cpp(
            json!({ "temperature": 0.8, "top_k": 40, "top_p": 0.9, "repetition_penalty": 1.1, "penalty_window": 64 }),
        ),
        &[],
    );
    assert_reads(
        json!({ "name": "n", "inference_params": { "temp": 0.5, "min_p": 0, "repeat_penalty": 1, "antiprompt": ["", "</s>"], "pre_prompt": "Hi", "tfs_z": 1 } }),
        like_llama_cpp(json!({ "temperature": 0.5, "top_k": 40, "top_p": 0.95, "stop": "</s>" })),
        &[],
    );
    let fields = [
        ("temperature", json!(0.5)),
        ("topPSampling", json!({ "checked": false, "value": 0.5 })),
        ("repeatPenalty", json!({ "checked": false, "value": 1.3 })),
        ("maxPredictedTokens", json!({ "checked": true, "value": 99 })),
        ("llama.logitBias", json!([[3, "-inf"]])),
        ("stopStrings", json!(["a", ""])),
        ("promptTemplate", json!({ "type": "manual", "stopStrings": ["b"] })),
        ("structured", json!({ "type": "none" })),
        ("newFangled", json!(1)),
    ];
    let fields = fields
        .map(|(key, value)| json!({ "key": format!("llm.prediction.{key}"), "value": value }));
    assert_reads(
        json!({ "identifier": "i", "operation": { "fields": fields }, "load": { "fields": [] } }),
        like_llama_cpp(
            json!({ "temperature": 0.5, "top_k": 40, "min_p": 0.05, "max_new_tokens": 99, "logit_bias": { "3": false }, "stop": ["a", "b"] }),
        ),
        &["llm.prediction.newFangled"],
    );
    let model = json!({ "eos_token_id": [1, 2], "context_length": 512, "decoder": {} });
    assert_reads(
        json!({ "model": model, "search": { "do_sample": true, "top_p": 0, "max_length": 0, "past_present_share_buffer": true } }),
        json!({ "top_k": 50, "max_length": 512, "eos_token_id": [1, 2] }),
        &[],
    );
}

#[test]
fn keys_that_were_misread_or_wrongly_refused() {
    let boolean = json!({ "type": "boolean" });
    let is_boolean = json!({ "json_schema": boolean });
    for (request, meaning, warned) in [
        (
            json!({ "text": { "format": { "type": "json_schema", "name": "n", "schema": boolean } } }),
            is_boolean.clone(),
            &[][..],
        ),
        (
            json!({ "json_schema": { "name": "n", "strict": true, "schema": boolean } }),
            is_boolean,
            &[],
        ),
        (json!({ "tool_choice": "auto", "preserved_tokens": [], "echo": false }), json!({}), &[]),
        (
            json!({ "dry_multiplier": 1, "dry_sequence_breakers": r#""\n", ":""# }),
            json!({ "dry_multiplier": 1, "dry_sequence_breakers": ["\n", ":"] }),
            &[],
        ),
        (json!({ "top_k": 1, "min_keep": 3 }), json!({ "top_k": 1, "min_keep": 3 }), &["min_keep"]),
        (json!({ "tfs": 1, "samplers": ["top_k", "tfs_z", "temperature"] }), json!({}), &[]),
        (
            json!({ "t_max_predict_ms": -1, "adaptive_target": -0.5, "reasoning_budget_tokens": 7 }),
            json!({ "thinking_budget": 7 }),
            &[],
        ),
        (
            json!({ "dialect": "vllm", "max_tokens": 5, "max_completion_tokens": 9 }),
            json!({ "max_new_tokens": 9 }),
            &["max_tokens"],
        ),
        (
            json!({ "n": 2, "best_of": 2, "bad_token_ids": [3], "end_id": -1 }),
            json!({ "n": 2, "suppress_tokens": [3], "ignore_eos": true }),
            &[],
        ),
    ] {
        assert_reads(request, meaning, warned);
    }
    assert_fails(
        Params::from_json(r#"{ "suppress_tokens": "1,2" }"#),
        Code::InvalidType,
        "as a list",
    );
}

#[test]
fn what_a_preset_asks_for_in_vain_is_refused() {
    let lm_studio = |key: &str, value: Value| json!({ "operation": { "fields": [{ "key": format!("llm.prediction.{key}"), "value": value }] } });
    let late_penalty =
        json!({ "presence_pen": 1, "sampler_priority": ["top_k", "presence_penalty"] });
    for (preset, code, words) in [
        (
            sillytavern(json!({ "rep_pen": 1.1, "rep_pen_slope": 0.7 })),
            Code::Unsupported,
            "rep_pen_slope",
        ),
        (sillytavern(json!({ "skew": 1 })), Code::Unsupported, "skew"),
        (sillytavern(late_penalty), Code::Unsupported, "presence_penalty after a filter"),
        (
            sillytavern(json!({ "dynatemp": true, "max_temp": "hot" })),
            Code::InvalidType,
            "max_temp",
        ),
        (
            sillytavern(json!({ "temperature_last": "perhaps" })),
            Code::InvalidType,
            "temperature_last",
        ),
        (sillytavern(json!({ "banned_tokens": "word" })), Code::Unsupported, "\"word\""),
        (
            sillytavern(json!({ "logit_bias": [{ "text": "a", "value": 1 }] })),
            Code::MissingRequirement,
            "vocabulary",
        ),
        (lm_studio("temperature", json!("warm")), Code::InvalidType, "llm.prediction.temperature"),
        (lm_studio("topKSamplng", json!(4)), Code::UnknownField, "topKSampling"),
        (lm_studio("structured", json!({ "type": "xml" })), Code::OutOfRange, "xml"),
        (lm_studio("llama.mirostatSampling", json!("on")), Code::InvalidType, "mirostatSampling"),
    ] {
        assert_fails(Params::from_json(preset.to_string()), code, words);
    }

    let vocabulary = Vocabulary::from_tokens(["a", "<hm>", "</hm>"], &[]).unwrap();
    let parsing = |enabled: bool, start: &str, end: &str| {
        let preset = lm_studio(
            "reasoning.parsing",
            json!({ "enabled": enabled, "startString": start, "endString": end }),
        );
        Params::from_json_with(preset.to_string(), &ParseOptions::new().vocabulary(&vocabulary))
    };
    let own = parsing(true, "<hm>", "</hm>").unwrap();
    assert_eq!([own.thinking_start_ids(), own.thinking_end_ids()], [[1], [2]]);
    assert!(parsing(true, "<think>", "</think>").unwrap().thinking_markers());
    assert!(!parsing(false, "<think>", "</think>").unwrap().thinking_markers());
    assert_fails(parsing(true, "Thought:", "Answer:"), Code::Unsupported, "one token each");
}

#[test]
fn another_model_s_vocabulary_and_an_eos_in_the_padding_are_warned_of() {
    let vocabulary = Vocabulary::from_tokens(vec!["a"; 49_152], &[]).unwrap();
    let warned = |vocab_size, eos: u32| {
        let options = SamplerOptions::new(vocab_size).vocabulary(&vocabulary);
        let sampler =
            Sampler::with_options(&params(json!({ "eos_token_id": [0, eos] })), &options).unwrap();
        sampler.warnings().iter().filter_map(|warning| warning.field.clone()).collect::<Vec<_>>()
    };
    assert_eq!([warned(151_936, 0), warned(49_280, 49_200)], [["vocabulary"], ["eos_token_id"]]);
    assert!(warned(49_280, 0).is_empty());
    let (endless, options) = (
        params(json!({ "eos_token_id": 49_200 })),
        SamplerOptions::new(49_280).vocabulary(&vocabulary),
    );
    assert_fails(Sampler::with_options(&endless, &options), Code::OutOfRange, "never drawn");
}

#[test]
fn beams_can_renormalise() {
    let model = |output: &[u32]| match output {
        [] => [0.0, 0.55, 0.45, 0.0f32],
        [1] => [0.1, 0.0, 0.0, 0.9],
        _ => [1.0, 0.0, 0.0, 0.0],
    };
    for (is_renormalised, tokens, odds) in [(true, [1, 0], 0.55f64), (false, [2, 0], 0.45)] {
        let request = json!({ "num_beams": 2, "eos_token_id": 0, "bad_words_ids": [[3]], "renormalize_logits": is_renormalised });
        let best = crate::beams::search(request, &SamplerOptions::new(4), |output| {
            model(output).map(f32::ln).into()
        })
        .remove(0);
        assert!(best.tokens == tokens && (best.score - odds.ln() / 2.0).abs() < 1e-4, "{best:?}");
    }
}
