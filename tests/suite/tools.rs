//! Tool calls in each format: what is drawn is valid, and what templates write is read back.

use fastrand::Rng;
use logitwise::{Code, FinishReason, Grammars, Params, Reply, Sampler, SamplerOptions, Vocabulary};

use crate::oracles::templates::{Call, TEMPLATES};
use crate::support::inputs::seeds;
use crate::support::{Value, assert_fails, json, params, test};

const FORMATS: [&str; 8] =
    ["hermes", "llama3", "mistral", "qwen-xml", "lfm2", "gemma4", "phi", "harmony"];
const EOS: u32 = 256;
#[rustfmt::skip]
const MARKERS: [&str; 10] = [
    "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]", "<|tool_call_start|>",
    "<|tool_call_end|>", "<|tool_call>", "<tool_call|>", "<|\"|>",
];
/// Most of these straddle a border between two parts of a call.
#[rustfmt::skip]
const WORDS: [&str; 16] = [
    "<think>", "</think>", "{\"name\"", "\": ", "\", \"", "}}", "}\n", ">\n", "\n</", "parameter",
    "\n</parameter>", ")]", "='", "é", "true", "None",
];

struct Model {
    tokens: Vec<Vec<u8>>,
    /// Those that a tokenizer never spells in pieces.
    whole: Vec<u32>,
    options: SamplerOptions,
}

/// Real vocabularies have the markers as special tokens, as ordinary ones, or not at all.
fn models() -> [Model; 3] {
    [(10, 10), (10, 0), (0, 0)].map(|(markers, special)| {
        let words = ["</s>"].iter().chain(&MARKERS[..markers]).chain(&WORDS);
        let tokens: Vec<Vec<u8>> =
            (0..=255).map(|byte| vec![byte]).chain(words.map(|&word| word.into())).collect();
        let special: Vec<u32> = (EOS..=EOS + special).collect();
        let vocabulary = Vocabulary::from_tokens(tokens.clone(), &special).unwrap();
        let grammars = Grammars::new(&vocabulary).unwrap();
        let think = EOS + 1 + markers as u32;
        let whole = [special, vec![think, think + 1]].concat();
        Model { options: SamplerOptions::new(tokens.len()).grammars(&grammars), tokens, whole }
    })
}

impl Model {
    fn sampler(&self, mut request: Value) -> logitwise::Result<Sampler> {
        request["eos_token_id"] = json!(EOS);
        Sampler::with_options(&Params::from_json(request.to_string())?, &self.options)
    }

    /// Splits at random.
    fn spell(&self, text: &str, rng: &mut Rng) -> Vec<u32> {
        let (mut rest, mut ids) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let special_at = |at: usize| {
                let is_there = |id: &u32| rest[at..].starts_with(&self.tokens[*id as usize]);
                self.whole.iter().copied().find(is_there)
            };
            let end = (0..rest.len()).find(|&at| special_at(at).is_some()).unwrap_or(rest.len());
            let fits = |id: &u32| rest[..end].starts_with(&self.tokens[*id as usize]);
            let all: Vec<u32> = (0..self.tokens.len() as u32).filter(fits).collect();
            let id = special_at(0).or(rng.choice(all)).unwrap();
            rest = &rest[self.tokens[id as usize].len()..];
            ids.push(id);
        }
        ids
    }

    fn reply(&self, request: &Value, text: &str) -> logitwise::Result<Reply> {
        let mut sampler = self.sampler(request.clone()).unwrap();
        sampler.reset(&[self.spell(text, &mut Rng::with_seed(1)), vec![EOS]].concat())?;
        Ok(sampler.reply())
    }
}

const KEYS: [&str; 6] = ["a", "b_2", "city name", "größe", "q\"uote", "名"];
const TEXTS: [&str; 9] =
    ["", "x", "it's", "say \"hi\"", "a\\n\nb", " ; | ) ", "Привет, 世界 🙂", "\n", "{a: [1}"];

/// A schema, and a value of it.
fn random_case(rng: &mut Rng, depth: usize) -> (Value, Value) {
    let text = json!(rng.choice(TEXTS).unwrap());
    match rng.u8(..if depth < 3 { 11 } else { 8 }) {
        0 => (json!({ "type": "string" }), text),
        1 => (json!({ "type": "string", "maxLength": 14 }), text),
        2 => (json!({ "enum": [text, "other", 7] }), text),
        3 => (json!({ "type": "string", "pattern": "^[a-c\"é]{2,3}$" }), json!("é\"")),
        4 => (json!({ "type": "integer", "minimum": -5, "maximum": 300 }), json!(rng.i32(-5..300))),
        5 => (json!({ "type": "number" }), json!(f64::from(rng.i32(-99..99)) + 0.25)),
        6 => (json!({ "type": "boolean" }), json!(rng.bool())),
        7 => {
            (json!({ "type": ["string", "null"] }), if rng.bool() { json!("x") } else { json!(()) })
        }
        8 => {
            let (items, item) = random_case(rng, depth + 1);
            (
                json!({ "type": "array", "items": items, "maxItems": 3 }),
                json!(vec![item; rng.usize(..3)]),
            )
        }
        9 => {
            let (one, value) = random_case(rng, depth + 1);
            (json!({ "anyOf": [one, { "type": "integer" }] }), value)
        }
        _ => random_object(rng, depth + 1),
    }
}

fn random_object(rng: &mut Rng, depth: usize) -> (Value, Value) {
    let (mut properties, mut required, mut value) = (json!({}), Vec::new(), json!({}));
    for key in rng.choose_multiple(KEYS, 3).into_iter().take(rng.usize(..4)) {
        let member;
        (properties[key], member) = random_case(rng, depth);
        if rng.bool() {
            required.push(key);
        } else if rng.bool() {
            continue;
        }
        value[key] = member;
    }
    let others = [json!(false), json!(false), json!({ "type": "integer" }), json!(true)];
    let others = rng.choice(others).unwrap();
    let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": others });
    (schema, value)
}

/// Tools, and a call of each.
fn random_tools(rng: &mut Rng) -> (Vec<Value>, Vec<Call>) {
    let tool = |name: &'static str| {
        let (parameters, arguments) = random_object(rng, 1);
        let function = json!({ "name": name, "parameters": parameters });
        (json!({ "type": "function", "function": function }), (name, arguments))
    };
    ["get", "get.all", "größe-2"].into_iter().map(tool).unzip()
}

fn calls_of(reply: &Reply) -> Vec<(&str, Value)> {
    reply.tool_calls.iter().map(|call| (&*call.name, call.arguments.clone())).collect()
}

#[track_caller]
fn assert_grows(before: &Reply, after: &Reply) {
    let has_grown = after.text.starts_with(&before.text)
        && after.reasoning.starts_with(&before.reasoning)
        && after.tool_calls.starts_with(&before.tool_calls);
    assert!(has_grown, "{before:?} became {after:?}");
    let Some(pending) = &before.pending_call else { return };
    if let Some(call) = after.tool_calls.get(before.tool_calls.len()) {
        assert_eq!((&call.id, &call.name), (&pending.id, &pending.name));
        // Each member that has been streamed whole is the finished call's.
        let closed = ["", "}"]
            .map(|end| serde_json::from_str::<Value>(&format!("{}{end}", pending.arguments)));
        closed.into_iter().flatten().for_each(|so_far| {
            so_far
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(key, value)| assert_eq!(call.arguments[key], *value));
        });
    } else {
        let now = after.pending_call.as_ref().unwrap();
        assert!(
            now.id == pending.id
                && now.name == pending.name
                && now.arguments.starts_with(&pending.arguments),
            "{pending:?} became {now:?}"
        );
    }
}

#[test]
fn random_logits_give_only_calls_that_their_schemas_accept() {
    let models = models();
    for format in FORMATS {
        let (runs, mut with_calls) = (seeds(45).end, 0);
        for seed in 0..runs {
            let (rng, model) = (&mut Rng::with_seed(seed), &models[seed as usize % 3]);
            let (tools, _) = random_tools(rng);
            let choice = if seed % 5 == 0 { "auto" } else { "required" };
            let request = json!({ "tool_format": format, "tools": tools, "tool_choice": choice, "seed": seed, "max_new_tokens": 500, "top_k": 20, "think_first": format != "harmony" });
            let mut sampler = model.sampler(request).unwrap();
            let nudge = |token: &Vec<u8>| match token[..] {
                [b'"' | b'\'' | b']' | b'}' | b')' | b',' | b':' | b'=' | b'>'] => 2.5,
                _ if token.len() > 3 => 2.5,
                _ => 0.0,
            };
            while sampler.finish_reason().is_none() {
                let row: Vec<f32> =
                    model.tokens.iter().map(|token| 6.0 * rng.f32() + nudge(token)).collect();
                let before = sampler.reply();
                sampler.sample(&row).unwrap();
                assert_grows(&before, &sampler.reply());
            }
            let (reply, context) =
                (sampler.reply(), format!("{format} {seed}: {:?}", sampler.text()));
            for call in &reply.tool_calls {
                let tool = tools.iter().find(|tool| tool["function"]["name"] == call.name).unwrap();
                let schema = &tool["function"]["parameters"];
                assert!(jsonschema::is_valid(schema, &call.arguments), "{schema} {context}");
            }
            if sampler.finish_reason() == Some(FinishReason::Stop) && choice == "required" {
                assert!(reply.text.is_empty() && !reply.tool_calls.is_empty(), "{context}");
                with_calls += 1;
            }
        }
        assert!(with_calls > runs / 2, "{format}: only {with_calls} runs ended");
    }
}

#[test]
fn what_templates_write_is_admitted_and_read_back_however_it_is_split() {
    let models = models();
    for (format, render) in TEMPLATES {
        for seed in seeds(30) {
            let (rng, model) = (&mut Rng::with_seed(seed), &models[seed as usize % 3]);
            let (tools, mut calls) = random_tools(rng);
            calls.truncate(if format == "llama3" { 1 } else { rng.usize(1..=3) });
            let has_preface = format != "llama3" && rng.bool();
            let preface = if has_preface { "Let me see." } else { "" };
            let choice = if has_preface || rng.bool() { "auto" } else { "required" };
            let request = json!({ "tool_format": format, "tools": tools, "tool_choice": choice, "json_whitespace": "spaced" });
            let text = format!("{preface}{}", render(&calls));
            let mut sampler = model.sampler(request).unwrap();
            for token in model.spell(&text, rng).into_iter().chain([EOS]) {
                let before = sampler.reply();
                let is_allowed = sampler.mask().unwrap().allows(token);
                assert!(is_allowed, "{format} {seed}: {text:?} after {:?}", sampler.text());
                sampler.accept(token).unwrap();
                assert_grows(&before, &sampler.reply());
            }
            let reply = sampler.reply();
            assert_eq!((&*reply.text, calls_of(&reply)), (preface, calls), "{text:?}");
            assert_eq!(sampler.finish_reason(), Some(FinishReason::Stop));
        }
    }
}

fn weather(format: &str, more: Value) -> Value {
    let parameters = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    let tools = json!([{ "name": "weather", "parameters": parameters }, { "name": "time" }]);
    let mut request = json!({ "tool_format": format, "tools": tools });
    more.as_object().unwrap().iter().for_each(|(key, value)| request[key] = value.clone());
    request
}

#[test]
fn a_call_that_is_cut_off_is_pending_and_never_text() {
    let model = &models()[2];
    for (format, render) in TEMPLATES {
        let oslo = ("weather", json!({ "city": "Oslo" }));
        let text = render(&vec![oslo; if format == "llama3" { 1 } else { 2 }]);
        let mut seen = Vec::new();
        for length in 1..text.len() {
            let request =
                weather(format, json!({ "max_new_tokens": length, "tool_choice": "required" }));
            let mut sampler = model.sampler(request).unwrap();
            sampler.reset(&text.bytes().take(length).map(u32::from).collect::<Vec<_>>()).unwrap();
            let reply = sampler.reply();
            assert_eq!(reply.text, "", "{format} {length}");
            seen.extend(reply.pending_call.map(|call| call.arguments));
        }
        assert!(seen.iter().all(|so_far| r#"{"city":"Oslo"}"#.starts_with(so_far)), "{seen:?}");
        assert!(seen.contains(&r#"{"city":"Os"#.to_owned()), "{format}: {seen:?}");
    }
}

fn taking(format: &str, property: Value) -> Value {
    let parameters =
        json!({ "type": "object", "properties": { "a": property }, "required": ["a"] });
    json!({ "tool_format": format, "tools": [{ "name": "f", "parameters": parameters }], "json_whitespace": "spaced" })
}

#[test]
fn a_long_or_bounded_string_is_read_whole_in_every_format() {
    let text = "if a < b {\n</para> <|\"| \n\n</parameter\n}".repeat(9);
    for model in &models() {
        for (format, render) in TEMPLATES {
            for schema in [
                json!({ "type": "string" }),
                json!({ "type": "string", "maxLength": 370 }),
                json!({ "type": "string", "maxLength": 5000 }),
            ] {
                let mut sampler = model.sampler(taking(format, schema)).unwrap();
                for token in
                    model.spell(&render(&[("f", json!({ "a": text }))]), &mut Rng::with_seed(1))
                {
                    assert!(sampler.mask().unwrap().allows(token), "{format} {:?}", sampler.text());
                    sampler.accept(token).unwrap();
                }
                assert_eq!(calls_of(&sampler.reply()), [("f", json!({ "a": text }))]);
            }
        }
    }
}

#[test]
fn an_integer_keeps_every_digit() {
    let model = &models()[0];
    for (format, render) in TEMPLATES {
        let text = render(&[("f", json!({ "a": [1_234_567_890_123_456_789_u64, 5555] }))]);
        let long = "-123456789012345678901234567890";
        let reply = model.reply(&taking(format, json!({})), &text.replace("5555", long)).unwrap();
        assert_eq!(
            calls_of(&reply),
            [("f", json!({ "a": [1_234_567_890_123_456_789_u64, long] }))]
        );
    }
}

#[test]
fn arguments_nest_only_as_deep_as_they_are_read() {
    let model = &models()[0];
    for (format, render) in TEMPLATES {
        let call = |depth| {
            render(&[("f", json!({ "a": (0..depth).fold(json!(1), |inner, _| json!([inner])) }))])
        };
        let request = taking(format, json!({ "type": "array" }));
        assert!(model.reply(&request, &call(95)).unwrap().tool_calls[0].arguments["a"].is_array());
        assert_fails(model.reply(&request, &call(101)), Code::ForbiddenToken, "forbids");
    }
}

#[test]
fn a_call_that_ends_the_turn_inside_a_thought_is_made() {
    let oslo = ("weather", json!({ "city": "Oslo" }));
    for model in &models() {
        for (format, render) in
            TEMPLATES.into_iter().filter(|entry| ["hermes", "qwen-xml"].contains(&entry.0))
        {
            let (request, call) = (weather(format, json!({})), render(std::slice::from_ref(&oslo)));
            let mut sampler = model.sampler(request.clone()).unwrap();
            for token in model
                .spell(&format!("<think>Try {call} or so.\n{call}"), &mut Rng::with_seed(2))
                .into_iter()
                .chain([EOS])
            {
                let before = sampler.reply();
                assert!(sampler.mask().unwrap().allows(token), "{:?}", sampler.text());
                sampler.accept(token).unwrap();
                assert_grows(&before, &sampler.reply());
            }
            let reply = sampler.reply();
            assert_eq!((&*reply.text, calls_of(&reply)), ("", vec![oslo.clone()]));
            assert_eq!(reply.reasoning, format!("Try {call} or so.\n"));

            // In a thought that is closed it is only a thought, and an invalid one cannot end the turn.
            let closed = model.reply(&request, &format!("<think>{call}</think>No.")).unwrap();
            assert_eq!(
                (closed.reasoning, &*closed.text, closed.tool_calls.len()),
                (call.clone(), "No.", 0)
            );
            let invalid = format!("<think>{}", call.replace("city", "town"));
            assert_fails(model.reply(&request, &invalid), Code::ForbiddenToken, "forbids");
        }
    }
}

#[test]
fn close_at_limit_leaves_a_valid_call_from_the_stated_limit_up() {
    let models = models();
    for format in FORMATS {
        for seed in seeds(24) {
            let (rng, model) = (&mut Rng::with_seed(seed), &models[seed as usize % 3]);
            let (tools, _) = random_tools(rng);
            let mut request = json!({ "tool_format": format, "tools": tools, "tool_choice": "required", "seed": seed, "max_new_tokens": 1, "close_at_limit": true });
            let error = assert_fails(model.sampler(request.clone()), Code::OutOfRange, "at least");
            let limit = error.diagnostics()[0].min.unwrap() as usize
                + rng.choice([0, 1, 3, 10, 40, 120]).unwrap();
            request["max_new_tokens"] = json!(limit);
            let mut sampler = model.sampler(request).unwrap();
            while sampler.finish_reason().is_none() {
                let row: Vec<f32> = model
                    .tokens
                    .iter()
                    .map(|token| {
                        6.0 * rng.f32()
                            + if token == b"<think>" { 9.0 * (seed % 2) as f32 } else { 0.0 }
                    })
                    .collect();
                sampler.sample(&row).unwrap();
            }
            let (reply, context) =
                (sampler.reply(), format!("{format} {seed} {limit}: {:?}", sampler.text()));
            assert!(
                !reply.tool_calls.is_empty()
                    && reply.pending_call.is_none()
                    && reply.text.is_empty(),
                "{context}"
            );
            for call in &reply.tool_calls {
                let tool = tools.iter().find(|tool| tool["function"]["name"] == call.name).unwrap();
                assert!(
                    jsonschema::is_valid(&tool["function"]["parameters"], &call.arguments),
                    "{context}"
                );
            }
        }
    }
}

#[test]
fn an_optional_argument_may_follow_a_later_one() {
    let parameters = json!({ "type": "object", "properties": { "amount": { "type": "integer" }, "id": { "type": "integer" } }, "additionalProperties": false });
    let model = &models()[0];
    for (format, render) in TEMPLATES {
        let request =
            json!({ "tool_format": format, "tools": [{ "name": "f", "parameters": parameters }] });
        let text = render(&[("f", json!({ "a1": 1, "a2": 2 }))]);
        let reply =
            model.reply(&request, &text.replace("a1", "id").replace("a2", "amount")).unwrap();
        assert_eq!(calls_of(&reply), [("f", json!({ "id": 1, "amount": 2 }))]);
        assert_fails(
            model.reply(&request, &text.replace("a1", "id").replace("a2", "id")),
            Code::ForbiddenToken,
            "forbids",
        );
    }
}

#[test]
fn a_value_that_a_format_cannot_spell_is_refused_with_its_place_once() {
    let request =
        taking("qwen-xml", json!({ "anyOf": [{ "enum": ["Low", "None"] }, { "type": "null" }] }));
    let error = assert_fails(
        models()[0].sampler(request),
        Code::InvalidGrammar,
        "cannot spell the string \"None\"",
    );
    assert_eq!(error.to_string().matches("at \"f\" #").count(), 1, "{error}");
}

#[test]
fn the_choice_decides_what_may_be_written() {
    let named = json!({ "type": "function", "function": { "name": "time" } });
    for model in &models() {
        for (format, render) in TEMPLATES {
            let (oslo, time) = (("weather", json!({ "city": "Oslo" })), ("time", json!({})));
            let texts = [
                "Hello.".to_owned(),
                "\"yes\"".to_owned(),
                render(std::slice::from_ref(&oslo)),
                format!("<think>Hm.</think>\n\n{}", render(std::slice::from_ref(&time))),
                render(&[oslo, time]),
                render(&[("weather", json!({ "city": 1, "town": "Oslo" })), ("clock", json!({}))]),
            ];
            let several = u8::from(format != "llama3");
            for (more, expected) in [
                (json!({}), [1, 1, 1, 1, several, 0]),
                (json!({ "tool_choice": "none" }), [1, 1, 0, 0, 0, 0]),
                (json!({ "tool_choice": "required" }), [0, 0, 1, 1, several, 0]),
                (json!({ "tool_choice": named }), [0, 0, 0, 1, 0, 0]),
                (json!({ "parallel_tool_calls": false }), [1, 1, 1, 1, 0, 0]),
                (json!({ "json_schema": { "type": "string" } }), [0, 1, 1, 1, several, 0]),
            ] {
                let request = weather(format, more);
                for (index, (text, expected)) in texts.iter().zip(expected).enumerate() {
                    // These two think between other markers.
                    if index == 3 && ["mistral", "gemma4"].contains(&format) {
                        continue;
                    }
                    let reply = model.reply(&request, text);
                    assert_eq!(reply.is_ok(), expected == 1, "{request}: {text:?}");
                }
            }
        }
    }
}

#[test]
fn calls_are_read_without_a_grammar_engine_and_have_ids_of_their_own() {
    let text = "<think>Hm.</think>Well.\n<tool_call>{ \"name\":\"time\",\"arguments\":{} }</tool_call>\
        <tool_call>{\"name\": \"time\", \"arguments\": {}}</tool_call><tool_call>oops";
    let vocabulary = Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]), &[]).unwrap();
    let options = SamplerOptions::new(256).vocabulary(&vocabulary);
    let mut sampler =
        Sampler::with_options(&params(json!({ "tool_format": "hermes" })), &options).unwrap();
    sampler.reset(&text.bytes().map(u32::from).collect::<Vec<_>>()).unwrap();
    let reply = sampler.reply();
    assert_eq!([&reply.reasoning, &reply.text], ["Hm.", "Well.<tool_call>oops"]);
    assert_eq!(calls_of(&reply), [("time", json!({})), ("time", json!({}))]);
    assert_ne!(reply.tool_calls[0].id, reply.tool_calls[1].id);

    let demanding = params(weather("hermes", json!({})));
    assert_fails(Sampler::with_options(&demanding, &options), Code::MissingRequirement, "grammars");
}

#[test]
fn faulty_tools_are_named_with_their_place() {
    let model = &models()[0];
    let taking = |schema: Value| json!([{ "name": "f", "parameters": { "type": "object", "properties": schema } }]);
    for (format, tools, code, words) in [
        (
            "hermes",
            json!([{ "name": "f" }, { "function": {} }]),
            Code::InvalidType,
            "[1] a tool without a name",
        ),
        (
            "hermes",
            json!([{ "name": "f" }, { "name": "f" }]),
            Code::Conflict,
            "two tools named \"f\", at [0] and [1]",
        ),
        ("lfm2", json!([{ "name": "f(x)" }]), Code::Unsupported, "[0] the name \"f(x)\""),
        (
            "hermes",
            taking(json!({ "a": { "$ref": "#/b" } })),
            Code::InvalidGrammar,
            "\"f\" #/properties/a",
        ),
        (
            "lfm2",
            taking(json!({ "a=b": {} })),
            Code::InvalidGrammar,
            "cannot spell the key \"a=b\"",
        ),
        (
            "gemma4",
            taking(json!({ "a": { "const": "<|\"|>" } })),
            Code::InvalidGrammar,
            "\"f\" #/properties/a",
        ),
        (
            "qwen-xml",
            taking(json!({ "a": { "enum": ["1", 1] } })),
            Code::InvalidGrammar,
            "\"f\" #/properties/a",
        ),
    ] {
        assert_fails(model.sampler(json!({ "tool_format": format, "tools": tools })), code, words);
    }
    let request = weather("hermes", json!({ "tool_choice": { "name": "clock" } }));
    assert_fails(model.sampler(request), Code::Conflict, "[\"weather\",\"time\"]");
}

#[test]
fn a_call_never_loses_a_value_to_a_repeated_key() {
    let (model, tools) =
        (&models()[2], json!([{ "name": "f", "parameters": { "type": "object" } }]));
    let after = |format: &str, text: &str| {
        let mut sampler = model.sampler(json!({ "tool_format": format, "tools": tools })).unwrap();
        sampler.reset(&text.bytes().map(u32::from).collect::<Vec<_>>()).map(|()| sampler)
    };
    after(
        "hermes",
        r#"A "quote. <tool_call>
{"name": "f", "arguments": {"a":1,"b""#,
    )
    .unwrap();
    assert_fails(
        after(
            "hermes",
            r#"A "quote. <tool_call>
{"name": "f", "arguments": {"a":1,"a""#,
        ),
        Code::ForbiddenToken,
        "token 34",
    );

    let mut python = after("lfm2", "<|tool_call_start|>[f(a=1, a=2)]<|tool_call_end|>").unwrap();
    assert_eq!(python.reply().tool_calls, []);
    assert_fails(python.accept(EOS), Code::InvalidJson, r#"the call of "f" gives "a" twice"#);
}

#[test]
fn tools_are_stored_with_the_parameters() {
    let with_format = params(weather("lfm2", json!({ "tool_choice": "any" })));
    assert_eq!(Params::from_json(with_format.to_json()).unwrap(), with_format);
}

#[test]
fn other_spellings_of_a_call_are_admitted_and_read() {
    let model = &models()[0];
    for (format, text) in [
        ("llama3", r#"{"type": "function", "name": "weather", "parameters": {"city": "Oslo"}}"#),
        ("mistral", r#"[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Oslo"}}]"#),
        (
            "phi",
            r#"<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]<|/tool_call|>"#,
        ),
    ] {
        let reply = model.reply(&weather(format, json!({})), text).unwrap();
        assert_eq!(
            (&*reply.text, calls_of(&reply)),
            ("", vec![("weather", json!({ "city": "Oslo" }))])
        );
    }
    let indented = "{\n    \"name\": \"time\",\n    \"parameters\": {}\n}";
    let reply = model.reply(&json!({ "tool_format": "llama3" }), indented).unwrap();
    assert_eq!(calls_of(&reply), [("time", json!({}))]);

    let call = "[TOOL_CALLS]time[CALL_ID]abcdefghi[ARGS]{}";
    let twice = model.reply(&weather("mistral", json!({})), &call.repeat(2));
    let ids: Vec<String> = twice.unwrap().tool_calls.into_iter().map(|call| call.id).collect();
    assert!(ids[0] == "abcdefghi" && ids[1] != ids[0], "{ids:?}");
}

#[test]
fn harmony_s_channels_become_thought_answer_and_calls() {
    let markers = ["</s>", "<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"];
    let words = markers.into_iter().chain(["analysis", "assistant"]);
    let tokens: Vec<Vec<u8>> =
        (0..=255).map(|byte| vec![byte]).chain(words.map(Vec::from)).collect();
    let special: Vec<u32> = (EOS..EOS + 6).collect();
    let grammars =
        Grammars::new(&Vocabulary::from_tokens(tokens.clone(), &special).unwrap()).unwrap();
    let options = SamplerOptions::new(tokens.len()).grammars(&grammars);
    let model = Model { options, whole: (EOS..EOS + 8).collect(), tokens };

    let thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
    let answer = format!("{thought}<|channel|>final<|message|>\"Hello!\"");
    let call = format!(
        "{thought}<|channel|>commentary to=functions.time <|constrain|>json<|message|>{{}}"
    );
    let typed = json!({ "tool_format": "harmony", "json_schema": { "type": "string" } });
    for request in [json!({ "tool_format": "harmony" }), weather("harmony", json!({})), typed] {
        let reply = model.reply(&request, &answer).unwrap();
        assert_eq!([reply.reasoning, reply.text], ["Hm.", "\"Hello!\""], "{request}");
    }
    let required = weather("harmony", json!({ "tool_choice": "required" }));
    let reply = model.reply(&required, &call).unwrap();
    assert_eq!(
        (&*reply.reasoning, &*reply.text, calls_of(&reply)),
        ("Hm.", "", vec![("time", json!({}))])
    );
    assert!(model.reply(&required, &answer).is_err());
    assert!(model.reply(&weather("harmony", json!({ "tool_choice": "none" })), &call).is_err());
}
