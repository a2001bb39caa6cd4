//! The keywords of JSON Schema, and a search for keys that a validator would silently ignore.
//!
//! A keyword that cannot be enforced is an error when the grammar is compiled. The checks here are
//! for what the standard lets a validator ignore, and need no grammar engine.

use std::sync::LazyLock;

use super::{Json, pointer_to};
use crate::error::Code;
use crate::spelling::Word;

/// The formats of the standard, and the common ones of OpenAPI and pydantic.
pub(crate) const STRING_FORMATS: &str = "date time date-time duration email idn-email hostname \
    idn-hostname ipv4 ipv6 uuid uuid4 uri iri url uri-reference iri-reference uri-template \
    json-pointer relative-json-pointer regex byte";
const NUMBER_FORMATS: &str = "int32 int64 float double";

/// Keywords whose value is a schema, or a list of them.
const HOLD_SCHEMAS: &str = "allOf anyOf oneOf not if then else items prefixItems additionalItems \
    unevaluatedItems contains additionalProperties unevaluatedProperties propertyNames";
/// Keywords whose value has a schema under each key.
const MAP_TO_SCHEMAS: &str = "properties patternProperties dependencies dependentSchemas";
const DEFINITIONS: &str = "$defs definitions";
const OTHER_ASSERTIONS: &str = "$ref $dynamicRef $recursiveRef type const enum format pattern \
    minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems \
    maxItems uniqueItems minContains maxContains required dependentRequired minProperties \
    maxProperties nullable x-quote";

fn is_among(names: &str, key: &str) -> bool {
    names.split(' ').any(|name| name == key)
}

/// Whether a keyword narrows the values of its schema.
pub(crate) fn is_assertion(key: &str) -> bool {
    [HOLD_SCHEMAS, MAP_TO_SCHEMAS, OTHER_ASSERTIONS].iter().any(|names| is_among(names, key))
}

/// The keyword that an unknown key looks like.
fn probable_keyword(key: &str) -> Option<&'static str> {
    const NOTES: &str = "title description default examples note notes";
    static KEYWORDS: LazyLock<Vec<(&str, Word)>> = LazyLock::new(|| {
        let lists = [HOLD_SCHEMAS, MAP_TO_SCHEMAS, OTHER_ASSERTIONS];
        lists
            .iter()
            .flat_map(|names| names.split(' '))
            .map(|name| (name, Word::new(name)))
            .collect()
    });
    // A key such as `x-enum`, `$type` or `//pattern` is some tool's own, or a comment.
    let is_extension = key.starts_with("x-") || !key.starts_with(char::is_alphabetic);
    if key.len() > 64 || is_assertion(key) || is_among(NOTES, key) || is_extension {
        return None;
    }
    Word::new(key).nearest(KEYWORDS.iter().map(|(name, word)| (*name, word)))
}

/// A key of a schema that a validator would ignore, though its author probably meant it to count.
pub(crate) struct IgnoredKey {
    pub code: Code,
    /// A JSON pointer to the key.
    pub path: String,
    pub reason: String,
    /// The keyword that this key seems to be a misspelling of.
    pub meant: Option<&'static str>,
}

/// The members or the items of a value, each with its key or index.
fn children(value: &Json) -> impl Iterator<Item = (String, &Json)> {
    let items = if let Json::List(items) = value { &items[..] } else { &[] };
    let members = value.members().iter().map(|(key, member)| (key.clone(), member));
    members.chain(items.iter().enumerate().map(|(index, item)| (index.to_string(), item)))
}

/// Finds a misspelled `schema` in OpenAI's wrapper `{ name, schema }`. Read as a schema itself,
/// such
/// a wrapper would allow any value.
pub(crate) fn check_wrapper(schema: &Json, found: &mut Vec<IgnoredKey>) {
    let word = Word::new("schema");
    let is_misspelled = |key: &str| {
        !key.starts_with('$') && Word::new(key).nearest([("schema", &word)].into_iter()).is_some()
    };
    let members = schema.members();
    if let Some((key, _)) = members.iter().find(|(key, _)| is_misspelled(key))
        && !members.iter().any(|(key, _)| is_assertion(key))
    {
        found.push(IgnoredKey {
            code: Code::UnknownField,
            path: pointer_to("#", key),
            reason: "a schema's wrapper has only the keys name, description, strict and schema"
                .into(),
            meant: Some("schema"),
        });
    }
}

/// Finds the ignored keys of every schema inside a structural tag.
pub(crate) fn check_tag(node: &Json, path: &str, found: &mut Vec<IgnoredKey>) {
    for (key, child) in children(node) {
        let check = if key == "schema" || key == "json_schema" { check_schema } else { check_tag };
        check(child, &pointer_to(path, &key), found);
    }
}

/// Finds the ignored keys of the schema at `path`, and of the schemas inside it.
pub(crate) fn check_schema(schema: &Json, path: &str, found: &mut Vec<IgnoredKey>) {
    for (key, value) in schema.members() {
        let path = pointer_to(path, key);
        let has_several = is_among(MAP_TO_SCHEMAS, key)
            || is_among(DEFINITIONS, key)
            || (is_among(HOLD_SCHEMAS, key) && matches!(value, Json::List(_)));
        if has_several {
            for (key, inner) in children(value) {
                check_schema(inner, &pointer_to(&path, &key), found);
            }
        } else if is_among(HOLD_SCHEMAS, key) {
            check_schema(value, &path, found);
        } else if key == "format" {
            let is_enforced = value.as_str().is_none_or(|format| {
                is_among(STRING_FORMATS, format) || is_among(NUMBER_FORMATS, format)
            });
            if !is_enforced && schema.get("pattern").is_none() {
                let format = value.quoted();
                let reason = format!(
                    "the format {format} is no standard's, so it is only a note; a pattern is enforced"
                );
                found.push(IgnoredKey { code: Code::Unsupported, path, reason, meant: None });
            }
        } else if key == "x-guidance" {
            let is_on = |option: &&str| value.get(option) == Some(&Json::Bool(true));
            if let Some(option) = ["lenient", "coerce_one_of"].into_iter().find(is_on) {
                let reason = format!("{option} lets keywords go unenforced");
                found.push(IgnoredKey { code: Code::Unsupported, path, reason, meant: None });
            }
        } else if let meant @ Some(_) = probable_keyword(key) {
            let reason = "this is no keyword".into();
            found.push(IgnoredKey { code: Code::UnknownField, path, reason, meant });
        }
    }
}
