//! Turns a session's conversation into ids, with what its decoding loop must know about them.

use super::overflow::{role_of, user_message, without_oldest};
use super::{ChatTemplate, Request};
use crate::error::{Code, Error, Result};
use crate::json::{self, Json};
use crate::limits;
use crate::reply::format::Format;
use crate::reply::formats::FORMATS;
use crate::vocabulary::common_length;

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
            expansions: Vec::new(),
            instruction: member("instruction").as_str().map(str::to_owned),
        })
    }

    pub(super) fn with_messages(&self, messages: Vec<Json>) -> Self {
        Self {
            messages: Json::List(messages),
            tools: self.tools.clone(),
            variables: self.variables.clone(),
            expansions: self.expansions.clone(),
            instruction: self.instruction.clone(),
            ..*self
        }
    }
}

/// How a session wants a conversation encoded.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    /// The oldest turns are dropped if the prompt would have more tokens than this.
    pub most_tokens: Option<usize>,
    /// Find what the next turn will share. That doubles the work, and only a cache that cannot be
    /// cut gains from it.
    pub looks_ahead: bool,
    /// Unless the model is the next to write, end where the user's next text would begin.
    pub is_beginning: bool,
}

pub(crate) struct EncodedChat {
    pub ids: Vec<u32>,
    /// How many of `ids` the next turn's prompt will begin with, or 0 if that was not asked.
    pub shared_with_next_turn: usize,
    pub dropped_messages: usize,
    /// The indices of the images and sounds in the prompt, in order.
    #[cfg(all(target_arch = "wasm32", feature = "js-chat"))]
    pub media: Vec<usize>,
}

type Tokenize<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<u32>>;

impl ChatTemplate {
    pub(crate) fn encode(
        &self,
        mut request: Request,
        how: Encoding,
        tokenize: Tokenize<'_>,
    ) -> Result<EncodedChat> {
        let mut ids_of = |request: &Request, is_next_turn| {
            self.render(request, is_next_turn)?.encode(&mut *tokenize)
        };
        let last_role = request.messages.items().last().map(role_of);
        let awaits_user = how.is_beginning
            && !request.continue_final_message
            && matches!(last_role, Some("system" | "developer" | "assistant"));
        let followed_by = |messages: &[Json], text| [messages, &[user_message(text)]].concat();
        if awaits_user {
            request.messages = Json::List(followed_by(request.messages.items(), "a"));
        }

        let mut ids = ids_of(&request, false)?;
        let given = request.messages.items().len();
        if let Some(most) = how.most_tokens.filter(|&most| ids.len() > most) {
            request = without_oldest(&request, most, &mut |part| {
                ids_of(part, false).map(|ids| ids.len())
            })?;
            ids = ids_of(&request, false)?;
        }
        let messages = request.messages.items();
        let mut shared_with_next_turn = 0;
        if awaits_user {
            // A digit is tokenized unlike a letter, so what the two prompts share fits most texts.
            let other = request.with_messages(followed_by(&messages[..messages.len() - 1], "1"));
            ids.truncate(common_length(&ids, &ids_of(&other, false)?));
        } else if how.looks_ahead {
            // A template that takes no further turn shares nothing with one.
            shared_with_next_turn =
                common_length(&ids, &ids_of(&request, true).unwrap_or_default());
        }
        Ok(EncodedChat {
            ids,
            shared_with_next_turn,
            dropped_messages: given - messages.len(),
            #[cfg(all(target_arch = "wasm32", feature = "js-chat"))]
            media: super::media::media_in(&request.messages).map(|part| part.1).collect(),
        })
    }
}
