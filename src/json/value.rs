//! A JSON tree that loses nothing.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Starts a string that stands for a non-finite number. Both are Unicode noncharacters.
pub(super) const NON_FINITE_MARK: &str = "\u{FDD0}\u{FDEF}";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Json {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// A number in its plainest form, so that `40.0` and `40` are equal.
    pub fn number(value: f64) -> Self {
        let exact = value.abs() <= (1u64 << 53) as f64 && value.trunc() == value;
        if exact { Self::Integer((value as i64).into()) } else { Self::Float(value) }
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub fn object<const N: usize>(entries: [(&str, Json); N]) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        let Self::Object(entries) = self else { return None };
        entries.iter().find(|entry| entry.0 == key && entry.1 != Self::Null).map(|entry| &entry.1)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The items of a list, or else the value itself as the only item.
    pub fn items(&self) -> &[Json] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// Whether this is null or an empty placeholder.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Object(entries) => entries.is_empty(),
            _ => false,
        }
    }

    /// Whether writing this out would turn a NaN or an infinity into null.
    pub fn has_non_finite(&self) -> bool {
        match self {
            Self::Float(value) => !value.is_finite(),
            Self::List(items) => items.iter().any(Self::has_non_finite),
            Self::Object(entries) => entries.iter().any(|(_, value)| value.has_non_finite()),
            _ => false,
        }
    }

    /// The value as a message quotes it.
    pub fn quoted(&self) -> String {
        match self {
            Self::Float(value) if value.is_nan() => "NaN".into(),
            Self::Float(f64::INFINITY) => "Infinity".into(),
            Self::Float(f64::NEG_INFINITY) => "-Infinity".into(),
            _ => excerpt(&self.to_string()),
        }
    }
}

/// The start of a text that may be too long for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(80);
    if end == text.len() { text.to_owned() } else { format!("{}…", &text[..end]) }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Integer(value) => match u64::try_from(*value) {
                Ok(value) => out.serialize_u64(value),
                Err(_) => out.serialize_i64(*value as i64),
            },
            Self::Float(value) => out.serialize_f64(*value),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items),
            Self::Object(entries) => out.collect_map(entries.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Integer(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Integer(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Json::number(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(match text.strip_prefix(NON_FINITE_MARK) {
            Some("NaN") => Json::Float(f64::NAN),
            Some("Infinity") => Json::Float(f64::INFINITY),
            Some("-Infinity") => Json::Float(f64::NEG_INFINITY),
            _ => Json::text(text),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Json::Object(entries))
    }
}
