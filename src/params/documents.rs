//! Settings that hold JSON of their own, whose keys are never folded or reordered.

use super::fields::Field;
use super::read::keys::is_listed;
use super::setting::{Criteria, Fault, Read, Setting};
use crate::json::{self, Json};
use crate::spelling::same_key;

fn finite(json: Json) -> Read<Json> {
    if json.has_non_finite() {
        return Err(Fault::wrong_type("JSON, which has no NaN or Infinity", &json));
    }
    Ok(json)
}

/// An object, which may be given as its JSON text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Document(pub Option<Json>);

impl Setting for Document {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::Object(_))
    }

    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        match unquoted(json)? {
            object @ Json::Object(_) => Ok(Self(Some(finite(object)?))),
            Json::Bool(true) => Ok(Self(Some(Json::object([])))),
            _ => Err(Fault::wrong_type("an object, or the JSON text of one", json)),
        }
    }

    fn write(&self) -> Json {
        self.0.clone().unwrap_or(Json::Null)
    }
}

/// Whether any key is all digits. JavaScript moves keys such as "2024" to the front of an object,
/// so such a schema keeps its order only as text.
pub(crate) fn has_index_key(json: &Json) -> bool {
    let is_index = |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit());
    match json {
        Json::Object(members) => {
            members.iter().any(|(key, value)| is_index(key) || has_index_key(value))
        }
        Json::List(items) => items.iter().any(has_index_key),
        _ => false,
    }
}

/// Returns the schema inside OpenAI's wrapper `{ name, strict, schema }`. Read as a schema itself,
/// the wrapper would allow any value.
pub(crate) fn wrapped_schema(wrapper: &Json) -> Option<&Json> {
    let is_wrapper = |(key, _): &(String, Json)| is_listed("name description strict schema", key);
    let inner = wrapper.get("schema").filter(|inner| matches!(inner, Json::Object(_)))?;
    wrapper.members().iter().all(is_wrapper).then(|| wrapped_schema(inner).unwrap_or(inner))
}

/// Parses a string as JSON, and returns any other value unchanged.
pub(crate) fn unquoted(json: &Json) -> Read<Json> {
    let Json::Text(text) = json else { return Ok(json.clone()) };
    // Parsed inside a list, the text may nest only as deep as it could in canonical parameters.
    let text = text.trim_start_matches('\u{FEFF}');
    json::parse(text)
        .and_then(|parsed| json::parse(&format!("[{text}]")).map(|_| parsed))
        .map_err(|error| Fault::new(error.code(), format!("cannot be read: {error}")))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AnyJson(pub Option<Json>);

impl Setting for AnyJson {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        finite(json.clone()).map(|json| Self(Some(json)))
    }

    fn write(&self) -> Json {
        self.0.clone().unwrap_or(Json::Null)
    }
}

/// The grammar field that a response format stands for, with its value. None is free text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ResponseFormat(pub Option<(Field, Json)>);

impl Setting for ResponseFormat {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let refuse = || {
            let allowed = "\"json\", a schema, or an object whose type is \"text\", \
                \"json_object\", \"json_schema\" (with a schema) or \"structural_tag\"";
            Fault::wrong_type(allowed, json)
        };
        let format = match json {
            Json::Text(text) if text.trim_start().starts_with('{') => unquoted(json)?,
            Json::Bool(wanted) => Json::text(if *wanted { "json" } else { "text" }),
            _ => json.clone(),
        };
        let kind = format.get("type").unwrap_or(&format).as_str().unwrap_or_default();
        let is = |name| same_key(kind, name);
        let wrapped = format.get("json_schema");
        let schema = wrapped.and_then(|inner| inner.get("schema")).or(format.get("schema"));
        let any_object = Json::object([("type", Json::text("object"))]);
        let is_known = |(key, _): &(String, Json)| {
            is_listed("type json_schema schema name description strict", key)
        };
        let (field, document) = match &format {
            _ if (is("text") && schema.is_some())
                || (is("json_object") && !format.members().iter().all(is_known)) =>
            {
                return Err(refuse());
            }
            _ if is("text") => return Ok(Self(None)),
            _ if is("json") || is("json_object") => {
                (Field::JsonSchema, schema.or(wrapped).unwrap_or(&any_object))
            }
            _ if is("json_schema") => (Field::JsonSchema, schema.ok_or_else(refuse)?),
            _ if is("structural_tag") => (Field::StructuralTag, &format),
            // Ollama's `format` is the schema itself.
            Json::Object(_) if kind.is_empty() || SCHEMA_TYPES.contains(&kind) => {
                (Field::JsonSchema, &format)
            }
            _ => return Err(refuse()),
        };
        let document = Document::read(document, criteria)?.write();
        Ok(Self(Some((field, wrapped_schema(&document).cloned().unwrap_or(document)))))
    }

    fn write(&self) -> Json {
        self.0.as_ref().map_or(Json::Null, |format| format.1.clone())
    }
}

const SCHEMA_TYPES: [&str; 7] =
    ["object", "array", "string", "number", "integer", "boolean", "null"];
