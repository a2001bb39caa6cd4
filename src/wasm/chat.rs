//! Binds the conversation layer, which is built as a wasm file of its own.

use js_sys::{Function, Uint32Array};
use wasm_bindgen::prelude::*;

use crate::chat::Request;
use crate::json::{self, Json};
use crate::reply::formats::FORMATS;
use crate::{ChatTemplate, Code, Error, Prompt, Result};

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

    /// `request` is the JSON text of a [`Request`], whose `tools` may be JSON text in turn.
    pub fn render(&self, request: &str, is_next_turn: bool) -> Result<Rendered> {
        let json = json::parse(request).map_err(|error| error.blaming("prompt"))?;
        let member = |name| json.get(name).cloned().unwrap_or(Json::List(Vec::new()));
        let tools = match member("tools") {
            Json::Text(text) => json::parse(&text)?,
            tools => tools,
        };
        let format = member("tool_format");
        let request = Request {
            messages: member("messages"),
            tools: tools.items().to_vec(),
            tool_format: FORMATS.into_iter().find(|known| Some(known.name) == format.as_str()),
            forbids_calls: member("tool_choice").as_str() == Some("none"),
            variables: member("variables").members().to_vec(),
            add_generation_prompt: member("add_generation_prompt") == Json::Bool(true),
            continue_final_message: member("continue_final_message") == Json::Bool(true),
        };
        self.0.render(&request, is_next_turn).map(Rendered)
    }
}

#[wasm_bindgen]
pub struct Rendered(Prompt);

#[wasm_bindgen]
impl Rendered {
    pub fn text(&self) -> String {
        self.0.text()
    }

    /// `tokenize` takes a string, and returns a `Uint32Array`.
    pub fn encode(&self, tokenize: &Function) -> Result<Vec<u32>> {
        self.0.encode(|text| match tokenize.call1(&JsValue::NULL, &text.into()) {
            Ok(ids) => Ok(ids.unchecked_into::<Uint32Array>().to_vec()),
            Err(_) => Err(Error::new(Code::CallbackFailed, "the tokenizer failed on the prompt")),
        })
    }
}
