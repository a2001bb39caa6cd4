//! All that a grammar engine needs to know of a request.

use crate::json::Json;
#[cfg(all(target_arch = "wasm32", any(feature = "js", feature = "js-grammar")))]
use crate::params::Named;
use crate::params::{Field, Params, Whitespace};

/// The key of the engine's cache. In the npm package it crosses to the engine's own wasm as JSON.
#[derive(Clone, PartialEq)]
pub(crate) struct GrammarSpec {
    /// A grammar field, with its canonical value.
    pub answer: Option<(Field, Json)>,
    pub whitespace: Whitespace,
}

impl GrammarSpec {
    pub fn of(params: &Params) -> Option<Self> {
        let settings = params.settings();
        let answer = params.grammar().map(|field| (field, settings.json(field)));
        answer.is_some().then_some(Self { answer, whitespace: settings.json_whitespace })
    }

    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    pub fn to_json(&self) -> Json {
        let mut members = vec![("whitespace".to_owned(), Json::text(self.whitespace.name()))];
        members.extend(
            self.answer.iter().map(|(field, source)| (field.name().into(), source.clone())),
        );
        Json::Object(members)
    }

    #[cfg(all(target_arch = "wasm32", feature = "js-grammar"))]
    pub fn from_json(json: &Json) -> Self {
        let answer = |field: Field| Some((field, json.get(field.name())?.clone()));
        let whitespace = json.get("whitespace").and_then(|name| Whitespace::named(name).ok());
        Self {
            answer: Field::GRAMMARS.into_iter().find_map(answer),
            whitespace: whitespace.unwrap_or(Whitespace::Flexible),
        }
    }
}
