//! Binds the conversation layer, which is built as a wasm file of its own.

use js_sys::{Function, Uint32Array};
use wasm_bindgen::prelude::*;

use crate::chat::Request;
use crate::{ChatTemplate, Code, Error, Result, json};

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

    /// `messages` and `settings` are JSON text. `tokenize` takes a string, and returns a `Uint32Array`.
    pub fn encode(
        &self,
        messages: &str,
        settings: &str,
        looks_ahead: bool,
        tokenize: &Function,
    ) -> Result<Encoded> {
        let request = Request::of_session(messages, &json::parse(settings)?)?;
        let chat = self.0.encode(&request, looks_ahead, &mut |text| match tokenize
            .call1(&JsValue::NULL, &text.into())
        {
            Ok(ids) => Ok(ids.unchecked_into::<Uint32Array>().to_vec()),
            Err(_) => Err(Error::new(Code::CallbackFailed, "the tokenizer failed on the prompt")),
        })?;
        Ok(Encoded { ids: chat.ids, shared_with_next_turn: chat.shared_with_next_turn })
    }
}

#[wasm_bindgen(getter_with_clone)]
pub struct Encoded {
    #[wasm_bindgen(readonly)]
    pub ids: Vec<u32>,
    #[wasm_bindgen(readonly)]
    pub shared_with_next_turn: usize,
}
