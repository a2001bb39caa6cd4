//! Implements the Rust traits for logit processors and constraints that are written in JavaScript.

use std::any::Any;

use js_sys::{Float32Array, Function, Uint32Array};
use wasm_bindgen::prelude::*;

use super::history::HistoryCopy;
use crate::constraint::Rest;
use crate::sampler::BindingState;
use crate::{Code, Constraint, Error, Processor, ProcessorContext, Result};

#[wasm_bindgen]
extern "C" {
    /// The facade wraps whatever a callback throws in a `LogitwiseError`, which this type
    /// describes.
    type Thrown;
    #[wasm_bindgen(method, getter)]
    fn code(this: &Thrown) -> String;
    #[wasm_bindgen(method, getter)]
    fn message(this: &Thrown) -> String;
    #[wasm_bindgen(method, getter)]
    fn field(this: &Thrown) -> Option<String>;

    #[wasm_bindgen(typescript_type = "object")]
    pub type JsConstraint;
    #[wasm_bindgen(method, catch, js_name = fillMask)]
    fn fill_mask(this: &JsConstraint, mask: &Uint32Array) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = isComplete)]
    fn is_complete(this: &JsConstraint) -> Result<bool, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn accept(this: &JsConstraint, token: u32) -> Result<bool, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn rollback(this: &JsConstraint, tokens: usize) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = forcedBytes)]
    fn forced_bytes(this: &JsConstraint) -> Result<Vec<u8>, JsValue>;
    // Only a grammar has the next two, and only a grammar is asked for them.
    #[wasm_bindgen(method, catch)]
    fn rest(this: &JsConstraint) -> Result<Vec<usize>, JsValue>;
    #[wasm_bindgen(method, catch, js_name = limitMask)]
    fn limit_mask(this: &JsConstraint, mask: &Uint32Array, most: usize) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn fork(this: &JsConstraint) -> Result<JsConstraint, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn free(this: &JsConstraint) -> Result<(), JsValue>;

    #[wasm_bindgen(catch, js_name = structuredClone)]
    fn structured_clone(value: &JsValue) -> Result<JsValue, JsValue>;
}

/// The JavaScript values that one sampler gives to its processors.
pub(super) struct ProcessorValues {
    /// Processors may write to this object, so each fork has a copy of its own.
    pub custom_params: JsValue,
    pub history: HistoryCopy,
}

impl BindingState for ProcessorValues {
    fn fork(&self) -> Box<dyn BindingState> {
        // An object that holds a function cannot be copied, and stays shared.
        let original = &self.custom_params;
        let copy = original.is_object().then(|| structured_clone(original).ok()).flatten();
        let custom_params = copy.unwrap_or_else(|| original.clone());
        Box::new(Self { custom_params, history: self.history.clone() })
    }

    fn truncate_output(&mut self, length: usize) {
        self.history.truncate_output(length);
    }

    fn forget_history(&mut self) {
        self.history = HistoryCopy::default();
    }
}

pub(super) fn caught(thrown: JsValue) -> Error {
    let thrown: Thrown = thrown.unchecked_into();
    let name = thrown.code();
    let code = Code::ALL.iter().copied().find(|code| code.as_str() == name);
    let error = Error::new(code.unwrap_or(Code::CallbackFailed), thrown.message());
    thrown.field().iter().fold(error, |error, field| error.blaming(field))
}

pub(super) struct JsProcessor(pub Function);

impl Processor for JsProcessor {
    fn process(&self, logits: &mut [f32], context: &ProcessorContext<'_>) -> Result<()> {
        // The processor gets a copy, because a view would be detached if the callback made wasm
        // memory grow.
        let copy = Float32Array::from(&*logits);
        let ProcessorValues { custom_params, history } = context
            .binding
            .and_then(|state| (state as &dyn Any).downcast_ref())
            .expect("a request with processors gives its samplers their values");
        let prompt = history.prompt(context.prompt());
        let output = history.output(context.output());
        self.0.call4(&JsValue::NULL, &copy, &prompt, &output, custom_params).map_err(caught)?;
        copy.copy_to(logits);
        Ok(())
    }
}

/// Wraps a JavaScript constraint. A fork cannot fail in Rust, so a failed one keeps its error for
/// its next use.
pub(super) struct Foreign(pub Result<JsConstraint>);

impl Foreign {
    fn call<T>(&self, method: impl FnOnce(&JsConstraint) -> Result<T, JsValue>) -> Result<T> {
        method(self.0.as_ref().map_err(Error::clone)?).map_err(caught)
    }
}

impl Constraint for Foreign {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        let copy = Uint32Array::new_with_length(mask.len() as u32);
        self.call(|constraint| constraint.fill_mask(&copy)).map(|()| copy.copy_to(mask))
    }

    fn is_complete(&mut self) -> Result<bool> {
        self.call(JsConstraint::is_complete)
    }

    fn accept(&mut self, token: u32) -> Result<bool> {
        self.call(|constraint| constraint.accept(token))
    }

    fn rollback(&mut self, tokens: usize) -> Result<()> {
        self.call(|constraint| constraint.rollback(tokens))
    }

    fn forced_bytes(&mut self) -> Result<Vec<u8>> {
        self.call(JsConstraint::forced_bytes)
    }

    fn bytes_to_close(&mut self) -> Result<Rest> {
        self.call(JsConstraint::rest).map(|pair| Rest { now: pair[0], after_any_token: pair[1] })
    }

    fn mask_to_close(&mut self, mask: &mut [u32], most: usize) -> Result<()> {
        let copy = Uint32Array::from(&*mask);
        self.call(|constraint| constraint.limit_mask(&copy, most)).map(|()| copy.copy_to(mask))
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(Self(self.call(JsConstraint::fork)))
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        let _ = self.call(JsConstraint::free);
    }
}
