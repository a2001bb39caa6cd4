//! Checks one call of Rust's `Session`, and encodes its prompt.

use std::collections::HashMap;

use super::call::{Call, CheckedCall, ModelFacts, without_second_bos};
use super::input::{Form, Input, Settings};
use super::model::{Model, ModelInfo};
use super::options::{Overflow, SessionOptions};
use crate::chat::{ChatTemplate, Encoding, Request};
use crate::decode::GenerationOptions;
use crate::error::{Code, Error, Result};
use crate::grammar::Grammars;
use crate::json::{self, Json};
use crate::sampler::SamplerOptions;

/// An app that makes up a template for each call must not fill its memory with them.
const MAX_TEMPLATES: usize = 8;

/// Holds what is costly to make for a model, from the first call that needs it.
pub(super) struct Preparer {
    info: ModelInfo,
    /// The templates that have been compiled, by source.
    templates: HashMap<String, ChatTemplate>,
    grammars: Option<Grammars>,
}

/// A call that is valid, with its prompt encoded.
pub(super) struct Prepared {
    pub call: CheckedCall,
    pub sampler: SamplerOptions,
    pub decoding: GenerationOptions,
    pub dropped_messages: usize,
}

impl Preparer {
    pub fn new(info: ModelInfo) -> Self {
        Self { info, templates: HashMap::new(), grammars: None }
    }

    pub fn grammars(&mut self) -> Result<&Grammars> {
        let grammars =
            self.grammars.take().map_or_else(|| Grammars::new(&self.info.vocabulary), Ok)?;
        Ok(self.grammars.insert(grammars))
    }

    /// With `is_beginning`, the prompt is only the beginning of a later one.
    pub fn prepare(
        &mut self,
        model: &impl Model,
        Input(prompt): Input<'_>,
        settings: Settings,
        options: &SessionOptions,
        is_beginning: bool,
    ) -> Result<Prepared> {
        let abilities = model.abilities();
        let mut call =
            self.check(settings, options, matches!(prompt, Form::Messages(_)), abilities.context)?;
        match &prompt {
            Form::Messages(messages) if call.lacks_quote_source() => {
                call.quote_from(messages, true)
            }
            Form::Text(text) if call.lacks_quote_source() => call.quote_from(text, false),
            _ => {}
        }
        let mut decoding = GenerationOptions::default();
        decoding.draft = options.draft.unwrap_or(decoding.draft);
        decoding.fast_forward = options.fast_forward.unwrap_or(decoding.fast_forward);
        let mut dropped_messages = 0;
        let ids = match prompt {
            Form::Ids(ids) => ids.to_vec(),
            Form::Text(text) => {
                without_second_bos(model.encode(text, true)?, &model.encode("", true)?)
            }
            Form::Messages(messages) => {
                let template = self.template(options, call.has_tools())?.ok_or_else(no_template)?;
                let how = Encoding {
                    most_tokens: call
                        .most_prompt_tokens()
                        .filter(|_| options.overflow == Some(Overflow::DropOldest)),
                    looks_ahead: abilities.can_copy && !abilities.can_cut,
                    is_beginning,
                };
                let request = Request::of_session(&messages, &call.chat_settings)?;
                let chat = template.encode(request, how, &mut |text| model.encode(text, false))?;
                decoding.shared_with_next_turn = chat.shared_with_next_turn;
                dropped_messages = chat.dropped_messages;
                chat.ids
            }
        };
        if is_beginning {
            call.check_prompt(ids.len())?;
        }
        let sampler = SamplerOptions {
            prompt: ids,
            request_id: options.request_id.clone(),
            processors: options.processors.clone(),
            constraint: options.constraint.clone(),
            ..SamplerOptions::new(self.info.vocab_size).vocabulary(&self.info.vocabulary)
        };
        Ok(Prepared { call, sampler, decoding, dropped_messages })
    }

    fn check(
        &mut self,
        settings: Settings,
        options: &SessionOptions,
        is_chat: bool,
        context: Option<usize>,
    ) -> Result<CheckedCall> {
        let as_json = |value: &serde_json::Value| json::parse(&value.to_string());
        let limits = Json::List(options.limits.iter().map(|limits| Json::text(limits)).collect())
            .to_string();
        let app = options.params.as_ref();
        let layers = [
            app.and_then(|app| app.inherited.as_ref()),
            app.map(|app| &app.json),
            settings.inherited.as_ref(),
        ];
        let layers: Vec<&[u8]> = layers.into_iter().flatten().map(String::as_bytes).collect();
        let call = Call {
            request: settings.json.as_bytes(),
            layers: &layers,
            dialect: options.dialect,
            limits: Some(limits.as_bytes()),
            schema: options.schema.as_ref().map(as_json).transpose()?,
            describes_schema: options.describes_schema,
            variables: as_json(&options.variables.clone().into())?.members().to_vec(),
            is_chat,
            continues: options.continues.unwrap_or(false),
        };
        let check = |this: &Self, tool_format| {
            call.check(&ModelFacts {
                vocabulary: &this.info.vocabulary,
                generation_config: this.info.generation_config.as_bytes(),
                context,
                templates: [false, true].map(|has_tools| this.source(options, has_tools)),
                tool_format,
            })
        };
        // A prompt that is no chat needs the template only for the format of its calls.
        let needs_template = is_chat || check(self, None)?.params.tool_format().is_some();
        let template = if needs_template { self.template(options, true)? } else { None };
        let tool_format = template.and_then(ChatTemplate::tool_format);
        let mut checked = check(self, tool_format)?;
        checked.warnings.extend(
            settings.warnings.iter().chain(app.into_iter().flat_map(|app| &app.warnings)).cloned(),
        );
        Ok(checked)
    }

    pub fn source<'a>(&'a self, options: &'a SessionOptions, has_tools: bool) -> Option<&'a str> {
        let for_tools = self.info.tool_chat_template.as_ref().filter(|_| has_tools);
        options
            .chat_template
            .as_ref()
            .or(for_tools)
            .or(self.info.chat_template.as_ref())
            .map(String::as_str)
    }

    fn template(
        &mut self,
        options: &SessionOptions,
        has_tools: bool,
    ) -> Result<Option<&ChatTemplate>> {
        let Some(source) = self.source(options, has_tools).map(str::to_owned) else {
            return Ok(None);
        };
        if !self.templates.contains_key(&source) {
            let tokens: Vec<_> =
                self.info.special_tokens.iter().map(|(name, text)| (&**name, &**text)).collect();
            let template = ChatTemplate::new(&source, &self.info.vocabulary, &tokens)?;
            if self.templates.len() == MAX_TEMPLATES {
                self.templates.clear();
            }
            self.templates.insert(source.clone(), template);
        }
        Ok(self.templates.get(&source))
    }
}

fn no_template() -> Error {
    let message = "messages need a chat template, and this model has none. Give one with \
        SessionOptions::chat_template. If it is no chat model, give it text";
    Error::on(Code::MissingRequirement, "chat_template", message.into())
}
