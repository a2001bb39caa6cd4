//! OpenAI's `tools` and `tool_choice`, and the format that the model writes calls in.

use super::documents::unquoted;
use super::fields::Field;
use super::read::keys::{Key, classify, is_listed, member};
use super::read::pending::PendingParams;
use super::setting::{Criteria, Fault, Read, Setting, flag};
use crate::error::{Code, Diagnostic};
use crate::json::Json;
use crate::reply::Tool;
use crate::reply::format::{Format, is_in_bare_name};
use crate::reply::formats::FORMATS;
use crate::spelling::{Word, same_key};

const MAX_TOOLS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolFormat(pub Option<&'static Format>);

impl ToolFormat {
    pub fn named(name: &str) -> Self {
        Self(FORMATS.into_iter().find(|format| same_key(format.name, name)))
    }
}

impl Setting for ToolFormat {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        Some(Self::named(json.as_str().unwrap_or_default()))
            .filter(|found| found.0.is_some())
            .ok_or_else(|| {
                let names = Json::List(FORMATS.map(|format| Json::text(format.name)).into());
                Fault::expected(Code::OutOfRange, &format!("chosen from {names}"), json)
            })
    }

    fn write(&self) -> Json {
        self.0.map_or(Json::Null, |format| Json::text(format.name))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tools(pub Vec<Tool>);

const TOOL_KEYS: [&str; 6] =
    ["type", "function", "name", "description", "parameters", "input_schema"];

/// Finds an unknown key of a tool that was probably meant as a known one, and returns both.
fn stray_key(tool: &Json) -> Option<(&str, &'static str)> {
    let words = TOOL_KEYS.map(Word::new);
    let mut others =
        tool.members().iter().filter(|(key, _)| !TOOL_KEYS.iter().any(|name| same_key(name, key)));
    others.find_map(|(key, value)| {
        let near = Word::new(key).nearest(TOOL_KEYS.into_iter().zip(&words));
        let holds_arguments =
            is_listed("arguments args params schema input", key) && !value.is_blank();
        Some((key.as_str(), near.or(holds_arguments.then_some("parameters"))?))
    })
}

/// Reads one tool, either nested as in OpenAI's chat API or flat as in its Responses API and in
/// Anthropic's API.
fn read_tool(index: usize, json: &Json) -> Read<Tool> {
    let function = member(json, "function").unwrap_or(json);
    let fault = |code, what: &str| {
        Fault::new(code, format!("has at [{index}] {what}, got {}", json.quoted()))
    };
    if member(json, "type").and_then(Json::as_str).is_some_and(|kind| !same_key(kind, "function")) {
        return Err(fault(Code::Unsupported, "a tool whose type is not \"function\""));
    }
    if let Some((key, meant)) = stray_key(json).or(stray_key(function)) {
        let message = format!("has at [{index}] the unknown key {}", Json::text(key).quoted());
        return Err(Fault { suggestion: Some(meant), ..Fault::new(Code::UnknownField, message) });
    }
    let name = member(function, "name").and_then(Json::as_str).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| fault(Code::InvalidType, "a tool without a name"))?.to_owned();
    let no_arguments = || {
        Json::object([
            ("type", Json::text("object")),
            ("properties", Json::Object(Vec::new())),
            ("additionalProperties", Json::Bool(false)),
        ])
    };
    let given = [function, json]
        .into_iter()
        .find_map(|place| member(place, "parameters").or(member(place, "input_schema")));
    match given.map_or_else(|| Ok(no_arguments()), unquoted)? {
        parameters @ Json::Object(_) if !parameters.has_non_finite() => {
            let description = member(function, "description").and_then(Json::as_str);
            Ok(Tool { name, description: description.map(str::to_owned), parameters })
        }
        _ => Err(fault(
            Code::InvalidType,
            &format!("the tool {}, whose parameters are no JSON Schema", Json::Text(name).quoted()),
        )),
    }
}

impl Tools {
    pub fn from_json(json: &Json) -> Read<Self> {
        let list = unquoted(json)?;
        if list.items().len() > MAX_TOOLS {
            return Err(Fault::new(
                Code::LimitExceeded,
                format!("has {} tools; the limit is {MAX_TOOLS}", list.items().len()),
            ));
        }
        let tools: Vec<Tool> = list
            .items()
            .iter()
            .enumerate()
            .map(|(at, tool)| read_tool(at, tool))
            .collect::<Read<_>>()?;
        let mut names: Vec<(&str, usize)> = tools.iter().map(|tool| &*tool.name).zip(0..).collect();
        names.sort_unstable();
        if let Some([(name, first), (_, second)]) =
            names.windows(2).find(|pair| pair[0].0 == pair[1].0)
        {
            let message = format!(
                "has two tools named {}, at [{first}] and [{second}]",
                Json::text(name).quoted()
            );
            return Err(Fault::new(Code::Conflict, message));
        }
        Ok(Self(tools))
    }

    pub fn to_json(&self) -> Json {
        let tool = |Tool { name, description, parameters }: &Tool| {
            let mut members = vec![("name".into(), Json::text(name))];
            members.extend(
                description.as_deref().map(|text| ("description".into(), Json::text(text))),
            );
            members.push(("parameters".into(), parameters.clone()));
            let function = Json::Object(members);
            Json::object([("type", Json::text("function")), ("function", function)])
        };
        Json::List(self.0.iter().map(tool).collect())
    }
}

impl Setting for Tools {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        Self::from_json(json)
    }

    fn write(&self) -> Json {
        self.to_json()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

impl ToolChoice {
    pub fn demands_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}

impl Setting for ToolChoice {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        let is_quoted = json.as_str().is_some_and(|text| text.trim_start().starts_with('{'));
        let choice = if is_quoted { unquoted(json)? } else { json.clone() };
        if member(&choice, "disable_parallel_tool_use").and_then(flag) == Some(true) {
            let message =
                "has disable_parallel_tool_use; write parallel_tool_calls: false beside it";
            return Err(Fault::new(Code::Unsupported, message.into()));
        }
        let name =
            member(member(&choice, "function").unwrap_or(&choice), "name").and_then(Json::as_str);
        match (name, member(&choice, "type").unwrap_or(&choice).as_str().unwrap_or_default()) {
            (Some(name), _) => Ok(Self::Named(name.into())),
            (_, kind) if same_key(kind, "auto") => Ok(Self::Auto),
            (_, kind) if same_key(kind, "none") => Ok(Self::None),
            (_, kind) if is_listed("required any", kind) => Ok(Self::Required),
            _ => Err(Fault::wrong_type(
                r#""auto", "none", "required" or { "type": "function", "function": { "name": … } }"#,
                json,
            )),
        }
    }

    fn write(&self) -> Json {
        match self {
            Self::Auto => Json::text("auto"),
            Self::None => Json::text("none"),
            Self::Required => Json::text("required"),
            Self::Named(name) => Json::object([
                ("type", Json::text("function")),
                ("function", Json::object([("name", Json::text(name))])),
            ]),
        }
    }
}

impl PendingParams {
    /// Checks the tools against the tool format, `tool_choice` and `ignore_eos`.
    pub(crate) fn settle_tools(&mut self) {
        let format = self.settings.tool_format.0.filter(|format| format.has_bare_names());
        let tools = &self.settings.tools.0;
        for (index, tool) in tools.iter().enumerate() {
            if let Some(format) = format
                && !tool.name.chars().all(is_in_bare_name)
            {
                let key = self.spelling(Field::Tools);
                let name = Json::text(&tool.name).quoted();
                let message = format!(
                    "{key} has at [{index}] the name {name}, but in {} a name has no space, quote, comma or bracket",
                    format.name
                );
                self.errors.push(Diagnostic::new(Code::Unsupported, key, message));
            }
        }
        let is_met = match &self.settings.tool_choice {
            ToolChoice::Named(name) => tools.iter().any(|tool| tool.name == *name),
            ToolChoice::Required => !tools.is_empty(),
            ToolChoice::Auto | ToolChoice::None => true,
        };
        // If the tools failed to parse, that is already reported, and a second error would mislead.
        let is_about_tools = |key: &str| matches!(classify(key), Key::Setting(Field::Tools));
        if !is_met
            && !self.errors.iter().any(|error| error.field.as_deref().is_some_and(is_about_tools))
        {
            let names =
                Json::List(tools.iter().map(|tool| Json::text(&tool.name)).collect()).quoted();
            let message = format!(
                "{} must be one of the tools, which are {names}",
                self.quote(Field::ToolChoice)
            );
            let error = Diagnostic::new(Code::Conflict, self.spelling(Field::ToolChoice), message);
            self.errors.push(error.related_to(self.spelling(Field::Tools)));
        }
        self.check_schemas(Field::Tools);
        if self.settings.ignore_eos && self.is_on(Field::Tools) {
            self.conflict(Field::IgnoreEos, Field::Tools, "finished calls can only end with EOS");
        }
    }
}
