//! Binds the conversation layer, which is built as a wasm file of its own.

use js_sys::{Function, Uint32Array};
use wasm_bindgen::prelude::*;

use crate::chat::{Encoding, Request};
use crate::json::{self, Json};
use crate::{ChatTemplate, Code, Error, Result};

#[wasm_bindgen]
pub struct Template(ChatTemplate);

#[wasm_bindgen]
impl Template {
    /// `special_tokens` is the JSON text of an object.
    #[wasm_bindgen(constructor)]
    pub fn new(
        source: &str,
        special_tokens: &str,
        special: Vec<String>,
        others: Vec<String>,
    ) -> Result<Self> {
        let special_tokens = json::parse(special_tokens)?.members().to_vec();
        ChatTemplate::with_markers(source, special_tokens, &special, &others).map(Self)
    }

    pub fn tool_format(&self) -> Option<String> {
        self.0.tool_format().map(str::to_owned)
    }

    pub fn placeholder(&self, kind: &str) -> Result<String> {
        self.0.placeholder(kind)
    }

    /// `messages` and `settings` are JSON text, and so is `how`: see `ChatEncoding` in
    /// `src/js/transformers/prompt.ts`. `tokenize` takes a string, and returns a `Uint32Array`.
    pub fn encode(
        &self,
        messages: &str,
        settings: &str,
        how: &str,
        tokenize: &Function,
    ) -> Result<Encoded> {
        let how = json::parse(how)?;
        let member = |name| how.get(name).unwrap_or(&Json::Null);
        let expansions =
            member("expansions").items().iter().filter_map(Json::as_str).map(str::to_owned);
        let request = Request {
            expansions: expansions.collect(),
            ..Request::of_session(messages, &json::parse(settings)?)?
        };
        let how = Encoding {
            most_tokens: if let Json::Integer(most) = member("mostTokens") {
                Some(*most as usize)
            } else {
                None
            },
            looks_ahead: *member("looksAhead") == Json::Bool(true),
            is_beginning: *member("isBeginning") == Json::Bool(true),
        };
        let chat = self.0.encode(request, how, &mut |text| match tokenize
            .call1(&JsValue::NULL, &text.into())
        {
            Ok(ids) => Ok(ids.unchecked_into::<Uint32Array>().to_vec()),
            Err(_) => Err(Error::new(Code::CallbackFailed, "the tokenizer failed on the prompt")),
        })?;
        let (shared_with_next_turn, dropped_messages) =
            (chat.shared_with_next_turn, chat.dropped_messages);
        Ok(Encoded { ids: chat.ids, shared_with_next_turn, dropped_messages, media: chat.media })
    }
}

#[wasm_bindgen(getter_with_clone)]
pub struct Encoded {
    pub ids: Vec<u32>,
    pub shared_with_next_turn: usize,
    pub dropped_messages: usize,
    pub media: Vec<usize>,
}
