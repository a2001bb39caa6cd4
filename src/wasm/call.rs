//! Binds one call of a session, from its request to its generation.

use wasm_bindgen::prelude::*;

use super::generation::{CacheHandle, GenerationHandle};
use super::request::Request;
use crate::json::{self, Json};
use crate::session::{self, Call, CheckedCall, ModelFacts};
use crate::{Candidate, Draft, Generation, GenerationOptions, Result};

#[wasm_bindgen]
pub struct CallHandle {
    call: CheckedCall,
    decoding: GenerationOptions,
    candidates: Vec<Candidate>,
}

#[wasm_bindgen]
impl CallHandle {
    /// `more` is the JSON text of `CallFacts` in `src/js/transformers/call.ts`.
    #[wasm_bindgen(constructor)]
    pub fn new(request: &Request, more: &str, context: Option<usize>) -> Result<Self> {
        let more = json::parse(more).map_err(|error| error.blaming("options"))?;
        let member = |name| more.get(name).unwrap_or(&Json::Null);
        let model = ModelFacts {
            vocabulary: request.options.vocabulary.as_ref().expect("a session has a vocabulary"),
            generation_config: request.defaults.as_deref().unwrap_or(b"{}"),
            context,
            templates: ["template", "toolTemplate"].map(|name| member(name).as_str()),
            tool_format: member("toolFormat").as_str(),
        };
        let call = Call {
            request: &request.json,
            layers: &Vec::from_iter(request.app_params.as_deref()),
            dialect: request.dialect.as_deref().map(str::parse).transpose()?,
            limits: request.limits.as_deref(),
            schema: more.get("schema").cloned(),
            describes_schema: more.get("describeSchema").map(|is_on| *is_on == Json::Bool(true)),
            variables: member("variables").members().to_vec(),
            is_chat: *member("isChat") == Json::Bool(true),
            continues: *member("continues") == Json::Bool(true),
        };
        Ok(Self {
            call: call.check(&model)?,
            decoding: GenerationOptions::default(),
            candidates: Vec::new(),
        })
    }

    pub fn needs_grammars(&self) -> bool {
        self.call.needs_grammars()
    }

    pub fn lacks_quote_source(&self) -> bool {
        self.call.lacks_quote_source()
    }

    pub fn quote_from(&mut self, prompt: &str, is_chat: bool) {
        self.call.quote_from(prompt, is_chat);
    }

    pub fn has_tools(&self) -> bool {
        self.call.has_tools()
    }

    pub fn has_tool_format(&self) -> bool {
        self.call.params.tool_format().is_some()
    }

    pub fn warnings(&self) -> String {
        super::diagnostics(&self.call.warnings).to_string()
    }

    pub fn chat_settings(&self) -> String {
        self.call.chat_settings.to_string()
    }

    pub fn most_prompt_tokens(&self) -> Option<usize> {
        self.call.most_prompt_tokens()
    }

    pub fn check_prompt(&self, length: usize) -> Result<()> {
        self.call.check_prompt(length)
    }

    pub fn max_total_tokens(&self) -> Option<usize> {
        self.call.params.max_total_tokens()
    }

    pub fn set_shared_with_next_turn(&mut self, length: usize) {
        self.decoding.shared_with_next_turn = length;
    }

    /// `request` has the sampler's options. Without a `draft`, its length is automatic.
    pub fn generate(
        &self,
        request: &Request,
        cache: &CacheHandle,
        draft: Option<usize>,
        fast_forward: bool,
    ) -> Result<GenerationHandle> {
        let params = &self.call.params;
        let draft = draft.map_or(Draft::Auto, Draft::Tokens);
        let decoding = GenerationOptions { draft, fast_forward, ..self.decoding };
        let generation =
            Generation::new(params, &request.options_for(params), decoding, &cache.0.borrow())?;
        Ok(GenerationHandle::new(generation, cache).quoting(params.quote_source()))
    }

    pub fn prefill(&self, request: &Request, cache: &CacheHandle) -> Result<GenerationHandle> {
        Ok(GenerationHandle::new(Generation::prefill(&request.options, self.decoding)?, cache))
    }

    pub fn add_text(&mut self, text: String) {
        self.candidates.push(Candidate::Text(text));
    }

    pub fn add_ids(&mut self, ids: Vec<u32>) {
        self.candidates.push(Candidate::Ids(ids));
    }

    /// Scores the candidates that have been added. After an encoder or a chat, each is a whole reply,
    /// unless they `are_beginnings`.
    pub fn score(
        &mut self,
        request: &Request,
        cache: &CacheHandle,
        has_encoder: bool,
        are_beginnings: bool,
    ) -> Result<GenerationHandle> {
        let candidates = std::mem::take(&mut self.candidates);
        let ends =
            if has_encoder { self.call.params.eos_token_id() } else { self.call.reply_ends() };
        let ends = if are_beginnings { &[] } else { ends };
        let generation = Generation::scoring(candidates, ends, &request.options, self.decoding)?;
        Ok(GenerationHandle::new(generation, cache))
    }
}

#[wasm_bindgen]
pub fn without_second_bos(ids: Vec<u32>, added: &[u32]) -> Vec<u32> {
    session::without_second_bos(ids, added)
}
