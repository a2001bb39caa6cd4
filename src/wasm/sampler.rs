//! Binds `Sampler` and `BeamSearch`. The facade lets only one call into a sampler at a time.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Uint8Array, Uint32Array};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::diagnostics;
use super::values::{self, to_js, with_logits};
use crate::sampler::Pick;
use crate::{BeamSearch, FinishReason, Result, Sampler};

/// Holds a sampler by shared ownership, so that a batch can hold it as well.
#[wasm_bindgen]
pub struct SamplerHandle(pub(super) Rc<RefCell<Sampler>>);

#[wasm_bindgen]
impl SamplerHandle {
    pub(super) fn new(sampler: Sampler) -> Self {
        Self(Rc::new(RefCell::new(sampler)))
    }

    /// Draws a token, unless one is `given`.
    pub fn step(
        &self,
        logits: &Uint8Array,
        dtype: u8,
        is_penalized: bool,
        given: Option<u32>,
    ) -> Result<JsValue> {
        let mut sampler = self.0.borrow_mut();
        sampler.check_length(values::length(logits, dtype))?;
        let step = with_logits(logits, dtype, |row| {
            sampler.step(row, is_penalized, given.map_or(Pick::Draw, Pick::Given))
        })?;
        Ok(values::step(&step))
    }

    pub fn accept(&self, token: u32) -> Result<JsValue> {
        Ok(values::step(&self.0.borrow_mut().accept(token)?))
    }

    pub fn verify(
        &self,
        draft: &[u32],
        logits: &Uint8Array,
        dtype: u8,
        odds: Option<Vec<f32>>,
    ) -> Result<JsValue> {
        let mut sampler = self.0.borrow_mut();
        sampler.check_rows("logits", values::length(logits, dtype), draft.len() + 1)?;
        Ok(values::steps(&with_logits(logits, dtype, |rows| {
            sampler.verify_rows(draft, rows, odds.as_deref())
        })?))
    }

    pub fn probabilities(&self, logits: &Uint8Array, dtype: u8) -> Result<Vec<f32>> {
        let mut sampler = self.0.borrow_mut();
        sampler.check_length(values::length(logits, dtype))?;
        with_logits(logits, dtype, |row| sampler.probabilities_of(row))
    }

    pub fn explain(&self, logits: &Uint8Array, dtype: u8) -> Result<JsValue> {
        let mut sampler = self.0.borrow_mut();
        sampler.check_length(values::length(logits, dtype))?;
        Ok(values::explanation(&with_logits(logits, dtype, |row| sampler.explain_row(row))?))
    }

    pub fn fork(&self, choice_index: Option<u32>) -> Result<Self> {
        let sampler = self.0.borrow();
        choice_index
            .map_or_else(|| Ok(sampler.fork()), |index| sampler.fork_choice(index))
            .map(Self::new)
    }

    pub fn set_prompt(&self, prompt: &[u32]) -> Result<()> {
        self.0.borrow_mut().set_prompt(prompt)
    }

    pub fn reset(&self, output: &[u32]) -> Result<()> {
        self.0.borrow_mut().reset(output)
    }

    pub fn rollback(&self, tokens: usize) -> Result<String> {
        self.0.borrow_mut().rollback(tokens)
    }

    pub fn finish(&self) -> String {
        self.0.borrow_mut().finish()
    }

    pub fn mask(&self) -> Result<Uint32Array> {
        Ok(self.0.borrow_mut().mask()?.words().into())
    }

    pub fn check_length(&self, length: usize) -> Result<()> {
        self.0.borrow().check_length(length)
    }

    pub fn forced_text(&self) -> Result<String> {
        self.0.borrow_mut().forced_text()
    }

    pub fn save(&self) -> String {
        self.0.borrow().save()
    }

    pub fn reply(&self) -> JsValue {
        to_js(&values::JsParts::of(&self.0.borrow().reply_parts()))
    }

    pub fn length_limit(&self) -> Option<usize> {
        self.0.borrow().length_limit()
    }

    pub fn vocab_size(&self) -> usize {
        self.0.borrow().vocab_size()
    }

    pub fn prompt_mask(&self) -> Vec<u8> {
        self.0.borrow().prompt_mask().into_iter().map(u8::from).collect()
    }

    pub fn set_prompt_mask(&self, mask: &[u32]) -> Result<()> {
        self.0.borrow_mut().set_prompt_mask(&mask.iter().map(|&mark| mark != 0).collect::<Vec<_>>())
    }

    pub fn output_counts(&self) -> Vec<u32> {
        self.0.borrow().output_counts()
    }

    pub fn set_output_counts(&self, counts: &[u32]) -> Result<()> {
        self.0.borrow_mut().set_output_counts(counts)
    }

    pub fn params(&self) -> String {
        self.0.borrow().params().to_json()
    }

    pub fn warnings(&self) -> String {
        diagnostics(self.0.borrow().warnings()).to_string()
    }

    pub fn seed(&self) -> u64 {
        self.0.borrow().seed()
    }

    pub fn prompt(&self) -> Uint32Array {
        self.0.borrow().prompt().into()
    }

    pub fn output(&self) -> Uint32Array {
        self.0.borrow().output().into()
    }

    pub fn text(&self) -> JsValue {
        self.0.borrow().text().into()
    }

    pub fn finish_reason(&self) -> JsValue {
        to_js(&self.0.borrow().finish_reason().map(FinishReason::as_str))
    }
}

#[wasm_bindgen]
pub struct BeamHandle(pub(super) BeamSearch);

#[wasm_bindgen]
impl BeamHandle {
    pub fn step(&mut self, logits: &Uint8Array, dtype: u8) -> Result<JsValue> {
        #[derive(Serialize)]
        struct Extended {
            tokens: Vec<u32>,
            parents: Vec<usize>,
        }
        self.0.check_logits(values::length(logits, dtype))?;
        let step = with_logits(logits, dtype, |rows| self.0.step_rows(rows))?;
        Ok(to_js(&Extended { tokens: step.tokens, parents: step.parents }))
    }

    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    pub fn prompt(&self) -> Uint32Array {
        self.0.prompt().into()
    }

    pub fn running(&self) -> JsValue {
        to_js(&self.0.running().collect::<Vec<_>>())
    }

    pub fn results(&self) -> JsValue {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Found {
            tokens: Vec<u32>,
            score: f64,
            logprob: f64,
            text: String,
            finish_reason: Option<&'static str>,
        }
        let found = |crate::BeamResult { tokens, score, logprob, text, finish_reason }| Found {
            tokens,
            score,
            logprob,
            text,
            finish_reason: finish_reason.map(FinishReason::as_str),
        };
        to_js(&self.0.results().into_iter().map(found).collect::<Vec<_>>())
    }

    pub fn params(&self) -> String {
        self.0.params().to_json()
    }

    pub fn warnings(&self) -> String {
        diagnostics(self.0.warnings()).to_string()
    }
}
