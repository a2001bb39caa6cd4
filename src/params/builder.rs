//! Builds a request in code, and converts the builder's arguments to the JSON that is validated.

use std::borrow::Borrow;
use std::fmt::Display;

use super::fields::Field;
use crate::error::{Error, Result};
use crate::json::{self, Json};

/// Builds [`Params`](super::Params) in code. Each method sets the field of its name, and
/// [`build`](Self::build) validates them exactly as it would JSON.
///
/// A method for JSON takes its text or a [`serde_json::Value`]. A value's keys are sorted, unless
/// serde_json's feature `preserve_order` is on.
///
/// ```
/// let params = logitwise::Params::builder().temperature(0.8).top_k(40).seed(7).build()?;
/// assert_eq!(params.features(), ["temperature", "top_k", "seed"]);
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ParamsBuilder {
    entries: Vec<(Field, Json)>,
}

impl ParamsBuilder {
    pub(crate) fn with(mut self, field: Field, value: Json) -> Self {
        self.entries.retain(|entry| entry.0 != field);
        self.entries.push((field, value));
        self
    }

    /// Returns the request as if it had been written in JSON.
    pub(crate) fn request(&self) -> Result<Json> {
        let member = |(field, value): &(Field, Json)| {
            let value = match (field, value) {
                // A string is a valid value of `custom_params`, so the reader would not parse it.
                (Field::CustomParams, Json::Text(text)) => {
                    json::parse(text).map_err(|error| error.blaming(field.name()))?
                }
                _ => value.clone(),
            };
            Ok::<_, Error>((field.name().to_owned(), value))
        };
        self.entries.iter().map(member).collect::<Result<_>>().map(Json::Object)
    }
}

pub(crate) fn texts(texts: impl IntoIterator<Item: AsRef<str>>) -> Json {
    Json::List(texts.into_iter().map(|text| Json::text(text.as_ref())).collect())
}

pub(crate) fn ids(ids: impl IntoIterator<Item: Borrow<u32>>) -> Json {
    Json::List(ids.into_iter().map(|id| id.borrow().json()).collect())
}

pub(crate) fn biases(biases: impl IntoIterator<Item: Borrow<(u32, f64)>>) -> Json {
    Json::List(biases.into_iter().map(|pair| pair.borrow().json()).collect())
}

pub(crate) fn json_text(json: impl Display) -> Json {
    Json::Text(json.to_string())
}

/// A value that a method of the builder takes.
pub(crate) trait Argument {
    fn json(&self) -> Json;
}

impl Argument for Json {
    fn json(&self) -> Json {
        self.clone()
    }
}

impl Argument for f64 {
    fn json(&self) -> Json {
        Json::number(*self)
    }
}

impl Argument for bool {
    fn json(&self) -> Json {
        Json::Bool(*self)
    }
}

macro_rules! integer_arguments {
    ($($type:ty),+) => {$(
        impl Argument for $type {
            fn json(&self) -> Json {
                Json::Integer((*self).into())
            }
        }
    )+};
}

integer_arguments!(u32, u64, i64);

impl Argument for super::RepetitionDetection {
    fn json(&self) -> Json {
        self.to_json()
    }
}

impl Argument for &str {
    fn json(&self) -> Json {
        Json::text(self)
    }
}

impl<T: Argument> Argument for &[T] {
    fn json(&self) -> Json {
        Json::List(self.iter().map(T::json).collect())
    }
}

impl<T: Argument> Argument for (T, f64) {
    fn json(&self) -> Json {
        Json::List(vec![self.0.json(), self.1.json()])
    }
}
