//! Typed output: a Rust type's JSON Schema, and the reading of a finished answer.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::decode::Choice;
use crate::error::{Code, Error, Result};
use crate::sampler::FinishReason;

/// The largest integer that every reader of JSON holds exactly.
const SAFE: i64 = (1 << 53) - 1;

/// schemars gives a number's type as its `format`. A grammar needs that as bounds, or the model
/// could write a number that the type cannot hold.
fn bound_numbers(schema: &mut Schema) {
    let bounds = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => Some([i32::MIN.into(), i32::MAX.into()]),
        Some("uint32") => Some([0, u32::MAX.into()]),
        Some("int" | "int64" | "int128") => Some([-SAFE, SAFE]),
        Some("uint" | "uint64" | "uint128") => Some([0, SAFE]),
        Some("int8" | "uint8" | "int16" | "uint16" | "float" | "double") => None,
        _ => return,
    };
    schema.remove("format");
    for (keyword, bound) in ["minimum", "maximum"].into_iter().zip(bounds.into_iter().flatten()) {
        schema.ensure_object().entry(keyword).or_insert(bound.into());
    }
}

pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(bound_numbers));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

impl Choice {
    /// Reads the answer as the JSON of a `T`.
    ///
    /// # Errors
    ///
    /// Fails with [`Code::InvalidJson`] if the answer was cut off, and with [`Code::InvalidType`]
    /// if it breaks a rule of `T` that JSON Schema cannot say. The message quotes the answer.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let answer = crate::json::Json::text(&self.text).quoted();
        // A number that was cut off still reads as one.
        let is_whole = serde_json::from_str::<Value>(&self.text)
            .is_ok_and(|value| !value.is_number() || self.is_whole);
        if !is_whole {
            let why = self.finish_reason.map_or("stopped", FinishReason::as_str);
            let remedy = match self.finish_reason {
                Some(FinishReason::Length) => "; raise max_new_tokens, or set close_at_limit",
                Some(FinishReason::Repetition) => {
                    ", because it looped; set close_at_limit to keep the rest"
                }
                _ => "",
            };
            let message =
                format!("the output {answer} ended ({why}) before its object did{remedy}");
            return Err(Error::on(Code::InvalidJson, "schema", message));
        }
        serde_json::from_str(&self.text).map_err(|fault| {
            let message =
                format!("the output {answer} breaks a rule that JSON Schema cannot say: {fault}");
            Error::on(Code::InvalidType, "schema", message).with_source(fault)
        })
    }
}
