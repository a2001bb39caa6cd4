//! Which kinds of value an argument may have, for formats that write 1 and "1" alike.
//!
//! The answer may be too wide, but never too narrow. The parser reads a text as a kind other than
//! a string whenever it can, and the grammar forbids the strings that it would misread so.

use crate::json::Json;

/// A set of the kinds of JSON values other than strings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kinds(u8);

const NAMES: [&str; 5] = ["null", "boolean", "number", "array", "object"];
/// The most subschemas that one walk visits, which is enough for any real schema. Beyond it, every
/// kind counts as possible.
const MAX_VISITS: usize = 256;

impl Kinds {
    pub const ALL: Self = Self(u8::MAX);
    const NONE: Self = Self(0);

    pub fn named(name: &str) -> Self {
        let name = if name == "integer" { "number" } else { name };
        Self(NAMES.iter().position(|&known| known == name).map_or(0, |bit| 1 << bit))
    }

    pub fn of(value: &Json) -> Self {
        Self::named(match value {
            Json::Null => "null",
            Json::Bool(_) => "boolean",
            Json::Integer(_) | Json::Float(_) => "number",
            Json::List(_) => "array",
            Json::Object(_) => "object",
            Json::Text(_) => "string",
        })
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn union(all: impl Iterator<Item = Self>) -> Self {
        Self(all.fold(0, |bits, kinds| bits | kinds.0))
    }

    /// The kinds allowed for the argument `key` or, without a key, for any argument that
    /// `parameters` does not list.
    pub fn of_argument(parameters: &Json, key: Option<&str>) -> Self {
        let is_plain =
            ["$ref", "allOf", "anyOf", "oneOf"].iter().all(|word| parameters.get(word).is_none());
        if key.is_none() && !is_plain {
            return Self::ALL;
        }
        Walk { root: parameters, visits: 0 }.through(parameters, &|walk, schema| {
            let listed = key.and_then(|key| schema.get("properties")?.get(key));
            let others = schema
                .get("additionalProperties")
                .filter(|_| schema.get("patternProperties").is_none());
            listed.or(others).map_or(Self::ALL, |value| {
                walk.through(value, &|_, schema| Self::stated_by(schema))
            })
        })
    }

    fn stated_by(schema: &Json) -> Self {
        let member =
            |name| schema.members().iter().find(|member| member.0 == name).map(|member| &member.1);
        let types = member("type").map(|types| {
            Self::union(types.items().iter().filter_map(Json::as_str).map(Self::named))
        });
        let listed = member("enum").map(|values| Self::union(values.items().iter().map(Self::of)));
        let demands = [types, listed, member("const").map(Self::of)];
        Self(demands.into_iter().flatten().fold(u8::MAX, |bits, kinds| bits & kinds.0))
    }
}

/// A bounded walk through a JSON Schema's `$ref`, `allOf`, `anyOf` and `oneOf`.
struct Walk<'a> {
    root: &'a Json,
    visits: usize,
}

impl<'a> Walk<'a> {
    /// What `own` says of a schema, narrowed by what it says of those that the schema applies.
    fn through(&mut self, schema: &'a Json, own: &dyn Fn(&mut Self, &'a Json) -> Kinds) -> Kinds {
        self.visits += 1;
        if *schema == Json::Bool(false) {
            return Kinds::NONE;
        } else if self.visits > MAX_VISITS {
            return Kinds::ALL;
        } else if let Some(reference) = schema.get("$ref") {
            let path = reference.as_str().and_then(|path| path.strip_prefix('#'));
            let path = path.filter(|path| path.is_empty() || path.starts_with('/'));
            let target =
                path.and_then(|path| path.split('/').skip(1).try_fold(self.root, Json::get));
            return target.map_or(Kinds::ALL, |target| self.through(target, own));
        }
        let mut kinds = own(self, schema);
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(|word| schema.get(word)) {
            kinds.0 &=
                Kinds::union(branches.items().iter().map(|branch| self.through(branch, own))).0;
        }
        for part in schema.get("allOf").map_or(&[][..], Json::items) {
            kinds.0 &= self.through(part, own).0;
        }
        kinds
    }
}
