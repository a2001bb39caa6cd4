//! An app's limit bounds an effect, whichever field causes it.

use logitwise::{Code, Params, ParseOptions, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Value, canonical, json, test};

fn read(request: &Value, limits: &Value, config: &Value) -> logitwise::Result<Params> {
    let (limits, config) = (limits.to_string(), config.to_string());
    Params::from_json_with(
        request.to_string(),
        &ParseOptions::new().limits(&limits).defaults(&config),
    )
}

#[test]
fn no_other_field_gets_past_a_limit() {
    let cases = json!([
        [{ "temperature": { "max": 1.2 } }, { "dynatemp_range": 3 }, "dynatemp_range"],
        [{ "temperature": { "min": 0.5 } }, { "dynatemp_range": 0.6 }, "dynatemp_range"],
        [{ "temperature": { "max": 1.2 } }, { "adaptive_target": 0 }, "adaptive_target"],
        [{ "temperature": { "min": 0.5 } }, { "topK": 1 }, "topK"],
        [{ "temperature": false }, { "dynatemp_range": 1 }, "dynatemp_range"],
        [{ "top_k": { "max": 50 } }, { "min_keep": 100 }, "min_keep"],
        [{ "top_k": { "max": 50 } }, { "mirostat": 1 }, "mirostat"],
        [{ "top_k": { "max": 50 } }, { "samplers": ["temperature"] }, "samplers"],
        [{ "top_p": { "max": 0.9 } }, { "min_keep": 100 }, "min_keep"],
        [{ "min_p": { "min": 0.1 } }, { "mirostat": 2 }, "mirostat"],
        [{ "repetition_penalty": { "min": 1.1 } }, { "repeat_last_n": 0 }, "repeat_last_n"],
        [{ "logit_bias": false }, { "sequence_bias": [[[1], 5]] }, "sequence_bias"],
        [{ "suppress_tokens": false }, { "bad_words_ids": [[1]] }, "bad_words_ids"],
        [{ "suppress_tokens": false }, { "ban_eos_token": true }, "ban_eos_token"],
        [{ "ignore_eos": false }, { "logit_bias": { "0": false } }, "logit_bias"],
        [{ "n": { "max": 1 } }, { "num_beams": 8 }, "num_beams"],
        [{ "min_new_tokens": { "max": 4 } }, { "min_length": 99 }, "min_length"],
        [{ "max_length": { "max": 512 } }, { "max_tokens": 513 }, "max_tokens"],
        [{ "thinking_budget": { "max": 9 } }, { "thinking_markers": false }, "thinking_markers"],
        [{ "thinking_budget": { "max": 9 } }, { "thinking_end_ids": [1] }, "thinking_end_ids"],
        [{ "regex": false }, { "json_schema": { "pattern": "a" } }, "json_schema"],
        [{ "chat_template_kwargs": false }, { "think": true }, "think"],
        [[{ "top_k": { "max": 5 } }, { "top_k": { "max": 50 } }], { "top_k": 6 }, "top_k"],
    ]);
    for case in cases.as_array().unwrap() {
        let config = json!({ "eos_token_id": 0 });
        let error = read(&case[1], &case[0], &config).unwrap_err();
        assert_eq!(
            (error.code(), error.field()),
            (Code::OutOfRange, case[2].as_str()),
            "{case}: {error}"
        );
        read(&case[1], &json!({}), &config).unwrap();
    }
}

#[test]
fn what_the_request_did_not_write_is_brought_within_the_limits() {
    let cases = json!([
        [{ "temperature": { "min": 0.5 } }, { "do_sample": false }, { "greedy": false, "temperature": 1 }],
        [{ "temperature": { "min": 0.5 } }, { "temperature": 0, "top_k": 1 }, { "greedy": false, "temperature": 0.5 }],
        [{ "temperature": { "max": 0.7 } }, {}, { "temperature": 0.7 }],
        [{ "temperature": { "max": 1 } }, { "dynatemp_range": 1 }, { "dynatemp_range": 0 }],
        [{ "top_p": { "max": 0.9 } }, { "mirostat": 2 }, { "top_p": 0.9, "mirostat": 0 }],
        [{ "n": { "max": 1 } }, { "num_beams": 4 }, { "num_beams": 1 }],
        [{ "repetition_penalty": false }, { "repetition_penalty": 1.2 }, { "repetition_penalty": 1 }],
        [{ "eos_token_id": false }, { "eos_token_id": 2 }, { "eos_token_id": [2] }],
        [{ "max_new_tokens": { "max": 9.5 } }, { "min_new_tokens": 20 }, { "min_new_tokens": 9, "max_new_tokens": 9 }],
    ]);
    for case in cases.as_array().unwrap() {
        let result = canonical(&read(&json!({}), &case[0], &case[1]).unwrap());
        for (field, value) in case[2].as_object().unwrap() {
            assert_eq!(&result[field], value, "{field} of {case}");
        }
    }
    // A grammar is never dropped.
    assert_eq!(
        read(&json!({}), &json!({ "regex": false }), &json!({ "regex": "a" })).unwrap_err().field(),
        Some("regex")
    );
}

#[test]
fn a_limit_on_the_whole_length_counts_the_prompt() {
    for (request, limits, length) in [
        (json!({ "max_new_tokens": 512 }), json!({ "max_length": { "max": 512 } }), 12),
        (json!({ "max_length": 505 }), json!({ "max_new_tokens": { "max": 99 } }), 5),
        (json!({ "max_length": 600 }), json!({ "max_new_tokens": { "max": 9 } }), 9),
    ] {
        let stored = read(&request, &limits, &json!({})).unwrap().to_json();
        let options = SamplerOptions::new(2).prompt(&[0; 500]);
        let mut sampler =
            Sampler::with_options(&Params::from_json(stored).unwrap(), &options).unwrap();
        while sampler.sample(&[0.0; 2]).unwrap().finish_reason.is_none() {}
        assert_eq!(sampler.output().len(), length, "{request}");
    }
}

#[test]
fn a_limit_on_thinking_asks_nothing_of_a_model_that_does_not_think() {
    let params = read(&json!({}), &json!({ "thinking_budget": { "max": 3 } }), &json!({})).unwrap();
    let with = |tokens: [&str; 2]| {
        SamplerOptions::new(2).vocabulary(&Vocabulary::from_tokens(tokens, &[]).unwrap())
    };
    for (options, budget) in [
        (SamplerOptions::new(2), None),
        (with(["a", "b"]), None),
        (with(["[THINK]", "[/THINK]"]), Some(3)),
    ] {
        let sampler = Sampler::with_options(&params, &options).unwrap();
        assert_eq!(
            Sampler::restore(sampler.save(), &options).unwrap().params().thinking_budget(),
            budget
        );
    }
}
