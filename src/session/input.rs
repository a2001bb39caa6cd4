//! The forms in which a session takes its prompt and its settings.

use serde_json::{Value, json};

use crate::decode::Choice;
use crate::error::Diagnostic;
use crate::json::Json;
use crate::params::Params;
use crate::reply::{Call, ToolCall};

/// One message of a chat. Any message in OpenAI's form converts to this from a [`Value`].
///
/// It is stored and displayed as its JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(String);

impl Message {
    /// Instructions for the model.
    pub fn system(content: impl AsRef<str>) -> Self {
        json!({ "role": "system", "content": content.as_ref() }).into()
    }

    /// What the user wrote.
    pub fn user(content: impl AsRef<str>) -> Self {
        json!({ "role": "user", "content": content.as_ref() }).into()
    }

    /// What the model wrote. [`Choice::message`] also keeps a reply's thought and calls.
    pub fn assistant(content: impl AsRef<str>) -> Self {
        json!({ "role": "assistant", "content": content.as_ref() }).into()
    }

    /// The result of a call, as text or as any JSON.
    pub fn tool(call: &ToolCall, result: impl Into<Value>) -> Self {
        json!({ "role": "tool", "tool_call_id": call.id, "content": result.into() }).into()
    }
}

impl From<Value> for Message {
    fn from(message: Value) -> Self {
        Self(message.to_string())
    }
}

impl std::fmt::Display for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl serde::Serialize for Message {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: Value = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        value.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Message {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

impl Choice {
    /// The reply as the assistant's message, with its thought and its calls, ready to append.
    pub fn message(&self) -> Message {
        let calls = Json::List(self.calls.iter().map(Call::to_json).collect());
        let always = [("role", Json::text("assistant")), ("content", Json::text(&self.text))];
        let others = [("reasoning", Json::text(&self.reasoning)), ("toolCalls", calls)];
        let members =
            always.into_iter().chain(others.into_iter().filter(|other| !other.1.is_blank()));
        Message(Json::Object(members.map(|(key, value)| (key.into(), value)).collect()).to_string())
    }
}

/// A prompt: messages, text or token ids. Each converts to this from a reference.
#[derive(Clone, Debug)]
pub struct Input<'a>(pub(super) Form<'a>);

#[derive(Clone, Debug)]
pub(super) enum Form<'a> {
    /// The JSON of a list.
    Messages(String),
    Text(&'a str),
    Ids(&'a [u32]),
}

fn messages<'a>(list: &[impl ToString]) -> Form<'a> {
    Form::Messages(format!(
        "[{}]",
        list.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
    ))
}

macro_rules! inputs {
    ($($type:ty $(where $length:ident)? => |$value:ident| $form:expr,)+) => {$(
        impl<'a $(, const $length: usize)?> From<&'a $type> for Input<'a> {
            fn from($value: &'a $type) -> Self {
                Self($form)
            }
        }
    )+};
}

inputs! {
    str => |text| Form::Text(text),
    String => |text| Form::Text(text),
    [u32] => |ids| Form::Ids(ids),
    Vec<u32> => |ids| Form::Ids(ids),
    [u32; N] where N => |ids| Form::Ids(ids),
    [Message] => |list| messages(list),
    Vec<Message> => |list| messages(list),
    [Message; N] where N => |list| messages(list),
    [Value] => |list| messages(list),
    Vec<Value> => |list| messages(list),
    Value => |list| Form::Messages(list.to_string()),
}

/// A request's sampling settings: [`Params`], JSON text or a [`Value`], each by reference.
///
/// The session lays them over the model's own defaults. Pass a client's request as JSON, because
/// some of its keys can be read only with the model's vocabulary.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(super) json: String,
    /// What `Params` have taken from a config, a base or a limit.
    pub(super) inherited: Option<String>,
    /// The warnings from when `Params` were read, such as of keys that they no longer hold.
    pub(super) warnings: Vec<Diagnostic>,
}

impl From<&Params> for Settings {
    fn from(params: &Params) -> Self {
        Self {
            json: params.given(),
            inherited: params.inherited(),
            warnings: params.warnings().to_vec(),
        }
    }
}

impl From<&str> for Settings {
    fn from(json: &str) -> Self {
        Self { json: json.to_owned(), inherited: None, warnings: Vec::new() }
    }
}

impl From<&String> for Settings {
    fn from(json: &String) -> Self {
        json.as_str().into()
    }
}

impl From<&Value> for Settings {
    fn from(json: &Value) -> Self {
        json.to_string().as_str().into()
    }
}
