//! `Params` and `Dialect` in a caller's own serde types.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ParseOptions;
use crate::json::Json;
use crate::limits;
use crate::params::{Dialect, Params};

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Integer(value) if *value < 0 => match i64::try_from(*value) {
                Ok(value) => out.serialize_i64(value),
                Err(_) => out.serialize_i128(*value),
            },
            Self::Integer(value) => out.serialize_u64(*value as u64),
            Self::Float(value) => out.serialize_f64(*value),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items),
            Self::Object(members) => {
                out.collect_map(members.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

/// A visitor that reads any value and keeps its keys in order. It holds the current nesting depth.
#[derive(Clone, Copy)]
struct AnyValue(usize);

impl<'de> de::DeserializeSeed<'de> for AnyValue {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Json, D::Error> {
        limits::check("params", self.0, limits::NESTING, "levels or more")
            .map_err(de::Error::custom)?;
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Json;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("sampling parameters")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Json, D::Error> {
        input.deserialize_any(self)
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
        Ok(Json::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| input.next_element_seed(Self(self.0 + 1)).transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Json, A::Error> {
        let mut members = Vec::new();
        let inner = Self(self.0 + 1);
        while let Some((key, value)) = input.next_entry_seed(inner, inner)? {
            members.push((key.as_str().map_or_else(|| key.to_string(), str::to_owned), value));
        }
        Ok(Json::Object(members))
    }
}

/// The canonical parameters: an object, or in a binary format its JSON text.
impl Serialize for Params {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            self.canonical().serialize(out)
        } else {
            out.serialize_str(&self.to_json())
        }
    }
}

/// Any request, as [`Params::from_json`] reads it. Its warnings are kept.
impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let request = match input.is_human_readable() {
            true => input.deserialize_any(AnyValue(0))?,
            false => Json::Text(String::deserialize(input)?),
        };
        match request {
            Json::Text(text) => Self::from_json(text),
            request => super::validated(Ok(request), &ParseOptions::new()),
        }
        .map_err(de::Error::custom)
    }
}

impl Serialize for Dialect {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Dialect {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}
