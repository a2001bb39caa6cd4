//! What a JSON Schema may say, and warnings for what it says in vain.
//!
//! A keyword that cannot be enforced is an error when the grammar is compiled. The warnings here
//! are for what the standard lets a validator ignore, and need no grammar engine.

use std::sync::LazyLock;

use super::draft::Draft;
use super::fields::Field;
use super::spelling::Word;
use crate::error::{Code, Diagnostic};
use crate::json::{Json, pointer_to};

pub(crate) const ENFORCED_FORMATS: [&str; 10] =
    ["date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"];

/// Keywords whose value is a schema, or a list of them.
const HOLD_SCHEMAS: &str = "allOf anyOf oneOf not if then else items prefixItems additionalItems \
    unevaluatedItems contains additionalProperties unevaluatedProperties propertyNames";
/// Keywords whose value has a schema under each key.
const MAP_TO_SCHEMAS: &str = "properties patternProperties dependencies dependentSchemas";
const DEFINITIONS: &str = "$defs definitions";
const OTHER_ASSERTIONS: &str = "$ref $dynamicRef $recursiveRef type const enum format pattern \
    minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems \
    maxItems uniqueItems minContains maxContains required dependentRequired minProperties \
    maxProperties";

fn is_among(names: &str, key: &str) -> bool {
    names.split(' ').any(|name| name == key)
}

/// Whether a keyword narrows the values of its schema.
pub(crate) fn is_assertion(key: &str) -> bool {
    [HOLD_SCHEMAS, MAP_TO_SCHEMAS, OTHER_ASSERTIONS].iter().any(|names| is_among(names, key))
}

/// The keyword that an unknown key looks like.
fn probable_keyword(key: &str) -> Option<&'static str> {
    const NOTES: &str = "title description default examples $schema $id $comment";
    static KEYWORDS: LazyLock<Vec<(&str, Word)>> = LazyLock::new(|| {
        let lists = [HOLD_SCHEMAS, MAP_TO_SCHEMAS, OTHER_ASSERTIONS];
        lists
            .iter()
            .flat_map(|names| names.split(' '))
            .map(|name| (name, Word::new(name)))
            .collect()
    });
    if key.len() > 64 || is_assertion(key) || is_among(NOTES, key) {
        return None;
    }
    let word = Word::new(key);
    let near = KEYWORDS.iter().filter_map(|(name, known)| Some((word.slips_from(known)?, *name)));
    near.min_by_key(|entry| entry.0).map(|entry| entry.1)
}

impl Draft {
    pub(super) fn check_schemas(&mut self, field: Field) {
        let (source, key) = (self.settings.json(field), self.spelling(field).to_owned());
        let mut warn = |code, path: &str, what: &str, meant: Option<&str>| {
            self.note(
                Diagnostic::new(code, &key, format!("{key}: at {path}: {what}")).suggesting(meant),
            );
        };
        match field {
            Field::JsonSchema => check_schema(&source, "#", &mut warn),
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
        } else if key == "format" && value.as_str().is_some_and(|f| !ENFORCED_FORMATS.contains(&f))
        {
            let what = format!("the format {} is not enforced; a pattern would be", value.quoted());
            warn(Code::Unsupported, &path, &what, None);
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
            warn(Code::UnknownField, &path, "this is no keyword, and does nothing", Some(meant));
        }
    }
}
