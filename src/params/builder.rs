//! Parameters from code, without JSON.

use super::fields::Field;
use super::{Params, ParseOptions};
use crate::error::{Error, Result};
use crate::json::{self, Json};

/// Builds [`Params`] in code. Each method sets the field of its name, and
/// [`build`](Self::build) validates them exactly as it would JSON.
///
/// A list's method takes a slice, and its `_iter` twin any iterator. A method for JSON takes text,
/// and its `_value` twin a [`serde_json::Value`].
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
    pub(super) fn with(mut self, field: Field, value: Json) -> Self {
        self.entries.retain(|entry| entry.0 != field);
        self.entries.push((field, value));
        self
    }

    /// Validates the fields in the default dialect.
    ///
    /// # Errors
    ///
    /// Fails with every fault of the request at once.
    pub fn build(&self) -> Result<Params> {
        self.build_with(&ParseOptions::new())
    }

    /// Validates the fields in another dialect, or over a model's config.
    ///
    /// # Errors
    ///
    /// Fails with every fault of the request at once.
    pub fn build_with(&self, options: &ParseOptions<'_>) -> Result<Params> {
        let member = |(field, value): &(Field, Json)| {
            let value = match (field, value) {
                // Here text is a value in its own right, so it is parsed on the caller's behalf.
                (Field::CustomParams, Json::Text(text)) => {
                    json::parse(text).map_err(|error| error.blaming(field.name()))?
                }
                _ => value.clone(),
            };
            Ok::<_, Error>((field.name().to_owned(), value))
        };
        let request = self.entries.iter().map(member).collect::<Result<_>>();
        super::report::params(request.map(Json::Object), options)
    }
}

/// The plain methods cannot take these types too, or `&[]` would no longer have one.
macro_rules! twins {
    (
        texts { $($texts:ident = $of_texts:ident,)+ }
        ids { $($ids:ident = $of_ids:ident,)+ }
        json { $($json:ident = $of_json:ident,)+ }
    ) => {
        impl ParamsBuilder {
            $(
                #[doc = concat!("[`", stringify!($of_texts), "`](Self::", stringify!($of_texts), ") from any strings.")]
                pub fn $texts(self, texts: impl IntoIterator<Item: AsRef<str>>) -> Self {
                    let texts: Vec<_> = texts.into_iter().collect();
                    self.$of_texts(&texts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
                }
            )+
            $(
                #[doc = concat!("[`", stringify!($of_ids), "`](Self::", stringify!($of_ids), ") from any ids.")]
                pub fn $ids(self, ids: impl IntoIterator<Item = u32>) -> Self {
                    self.$of_ids(&Vec::from_iter(ids))
                }
            )+
            $(
                #[doc = concat!("[`", stringify!($of_json), "`](Self::", stringify!($of_json), ") from a value.")]
                /// Its keys are sorted, unless serde_json's feature `preserve_order` is on.
                pub fn $json(self, value: &serde_json::Value) -> Self {
                    self.$of_json(&value.to_string())
                }
            )+

            /// [`logit_bias`](Self::logit_bias) from any pairs, such as a map's.
            pub fn logit_bias_iter(self, biases: impl IntoIterator<Item = (u32, f64)>) -> Self {
                self.logit_bias(&Vec::from_iter(biases))
            }
        }
    };
}

twins! {
    texts {
        stop_iter = stop,
        bad_words_iter = bad_words,
        choice_iter = choice,
    }
    ids {
        allowed_token_ids_iter = allowed_token_ids,
        suppress_tokens_iter = suppress_tokens,
        eos_token_id_iter = eos_token_id,
        stop_token_ids_iter = stop_token_ids,
    }
    json {
        json_schema_value = json_schema,
        structural_tag_value = structural_tag,
        tools_value = tools,
        custom_params_value = custom_params,
    }
}

/// What the builder's methods take.
pub(super) trait Argument {
    fn json(&self) -> Json;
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
