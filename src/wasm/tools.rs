//! Tells a `Session` what it needs to know of tool call formats to write a prompt.

use wasm_bindgen::prelude::wasm_bindgen;

use crate::json::{self, Json};
use crate::params::ToolFormat;
use crate::reply::Call;
use crate::reply::formats::FORMATS;

/// The format of tool calls that a chat template shows signs of.
#[wasm_bindgen]
pub fn tool_format_of(template: &str) -> Option<String> {
    let format =
        FORMATS.into_iter().find(|format| format.signs.iter().any(|sign| template.contains(sign)));
    format.map(|format| format.name.into())
}

/// Writes tool calls in a format. `calls` is a JSON list of objects with a name and arguments.
#[wasm_bindgen]
pub fn written_calls(format: &str, calls: &str) -> Option<String> {
    let call = |call: &Json| {
        let name = call.get("name")?.as_str()?.into();
        Some(Call { id: String::new(), name, arguments: call.get("arguments")?.members().into() })
    };
    let calls: Option<Vec<Call>> = json::parse(calls).ok()?.items().iter().map(call).collect();
    Some(ToolFormat::named(format).0?.write(&calls?))
}
