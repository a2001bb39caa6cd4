//! The ways to rewrite a conversation for a template that cannot take it as it is.
//!
//! Each keeps every text, and changes only which message holds it.

use std::collections::HashMap;

use super::messages::{Message, Role, function_of, last_turn, numbered_id};
use crate::json::Json;
use crate::reply::Call;
use crate::reply::format::Format;

/// How tool calls and their results are given to the template, from the most faithful way on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Calls {
    /// Calls are in `tool_calls`. With `one_at_a_time`, each is a message of its own, and its result
    /// follows it.
    Native { one_at_a_time: bool, text: TextBesideCalls },
    /// Calls are written into the content, as the model writes them.
    InContent,
    /// Results, too, are ordinary text, in a user's message.
    PlainTurns,
    /// Calls are told in sentences. A model that was not trained on tools copies any call that it
    /// sees, so it sees none while it must not call.
    Sentences,
}

/// Where the text goes that the assistant wrote before its calls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TextBesideCalls {
    AsGiven,
    /// In the last turn it joins the thought. In earlier ones, whose thoughts templates drop, it
    /// becomes a message before the calls.
    InThought,
    /// It always becomes a message before the calls.
    Apart,
}

/// How system messages are given to the template, from the most faithful way on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Instructions {
    AsGiven,
    /// Those at the start become one system message.
    Merged,
    /// Any later one also becomes a user's message.
    OnlyFirst,
    /// All of them become a user's messages.
    FromUser,
}

fn append(text: &mut String, between: &str, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        *text += between;
    }
    *text += more;
}

/// Joins each message to the one before it, where `may_join` says so.
fn joined(messages: Vec<Message>, may_join: impl Fn(&Message, &Message) -> bool) -> Vec<Message> {
    let mut result: Vec<Message> = Vec::new();
    for message in messages {
        match result.last_mut().filter(|last| last.calls.is_empty() && may_join(last, &message)) {
            Some(last) => {
                append(&mut last.text, "\n\n", &message.text);
                append(&mut last.reasoning, "\n\n", &message.reasoning);
                last.calls = message.calls;
            }
            None => result.push(message),
        }
    }
    result
}

impl Instructions {
    pub const ALL: [Self; 4] = [Self::AsGiven, Self::Merged, Self::OnlyFirst, Self::FromUser];

    pub fn apply(self, mut messages: Vec<Message>) -> Vec<Message> {
        if self == Self::AsGiven {
            return messages;
        }
        let leading = messages.iter().take_while(|message| message.role.is_instruction()).count();
        for (at, message) in messages.iter_mut().enumerate() {
            if message.role.is_instruction() {
                let stays = self == Self::Merged || (self == Self::OnlyFirst && at < leading);
                message.role = if stays { Role::System } else { Role::User };
            }
        }
        joined(messages, |last, next| last.role == Role::System && next.role == Role::System)
    }
}

/// Makes the user and the assistant take turns, with the user first. An empty reply, as an abort leaves
/// one, is left out.
pub(super) fn alternating(mut messages: Vec<Message>) -> Vec<Message> {
    messages.retain(|message| {
        message.role != Role::Assistant
            || !message.text.trim().is_empty()
            || !message.calls.is_empty()
    });
    let may_join =
        |last: &Message, next: &Message| last.role == next.role && next.role != Role::Tool;
    let mut result: Vec<Message> = Vec::new();
    for message in joined(messages, may_join) {
        let missing = match (result.last().map_or(Role::System, |last| last.role), message.role) {
            (Role::System | Role::Developer, Role::Assistant) => Some(Role::User),
            (Role::Tool, Role::User) => Some(Role::Assistant),
            _ => None,
        };
        result.extend(missing.map(|role| Message::new(role, "")));
        result.push(message);
    }
    result
}

impl Calls {
    pub fn native() -> impl Iterator<Item = Self> {
        let places = [TextBesideCalls::AsGiven, TextBesideCalls::InThought, TextBesideCalls::Apart];
        places.into_iter().flat_map(|text| {
            [false, true].map(|one_at_a_time| Self::Native { one_at_a_time, text })
        })
    }

    pub fn apply(self, messages: Vec<Message>, format: &Format) -> Vec<Message> {
        let in_format = |calls: &[Call]| format.write(calls);
        match self {
            Self::Native { one_at_a_time: false, text } => text.apply(messages),
            Self::Native { one_at_a_time: true, text } => one_at_a_time(text.apply(messages)),
            Self::InContent => calls_in_content(messages, in_format),
            Self::PlainTurns => results_from_user(calls_in_content(messages, in_format)),
            Self::Sentences => results_from_user(calls_in_content(messages, in_sentences)),
        }
    }
}

impl TextBesideCalls {
    fn apply(self, messages: Vec<Message>) -> Vec<Message> {
        let last_turn = last_turn(&messages);
        let mut result = Vec::new();
        for (at, mut message) in messages.into_iter().enumerate() {
            if self != Self::AsGiven && !message.calls.is_empty() {
                let text = std::mem::take(&mut message.text);
                if self == Self::InThought && at > last_turn {
                    append(&mut message.reasoning, "\n\n", text.trim());
                } else if !text.trim().is_empty() {
                    result.push(Message::new(Role::Assistant, text));
                }
            }
            result.push(message);
        }
        result
    }
}

fn one_at_a_time(messages: Vec<Message>) -> Vec<Message> {
    let mut result = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        let calls = std::mem::take(&mut message.calls);
        if calls.is_empty() {
            result.push(message);
            continue;
        }
        // The first call keeps the message's text and thought.
        let mut first = Some(message);
        for call in calls {
            let id = call.id.clone();
            let caller = first.take().unwrap_or_else(|| Message::new(Role::Assistant, ""));
            result.push(Message { calls: vec![call], ..caller });
            while let Some(answer) =
                messages.next_if(|next| next.role == Role::Tool && next.call_id == id)
            {
                result.push(answer);
            }
        }
    }
    result
}

/// A small model would copy JSON here too, so the arguments are listed without it.
fn in_sentences(calls: &[Call]) -> String {
    let argument = |(key, value): &(String, Json)| match value {
        Json::Text(text) => format!("{key}: {text}"),
        _ => format!("{key}: {value}"),
    };
    let sentence = |Call { name, arguments, .. }: &Call| match arguments
        .iter()
        .map(argument)
        .collect::<Vec<_>>()
        .join(", ")
    {
        listed if listed.is_empty() => format!("I asked {name}."),
        listed => format!("I asked {name} about {listed}."),
    };
    calls.iter().map(sentence).collect::<Vec<_>>().join("\n")
}

fn calls_in_content(mut messages: Vec<Message>, write: impl Fn(&[Call]) -> String) -> Vec<Message> {
    for message in &mut messages {
        let calls = std::mem::take(&mut message.calls);
        append(&mut message.text, "\n", &write(&calls));
    }
    messages
}

/// Results that follow each other share a turn. They are written as sentences, because a small
/// model answers a result in tags by copying it.
fn results_from_user(messages: Vec<Message>) -> Vec<Message> {
    let mut result = Vec::new();
    for run in messages.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool) {
        if run[0].role != Role::Tool {
            result.extend_from_slice(run);
            continue;
        }
        let sentence = |Message { name, text, .. }: &Message| {
            format!(
                "The call of {} is done. Its result: {text}\n",
                name.as_deref().unwrap_or_default()
            )
        };
        let text = run.iter().map(sentence).collect::<String>() + "Tell me what that means.";
        result.push(Message::new(Role::User, text));
    }
    result
}

/// Describes the tools, and how to call one, at the end of the first system message.
pub(super) fn with_tools_as_text(
    mut messages: Vec<Message>,
    tools: &[Json],
    format: &Format,
) -> Vec<Message> {
    let arguments = vec![("argument".to_owned(), Json::text("value"))];
    let example = Call { id: String::new(), name: "name_of_tool".into(), arguments };
    let mut lines = vec!["You can call these tools:".to_owned()];
    lines.extend(tools.iter().map(|tool| function_of(tool).to_string()));
    lines.push("Write a call like this:".into());
    lines.push(format.write(&[example]));
    lines.push("Once you have its result, answer the user in plain words.".into());
    if !messages[0].role.is_instruction() {
        messages.insert(0, Message::new(Role::System, ""));
    }
    append(&mut messages[0].text, "\n", &lines.join("\n"));
    messages
}

/// Gives each tool that has no description an empty one, which some templates demand.
pub(super) fn with_descriptions(tools: &[Json]) -> Vec<Json> {
    let described = |tool: &Json| {
        let function = function_of(tool);
        let mut members = function.members().to_vec();
        if function.get("description").is_none() {
            members.insert(members.len().min(1), ("description".into(), Json::text("")));
        }
        Json::object([("type", Json::text("function")), ("function", Json::Object(members))])
    };
    tools.iter().map(described).collect()
}

/// Replaces each id that is not nine letters or digits. An id depends only on the calls before it,
/// so that the beginning of the prompt stays the same from turn to turn.
pub(super) fn shorten_ids(messages: &mut [Message]) {
    let mut new_ids: HashMap<String, String> = HashMap::new();
    for message in messages {
        for call in &mut message.calls {
            let is_short =
                call.id.len() == 9 && call.id.bytes().all(|byte| byte.is_ascii_alphanumeric());
            // An id that looks like one of ours is renumbered too, or the two could be equal.
            let is_kept = is_short && !call.id.starts_with("call");
            let id = if is_kept { call.id.clone() } else { numbered_id(new_ids.len()) };
            new_ids.insert(std::mem::replace(&mut call.id, id.clone()), id);
        }
        if let Some(id) = new_ids.get(&message.call_id) {
            message.call_id.clone_from(id);
        }
    }
}
