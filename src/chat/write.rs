//! Writes messages in the shape that one template reads, and renders them.

use super::jinja::Jinja;
use super::media::parts_of;
use super::messages::{Message, Role, function_of, last_turn};
use crate::error::Result;
use crate::json::Json;
use crate::reply::Call;
use crate::reply::format::Thinking;

/// Where a template looks for an assistant's thought.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ThoughtPlace {
    #[default]
    Nowhere,
    Key(&'static str),
    /// In a part of the content whose type is `thinking`.
    Part,
    /// In the content, between these markers.
    Inline(&'static Thinking),
}

/// How a template wants its messages. `probe.rs` finds this out.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    /// Content must be a list of parts, as in some templates for models that see images.
    pub needs_parts: bool,
    /// The tools go in the system message, as JSON text, and not in the variable `tools`.
    pub has_tools_in_system: bool,
    /// The template writes a result as JSON, so one that is JSON text already would be quoted twice.
    pub quotes_results: bool,
    pub thought: ThoughtPlace,
}

/// All that one rendering is given beside the messages.
#[derive(Clone, Copy, Default)]
pub(super) struct Setting<'a> {
    pub tools: &'a [Json],
    pub variables: &'a [(String, Json)],
    pub add_generation_prompt: bool,
    /// The character around the marks for images and audio, if the texts may hold any.
    pub media_separator: Option<char>,
}

fn part(kind: &str, text: &str) -> Json {
    Json::object([("type", Json::text(kind)), (kind, Json::text(text))])
}

fn call_json(call: &Call) -> Json {
    let arguments = Json::Object(call.arguments.clone());
    let function = Json::object([("name", Json::text(&call.name)), ("arguments", arguments)]);
    Json::object([
        ("id", Json::text(&call.id)),
        ("type", Json::text("function")),
        ("function", function),
    ])
}

impl Shape {
    fn content(self, message: &Message, is_in_last_turn: bool, setting: Setting<'_>) -> Json {
        let text = format!("{}{}", message.thinking_block, message.text);
        if let Some(parts) =
            setting.media_separator.and_then(|separator| parts_of(&text, separator))
        {
            return Json::List(parts);
        }
        let thought = &message.reasoning;
        let has_thought = !thought.is_empty() && message.thinking_block.is_empty();
        match (self.thought, &message.structured) {
            (_, Some(value @ (Json::Object(_) | Json::List(_)))) if self.quotes_results => {
                value.clone()
            }
            (ThoughtPlace::Part, _) if has_thought => {
                Json::List(vec![part("thinking", thought), part("text", &text)])
            }
            // Models are trained without the thoughts of earlier turns.
            (ThoughtPlace::Inline(Thinking { start, label, end }), _)
                if has_thought && is_in_last_turn =>
            {
                Json::Text(format!("{start}{label}{thought}{end}{text}"))
            }
            _ if self.needs_parts => Json::List(vec![part("text", &text)]),
            _ => Json::Text(text),
        }
    }

    fn members(
        self,
        message: &Message,
        is_in_last_turn: bool,
        setting: Setting<'_>,
    ) -> Vec<(String, Json)> {
        let mut members = vec![
            ("role".to_owned(), Json::text(message.role.name())),
            ("content".to_owned(), self.content(message, is_in_last_turn, setting)),
        ];
        let mut add = |key: &str, value| members.push((key.to_owned(), value));
        if let ThoughtPlace::Key(key) = self.thought
            && !message.reasoning.is_empty()
        {
            add(key, Json::text(&message.reasoning));
        }
        if !message.calls.is_empty() {
            add("tool_calls", Json::List(message.calls.iter().map(call_json).collect()));
        }
        if message.role == Role::Tool {
            add("tool_call_id", Json::text(&message.call_id));
        }
        if let Some(name) = &message.name {
            add("name", Json::text(name));
        }
        members.extend(message.extras.iter().cloned());
        members
    }

    pub fn render(
        self,
        jinja: &Jinja,
        messages: &[Message],
        setting: Setting<'_>,
    ) -> Result<String> {
        let last_turn = last_turn(messages);
        let written = |(at, message)| self.members(message, at > last_turn, setting);
        let mut list: Vec<_> = messages.iter().enumerate().map(written).collect();
        let mut tools = Json::Null;
        if !setting.tools.is_empty() && self.has_tools_in_system {
            if messages.first().is_none_or(|first| first.role != Role::System) {
                list.insert(0, self.members(&Message::new(Role::System, ""), false, setting));
            }
            let functions = Json::List(setting.tools.iter().map(function_of).cloned().collect());
            list[0]
                .push(("tools".into(), Json::Text(crate::reply::write::spaced_json(&functions))));
        } else if !setting.tools.is_empty() {
            tools = Json::List(setting.tools.to_vec());
        }
        let mut variables = vec![("documents".to_owned(), Json::Null)];
        variables.extend(setting.variables.iter().cloned());
        variables.extend([
            ("messages".to_owned(), Json::List(list.into_iter().map(Json::Object).collect())),
            ("tools".to_owned(), tools),
            ("add_generation_prompt".to_owned(), Json::Bool(setting.add_generation_prompt)),
        ]);
        jinja.render(&variables)
    }
}
