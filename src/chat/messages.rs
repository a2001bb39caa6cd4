//! Reads messages as people write them, in OpenAI's form or the AI SDK's, into one form.

use std::collections::HashSet;

use super::escape::Escaper;
use super::media::{mark, media_part};
use crate::error::{Code, Error, Result};
use crate::json::{self, Json};
use crate::reply::Call;
use crate::reply::format::Thinking;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    System,
    Developer,
    #[default]
    User,
    Assistant,
    Tool,
}

const ROLES: [(&str, Role); 7] = [
    ("system", Role::System),
    ("developer", Role::Developer),
    ("user", Role::User),
    ("assistant", Role::Assistant),
    ("tool", Role::Tool),
    ("function", Role::Tool),
    ("ipython", Role::Tool),
];

/// The keys under which apps and templates keep an assistant's thought.
pub(super) const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
const OTHER_KEYS: [&str; 7] =
    ["role", "content", "name", "tool_calls", "toolCalls", "function_call", "tool_call_id"];

impl Role {
    pub fn name(self) -> &'static str {
        ROLES.iter().find(|role| role.1 == self).map_or("", |role| role.0)
    }

    pub fn is_instruction(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

/// One message, with all its texts escaped. A message of the role `Tool` is one call's result.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Message {
    /// Its place in the caller's list, for errors.
    pub index: usize,
    pub role: Role,
    /// The thinking block that an assistant's content begins with, if any, with its real markers.
    pub thinking_block: String,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
    /// The speaker's name, or for a result the tool's.
    pub name: Option<String>,
    /// The id of the call that a result answers.
    pub call_id: String,
    /// A result that is not a string. `text` then holds its JSON.
    pub structured: Option<Json>,
    /// Keys that only some template may know.
    pub extras: Vec<(String, Json)>,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }
}

/// Where the last turn begins: at the user's latest message.
pub(super) fn last_turn(messages: &[Message]) -> usize {
    messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0)
}

/// A tool or a call without the `function` wrapper that OpenAI puts around it.
pub(super) fn function_of(json: &Json) -> &Json {
    json.get("function").unwrap_or(json)
}

pub(super) fn fault(code: Code, index: usize, what: &str) -> Error {
    Error::on(code, "prompt", format!("prompt: message {index} {what}"))
}

fn text_at<'j>(json: &'j Json, keys: &[&str]) -> Option<&'j str> {
    keys.iter().find_map(|key| json.get(key)?.as_str())
}

pub(super) struct Reader<'a> {
    pub escaper: Escaper<'a>,
    /// The markers that the template puts around a thought.
    pub thinking: Option<&'static Thinking>,
    /// The template writes the start marker for the model, so a reply has only the end marker.
    pub opens_thought: bool,
    /// How many images and sounds the host has prepared.
    pub media_count: usize,
}

impl Reader<'_> {
    pub fn read(&self, messages: &Json) -> Result<Vec<Message>> {
        let mut all = Vec::new();
        if let Json::List(list) = messages {
            for (index, message) in list.iter().enumerate() {
                all.extend(self.message(index, message)?);
            }
        }
        if all.is_empty() {
            let got = messages.quoted();
            let message = format!("prompt must be a list of a message or more, got {got}");
            return Err(Error::on(Code::InvalidType, "prompt", message));
        }
        with_results_after_their_calls(all)
    }

    /// The AI SDK puts several results in one message, so this may give several.
    fn message(&self, index: usize, json: &Json) -> Result<Vec<Message>> {
        let given = json.get("role").unwrap_or(&Json::Null);
        let Some(&(_, role)) = ROLES.iter().find(|role| Some(role.0) == given.as_str()) else {
            let allowed = "it must be system, developer, user, assistant or tool";
            let what = format!("has the role {}; {allowed}", given.quoted());
            return Err(fault(Code::InvalidType, index, &what));
        };
        let is_extra = |key: &str| !REASONING_KEYS.contains(&key) && !OTHER_KEYS.contains(&key);
        let mut message = Message {
            index,
            role,
            name: text_at(json, &["name"]).map(|name| self.escaper.text(name)),
            call_id: self.escaper.text(text_at(json, &["tool_call_id"]).unwrap_or_default()),
            extras: self.escaper.members(json.members()),
            ..Message::default()
        };
        message.extras.retain(|(key, _)| is_extra(key));
        let calls = ["toolCalls", "tool_calls", "function_call"].map(|key| json.get(key));
        for call in calls.into_iter().flatten().flat_map(Json::items) {
            message.calls.push(self.call(index, message.calls.len(), call)?);
        }

        let mut text = String::new();
        let mut reasoning = text_at(json, &REASONING_KEYS).unwrap_or_default().to_owned();
        let mut results = Vec::new();
        match json.get("content").unwrap_or(&Json::Null) {
            Json::Text(content) => text.clone_from(content),
            Json::List(parts) if role != Role::Tool || are_parts(parts) => {
                for part in parts {
                    match text_at(part, &["type"]) {
                        Some("reasoning" | "thinking") => {
                            reasoning += text_at(part, &["text", "thinking"]).unwrap_or_default();
                        }
                        Some("tool-call") => {
                            message.calls.push(self.call(index, message.calls.len(), part)?);
                        }
                        Some("tool-result") => results.push(self.result(index, part)?),
                        // An approval is between the app and its user. Its outcome is a result.
                        Some("tool-approval-request" | "tool-approval-response") => {}
                        _ => match media_part(part)
                            .filter(|part| role == Role::User && part.1 < self.media_count)
                        {
                            Some((kind, _)) => text += &mark(kind, self.escaper.separator),
                            None => text += text_of_part(index, part)?,
                        },
                    }
                }
                if role == Role::Tool && parts.iter().all(|part| part.get("text").is_none()) {
                    return Ok(results);
                }
            }
            content if role == Role::Tool => return Ok(vec![self.with_value(message, content)]),
            Json::Null if !message.calls.is_empty() || !reasoning.is_empty() => {}
            content => {
                let what = format!(
                    "has the content {}; it must be text or a list of parts",
                    content.quoted()
                );
                return Err(fault(Code::InvalidType, index, &what));
            }
        }
        if role != Role::Assistant && !message.calls.is_empty() {
            return Err(fault(
                Code::InvalidType,
                index,
                "has tool calls, but is not the assistant's",
            ));
        }
        // Content can hold a thought only if the message has no place of its own for one.
        let has_own_place = !reasoning.is_empty() || text_at(json, &REASONING_KEYS).is_some();
        let [mut text, mut reasoning] = [text.as_str(), reasoning.as_str()];
        if role == Role::Assistant
            && !has_own_place
            && let Some(Thinking { start, label, end }) = self.thinking
        {
            let opened = text.trim_start().strip_prefix(start);
            let (opening, rest) = text.split_at(text.len() - opened.unwrap_or(text).len());
            match rest.split_once(end) {
                Some((thought, answer)) if opened.is_some() || self.opens_thought => {
                    message.thinking_block =
                        format!("{opening}{}{end}", self.escaper.text(thought));
                    text = answer;
                }
                // The reply was cut off in its thought.
                None if opened.is_some() => {
                    [text, reasoning] = ["", rest.strip_prefix(label).unwrap_or(rest)]
                }
                _ => {}
            }
        }
        message.text = self.escaper.text(text);
        message.reasoning = self.escaper.text(reasoning);
        results.insert(0, message);
        Ok(results)
    }

    fn call(&self, index: usize, place: usize, json: &Json) -> Result<Call> {
        let function = function_of(json);
        let arguments = match function.get("arguments").or(function.get("input")) {
            Some(Json::Text(text)) if !text.trim().is_empty() => json::parse(text).ok(),
            None | Some(Json::Text(_)) => Some(Json::object([])),
            given => given.cloned(),
        };
        let (Some(name), Some(Json::Object(arguments))) =
            (text_at(function, &["name", "toolName"]), arguments)
        else {
            let message = format!(
                "prompt: call {place} of message {index} must have a name and an object of arguments, got {}",
                json.quoted()
            );
            return Err(Error::on(Code::InvalidType, "prompt", message));
        };
        Ok(Call {
            id: self.escaper.text(text_at(json, &["id", "toolCallId"]).unwrap_or_default()),
            name: self.escaper.text(name),
            arguments: self.escaper.members(&arguments),
        })
    }

    /// Reads one of the AI SDK's results.
    fn result(&self, index: usize, part: &Json) -> Result<Message> {
        let output = part.get("output").unwrap_or(&Json::Null);
        let value = output.get("value").unwrap_or(&Json::Null);
        let as_text = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let value = match text_at(output, &["type"]) {
            Some("text" | "json") => value.clone(),
            Some("error-text" | "error-json") => Json::Text(format!("Error: {}", as_text())),
            Some("execution-denied") => {
                let reason = text_at(output, &["reason"]).unwrap_or_default();
                Json::text(format!("Error: The call was not allowed. {reason}").trim_end())
            }
            Some("content") => {
                let texts = value.items().iter().map(|part| text_of_part(index, part));
                Json::Text(texts.collect::<Result<_>>()?)
            }
            _ => output.clone(),
        };
        let message = Message {
            index,
            role: Role::Tool,
            name: text_at(part, &["toolName"]).map(|name| self.escaper.text(name)),
            call_id: self.escaper.text(text_at(part, &["toolCallId"]).unwrap_or_default()),
            ..Message::default()
        };
        Ok(self.with_value(message, &value))
    }

    fn with_value(&self, result: Message, value: &Json) -> Message {
        match self.escaper.json(value) {
            Json::Text(text) => Message { text, ..result },
            value => Message { text: value.to_string(), structured: Some(value), ..result },
        }
    }
}

/// Tells a list of parts from a tool's result that happens to be a list.
fn are_parts(list: &[Json]) -> bool {
    let is_part = |part: &Json| match text_at(part, &["type"]) {
        Some("text") => part.members().len() == 2 && part.get("text").is_some(),
        kind => matches!(kind, Some("tool-result" | "tool-approval-response")),
    };
    !list.is_empty() && list.iter().all(is_part)
}

fn text_of_part(index: usize, part: &Json) -> Result<&str> {
    let text = text_at(part, &["text", "refusal"]);
    match (text_at(part, &["type"]), text) {
        (Some("text" | "input_text" | "output_text" | "refusal"), Some(text)) => Ok(text),
        (Some(kind), _) if kind != "text" => {
            let kind = Json::text(kind).quoted();
            let what =
                format!("has a part of the type {kind}, but this model takes only text there");
            Err(fault(Code::Unsupported, index, &what))
        }
        _ => {
            let what = format!("has the part {}; it must have a type and a text", part.quoted());
            Err(fault(Code::InvalidType, index, &what))
        }
    }
}

/// Many templates tell which call a result answers only by its place. So each result is put after
/// its call's message, in the order of the calls. Each call also gets an id that no other has.
fn with_results_after_their_calls(messages: Vec<Message>) -> Result<Vec<Message>> {
    // Each message that is no result, with the results that answer it and their calls' places.
    let mut turns: Vec<(Message, Vec<(usize, Message)>)> = Vec::new();
    for message in messages {
        if message.role != Role::Tool {
            turns.push((message, Vec::new()));
            continue;
        }
        let found = turns.iter_mut().rev().find_map(|(caller, results)| {
            Some((answered_call(&message, &caller.calls, results)?, results))
        });
        let Some((place, results)) = found else {
            let what = match message.call_id.as_str() {
                "" => "is a tool's result, but no call comes before it".to_owned(),
                id => format!("has the tool_call_id {id:?}, but no call before it has that id"),
            };
            return Err(fault(Code::InvalidType, message.index, &what));
        };
        results.push((place, message));
    }

    let mut ids = HashSet::new();
    let mut ordered = Vec::new();
    for (mut message, mut results) in turns {
        for call in &mut message.calls {
            let mut number = ids.len();
            while call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = numbered_id(number);
                number += 1;
            }
        }
        results.sort_by_key(|result| result.0);
        for (place, result) in &mut results {
            result.call_id.clone_from(&message.calls[*place].id);
            result.name.get_or_insert_with(|| message.calls[*place].name.clone());
        }
        ordered.push(message);
        ordered.extend(results.into_iter().map(|result| result.1));
    }
    Ok(ordered)
}

/// An id of nine letters and digits, which is the only form that every template takes.
pub(super) fn numbered_id(number: usize) -> String {
    format!("call{number:05}")
}

/// The place of the call that `result` answers: by id, or else by name. Of several that fit, the
/// first without a result is meant.
fn answered_call(result: &Message, calls: &[Call], results: &[(usize, Message)]) -> Option<usize> {
    let fits = |call: &Call| match (result.call_id.as_str(), &result.name) {
        ("", name) => name.as_ref().is_none_or(|name| *name == call.name),
        (id, _) => id == call.id,
    };
    let fitting = (0..calls.len()).filter(|&place| fits(&calls[place]));
    fitting.min_by_key(|place| results.iter().any(|result| result.0 == *place))
}
