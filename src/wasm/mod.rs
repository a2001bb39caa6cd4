//! wasm-bindgen glue under the TypeScript facade in `src/js`, which has checked every type.
//!
//! A result crosses as an object with named fields, through `values::to_js`. Only what is JSON
//! already crosses as its text: requests, reports, saved states and tool calls. So do errors,
//! because the grammar engine's wasm file has no serialiser.

#[cfg(feature = "js")]
mod batch;
#[cfg(feature = "js")]
mod call;
#[cfg(feature = "js")]
mod callbacks;
#[cfg(feature = "js-chat")]
mod chat;
#[cfg(feature = "js")]
mod decide;
#[cfg(feature = "js")]
mod generation;
#[cfg(feature = "js")]
mod gpu;
#[cfg(feature = "js-grammar")]
mod grammar;
#[cfg(feature = "js")]
mod history;
#[cfg(feature = "js")]
mod request;
#[cfg(feature = "js")]
mod run;
#[cfg(feature = "js")]
mod sampler;
#[cfg(feature = "js")]
mod values;
#[cfg(feature = "js")]
mod vocabulary;

use wasm_bindgen::prelude::*;

use crate::json::Json;
use crate::{Diagnostic, Error};

fn diagnostics(diagnostics: &[Diagnostic]) -> Json {
    let one = |diagnostic: &Diagnostic| {
        let text = |text: &Option<String>| text.as_deref().map(Json::text);
        let members = [
            ("field", text(&diagnostic.field).or(Some(Json::Null))),
            ("code", Some(Json::text(diagnostic.code.as_str()))),
            ("message", Some(Json::text(&diagnostic.message))),
            ("min", diagnostic.min.map(Json::number)),
            ("max", diagnostic.max.map(Json::number)),
            ("related", text(&diagnostic.related)),
            ("suggestion", text(&diagnostic.suggestion)),
        ];
        Json::Object(
            members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
        )
    };
    Json::List(diagnostics.iter().map(one).collect())
}

/// An error crosses as JSON text. Whatever else is thrown is a trap.
impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        let row = error.row().map_or(Json::Null, |row| Json::Integer(row as i128));
        Json::object([("errors", diagnostics(error.diagnostics())), ("row", row)])
            .to_string()
            .into()
    }
}

/// Builds a vocabulary from concatenated token bytes, where each token ends at its entry of `ends`.
#[cfg(any(feature = "js", feature = "js-grammar"))]
fn unpack_vocabulary(
    bytes: &[u8],
    ends: &[u32],
    special: &[u32],
) -> crate::Result<crate::Vocabulary> {
    let starts = [&0].into_iter().chain(ends);
    crate::Vocabulary::from_tokens(
        starts.zip(ends).map(|(&start, &end)| &bytes[start as usize..end as usize]),
        special,
    )
}
