//! Rust's `Session`, which turns each call into a generation.

use std::collections::HashMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::call::{Call, CheckedCall, ModelFacts, without_second_bos};
use super::driver::Driver;
use super::input::{Form, Input, Settings};
use super::model::{Model, ModelInfo};
use super::options::SessionOptions;
use super::run::Run;
use crate::chat::{ChatTemplate, Request};
use crate::decode::{Candidate, Generation, GenerationOptions, Score};
use crate::error::{Code, Error, Result};
use crate::grammar::Grammars;
use crate::json::{self, Json};
use crate::sampler::SamplerOptions;

/// An app that makes up a template for each call must not fill its memory with them.
const MAX_TEMPLATES: usize = 8;

/// A chat, tools and typed output on one model.
///
/// Pass the whole conversation on every turn. The session keeps the model's KV cache, and feeds
/// only what follows the longest beginning of a prompt that is in it. It stays usable after any
/// error.
pub struct Session<M: Model> {
    driver: Driver<M>,
    info: ModelInfo,
    options: SessionOptions,
    /// The templates that have been compiled, by source.
    templates: HashMap<String, ChatTemplate>,
    /// The grammar engine, from the first request that needs it.
    grammars: Option<Grammars>,
}

/// A call that is valid, with its prompt encoded.
struct Prepared {
    call: CheckedCall,
    sampler: SamplerOptions,
    decoding: GenerationOptions,
}

impl<M: Model> Session<M> {
    /// Starts with an empty cache.
    ///
    /// # Errors
    ///
    /// Fails if the model cannot describe itself.
    pub fn new(model: M) -> Result<Self> {
        Self::with_options(model, SessionOptions::new())
    }

    /// Like [`new`](Self::new), with options for every call.
    ///
    /// # Errors
    ///
    /// Fails if the model cannot describe itself.
    pub fn with_options(model: M, options: SessionOptions) -> Result<Self> {
        let info = model.info()?;
        crate::params::check_vocab_size(info.vocab_size)?;
        let driver = Driver::new(model, info.vocab_size);
        Ok(Self { driver, info, options, templates: HashMap::new(), grammars: None })
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.driver.model
    }

    /// Ends the session, and gives the model back.
    pub fn into_model(self) -> M {
        self.driver.model
    }

    /// Starts to generate after messages, text or ids.
    ///
    /// # Errors
    ///
    /// Fails, before any pass, if the settings or the messages are invalid, if the chat template
    /// fails, or if the prompt leaves no room in the context.
    pub fn generate<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
    ) -> Result<Run<'_, M>> {
        self.generate_with(prompt, settings, &SessionOptions::new())
    }

    /// Like [`generate`](Self::generate), with options for this call.
    ///
    /// # Errors
    ///
    /// Fails as `generate` does.
    pub fn generate_with<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
        options: &SessionOptions,
    ) -> Result<Run<'_, M>> {
        let options = options.over(&self.options);
        let Prepared { call, mut sampler, decoding } =
            self.prepare(prompt.into(), settings.into(), &options)?;
        if call.needs_grammars() {
            let grammars =
                self.grammars.take().map_or_else(|| Grammars::new(&self.info.vocabulary), Ok)?;
            sampler = sampler.grammars(self.grammars.insert(grammars));
        }
        let generation = Generation::new(&call.params, &sampler, decoding, &self.driver.cache)?;
        Ok(Run::new(&mut self.driver, generation, call.warnings))
    }

    /// Generates a `T`. A grammar holds the model to the type's JSON Schema.
    ///
    /// To stream the answer, or to keep its usage, give [`SessionOptions::schema`] to
    /// [`generate_with`](Self::generate_with), and call [`Choice::parse`](crate::Choice::parse).
    ///
    /// # Errors
    ///
    /// Fails as `generate` and `parse` do.
    pub fn extract<'p, T: DeserializeOwned + JsonSchema>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
    ) -> Result<T> {
        self.generate_with(prompt, settings, &SessionOptions::new().schema::<T>())?
            .finish()?
            .parse()
    }

    /// The model's log-probability of each continuation of `prompt`, which it reads once. After
    /// messages, each is scored as the whole reply, with its end.
    ///
    /// # Errors
    ///
    /// Fails if the prompt is invalid, if a continuation is empty or does not fit in the context,
    /// or if the model fails.
    pub fn score<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        continuations: &[impl AsRef<str>],
    ) -> Result<Vec<Score>> {
        let texts = continuations.iter().map(|text| Candidate::Text(text.as_ref().to_owned()));
        self.score_with(prompt, texts, &SessionOptions::new())
    }

    /// Like [`score`](Self::score), for continuations that may be ids, with options for this call.
    ///
    /// # Errors
    ///
    /// Fails as `score` does.
    pub fn score_with<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        continuations: impl IntoIterator<Item = Candidate>,
        options: &SessionOptions,
    ) -> Result<Vec<Score>> {
        let options = SessionOptions { schema: None, ..options.over(&self.options) };
        let Prepared { call, sampler, decoding } =
            self.prepare(prompt.into(), "{}".into(), &options)?;
        let candidates = continuations.into_iter().collect();
        let mut generation =
            Generation::scoring(candidates, call.reply_ends(), &sampler, decoding)?;
        self.driver.next_step(&mut generation)?;
        Ok(generation.scores().to_vec())
    }

    fn prepare(
        &mut self,
        Input(prompt): Input<'_>,
        settings: Settings,
        options: &SessionOptions,
    ) -> Result<Prepared> {
        let is_chat = matches!(prompt, Form::Messages(_));
        // A prompt that is no chat needs the template only for the format of its calls.
        let mut call = self.check(&settings, options, is_chat, is_chat)?;
        if !is_chat && call.params.tool_format().is_some() {
            call = self.check(&settings, options, is_chat, true)?;
        }
        call.warnings.extend(settings.warnings);
        call.warnings.extend(options.params.iter().flat_map(|params| params.warnings.clone()));
        let mut decoding = GenerationOptions {
            draft: options.draft.unwrap_or(0),
            fast_forward: options.fast_forward.unwrap_or(true),
            ..GenerationOptions::default()
        };
        let ids = match prompt {
            Form::Ids(ids) => ids.to_vec(),
            Form::Text(text) => without_second_bos(
                self.model().encode(text, true)?,
                &self.model().encode("", true)?,
            ),
            Form::Messages(messages) => {
                let source = self.compile(options, call.has_tools())?.ok_or_else(no_template)?;
                let request = Request::of_session(&messages, &call.chat_settings)?;
                let abilities = self.driver.cache.abilities;
                let looks_ahead = abilities.can_copy && !abilities.can_cut;
                let chat = self.templates[&source]
                    .encode(&request, looks_ahead, &mut |text| self.model().encode(text, false))?;
                decoding.shared_with_next_turn = chat.shared_with_next_turn;
                chat.ids
            }
        };
        let sampler = SamplerOptions {
            prompt: ids,
            request_id: options.request_id.clone(),
            processors: options.processors.clone(),
            constraint: options.constraint.clone(),
            ..SamplerOptions::new(self.info.vocab_size).vocabulary(&self.info.vocabulary)
        };
        Ok(Prepared { call, sampler, decoding })
    }

    fn check(
        &mut self,
        settings: &Settings,
        options: &SessionOptions,
        is_chat: bool,
        finds_format: bool,
    ) -> Result<CheckedCall> {
        let source = if finds_format { self.compile(options, true)? } else { None };
        let model = ModelFacts {
            vocabulary: &self.info.vocabulary,
            generation_config: self.info.generation_config.as_bytes(),
            context: self.driver.cache.abilities.context,
            templates: [false, true].map(|has_tools| self.source(options, has_tools)),
            tool_format: source.and_then(|source| self.templates[&source].tool_format()),
        };
        let as_json = |value: &dyn ToString| json::parse(&value.to_string());
        let variables = as_json(&serde_json::Value::Object(options.variables.clone()))?;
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
            schema: options.schema.as_ref().map(|schema| as_json(schema)).transpose()?,
            variables: variables.members().to_vec(),
            is_chat,
            continues: options.continues.unwrap_or(false),
        };
        call.check(&model)
    }

    fn source<'a>(&'a self, options: &'a SessionOptions, has_tools: bool) -> Option<&'a str> {
        let for_tools = self.info.tool_chat_template.as_ref().filter(|_| has_tools);
        options
            .chat_template
            .as_ref()
            .or(for_tools)
            .or(self.info.chat_template.as_ref())
            .map(String::as_str)
    }

    /// Compiles the template, if there is one, and returns its key in `templates`.
    fn compile(&mut self, options: &SessionOptions, has_tools: bool) -> Result<Option<String>> {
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
        Ok(Some(source))
    }
}

fn no_template() -> Error {
    let message = "messages need a chat template, and this model has none. Give one with \
        SessionOptions::chat_template. If it is no chat model, give it text";
    Error::on(Code::MissingRequirement, "chat_template", message.into())
}

impl<M: Model> fmt::Debug for Session<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("options", &self.options).finish_non_exhaustive()
    }
}
