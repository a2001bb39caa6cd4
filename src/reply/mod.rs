//! What a model has written, split into its answer, its thoughts and its calls.

pub(crate) mod calls;
pub(crate) mod channels;
pub(crate) mod format;
pub(crate) mod formats;
pub(crate) mod kinds;
pub(crate) mod spelled;
pub(crate) mod values;
#[cfg(feature = "chat")]
pub(crate) mod write;

use crate::json::Json;

/// A function that the model may call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tool {
    pub name: String,
    /// The description is only for the prompt, and changes no mask.
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    pub parameters: Json,
}

/// The output so far, by kind. Each part only grows as the output does.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Reply {
    /// The answer, without thinking blocks and calls.
    pub text: String,
    /// What the thinking blocks hold, without their markers.
    pub reasoning: String,
    /// The finished calls, under a `tool_format`.
    pub tool_calls: Vec<ToolCall>,
    /// The call that is being written, or that was cut off. It is never a part of `text`.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub pending_call: Option<PendingCall>,
}

/// A call whose tool is known, but which is not finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct PendingCall {
    /// The id that the finished call will have.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The beginning of the arguments as JSON text, whatever the tool format.
    pub arguments: String,
}

/// A finished call of a tool.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ToolCall {
    /// Nine letters or digits: the model's own if it comes before the arguments, or else made from the seed and the call's place.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments, as a JSON object. An integer past 64 bits is a string of its digits.
    pub arguments: serde_json::Value,
}

/// A [`Reply`] whose arguments still have their keys in order.
#[derive(Default)]
pub(crate) struct Parts {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
    /// When these are the parts that one step adds, its arguments are only that step's too.
    pub pending: Option<PendingCall>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Vec<(String, Json)>,
}

impl Call {
    /// The call as a message holds it.
    #[cfg(feature = "session")]
    pub fn to_json(&self) -> Json {
        Json::object([
            ("id", Json::text(&self.id)),
            ("name", Json::text(&self.name)),
            ("arguments", Json::Object(self.arguments.clone())),
        ])
    }
}

impl From<Call> for ToolCall {
    fn from(Call { id, name, arguments }: Call) -> Self {
        let arguments = serde_json::from_str(&Json::Object(arguments).to_string());
        Self { id, name, arguments: arguments.unwrap_or_default() }
    }
}

impl From<Parts> for Reply {
    fn from(Parts { text, reasoning, calls, pending }: Parts) -> Self {
        Self {
            text,
            reasoning,
            tool_calls: calls.into_iter().map(ToolCall::from).collect(),
            pending_call: pending,
        }
    }
}

/// `text` without the longest beginning of `marker` that it ends with.
pub(crate) fn before_partial_marker<'a>(text: &'a str, marker: &str) -> &'a str {
    let beginnings = marker.char_indices().rev().map(|(end, _)| &marker[..end]);
    beginnings.into_iter().find_map(|begun| text.strip_suffix(begun)).unwrap_or(text)
}
