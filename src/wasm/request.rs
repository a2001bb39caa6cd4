//! Binds a request with its options, from which reports, samplers and beam searches are made.

use std::sync::Arc;

use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::callbacks::{Foreign, JsConstraint, JsProcessor, ProcessorValues, caught};
use super::sampler::{BeamHandle, SamplerHandle};
use super::vocabulary::VocabularyHandle;
use crate::json::Json;
use crate::params::{ReadOptions, SessionDefaults};
use crate::sampler::{GrammarEngine, Saved};
use crate::{BeamSearch, Params, ParseOptions, Result, Sampler, SamplerOptions, validate_params};

#[wasm_bindgen]
pub struct Request {
    pub(super) json: Vec<u8>,
    pub(super) dialect: Option<String>,
    pub(super) defaults: Option<Vec<u8>>,
    pub(super) limits: Option<Vec<u8>>,
    vocab_size: Option<usize>,
    /// An app's own parameters, which lie between `defaults` and the request.
    pub(super) app_params: Option<Vec<u8>>,
    pub(super) options: SamplerOptions,
}

#[wasm_bindgen]
impl Request {
    #[wasm_bindgen(constructor)]
    pub fn new(
        json: Vec<u8>,
        dialect: Option<String>,
        defaults: Option<Vec<u8>>,
        limits: Option<Vec<u8>>,
        vocab_size: Option<usize>,
    ) -> Self {
        Self {
            json,
            dialect,
            defaults,
            limits,
            vocab_size,
            app_params: None,
            options: SamplerOptions::new(vocab_size.unwrap_or(0)),
        }
    }

    pub fn set_sequence(
        &mut self,
        prompt: Vec<u32>,
        token_count: Option<usize>,
        request_id: Option<String>,
        choice_index: Option<u32>,
    ) {
        self.options = SamplerOptions {
            prompt,
            token_count,
            request_id,
            choice_index,
            ..self.options.clone()
        };
    }

    pub fn set_app_params(&mut self, params: Vec<u8>) {
        self.app_params = Some(params);
    }

    pub fn set_vocabulary(&mut self, vocabulary: &VocabularyHandle) {
        self.options.vocabulary = Some(vocabulary.0.clone());
    }

    pub fn add_processor(&mut self, processor: Function) {
        self.options.processors.push(Arc::new(JsProcessor(processor)));
    }

    pub fn set_constraint(&mut self, constraint: JsConstraint) {
        self.options.constraint = Some(Arc::new(Foreign(Ok(constraint))));
    }

    /// `compile` takes the JSON text of a `GrammarSpec`, and returns a constraint.
    pub fn set_grammar_engine(&mut self, compile: Function, vocabulary: &VocabularyHandle) {
        let engine: GrammarEngine = Arc::new(move |spec| {
            let constraint = compile
                .call1(&JsValue::NULL, &spec.to_json().to_string().into())
                .map_err(caught)?;
            Ok(Box::new(Foreign(Ok(constraint.unchecked_into()))))
        });
        self.options.grammar_engine = Some((engine, vocabulary.0.clone()));
    }

    fn with_parse_options<T>(&self, read: impl FnOnce(ParseOptions<'_>) -> T) -> Result<T> {
        let layers = Vec::from_iter(self.app_params.as_deref());
        let options = ReadOptions {
            dialect: self.dialect.as_deref().map(str::parse).transpose()?,
            defaults: self.defaults.as_deref(),
            vocab_size: self.vocab_size,
            vocabulary: self.options.vocabulary.as_ref(),
            limits: self.limits.as_deref(),
            session: (!layers.is_empty())
                .then_some(SessionDefaults { layers: &layers, tool_format: None }),
        };
        Ok(read(ParseOptions { read: options, sampler: None }))
    }

    fn params(&self) -> Result<Params> {
        self.with_parse_options(|options| Params::from_json_with(&self.json, &options))?
    }

    /// Validates the request, and returns the report as JSON text.
    pub fn validate(&self) -> Result<String> {
        let report = self.with_parse_options(|options| {
            validate_params(&self.json, &ParseOptions { sampler: Some(&self.options), ..options })
        })?;
        let features = report.params.iter().flat_map(Params::features).map(Json::text).collect();
        let report = Json::object([
            ("ok", Json::Bool(report.params.is_some())),
            ("params", report.params.as_ref().map_or(Json::Null, Params::canonical)),
            ("dialect", Json::Text(report.dialect.to_string())),
            ("features", Json::List(features)),
            ("errors", super::diagnostics(&report.errors)),
            ("warnings", super::diagnostics(&report.warnings)),
            ("missing", super::diagnostics(&report.missing)),
            ("given", report.given.as_deref().map_or(Ok(Json::Null), crate::json::parse)?),
        ]);
        Ok(report.to_string())
    }

    fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.json)
    }

    pub fn edit(&self, field: &str, value: Option<String>) -> Result<String> {
        self.with_parse_options(|options| {
            crate::edit_request(&self.text(), field, value.as_deref(), &options)
        })?
    }

    /// Returns the outline as JSON text.
    pub fn outline(&self) -> Result<String> {
        let outline =
            self.with_parse_options(|options| crate::outline_request(&self.text(), &options))??;
        let settings = outline.settings.into_iter().map(|(field, setting)| {
            (
                field,
                Json::object([
                    ("key", Json::Text(setting.key)),
                    ("json", Json::Text(setting.json)),
                ]),
            )
        });
        let lines = outline.lines.into_iter().map(|(key, line)| (key, Json::number(line as f64)));
        let outline = Json::object([
            ("dialect", Json::Text(outline.dialect.to_string())),
            ("settings", Json::Object(settings.collect())),
            ("lines", Json::Object(lines.collect())),
        ]);
        Ok(outline.to_string())
    }

    /// The options, with the copy of `custom_params` that the processors may write to.
    pub(super) fn options_for(&self, params: &Params) -> SamplerOptions {
        let mut options = self.options.clone();
        if !options.processors.is_empty() {
            let parsed = params.custom_params().and_then(|text| js_sys::JSON::parse(&text).ok());
            let custom_params = parsed.unwrap_or(JsValue::NULL);
            options.binding =
                Some(Box::new(ProcessorValues { custom_params, history: Default::default() }));
        }
        options
    }

    pub fn sampler(&self) -> Result<SamplerHandle> {
        let params = self.params()?;
        Sampler::with_options(&params, &self.options_for(&params)).map(SamplerHandle::new)
    }

    pub fn restore(&self, saved: &[u8]) -> Result<SamplerHandle> {
        let saved = Saved::read(saved)?;
        let params = saved.params(self.limits.as_deref())?;
        let vocab_size = self.vocab_size.map_or_else(|| saved.vocab_size(), Ok)?;
        let options = SamplerOptions { vocab_size, ..self.options_for(&params) };
        saved.restore(&params, &options).map(SamplerHandle::new)
    }

    pub fn choices(&self) -> Result<Vec<SamplerHandle>> {
        let params = self.params()?;
        let choices = Sampler::choices(&params, &self.options_for(&params))?;
        Ok(choices.into_iter().map(SamplerHandle::new).collect())
    }

    pub fn beams(&self) -> Result<BeamHandle> {
        let params = self.params()?;
        BeamSearch::new(&params, &self.options_for(&params)).map(BeamHandle)
    }
}

#[wasm_bindgen]
pub fn is_read(key: &str) -> bool {
    crate::params::is_read(key)
}

#[wasm_bindgen]
pub fn simd_level() -> String {
    crate::simd_level().into()
}
