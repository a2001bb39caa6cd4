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
    json: Vec<u8>,
    dialect: Option<String>,
    defaults: Option<Vec<u8>>,
    limits: Option<Vec<u8>>,
    vocab_size: Option<usize>,
    /// A session's own parameters, and its tool format.
    session: Option<(Option<Vec<u8>>, Option<String>)>,
    options: SamplerOptions,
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
            session: None,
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

    pub fn set_session(&mut self, params: Option<Vec<u8>>, tool_format: Option<String>) {
        self.session = Some((params, tool_format));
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

    fn parse_options(&self) -> Result<ParseOptions<'_>> {
        let read = ReadOptions {
            dialect: self.dialect.as_deref().map(str::parse).transpose()?,
            defaults: self.defaults.as_deref(),
            vocab_size: self.vocab_size,
            vocabulary: self.options.vocabulary.as_ref(),
            limits: self.limits.as_deref(),
            session: self.session.as_ref().map(|(params, tool_format)| SessionDefaults {
                params: params.as_deref(),
                tool_format: tool_format.as_deref(),
            }),
        };
        Ok(ParseOptions { read, sampler: None })
    }

    fn params(&self) -> Result<Params> {
        Params::from_json_with(&self.json, &self.parse_options()?)
    }

    /// Validates the request, and returns the report as JSON text.
    pub fn validate(&self) -> Result<String> {
        let report = validate_params(
            &self.json,
            &ParseOptions { sampler: Some(&self.options), ..self.parse_options()? },
        );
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

    /// The options, with the copy of `custom_params` that the processors may write to.
    fn options_for(&self, params: &Params) -> SamplerOptions {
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
