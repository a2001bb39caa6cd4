//! The history as JavaScript's processors get it, at a cost that does not grow with its length.
//!
//! A processor may keep its context and read it much later, so what it gets must never change. The
//! output is therefore a chain of `[token, earlier]`, in which a step adds a link and shares the rest.

use std::cell::{Cell, OnceCell, RefCell};

use js_sys::{Array, Uint32Array};
use wasm_bindgen::prelude::*;

#[derive(Clone, Default)]
pub(crate) struct Mirror {
    prompt: OnceCell<Uint32Array>,
    /// The last link, or undefined.
    output: RefCell<JsValue>,
    links: Cell<usize>,
}

impl Mirror {
    pub fn forget_beyond(&mut self, output_length: Option<usize>) {
        let Some(length) = output_length else { return *self = Self::default() };
        while self.links.get() > length {
            self.output.replace_with(|last| last.unchecked_ref::<Array>().get(1));
            *self.links.get_mut() -= 1;
        }
    }

    pub(super) fn prompt(&self, prompt: &[u32]) -> &Uint32Array {
        self.prompt.get_or_init(|| prompt.into())
    }

    pub(super) fn output(&self, output: &[u32]) -> JsValue {
        for &token in &output[self.links.replace(output.len())..] {
            self.output.replace_with(|last| Array::of2(&token.into(), last).into());
        }
        self.output.borrow().clone()
    }
}
