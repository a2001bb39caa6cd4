//! Grammars at their edges: everyday schemas that are hard, exact bounds, and sizes that must
//! harm nobody.

use logitwise::{Code, Sampler};

use crate::grammars::{EOS, SIZE, admits, bytes, constrained};
use crate::support::{Value, assert_fails, json, test};

/// The npm package's tests read the same file.
#[test]
fn each_case_admits_and_refuses_its_texts() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../grammar-cases.json")).unwrap();
    for case in cases {
        let sampler = constrained(case["request"].clone()).unwrap();
        for (list, expected) in [("admits", true), ("refuses", false)] {
            for text in case[list].as_array().unwrap() {
                let tokens = serde_json::from_value(text.clone());
                let tokens = tokens.unwrap_or_else(|_| bytes(text.as_str().unwrap()));
                assert_eq!(admits(&sampler, &tokens), expected, "{}: {text}", case["request"]);
            }
        }
        let warnings: Vec<_> = sampler.warnings().iter().map(|warning| &warning.message).collect();
        match case["warns"].as_str() {
            Some(word) => assert!(warnings[0].contains(word), "{warnings:?}"),
            None => assert!(warnings.is_empty(), "{warnings:?}"),
        }
    }
}

fn takes(sampler: &Sampler, text: &str) -> bool {
    sampler.fork().reset(&[bytes(text), vec![EOS]].concat()).is_ok()
}

#[test]
fn numeric_bounds_agree_with_whole_number_arithmetic() {
    // All in thousandths.
    const BOUNDS: [i64; 13] =
        [-100_000, -10_500, -1000, -990, -1, 0, 1, 500, 990, 1000, 9999, 10_000, 123_450];
    let mut values: Vec<i64> = BOUNDS
        .iter()
        .flat_map(|bound| [0, 1, 10, 90, 1000].map(|gap| [bound - gap, bound + gap]))
        .flatten()
        .collect();
    values.sort_unstable();
    values.dedup();
    let number = |thousandths: i64| json!(thousandths as f64 / 1000.0);
    let ends = |keywords: [&'static str; 2]| {
        let bounded = keywords.into_iter().flat_map(|key| BOUNDS.map(|bound| Some((key, bound))));
        bounded.chain([None]).collect::<Vec<_>>()
    };
    let holds = |end: Option<(&str, i64)>, value: i64| match end {
        Some(("minimum", bound)) => value >= bound,
        Some(("exclusiveMinimum", bound)) => value > bound,
        Some(("maximum", bound)) => value <= bound,
        Some((_, bound)) => value < bound,
        None => true,
    };
    for (kind, unit) in [("number", 1), ("integer", 1000)] {
        for low in ends(["minimum", "exclusiveMinimum"]) {
            for high in ends(["maximum", "exclusiveMaximum"]) {
                let mut schema = json!({ "type": kind });
                low.iter().chain(&high).for_each(|&(key, bound)| schema[key] = number(bound));
                let sampler = constrained(json!({ "json_schema": schema }));
                for &value in &values {
                    let is_valid = value % unit == 0 && holds(low, value) && holds(high, value);
                    let shortest = (value as f64 / 1000.0).to_string();
                    // A value that is the only one has one spelling.
                    let has_room = unit == 1 && low.map(|end| end.1) != high.map(|end| end.1);
                    let padded = has_room.then(|| format!("{:.4}", value as f64 / 1000.0));
                    for text in padded.into_iter().chain([shortest]) {
                        let is_taken = sampler.as_ref().is_ok_and(|sampler| takes(sampler, &text));
                        assert_eq!(is_taken, is_valid, "{schema}: {text}");
                    }
                }
            }
        }
    }
}

#[test]
fn multiples_agree_with_whole_number_arithmetic() {
    for divisor in [1, 10, 125, 250, 300, 1500, 2000, 7000] {
        let schema = json!({ "type": "number", "multipleOf": f64::from(divisor) / 1000.0 });
        let sampler = constrained(json!({ "json_schema": schema })).unwrap();
        for value in (-3000..15_000).step_by(25).chain([1, 11]) {
            let text = (f64::from(value) / 1000.0).to_string();
            assert_eq!(takes(&sampler, &text), value % divisor == 0, "{schema}: {text}");
        }
    }
}

#[test]
fn a_number_ends_unless_its_bounds_need_more_digits() {
    let mut row = [0.0; SIZE];
    row[usize::from(b'1')] = 9.0;
    for (schema, digits) in [
        (json!({ "type": "integer" }), 40..=40),
        (json!({ "type": "integer", "minimum": 1e50 }), 51..=60),
    ] {
        let request = json!({ "json_schema": schema, "temperature": 0, "max_new_tokens": 200 });
        let mut sampler = constrained(request).unwrap();
        while sampler.sample(&row).unwrap().finish_reason.is_none() {}
        assert!(digits.contains(&sampler.text().len()), "{}", sampler.text());
    }
}

#[test]
fn ten_thousand_labels_work() {
    let labels: Vec<String> = (0..10_000).map(|n| format!("label{n}")).collect();
    for request in [json!({ "choice": labels }), json!({ "json_schema": { "enum": labels } })] {
        let quote = if request["choice"].is_null() { "\"" } else { "" };
        let sampler = constrained(request).unwrap();
        for (label, expected) in [("label0", true), ("label9999", true), ("label10000", false)] {
            assert_eq!(admits(&sampler, &bytes(&format!("{quote}{label}{quote}"))), expected);
        }
    }
}

#[test]
fn a_user_s_words_do_not_decide_the_error_s_code() {
    let request = json!({ "json_schema": { "$ref": "#/$defs/fuel" } });
    assert_fails(constrained(request), Code::InvalidGrammar, "#/$defs/fuel");
}

fn chain_of_refs(length: usize) -> Value {
    let link = |n: usize| {
        let next = json!({ "$ref": format!("#/$defs/d{}", n + 1) });
        (
            format!("d{n}"),
            json!({ "type": "object", "properties": { "a": next }, "required": ["a"] }),
        )
    };
    let mut defs: Value = (0..length).map(link).collect();
    defs[format!("d{length}")] = json!({ "type": "null" });
    json!({ "json_schema": { "$defs": defs, "$ref": "#/$defs/d0" } })
}

fn chain_of_rules(length: usize) -> Value {
    let links: String = (0..length).map(|n| format!("r{n} ::= \"a\" r{}\n", n + 1)).collect();
    json!({ "ebnf": format!("root ::= r0\n{links}r{length} ::= \"b\"") })
}

fn wide_object(width: usize) -> Value {
    let properties: Value =
        (0..width).map(|n| (format!("p{n}"), json!({ "type": "null" }))).collect();
    json!({ "json_schema": { "type": "object", "properties": properties } })
}

#[test]
fn deep_and_wide_grammars_work_or_name_a_limit_on_a_small_stack_and_bounded_memory() {
    let huge = [
        json!({ "ebnf": "root ::= root root | ." }),
        json!({ "regex": "((a{1000}){1000}){1000}" }),
        json!({ "json_schema": { "type": "array", "minItems": 4_000_000_000u32 } }),
        json!({ "json_schema": { "allOf": (0..40).map(|n| json!({ "anyOf": [{ "required": [format!("a{n}")] }, { "required": [format!("b{n}")] }] })).collect::<Vec<_>>() } }),
    ];
    let sized =
        [300, 600, 3500, 30_000].map(|n| [chain_of_refs(n), chain_of_rules(n), wide_object(n)]);
    let attempt = move || {
        for (index, request) in huge.into_iter().chain(sized.into_iter().flatten()).enumerate() {
            let used = allocation_counter::measure(|| {
                let result = constrained(request).and_then(|mut sampler| {
                    let mut row = [0.0; SIZE];
                    row[EOS as usize..EOS as usize + 2].fill(-30.0);
                    (0..60).try_for_each(|_| sampler.sample(&row).map(drop))
                });
                if let Some(error) = result.err().filter(|error| error.code() != Code::Finished) {
                    assert_eq!(error.code(), Code::LimitExceeded, "request {index}: {error}");
                    assert!(error.to_string().contains("limit"), "request {index}: {error}");
                }
            });
            assert!(used.bytes_max < 400 << 20, "request {index} took {}", used.bytes_max);
        }
    };
    // As much as wasm has.
    std::thread::Builder::new().stack_size(1 << 20).spawn(attempt).unwrap().join().unwrap();
}

#[test]
fn a_fork_s_failure_is_its_own() {
    let schema = json!({ "type": "string", "maxLength": 500, "pattern": r"^(?:\S+\s+){0,49}\S+$" });
    let mut parent = constrained(json!({ "json_schema": schema })).unwrap();
    let mut fork = parent.fork();
    let result =
        bytes("\"one two three\"").into_iter().try_for_each(|id| fork.accept(id).map(drop));
    assert!(
        result.as_ref().err().is_none_or(|error| error.code() == Code::LimitExceeded),
        "{result:?}"
    );
    assert_eq!(parent.sample(&[0.0; SIZE]).unwrap().text.chars().next(), Some('"'));
}

#[test]
fn each_stated_limit_is_the_one_that_binds() {
    let one_of = |count| {
        let branch = |at| json!({ "type": "object", "properties": { format!("k{at}"): { "type": "null" } }, "required": [format!("k{at}")] });
        json!({ "oneOf": (0..count).map(branch).collect::<Vec<_>>() })
    };
    let sampler = constrained(json!({ "json_schema": one_of(33) })).unwrap();
    assert!(takes(&sampler, r#"{"k13":null}"#) && !takes(&sampler, r#"{"k13":null,"k14":null}"#));

    let look_aheads = |count, search: &str| {
        let each: String =
            (0..count).map(|at| format!("(?={search}{})", char::from(b'a' + at % 26))).collect();
        json!({ "type": "string", "pattern": format!("^{each}.*$") })
    };
    let sampler = constrained(json!({ "json_schema": look_aheads(6, ".*") })).unwrap();
    assert!(admits(&sampler, &bytes("\"fedcba\"")) && !admits(&sampler, &bytes("\"fedcb\"")));

    let patterns: Vec<_> = ('a'..'h').map(|letter| json!({ "pattern": letter })).collect();
    let keys: Vec<_> = (0..17_000).map(|at| format!("p{at}")).collect();
    for (schema, words) in [
        (one_of(34), "32 overlapping"),
        (look_aheads(7, ".*"), "6 look-aheads"),
        (look_aheads(65, ""), "64 look-aheads"),
        (json!({ "type": "string", "allOf": patterns }), "6 look-aheads or patterns"),
        (json!({ "type": "object", "required": keys }), "16384 different keys"),
    ] {
        crate::support::assert_fails(
            constrained(json!({ "json_schema": schema })),
            Code::LimitExceeded,
            words,
        );
    }
}

#[test]
fn a_model_that_would_repeat_a_key_is_led_to_another() {
    let schema = json!({ "type": "object", "propertyNames": { "pattern": "^(en|fr)$" }, "additionalProperties": { "const": 1 } });
    let mut sampler =
        constrained(json!({ "json_schema": schema, "json_whitespace": "compact" })).unwrap();
    sampler.reset(&bytes(r#"{"en":1,""#)).unwrap();
    assert_eq!(sampler.mask().unwrap().tokens().collect::<Vec<_>>(), bytes("f"));
    sampler.rollback(7).unwrap();
    assert_eq!(sampler.mask().unwrap().tokens().collect::<Vec<_>>(), bytes("ef"));
    sampler.reset(&bytes(r#"{"en":1,"fr":1,""#)).unwrap();
    crate::support::assert_fails(sampler.mask(), Code::NoTokenLeft, "keys that it has already");
}
