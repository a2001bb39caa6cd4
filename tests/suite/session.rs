//! Rust's `Session` on a scripted model with a vocabulary of bytes. `hosts/` has the real models.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::ControlFlow;

use logitwise::schemars::JsonSchema;
use logitwise::{Abilities, Code, Error, FinishReason, Message, Model, ModelInfo, Params};
use logitwise::{Overflow, ParseOptions, Question, Result, Session, SessionOptions, Vocabulary};
use serde::Deserialize;

use crate::support::{Value, json};

const END: u32 = 256;
const BEGIN: u32 = 257;
const TEMPLATE: &str = "{% for m in messages %}<|begin|>{{ m.role }}:{{ m.content }}<|end|>{% endfor %}\
    {% if add_generation_prompt %}<|begin|>assistant:{{ mood }}{% endif %}";

/// Writes each of `replies` in turn, and then ends.
#[derive(Default)]
struct Scripted {
    cache: Vec<u32>,
    replies: RefCell<VecDeque<String>>,
    /// How many tokens all passes have fed.
    fed: Cell<usize>,
    /// The pass that brings `fed` to this fails.
    fails_at: Cell<Option<usize>>,
    has_no_template: bool,
}

fn text_of(ids: &[u32]) -> String {
    let bytes = ids.iter().flat_map(|&id| match id {
        END => b"[end]".to_vec(),
        BEGIN => b"[begin]".to_vec(),
        byte => vec![byte as u8],
    });
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into()
}

impl Model for Scripted {
    fn info(&self) -> Result<ModelInfo> {
        let tokens = (0..=255).map(|byte| vec![byte]).chain(["<|end|>".into(), "<|begin|>".into()]);
        let mut info = ModelInfo::new(Vocabulary::from_tokens(tokens, &[END, BEGIN])?);
        info.generation_config = json!({ "eos_token_id": END }).to_string();
        info.chat_template = (!self.has_no_template).then(|| TEMPLATE.into());
        Ok(info)
    }

    fn abilities(&self) -> Abilities {
        Abilities { can_cut: true, context: Some(900), ..Abilities::default() }
    }

    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        let marked = text.replace("<|end|>", "\u{1}").replace("<|begin|>", "\u{2}");
        let ids = marked
            .bytes()
            .map(|byte| if matches!(byte, 1 | 2) { 255 + u32::from(byte) } else { byte.into() });
        Ok(add_special_tokens.then_some(BEGIN).into_iter().chain(ids).collect())
    }

    fn forward(
        &mut self,
        keep: usize,
        tokens: &[u32],
        _: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        self.fed.set(self.fed.get() + tokens.len());
        self.cache.truncate(keep);
        if self.fails_at.get().is_some_and(|at| self.fed.get() >= at) {
            self.fails_at.set(None);
            self.cache.clear();
            return Err(Error::new(Code::ModelFailed, "out of memory"));
        }
        assert_eq!(self.cache.len(), keep);
        self.cache.extend(tokens);
        let text = text_of(&self.cache);
        let written = text.rsplit_once("assistant:").map_or("", |ends| ends.1);
        let replies = self.replies.borrow();
        let reply = replies.get(text.matches("assistant:").count().saturating_sub(1));
        let next = reply.and_then(|reply| reply.as_bytes().get(written.len()));
        logits.resize(258, 0.0);
        logits[next.map_or(END, |&byte| byte.into()) as usize] = 9.0;
        Ok(())
    }
}

fn session(replies: &[&str]) -> Session<Scripted> {
    let replies = RefCell::new(replies.iter().map(|&reply| reply.into()).collect());
    Session::new(Scripted { replies, ..Scripted::default() }).unwrap()
}

fn hello() -> Vec<Message> {
    vec![Message::user("Hello")]
}

#[test]
fn a_chat_streams_and_feeds_each_token_once() {
    let mut session = session(&["Hi!", "<think>Hm.</think>Fine."]);
    let mut messages = hello();
    let first = session.generate(&messages, "{}").unwrap().finish().unwrap();
    messages.extend([first.message(), Message::user("How are you?<|end|>")]);
    let mut run = session.generate(&messages, &Params::default()).unwrap();
    let shown: String = run.by_ref().map(|step| step.unwrap().delta.text).collect();
    let second = run.finish().unwrap();
    assert_eq!([&*shown, &second.text, &second.reasoning], ["Fine.", "Fine.", "Hm."]);
    assert_eq!(
        text_of(&second.prompt),
        "[begin]user:Hello[end][begin]assistant:Hi![end][begin]user:How are you?<|end|>[end][begin]assistant:"
    );
    assert_eq!(session.model().fed.get(), second.prompt.len() + second.tokens.len() - 1);
    let stored = serde_json::to_value(second.message()).unwrap();
    assert_eq!(stored, json!({ "role": "assistant", "content": "Fine.", "reasoning": "Hm." }));
    assert_eq!(serde_json::from_value::<Message>(stored).unwrap(), second.message());
}

#[test]
fn a_prompt_may_be_text_ids_or_json() {
    let mut session = session(&[]);
    let mut prompt_of = |input: logitwise::Input<'_>| {
        text_of(&session.generate(input, "{}").unwrap().stop().unwrap().prompt)
    };
    assert_eq!([prompt_of("Hi".into()), prompt_of("<|begin|>Hi".into())], ["[begin]Hi"; 2]);
    assert_eq!(prompt_of((&[72, 105]).into()), "Hi");
    assert_eq!(
        prompt_of((&json!([{ "role": "user", "content": "Hello" }])).into()),
        prompt_of((&hello()).into())
    );
}

#[test]
fn every_format_gives_a_call_that_goes_back_into_the_chat() {
    let parameters = json!({ "type": "object", "properties": { "city": { "enum": ["Oslo"] } }, "required": ["city"] });
    for format in ["hermes", "llama3", "mistral", "qwen-xml", "lfm2", "gemma4", "phi", "harmony"] {
        let mut session = session(&["", "Snow."]);
        let mut request = json!({
            "tools": [{ "name": "weather", "parameters": parameters }], "tool_format": format,
            "tool_choice": "required", "parallel_tool_calls": false, "think_first": false,
        });
        let mut run = session.generate(&hello(), &request).unwrap();
        let streamed: Vec<_> = run.by_ref().flat_map(|step| step.unwrap().tool_calls()).collect();
        let output = run.finish().unwrap();
        assert_eq!((&streamed, &*output.text), (&output.tool_calls, ""), "{format}");
        assert_eq!(
            (&*streamed[0].name, &streamed[0].arguments),
            ("weather", &json!({ "city": "Oslo" }))
        );
        assert!(output.usage.forward_passes < output.usage.output_tokens, "{format}");

        request["tool_choice"] = json!("auto");
        let messages = [
            hello(),
            vec![output.message(), Message::tool(&streamed[0], json!({ "sky": "white" }))],
        ]
        .concat();
        let prompt =
            text_of(&session.generate(&messages, &request).unwrap().stop().unwrap().prompt);
        assert!(prompt.matches("Oslo").count() == 2 && prompt.contains("white"), "{prompt}");
    }
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mood {
    Glad,
    Sad,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
struct Review {
    mood: Mood,
    stars: u32,
    price: f32,
    tags: Vec<String>,
    note: Option<String>,
}

#[test]
fn a_type_is_extracted_and_its_numbers_fit() {
    let mut session = session(&[r#"{"mood": "sad", "stars": 2, "price": 1.5, "tags": ["toy"]}"#]);
    let review: Review = session.extract(&hello(), "{}").unwrap();
    assert_eq!(
        review,
        Review { mood: Mood::Sad, stars: 2, price: 1.5, tags: vec!["toy".into()], note: None }
    );

    let error = session.extract::<Review>(&hello(), r#"{ "max_new_tokens": 9 }"#).unwrap_err();
    assert_eq!(error.code(), Code::InvalidJson);
    assert!(
        error.to_string().contains("mood") && error.to_string().contains("raise max_new_tokens"),
        "{error}"
    );
    assert_eq!(
        session.extract::<Review>(&hello(), r#"{ "regex": "a" }"#).unwrap_err().code(),
        Code::Conflict
    );

    let mut session = self::session(&["99999999999999999999999"]);
    assert_eq!(session.extract::<u8>(&hello(), "{}").unwrap(), 99);
    assert_eq!(session.extract::<i32>(&hello(), "{}").unwrap(), 999_999_999);
    assert_eq!(session.extract::<u64>(&hello(), "{}").unwrap(), 999_999_999_999_999);
}

#[test]
fn a_label_is_scored_as_the_whole_reply() {
    let scores = session(&["10"]).score(&hello(), &["1", "10"]).unwrap();
    let (hit, miss) = ((9f64.exp() / (9f64.exp() + 257.0)).ln(), -(9f64.exp() + 257.0).ln());
    assert!(
        (scores[0].logprob - hit - miss).abs() < 1e-3
            && (scores[1].logprob - 3.0 * hit).abs() < 1e-3
    );
    assert_eq!(scores[1].tokens, [49, 48]);
}

#[test]
fn params_keep_what_they_have_inherited_and_cannot_loosen_a_limit() {
    let options = SessionOptions::new()
        .params(r#"{ "max_new_tokens": 4 }"#)
        .limits(json!({ "top_k": { "max": 5 } }));
    let mut session = Session::with_options(session(&["abcdefgh"]).into_model(), options).unwrap();
    let mut text =
        |params: &Params| session.generate(&hello(), params).map(|run| run.finish().unwrap());
    assert_eq!(text(&Params::default()).unwrap().text, "abcd");
    let preset = Params::from_json(r#"{ "stop": "c", "colour": 1 }"#).unwrap();
    let output = text(&Params::default().over(&preset).unwrap()).unwrap();
    assert_eq!((&*output.text, output.warnings[0].field.as_deref()), ("ab", Some("colour")));
    let limited = Params::from_json_with(
        "{}",
        &ParseOptions::new().limits(r#"{ "max_new_tokens": { "max": 1 } }"#),
    );
    assert_eq!(text(&limited.unwrap()).unwrap().text, "a");
    assert_eq!(
        text(&Params::builder().top_k(6).build().unwrap()).unwrap_err().code(),
        Code::OutOfRange
    );
}

#[test]
fn a_template_gets_its_switches_and_a_reply_can_be_continued() {
    let mut session = session(&["Once upon"]);
    let output = session
        .generate(&hello(), &json!({ "chat_template_kwargs": { "mood": "!", "size": 1 } }))
        .unwrap()
        .stop()
        .unwrap();
    assert!(text_of(&output.prompt).ends_with("assistant:!"));
    assert_eq!(
        output.warnings[0].message,
        "size has no effect, because the chat template has no such switch"
    );
    let begun = [Message::user("Hello"), Message::assistant("Once")];
    let continued =
        session.generate_with(&begun, "{}", &SessionOptions::new().continue_reply(true));
    assert_eq!(continued.unwrap().finish().unwrap().text, " upon");
}

#[test]
fn after_any_error_or_a_dropped_run_the_next_turn_is_right() {
    let mut session = session(&["abcdefgh"]);
    let none = SessionOptions::new;
    let long = vec![Message::user("a".repeat(900))];
    for (messages, request, options, code) in [
        (hello(), json!({ "top_p": 2 }), none(), Code::OutOfRange),
        (hello(), json!({ "system": "Be brief." }), none(), Code::Unsupported),
        (hello(), json!({ "draft": 4 }), none(), Code::UnknownField),
        (hello(), json!({ "min_new_tokens": 890 }), none(), Code::LimitExceeded),
        (
            hello(),
            json!({}),
            none().chat_template("{{ raise_exception('No') }}"),
            Code::InvalidTemplate,
        ),
        (hello(), json!({}), none().continue_reply(true), Code::InvalidType),
        (hello(), json!({}), none().limits("{"), Code::InvalidType),
        (vec![Value::from(1).into()], json!({}), none(), Code::InvalidType),
        (long, json!({}), none(), Code::LimitExceeded),
    ] {
        let error = session.generate_with(&messages, &request, &options).unwrap_err();
        assert_eq!((error.code(), session.model().fed.get()), (code, 0), "{error}");
    }

    session.model().fails_at.set(Some(26));
    let mut run = session.generate(&hello(), "{}").unwrap();
    let steps: Vec<_> = run
        .by_ref()
        .map(|step| step.map(|step| step.delta.text).map_err(|error| error.code()))
        .collect();
    assert_eq!(steps, [Ok("a".into()), Ok("b".into()), Ok("c".into()), Err(Code::ModelFailed)]);
    assert_eq!(run.finish().unwrap_err().to_string(), "out of memory");
    session.generate(&hello(), "{}").unwrap().take(2).for_each(drop);
    let mut run = session.generate(&hello(), r#"{ "stop": "bcX" }"#).unwrap();
    run.by_ref().take(3).for_each(drop);
    let stopped = run.stop().unwrap();
    assert_eq!((&*stopped.text, stopped.finish_reason), ("abc", None));
    let output = session.generate(&hello(), "{}").unwrap().finish().unwrap();
    assert_eq!((&*output.text, output.usage.cached_tokens), ("abcdefgh", output.prompt.len()));

    let full = session.generate(&[Message::user("a".repeat(879))], "{}").unwrap().finish().unwrap();
    assert_eq!((&*full.text, full.finish_reason), ("abc", Some(FinishReason::Length)));
    let mut bare = Session::new(Scripted { has_no_template: true, ..Scripted::default() }).unwrap();
    assert_eq!(bare.generate(&hello(), "{}").unwrap_err().code(), Code::MissingRequirement);
}

#[test]
fn a_long_chat_drops_its_oldest_turns_and_stays_cached() {
    let options =
        SessionOptions::new().overflow(Overflow::DropOldest).params(r#"{ "max_new_tokens": 20 }"#);
    let mut session = Session::with_options(Scripted::default(), options).unwrap();
    let mut messages = vec![Message::system("Be brief.")];
    let mut added = 0;
    for turn in 0..200 {
        let question = format!("Question {turn}{}", "?".repeat(turn * 7 % 60));
        added += question.len() + "user:assistant:Yes.".len() + 4;
        messages.push(Message::user(&question));
        let count = session.count(&messages, "{}").unwrap();
        let output = session.generate(&messages, "{}").unwrap().finish().unwrap();
        let (usage, text) = (output.usage, text_of(&output.prompt));
        let start = format!(
            "[begin]system:Be brief.[end][begin]user:Question {}",
            usage.dropped_messages / 2
        );
        assert!(text.starts_with(&start) && text.contains(&question), "{text}");
        assert_eq!(
            (count.prompt_tokens, count.dropped_messages),
            (usage.prompt_tokens, usage.dropped_messages)
        );
        assert!(count.room.unwrap() >= 20);
        messages.push(Message::assistant("Yes."));
    }
    assert!(session.model().fed.get() < 2 * added, "{} for {added}", session.model().fed.get());
}

#[test]
fn what_was_preloaded_or_fed_before_a_stop_stays_cached() {
    let mut session = session(&["Hi"]);
    let mut messages = vec![Message::system("Be brief.")];
    let loaded = session.preload(&messages, "{}").unwrap();
    assert_eq!(text_of(&session.model().cache), "[begin]system:Be brief.[end][begin]user:");
    messages.push(Message::user("a".repeat(600)));
    let stop = SessionOptions::new().on_progress(|fed, total| {
        assert_eq!((fed, total), (512, 612));
        ControlFlow::Break(())
    });
    let stopped = session.generate_with(&messages, "{}", &stop).unwrap().finish().unwrap();
    assert_eq!((stopped.finish_reason, stopped.usage.cached_tokens), (None, loaded.prompt_tokens));
    let output = session.generate(&messages, "{}").unwrap().finish().unwrap();
    assert_eq!((&*output.text, output.usage.cached_tokens), ("Hi", loaded.prompt_tokens + 512));
}

#[test]
fn a_session_can_move_to_another_thread() {
    fn is_send<T: Send>() {}
    is_send::<Session<Box<dyn Model + Send>>>();
    is_send::<logitwise::Generation>();
}

/// Finds likely the byte that a text has most often, of `a`, `b` and `Y`, and likes `a` besides.
struct Counting(Scripted);

impl Model for Counting {
    fn info(&self) -> Result<ModelInfo> {
        self.0.info()
    }

    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        self.0.encode(text, add_special_tokens)
    }

    fn forward(
        &mut self,
        keep: usize,
        tokens: &[u32],
        _: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        self.0.cache.splice(keep.., tokens.iter().copied());
        let count = |byte: u32| self.0.cache.iter().filter(|&&id| id == byte).count() as f32;
        logits.extend(
            (0..258).map(|id| if b"abY".map(u32::from).contains(&id) { count(id) } else { 0.0 }),
        );
        logits[usize::from(b'a')] += 5.0;
        Ok(())
    }
}

#[test]
fn a_decision_divides_out_what_the_model_likes_anyway() {
    for has_no_template in [false, true] {
        let mut session =
            Session::new(Counting(Scripted { has_no_template, ..Scripted::default() })).unwrap();
        let questions = [
            Question::choice("Which?", ["a", "b"]),
            Question::boolean("So?"),
            Question::score("How?", ["a", "b"]),
        ];
        let named = [("which", &questions[0]), ("so", &questions[1]), ("how", &questions[2])];
        let answers = session.decide("bb YY", &named).unwrap().answers;
        // Two more in the logits, at the default temperature of 2.
        let chance = 1.0 / (1.0 + (-1.0_f64).exp());
        assert_eq!((&answers["which"].value, &answers["so"].value), (&json!("b"), &json!(true)));
        assert!((answers["which"].probabilities[1] - chance).abs() < 1e-3, "{answers:?}");
        assert!((answers["how"].value.as_f64().unwrap() - chance).abs() < 1e-3);

        // Here one `b` still means `a`.
        let examples = [("b", "a"), ("bbb", "b")].into_iter().cycle().take(60);
        let fitted = session.calibrate(&questions[0], examples).unwrap();
        let stored: Question =
            serde_json::from_str(&serde_json::to_string(&fitted).unwrap()).unwrap();
        let mut chance_of_b = |text| {
            session.decide(text, &[("which", &stored)]).unwrap().answers["which"].probabilities[1]
        };
        assert!(chance_of_b("b") < 0.1 && chance_of_b("bbb") > 0.9);
    }
}
