//! JSON Schema, which llguidance compiles itself, and where in a schema a fault lies.

use super::lark;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::params::Field;

/// Left unbounded, a weak model pads its JSON with whitespace until the length limit.
const WHITESPACE: &str = r"\x20|\x0A[\x20\x09]{0,32}";

pub(super) fn to_lark(schema: &Json) -> String {
    let mut members = match schema {
        Json::Object(members) => members.clone(),
        Json::Bool(true) => Vec::new(),
        other => {
            return format!("%json {}", Json::object([("allOf", Json::List(vec![other.clone()]))]));
        }
    };
    if schema.get("x-guidance").is_none() {
        members.push((
            "x-guidance".into(),
            Json::object([("whitespace_pattern", Json::text(WHITESPACE))]),
        ));
    }
    format!("%json {}", Json::Object(members))
}

const MAPS_OF_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SCHEMAS: [&str; 7] =
    ["items", "prefixItems", "additionalItems", "additionalProperties", "allOf", "anyOf", "oneOf"];

/// A value's members or items, each with its JSON pointer.
fn children<'a>(value: &'a Json, path: &str) -> Vec<(String, &'a Json)> {
    let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
    match value {
        Json::Object(members) => {
            members.iter().map(|(key, child)| (format!("{path}/{}", escaped(key)), child)).collect()
        }
        Json::List(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (format!("{path}/{index}"), item))
            .collect(),
        _ => Vec::new(),
    }
}

fn subschemas<'a>(schema: &'a Json, path: &str) -> Vec<(String, &'a Json)> {
    let mut found = Vec::new();
    for keyword in MAPS_OF_SCHEMAS.iter().chain(&SCHEMAS) {
        let (Some(value), path) = (schema.get(keyword), format!("{path}/{keyword}")) else {
            continue;
        };
        match value {
            Json::Object(_) if SCHEMAS.contains(keyword) => found.push((path, value)),
            _ => found.extend(children(value, &path)),
        }
    }
    found
}

fn schemas_in_tag<'a>(value: &'a Json, path: &str, found: &mut Vec<(String, &'a Json)>) {
    for (path, child) in children(value, path) {
        match path.ends_with("/schema") || path.ends_with("/json_schema") {
            true => found.push((path, child)),
            false => schemas_in_tag(child, &path, found),
        }
    }
}

/// The outermost schemas in a grammar field's value.
fn roots(source: &Json, field: Field) -> Vec<(String, &Json)> {
    let mut found = Vec::new();
    match field {
        Field::JsonSchema => found.push(("#".to_owned(), source)),
        _ => schemas_in_tag(source, "#", &mut found),
    }
    found
}

fn inexact_integer(value: &Json) -> Option<&Json> {
    match value {
        Json::Integer(whole) => (whole.unsigned_abs() > 1 << 53).then_some(value),
        Json::List(items) => items.iter().find_map(inexact_integer),
        Json::Object(members) => members.iter().find_map(|member| inexact_integer(&member.1)),
        _ => None,
    }
}

/// The engine holds numbers as doubles, and would write a neighbour of a larger constant.
pub(super) fn check_constants(source: &Json, field: Field) -> Result<()> {
    let mut pending = roots(source, field);
    while let Some((path, schema)) = pending.pop() {
        for keyword in ["const", "enum"] {
            if let Some(whole) = schema.get(keyword).and_then(inexact_integer) {
                let message =
                    format!("at {path}/{keyword}: {whole} is past 2^53; write it as a string");
                return Err(Error::new(Code::Unsupported, message));
            }
        }
        pending.extend(subschemas(schema, &path));
    }
    Ok(())
}

/// The engine says what is wrong but not where, so each subschema is tried on its own keywords.
pub(super) fn locate(
    source: &Json,
    field: Field,
    error: Error,
    compile: &dyn Fn(&str) -> Result<()>,
) -> Error {
    const MOST_TRIES: usize = 256;
    if error.code() == Code::LimitExceeded {
        return error;
    }
    let mut queue = roots(source, field);
    for tried in 0..MOST_TRIES {
        let Some((path, schema @ Json::Object(members))) = queue.get(tried).cloned() else {
            continue;
        };
        if let Some(Err(fault)) = schema.get("pattern").and_then(Json::as_str).map(lark::regex) {
            return fault.within(format_args!("at {path}/pattern"));
        }
        if schema
            .get("$ref")
            .and_then(Json::as_str)
            .is_some_and(|target| error.to_string().contains(target))
        {
            return error.within(format_args!("at {path}/$ref"));
        }
        let is_own =
            |key: &str| !MAPS_OF_SCHEMAS.contains(&key) && !SCHEMAS.contains(&key) && key != "$ref";
        let own = members.iter().filter(|member| is_own(&member.0)).cloned().collect();
        if let Err(fault) = compile(&format!("start: {}", to_lark(&Json::Object(own)))) {
            return fault.within(format_args!("at {path}"));
        }
        queue.extend(subschemas(schema, &path));
    }
    error.within(format_args!("at #"))
}
