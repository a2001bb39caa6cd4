//! The history as JavaScript's processors get it, at a cost that does not grow with its length.
//!
//! A processor may keep its context and read it much later, so what it gets must never change. The
//! output is therefore a chain of `[token, earlier]`, in which a step adds a link and shares the rest.

use std::sync::{Mutex, MutexGuard, PoisonError};

use js_sys::{Array, Uint32Array};
use wasm_bindgen::prelude::*;

#[derive(Clone, Default)]
struct Copies {
    prompt: Option<Uint32Array>,
    /// The last link of the output's chain, or undefined for an empty output.
    output: JsValue,
    links: usize,
}

/// The mutex is only to keep a sampler `Sync`.
#[derive(Default)]
pub(crate) struct HistoryCopy(Mutex<Copies>);

impl Clone for HistoryCopy {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.copies().clone()))
    }
}

impl HistoryCopy {
    fn copies(&self) -> MutexGuard<'_, Copies> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn truncate_output(&mut self, length: usize) {
        let mut copies = self.copies();
        while copies.links > length {
            copies.output = copies.output.unchecked_ref::<Array>().get(1);
            copies.links -= 1;
        }
    }

    pub(super) fn prompt(&self, prompt: &[u32]) -> Uint32Array {
        self.copies().prompt.get_or_insert_with(|| prompt.into()).clone()
    }

    pub(super) fn output(&self, output: &[u32]) -> JsValue {
        let mut copies = self.copies();
        for &token in &output[copies.links..] {
            copies.output = Array::of2(&token.into(), &copies.output).into();
        }
        copies.links = output.len();
        copies.output.clone()
    }
}
