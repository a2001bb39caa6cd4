//! Finds the strings that a schema marks with `"x-quote": true`.

use super::Json;

/// Whether any schema inside `json` asks for a quote.
pub(crate) fn has_quotes(json: &Json) -> bool {
    match json {
        Json::Object(members) => {
            is_quote(json) || members.iter().any(|member| has_quotes(&member.1))
        }
        Json::List(items) => items.iter().any(has_quotes),
        _ => false,
    }
}

fn is_quote(schema: &Json) -> bool {
    schema.get("x-quote") == Some(&Json::Bool(true))
}

fn resolve<'a>(root: &'a Json, reference: &str) -> Option<&'a Json> {
    reference.strip_prefix('#')?.split('/').skip(1).try_fold(root, |schema, key| {
        let item = || schema.items().get(key.parse::<usize>().ok()?);
        schema.get(&key.replace("~1", "/").replace("~0", "~")).or_else(item)
    })
}

/// `schemas`, with all that they refer to or may choose among.
fn with_branches<'a>(root: &'a Json, mut schemas: Vec<&'a Json>) -> Vec<&'a Json> {
    let mut next = 0;
    while let Some(&schema) = schemas.get(next) {
        let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key));
        let others = ["then", "else"].into_iter().filter_map(|key| schema.get(key));
        let target = schema.get("$ref").and_then(|reference| resolve(root, reference.as_str()?));
        for branch in lists.flat_map(Json::items).chain(others).chain(target) {
            if !schemas.iter().any(|known| std::ptr::eq(*known, branch)) {
                schemas.push(branch);
            }
        }
        next += 1;
    }
    schemas
}

/// Each string of `value` that may be a quote under the schema `root`, with its JSON pointer.
pub(crate) fn quotes_in<'v>(root: &Json, value: &'v Json) -> Vec<(String, &'v str)> {
    let mut found = Vec::new();
    let mut pending = vec![(String::new(), value, vec![root])];
    while let Some((pointer, value, schemas)) = pending.pop() {
        let schemas = with_branches(root, schemas);
        match value {
            Json::Text(text) if schemas.iter().any(|schema| is_quote(schema)) => {
                found.push((pointer, &**text))
            }
            Json::List(items) => {
                pending.extend(items.iter().enumerate().rev().map(|(index, item)| {
                    let own = schemas.iter().filter_map(|schema| {
                        let listed =
                            schema.get("prefixItems").and_then(|first| first.items().get(index));
                        listed.or(schema.get("items"))
                    });
                    (format!("{pointer}/{index}"), item, own.collect())
                }))
            }
            Json::Object(members) => pending.extend(members.iter().rev().map(|(key, member)| {
                let own = schemas.iter().filter_map(|schema| {
                    let listed = schema.get("properties").and_then(|all| all.get(key));
                    listed.or(schema.get("additionalProperties"))
                });
                (
                    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")),
                    member,
                    own.collect(),
                )
            })),
            _ => {}
        }
    }
    found
}
