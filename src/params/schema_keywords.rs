//! What a JSON Schema may say, and what it says in vain.
//!
//! A keyword that cannot be enforced is an error when the grammar is compiled. The checks here are
//! for what the standard lets a validator ignore, and need no grammar engine.

use std::sync::LazyLock;

use super::draft::Draft;
use super::fields::Field;
use super::spelling::Word;
use crate::error::{Code, Diagnostic};
use crate::json::{Json, pointer_to};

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
    maxProperties nullable";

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

impl Draft {
    pub(super) fn check_schemas(&mut self, field: Field) {
        let (source, key) = (self.settings.json(field), self.spelling(field).to_owned());
        let mut warn = |code, path: &str, what: &str, meant: Option<&str>| {
            let fault = Diagnostic::new(code, &key, format!("{key}: at {path}: {what}"));
            match meant {
                Some(_) => self.refuse_unless_stored(fault.suggesting(meant)),
                None => self.note(fault),
            }
        };
        match field {
            Field::JsonSchema => {
                // The wrapper `{ name, schema }` with a slip in it would be a schema that allows anything.
                let schema = Word::new("schema");
                let is_slip = |key: &str| {
                    !key.starts_with('$')
                        && Word::new(key).nearest([("schema", &schema)].into_iter()).is_some()
                };
                let members = source.members();
                if let Some((key, _)) = members.iter().find(|(key, _)| is_slip(key))
                    && !members.iter().any(|(key, _)| is_assertion(key))
                {
                    let what =
                        "a schema's wrapper has only the keys name, description, strict and schema";
                    warn(Code::UnknownField, &pointer_to("#", key), what, Some("schema"));
                }
                check_schema(&source, "#", &mut warn);
            }
            Field::StructuralTag => check_tag(&source, "#", &mut warn),
            _ => {
                for (index, tool) in
                    source.items().iter().enumerate().filter(|_| field == Field::Tools)
                {
                    let parameters =
                        tool.get("function").and_then(|function| function.get("parameters"));
                    check_schema(
                        parameters.unwrap_or(&Json::Null),
                        &format!("#/{index}/function/parameters"),
                        &mut warn,
                    );
                }
            }
        }
    }
}

type Warn<'a> = dyn FnMut(Code, &str, &str, Option<&str>) + 'a;

/// The members or the items of a value, each with its key or index.
fn children(value: &Json) -> impl Iterator<Item = (String, &Json)> {
    let items = if let Json::List(items) = value { &items[..] } else { &[] };
    let members = value.members().iter().map(|(key, member)| (key.clone(), member));
    members.chain(items.iter().enumerate().map(|(index, item)| (index.to_string(), item)))
}

fn check_tag(node: &Json, path: &str, warn: &mut Warn<'_>) {
    for (key, child) in children(node) {
        let check = if key == "schema" || key == "json_schema" { check_schema } else { check_tag };
        check(child, &pointer_to(path, &key), warn);
    }
}

fn check_schema(schema: &Json, path: &str, warn: &mut Warn<'_>) {
    for (key, value) in schema.members() {
        let path = pointer_to(path, key);
        let has_several = is_among(MAP_TO_SCHEMAS, key)
            || is_among(DEFINITIONS, key)
            || (is_among(HOLD_SCHEMAS, key) && matches!(value, Json::List(_)));
        if has_several {
            children(value)
                .for_each(|(key, one)| check_schema(one, &pointer_to(&path, &key), warn));
        } else if is_among(HOLD_SCHEMAS, key) {
            check_schema(value, &path, warn);
        } else if key == "format" {
            let is_enforced = value.as_str().is_none_or(|format| {
                is_among(STRING_FORMATS, format) || is_among(NUMBER_FORMATS, format)
            });
            if !is_enforced && schema.get("pattern").is_none() {
                let what = format!(
                    "the format {} is no standard's, so it is only a note; a pattern is enforced",
                    value.quoted()
                );
                warn(Code::Unsupported, &path, &what, None);
            }
        } else if key == "x-guidance" {
            let is_on = |option: &&str| value.get(option) == Some(&Json::Bool(true));
            if let Some(option) = ["lenient", "coerce_one_of"].into_iter().find(is_on) {
                warn(
                    Code::Unsupported,
                    &path,
                    &format!("{option} lets keywords go unenforced"),
                    None,
                );
            }
        } else if let Some(meant) = probable_keyword(key) {
            warn(Code::UnknownField, &path, "this is no keyword", Some(meant));
        }
    }
}
