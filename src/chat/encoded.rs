//! Turns a session's conversation into ids, with what its decoding loop must know about them.

use super::{ChatTemplate, Request};
use crate::error::{Code, Error, Result};
use crate::json::{self, Json};
use crate::limits;
use crate::reply::format::Format;
use crate::reply::formats::FORMATS;

impl Request {
    /// Reads the `settings` that a session has made of a call. They are JSON because in JavaScript
    /// this layer is a wasm file of its own.
    pub fn of_session(messages: &str, settings: &Json) -> Result<Self> {
        limits::check("prompt", messages.len(), limits::TOKENIZER_BYTES, "bytes")?;
        let member = |name| settings.get(name).unwrap_or(&Json::Null);
        let is_named = |known: &&Format| Some(known.name) == member("tool_format").as_str();
        let messages = json::parse(messages).map_err(|error| error.blaming("prompt"))?;
        let last_role = messages.items().last().and_then(|last| last.get("role")?.as_str());
        if *member("needs_final_reply") == Json::Bool(true) && last_role != Some("assistant") {
            let message = "prompt must end with the assistant's message, to continue it".into();
            return Err(Error::on(Code::InvalidType, "prompt", message));
        }
        Ok(Self {
            messages,
            tools: member("tools").items().to_vec(),
            tool_format: FORMATS.into_iter().find(is_named),
            forbids_calls: *member("forbids_calls") == Json::Bool(true),
            variables: member("variables").members().to_vec(),
            add_generation_prompt: *member("add_generation_prompt") == Json::Bool(true),
            continue_final_message: *member("continue_final_message") == Json::Bool(true),
        })
    }
}

pub(crate) struct EncodedChat {
    pub ids: Vec<u32>,
    /// How many of `ids` the next turn's prompt will begin with, or 0 if that was not asked.
    pub shared_with_next_turn: usize,
}

impl ChatTemplate {
    /// `looks_ahead` doubles the work, and only a cache that cannot be cut gains from it.
    pub(crate) fn encode(
        &self,
        request: &Request,
        looks_ahead: bool,
        tokenize: &mut dyn FnMut(&str) -> Result<Vec<u32>>,
    ) -> Result<EncodedChat> {
        let mut encode = |is_next_turn| self.render(request, is_next_turn)?.encode(&mut *tokenize);
        let ids = encode(false)?;
        // A template that takes no further turn shares nothing with one.
        let next = if looks_ahead { encode(true).unwrap_or_default() } else { Vec::new() };
        let shared_with_next_turn = ids.iter().zip(&next).take_while(|(a, b)| a == b).count();
        Ok(EncodedChat { ids, shared_with_next_turn })
    }
}
