//! Finds out what a template can do, by rendering small conversations and looking at the results.

use super::jinja::Jinja;
use super::messages::{Message, REASONING_KEYS, Role};
use super::write::{Setting, Shape, ThoughtPlace};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::reply::Call;
use crate::reply::calls::{Parser, Progress, Unsettled};
use crate::reply::channels::Channels;
use crate::reply::format::{Format, Thinking};
use crate::reply::formats::{FORMATS, THINKING};

const QUESTION: &str = "ProbeQuestion";
const ANSWER: &str = "ProbeAnswer";
const THOUGHT: &str = "ProbeThought";
const ARGUMENT: &str = "ProbeArgument";
const DESCRIPTION: &str = "ProbeDescription";
/// The quote shows whether the template escapes a result.
const RESULT: &str = "Probe\"Result";

/// What is known of a template before it meets a conversation.
#[derive(Default)]
pub(super) struct Abilities {
    pub shape: Shape,
    pub knows_developer: bool,
    pub lists_tools: bool,
    pub renders_calls: bool,
    /// A call's id must be nine letters or digits.
    pub needs_short_ids: bool,
    /// The format in which the template's model writes calls, if it is a known one.
    pub format: Option<&'static Format>,
    pub thinking: Option<&'static Thinking>,
    /// Of two replies in a row, the second would lie outside any turn.
    pub needs_replies_apart: bool,
    /// Beside tools, the first message is written as the user's, whatever its role.
    pub needs_user_first: bool,
    /// The prompt ends inside a thought, so the model writes only the end marker.
    pub opens_thought: bool,
    /// What follows an assistant's text to end its turn. A prompt that ends so invites no reply.
    pub end_of_turn: String,
}

/// A tool with one string and one number as its arguments.
pub(super) fn sample_tool(description: &str) -> Json {
    let argument =
        |kind| Json::object([("type", Json::text(kind)), ("description", Json::text("Any"))]);
    let parameters = Json::object([
        ("type", Json::text("object")),
        ("properties", Json::object([("city", argument("string")), ("days", argument("integer"))])),
        ("required", Json::List(vec![Json::text("city")])),
    ]);
    let function = Json::object([
        ("name", Json::text("weather")),
        ("description", Json::text(description)),
        ("parameters", parameters),
    ]);
    Json::object([("type", Json::text("function")), ("function", function)])
}

fn sample_call(id: &str) -> Call {
    let arguments = vec![("city".into(), Json::text(ARGUMENT)), ("days".into(), Json::Integer(2))];
    Call { id: id.into(), name: "weather".into(), arguments }
}

fn question() -> Message {
    Message::new(Role::User, QUESTION)
}

/// A question, a call and its result.
fn tool_loop(id: &str, reasoning: &str) -> [Message; 3] {
    let assistant = Message::new(Role::Assistant, "");
    let result = Message::new(Role::Tool, RESULT);
    [
        question(),
        Message { calls: vec![sample_call(id)], reasoning: reasoning.into(), ..assistant },
        Message { call_id: id.into(), name: Some("weather".into()), ..result },
    ]
}

/// Whether the format's own parser finds the sample call in a rendered prompt.
fn parses(format: &'static Format, prompt: &str) -> bool {
    let turn = prompt.rsplit(QUESTION).next().unwrap_or_default();
    let turn = match format.has_channels {
        true => Channels::default().advance(turn, true).text,
        false => turn.to_owned(),
    };
    let parser = Parser {
        format,
        tools: &[],
        is_answer_constrained: false,
        must_call: false,
        progress: Progress::Ended,
    };
    turn.match_indices(&format.opener.concat()).any(|(at, _)| {
        let calls = parser.advance(&mut Unsettled::default(), &turn[at..]).calls;
        let expected = sample_call("");
        calls.iter().any(|call| call.name == expected.name && call.arguments == expected.arguments)
    })
}

struct Prober<'a> {
    jinja: &'a Jinja,
    tools: [Json; 1],
}

impl Prober<'_> {
    /// A template may refuse a probe, which then shows nothing.
    fn render(&self, shape: Shape, messages: &[Message], setting: Setting<'_>) -> String {
        shape.render(self.jinja, messages, setting).unwrap_or_default()
    }

    fn with_tools(&self, shape: Shape, messages: &[Message]) -> String {
        let setting =
            Setting { tools: &self.tools, add_generation_prompt: true, ..Setting::default() };
        self.render(shape, messages, setting)
    }

    /// The markers that the template writes around a thought, or else cuts a thought out by.
    fn thinking(&self, shape: Shape, with_thought: &str) -> Option<&'static Thinking> {
        let prompts = [true, false].map(|is_on| {
            let variables = &[("enable_thinking".to_owned(), Json::Bool(is_on))];
            let setting = Setting { variables, add_generation_prompt: true, ..Setting::default() };
            self.render(shape, &[question()], setting)
        });
        THINKING.into_iter().find(|Thinking { start, end, .. }| {
            let reply = Message::new(Role::Assistant, format!("{start}{THOUGHT}{end}{ANSWER}"));
            let history = self.render(shape, &[question(), reply, question()], Setting::default());
            let is_cut_out = history.contains(ANSWER) && !history.contains(THOUGHT);
            is_cut_out
                || with_thought.contains(start)
                || prompts.iter().any(|text| text.contains(start))
        })
    }

    /// The few characters before the last `ANSWER`, which show whether it is written as a reply.
    fn before_answer(&self, shape: Shape, messages: &[Message]) -> String {
        let text = self.with_tools(shape, messages);
        text.rsplit_once(ANSWER).map_or("", |ends| ends.0).chars().rev().take(8).collect()
    }

    /// Where a thought must be put so that the template renders it, and that rendering.
    fn thought_place(&self, shape: Shape) -> (ThoughtPlace, String) {
        let places = REASONING_KEYS.map(ThoughtPlace::Key).into_iter().chain([ThoughtPlace::Part]);
        let answer = Message { reasoning: THOUGHT.into(), ..Message::new(Role::Assistant, ANSWER) };
        for thought in places {
            let shape = Shape { thought, ..shape };
            let in_a_loop = self.with_tools(shape, &tool_loop("call00000", THOUGHT));
            let text =
                in_a_loop + &self.render(shape, &[question(), answer.clone()], Setting::default());
            // A template that knows no parts prints them as a list, with the thought in quotes.
            let is_printed =
                ['\'', '"'].iter().any(|quote| text.contains(&format!("{quote}{THOUGHT}")));
            if text.contains(THOUGHT) && !is_printed {
                return (thought, text);
            }
        }
        Default::default()
    }
}

impl Abilities {
    /// `tokens` are the vocabulary's markers.
    pub fn of(jinja: &Jinja, source: &str, tokens: &[&String]) -> Result<Self> {
        let prober = Prober { jinja, tools: [sample_tool(DESCRIPTION)] };
        let mut shape = Shape::default();
        let plain = match shape.render(jinja, &[question()], Setting::default()) {
            Err(error) if error.code() == Code::LimitExceeded => return Err(error),
            rendered => rendered.unwrap_or_default(),
        };
        let in_parts = Shape { needs_parts: true, ..shape };
        if !plain.contains(QUESTION)
            && prober.render(in_parts, &[question()], Setting::default()).contains(QUESTION)
        {
            shape = in_parts;
        }

        let listings =
            [false, true].map(|has_tools_in_system| Shape { has_tools_in_system, ..shape });
        let listing = listings.into_iter().find_map(|shape| {
            Some((shape, prober.with_tools(shape, &[question()])))
                .filter(|found| found.1.contains(DESCRIPTION))
        });
        shape = listing.as_ref().map_or(shape, |found| found.0);

        let called = prober.with_tools(shape, &tool_loop("call00000", ""));
        let renders_calls = called.contains(ARGUMENT);
        shape.quotes_results = called.contains(&RESULT.replace('"', "\\\""));
        let format = FORMATS.into_iter().find(|format| match &listing {
            _ if renders_calls => parses(format, &called),
            // Some templates list tools, and expect a call back in the content as the model wrote
            // it. Their instructions or their vocabulary then show the marker that opens it.
            Some((shape, text)) => {
                let opener = format.opener.concat();
                let is_shown = text.contains(&opener) || tokens.contains(&&opener);
                format.markers.contains(&opener.as_str())
                    && format.has_tools_in_system == shape.has_tools_in_system
                    && (is_shown || shape.has_tools_in_system)
            }
            None => false,
        });

        let (thought, with_thought) = prober.thought_place(shape);
        let thinking = prober.thinking(shape, &with_thought);
        shape.thought = match (thought, thinking) {
            (ThoughtPlace::Nowhere, Some(markers)) => ThoughtPlace::Inline(markers),
            _ => thought,
        };

        let answered = [question(), Message::new(Role::Assistant, ANSWER)];
        let answered = prober.render(shape, &answered, Setting::default());
        let end_of_turn = answered.rsplit_once(ANSWER).map_or("", |ends| ends.1.trim());
        let setting = Setting { add_generation_prompt: true, ..Setting::default() };
        let asked = prober.render(shape, &[question()], setting);
        let asked = asked.trim_end();
        let reply = || Message::new(Role::Assistant, ANSWER);
        let usual = prober.before_answer(shape, &[question(), reply(), question()]);
        Ok(Self {
            needs_replies_apart: prober
                .before_answer(shape, &[question(), reply(), reply(), question()])
                != usual,
            needs_user_first: prober.before_answer(shape, &[reply(), question()]) != usual,
            shape,
            // Many templates write any role that they are given, so a probe would prove nothing.
            knows_developer: ["'developer'", "\"developer\""]
                .iter()
                .any(|role| source.contains(role)),
            lists_tools: listing.is_some(),
            renders_calls,
            needs_short_ids: renders_calls
                && prober.with_tools(shape, &tool_loop("call_1", "")).is_empty(),
            format,
            thinking,
            opens_thought: thinking.is_some_and(|markers| asked.ends_with(markers.start)),
            // A template that opens the model's turn unasked has no ending that tells the two apart.
            end_of_turn: if asked.ends_with(end_of_turn) { "" } else { end_of_turn }.to_owned(),
        })
    }
}
