//! Each dialect gives its engine's meaning, and a model's config lies under the request.

use logitwise::{Code, Dialect, Params, ParseOptions, validate_params};

use crate::support::{Value, assert_fails, canonical, inputs, json, params, sampler_after, test};

fn read(dialect: &str, request: &Value) -> logitwise::Result<Params> {
    Params::from_json_with(
        request.to_string(),
        &ParseOptions::new().dialect(dialect.parse().unwrap()),
    )
}

#[track_caller]
fn assert_holds(params: &Params, expected: &Value, context: &Value) {
    let canonical = canonical(params);
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&canonical[field], value, "{field} of {context}"));
}

#[test]
fn each_engine_has_its_own_ranges() {
    let refused = json!([
        ["openai", { "temperature": 2.1 }, "out_of_range", "temperature"],
        ["openai", { "logit_bias": { "1": 101 } }, "out_of_range", "logit_bias"],
        ["openai", { "logprobs": true, "top_logprobs": 21 }, "out_of_range", "top_logprobs"],
        ["openai", { "stop": ["a", "b", "c", "d", "e"] }, "limit_exceeded", "stop"],
        ["tokenspeed", { "top_k": 0 }, "out_of_range", "top_k"],
        ["tokenspeed", { "top_k": 128 }, "out_of_range", "top_k"],
        ["tokenspeed", { "repetition_penalty": 2.1 }, "out_of_range", "repetition_penalty"],
        ["tokenspeed", { "logprobs": 1 }, "out_of_range", "logprobs"],
        ["sglang", { "top_k": 0 }, "out_of_range", "top_k"],
        ["sglang", { "repetition_penalty": 2.1 }, "out_of_range", "repetition_penalty"],
        ["vllm", { "temperature": 2.1 }, "out_of_range", "temperature"],
        ["vllm", { "temperature": 0, "n": 2 }, "conflict", "n"],
    ]);
    let fault = |dialect: &str, request: &Value| {
        let error = read(dialect, request).unwrap_err();
        [json!(error.code().as_str()), json!(error.field())]
    };
    for case in refused.as_array().unwrap() {
        assert_eq!(
            fault(case[0].as_str().unwrap(), &case[1]),
            case.as_array().unwrap()[2..],
            "{case}"
        );
        read("default", &case[1]).unwrap();
    }
    let senseless = json!([
        [{ "temperature": "NaN" }, "out_of_range", "temperature"],
        [{ "temperature": "Infinity" }, "out_of_range", "temperature"],
        [{ "repetition_penalty": 0 }, "out_of_range", "repetition_penalty"],
        [{ "top_k": 2.5 }, "invalid_type", "top_k"],
        [{ "logit_bias": { "1": "NaN" } }, "out_of_range", "logit_bias"],
        [{ "stop": [""] }, "out_of_range", "stop"],
        [{ "stream_interval": 0 }, "out_of_range", "stream_interval"],
        [{ "regex": "a", "structural_tag": {} }, "conflict", "structural_tag"],
    ]);
    for dialect in Dialect::all().map(|dialect| dialect.to_string()) {
        for case in senseless.as_array().unwrap() {
            assert_eq!(
                fault(&dialect, &case[0]),
                case.as_array().unwrap()[1..],
                "{dialect}: {case}"
            );
        }
        let is_greedy =
            read(&dialect, &json!({ "temperature": -1 })).is_ok_and(|params| params.greedy());
        assert_eq!(
            is_greedy,
            ["llama.cpp", "ollama", "lm-studio"].contains(&&*dialect),
            "{dialect}"
        );
    }
}

#[test]
fn each_engine_has_its_own_defaults_and_habits() {
    let ignoring = json!({ "ignore_eos": true, "eos_token_id": 2, "stop_token_ids": [3] });
    let cases = json!([
        ["default", ignoring, { "stop_token_ids": [3], "suppress_tokens": [] }],
        ["tokenspeed", ignoring, { "stop_token_ids": [] }],
        ["tokenspeed", { "n": 4, "top_k": 127, "logprobs": 0, "repetition_penalty": 2 }, { "n": 4, "repetition_scope": "output" }],
        ["sglang", ignoring, { "stop_token_ids": [] }],
        ["sglang", { "sampling_seed": -1 }, { "seed": "18446744073709551615" }],
        ["vllm", { "temperature": 0.001, "logit_bias": { "1": -500 }, "bad_words_ids": [[1, 2]], "logprobs": -1 },
            { "temperature": 0.01, "logit_bias": { "1": -100 }, "bad_words_scope": "output", "logprobs": 4_194_304 }],
        ["huggingface", { "temperature": 0.7 }, { "greedy": true }],
        ["huggingface", { "do_sample": true }, { "greedy": false, "top_k": 50 }],
        ["huggingface", { "do_sample": true, "top_p": 0 }, { "greedy": true }],
        ["huggingface", { "eos_token_id": 2, "bad_words_ids": [[2], [3]] }, { "bad_words_ids": [[3]] }],
        ["llama.cpp", { "presence_penalty": 5, "seed": 4_294_967_295u32 },
            { "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "penalty_window": 64, "presence_frequency_scope": "all", "seed": null }],
        ["llama.cpp", { "temperature": -1 }, { "greedy": true }],
        ["llama.cpp", { "top_p": 0 }, { "greedy": true }],
        ["llama.cpp", { "repeat_penalty": 2, "repeat_last_n": 0 }, { "repetition_penalty": 1 }],
        ["llama.cpp", { "repeat_penalty": 2, "repeat_last_n": -1 }, { "penalty_window": null }],
        ["llama.cpp", ignoring, { "stop_token_ids": [3], "suppress_tokens": [2] }],
        ["llama.cpp", { "mirostat": 2, "repeat_penalty": 2 }, { "top_k": -1, "min_p": 0, "temperature": 0.8, "repetition_penalty": 1 }],
        ["llama.cpp", { "samplers": [], "repeat_penalty": 2 }, { "top_k": -1, "top_p": 1, "temperature": 1, "repetition_penalty": 1 }],
        ["tensorrt-llm", {}, { "greedy": true, "seed": "0", "top_p": 1 }],
        ["tensorrt-llm", { "temperature": 0.7 }, { "greedy": false, "temperature": 0.7, "top_k": -1 }],
        ["tensorrt-llm", { "top_k": 0 }, { "greedy": false, "top_k": -1 }],
        ["tensorrt-llm", { "top_k": 5, "top_p": 0 }, { "greedy": true }],
        ["tensorrt-llm", { "num_beams": 2 }, { "length_penalty": 0, "early_stopping": true }],
        ["tensorrt-llm", { "top_p": 0.9, "temperature": 0.5, "presence_penalty": 3 },
            { "greedy": false, "presence_penalty": 3, "presence_frequency_scope": "all" }],
        ["llama.cpp", { "dry_multiplier": 1 }, { "dry_penalty_last_n": 64 }],
        ["default", { "stop": "a" }, { "stop_scope": "answer" }],
        ["openai", { "stop": "a" }, { "stop_scope": "answer" }],
        ["vllm", { "stop": "a" }, { "stop_scope": "all" }],
        ["llama.cpp", { "stop": "a" }, { "stop_scope": "all" }],
    ]);
    for case in cases.as_array().unwrap() {
        assert_holds(&read(case[0].as_str().unwrap(), &case[1]).unwrap(), &case[2], case);
    }
}

fn order_of_filters(dialect: &str, mut request: Value) -> String {
    let all =
        json!({ "do_sample": true, "temperature": 0.5, "top_k": 5, "top_p": 0.9, "min_p": 0.1 });
    request["options"] = all;
    let mut sampler = logitwise::Sampler::new(&read(dialect, &request).unwrap(), 9).unwrap();
    sampler
        .explain(&[0.0; 9])
        .unwrap()
        .stages
        .iter()
        .map(|stage| stage.name)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_engine_has_its_own_order_of_filters() {
    for dialect in ["default", "openai", "tokenspeed", "huggingface"] {
        assert_eq!(order_of_filters(dialect, json!({})), "temperature top_k top_p min_p");
    }
    assert_eq!(order_of_filters("sglang", json!({})), "temperature top_p top_k min_p");
    assert_eq!(order_of_filters("vllm", json!({})), "temperature min_p top_k top_p");
    assert_eq!(order_of_filters("tensorrt-llm", json!({})), "temperature min_p top_k top_p");
    assert_eq!(order_of_filters("llama.cpp", json!({})), "top_k top_p min_p temperature");
    for samplers in [
        json!(["penalties", "min_p", "temp", "top-k"]),
        json!("emtk"),
        json!("min_p;temperature;top_k"),
    ] {
        assert_eq!(
            order_of_filters("llama.cpp", json!({ "samplers": samplers })),
            "min_p temperature top_k"
        );
    }
    assert_fails(
        read("llama.cpp", &json!({ "samplers": ["top_k", "top_k"] })),
        Code::Conflict,
        "twice",
    );
    assert_fails(
        read("llama.cpp", &json!({ "samplers": ["top_k", "dry"] })),
        Code::Unsupported,
        "after top_k",
    );
    assert_fails(
        read("llama.cpp", &json!({ "samplers": ["infill"] })),
        Code::Unsupported,
        "infill",
    );
}

#[test]
fn whole_bodies_pass_without_remark() {
    let bodies = [
        json!({ "model": "m", "messages": [], "stream": true, "stream_options": {}, "tools": [], "user": "u", "max_completion_tokens": 9, "n": 1, "top_p": 1 }),
        json!({ "model": "m", "prompt": "p", "keep_alive": "5m", "format": "", "options": {
            "num_ctx": 4096, "num_predict": -1, "num_keep": 4, "tfs_z": 1.0, "typical_p": 1.0, "repeat_last_n": 64, "repeat_penalty": 1.1,
            "mirostat": 0, "mirostat_tau": 5.0, "mirostat_eta": 0.1, "penalize_newline": true } }),
        json!({ "dialect": "llama.cpp", "n_predict": -1, "cache_prompt": true, "id_slot": -1, "n_probs": 0, "min_keep": 0, "grammar": "", "dynatemp_range": 0,
            "dynatemp_exponent": 1, "xtc_threshold": 0.1, "top_n_sigma": -1, "dry_multiplier": 0, "dry_base": 1.75, "dry_penalty_last_n": -1, "repeat_last_n": 64,
            "dry_sequence_breakers": ["\n", ":", "\"", "*"], "adaptive_target": -1, "adaptive_decay": 0.9, "samplers": "edskypmxt" }),
    ];
    for body in bodies {
        assert_eq!(params(body.clone()).warnings(), [], "{body}");
    }
}

#[test]
fn a_generation_config_is_read_as_transformers_would() {
    let config = json!({ "transformers_version": "4.40.0", "eos_token_id": 7, "num_beams": 3, "early_stopping": true, "forced_decoder_ids": [[1, null]] });
    let report = validate_params(config.to_string(), &ParseOptions::new());
    assert_eq!(
        (report.dialect, report.warnings[0].code),
        (Dialect::HuggingFace, Code::UnknownField)
    );
    assert_holds(
        &report.params.unwrap(),
        &json!({ "num_beams": 3, "early_stopping": true, "top_k": -1 }),
        &config,
    );
    assert_eq!(
        validate_params(config.to_string(), &ParseOptions::new().dialect(Dialect::Vllm)).dialect,
        Dialect::Vllm
    );
    assert_fails(read("vllm", &json!({ "dialect": "sglang" })), Code::Conflict, "sglang");
}

#[test]
fn a_request_overrides_the_config_and_keeps_its_own_dialect() {
    let cases = json!([
        [{}, {}, { "greedy": true, "eos_token_id": [2] }],
        [{}, { "repetition_penalty": 2 }, { "greedy": true }],
        [{}, { "temperature": 1 }, { "greedy": false, "top_k": -1 }],
        [{ "do_sample": true, "top_k": 1 }, { "min_p": 0.1 }, { "greedy": false, "top_k": -1 }],
        [{ "do_sample": true, "temperature": 0.6, "top_p": 0.9 }, { "top_p": 1 }, { "temperature": 0.6, "top_p": 1 }],
        [{ "do_sample": true, "temperature": 0.6 }, { "temperature": 0 }, { "greedy": true }],
        [{ "do_sample": true, "top_k": 20 }, { "dialect": "llama.cpp" }, { "top_k": 20, "min_p": 0.05 }],
        [{}, { "dialect": "llama.cpp", "ignore_eos": true }, { "suppress_tokens": [2] }],
        [{ "max_new_tokens": 9, "min_length": 50 }, { "max_length": 20 }, { "max_new_tokens": null, "max_length": 20, "min_length": 20 }],
        [{ "min_length": 50 }, { "min_new_tokens": 0 }, { "min_length": 0 }],
        [{ "do_sample": true, "mirostat": 2 }, { "top_p": 0.5 }, { "mirostat": 0, "top_p": 0.5 }],
        [{}, { "n": 3 }, { "greedy": false, "n": 3 }],
        [{ "num_beams": 4 }, { "temperature": 0.7 }, { "num_beams": 1, "temperature": 0.7 }],
        [{ "num_beams": 4 }, { "do_sample": false, "n": 2 }, { "num_beams": 4, "n": 2 }],
        [{ "stop_strings": "a" }, {}, { "stop_scope": "all" }],
        [{ "stop_strings": "a" }, { "stop": "b" }, { "stop_scope": "answer" }],
        [{ "forced_bos_token_id": 0 }, {}, { "forced_bos_scope": "all" }],
    ]);
    for case in cases.as_array().unwrap() {
        let config =
            json!({ "_from_model_config": true, "eos_token_id": 2, "generation_config": case[0] })
                .to_string();
        assert_holds(
            &Params::from_json_with(case[1].to_string(), &ParseOptions::new().defaults(&config))
                .unwrap(),
            &case[2],
            case,
        );
    }
    assert_fails(
        Params::from_json_with("{}", &ParseOptions::new().defaults(r#"{"top_p": 7}"#)),
        Code::OutOfRange,
        "defaults: top_p",
    );
    assert_eq!(
        Params::from_json_with("{}", &ParseOptions::new().defaults("{")).unwrap_err().field(),
        Some("defaults")
    );
}

/// The answers were recorded by `conformance/run.py` from the engines themselves.
#[test]
fn distributions_match_transformers_and_llama_cpp() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../expected/conformance.json")).unwrap();
    let (rows, ids) = (inputs::real_rows(), |list: &Value| {
        serde_json::from_value::<Vec<u32>>(list.clone()).unwrap()
    });
    assert!(cases.len() > 30);
    for case in cases {
        let row = &rows[case["row"].as_u64().unwrap() as usize];
        let mut sampler =
            sampler_after(case["params"].clone(), row.len(), &ids(&case["prompt"]), &[]);
        ids(&case["output"])
            .into_iter()
            .for_each(|token| drop(sampler.accept_with_logits(token, row).unwrap()));
        let expected = |id: usize| case["probabilities"][id.to_string()].as_f64().unwrap_or(0.0);
        let ours = sampler.probabilities(row).unwrap();
        let distance = ours
            .iter()
            .enumerate()
            .map(|(id, &p)| (f64::from(p) - expected(id)).abs())
            .sum::<f64>()
            / 2.0;
        assert!(distance < 5e-5, "{} is off by {distance:e}", case["params"]);
    }
}
