//! Shows a model the schema that it is to fill in.

use crate::json::Json;
use crate::json::quotes::has_quotes;

/// zod bounds each integer by this, which tells a model nothing.
const SAFE_INTEGER: i128 = (1 << 53) - 1;

/// Whether a keyword of `schema` would only cost tokens.
fn is_noise(schema: &Json, keyword: &str, value: &Json) -> bool {
    match keyword {
        "$schema" | "$id" | "$comment" | "x-guidance" => true,
        "additionalProperties" => *value == Json::Bool(false),
        "pattern" => schema.get("format").is_some(),
        "minimum" | "maximum" => {
            matches!(value, Json::Integer(bound) if bound.abs() == SAFE_INTEGER)
        }
        _ => false,
    }
}

fn without_noise(schema: &Json) -> Json {
    let each = |members: &[(String, Json)]| {
        Json::Object(
            members.iter().map(|(key, inner)| (key.clone(), without_noise(inner))).collect(),
        )
    };
    let member = |(keyword, value): &(String, Json)| {
        let value = match keyword.as_str() {
            _ if is_noise(schema, keyword, value) => return None,
            "const" | "enum" | "default" | "examples" => value.clone(),
            // The keys here are names, and no keywords.
            "properties" | "patternProperties" | "$defs" | "definitions" => each(value.members()),
            _ => without_noise(value),
        };
        Some((keyword.clone(), value))
    };
    match schema {
        Json::Object(members) => Json::Object(members.iter().filter_map(member).collect()),
        Json::List(items) => Json::List(items.iter().map(without_noise).collect()),
        other => other.clone(),
    }
}

/// The text that goes before the user's last message. After it, a schema draws a small model's
/// attention away from the question.
pub(super) fn instruction(schema: &Json) -> String {
    let quotes = if has_quotes(schema) { " Copy each x-quote exactly from the text." } else { "" };
    format!("Answer in JSON that follows this schema.{quotes}\n{}", without_noise(schema))
}
