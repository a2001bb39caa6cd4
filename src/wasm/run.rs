//! Binds `RunAhead`. The facade lets one collection wait at a time, and one call enter at a time.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::batch::Batch;
use super::gpu::{BufferHandle, GpuHandle, Layout};
use super::values;
use crate::wgpu31::gpu::{Memory, Queue, Waiting};
use crate::{GpuIds, GpuLogits, Result};

#[wasm_bindgen]
pub struct RunHandle(Rc<RefCell<Queue>>);

/// Describes the place in a GPU buffer to which a run writes its token ids.
#[wasm_bindgen]
pub struct IdsHandle {
    buffer: BufferHandle,
    offset: f64,
    is_wide: bool,
}

#[wasm_bindgen]
impl IdsHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(buffer: BufferHandle, offset: f64, is_wide: bool) -> Self {
        Self { buffer, offset, is_wide }
    }

    fn ids(&self) -> GpuIds<'_> {
        let format = if self.is_wide { GpuIds::i64 } else { GpuIds::u32 };
        format(&self.buffer.0).offset(self.offset as u64)
    }
}

#[wasm_bindgen]
impl RunHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(gpu: &GpuHandle, batch: &Batch, may_guess: bool) -> Result<Self> {
        Ok(Self(Rc::new(RefCell::new(
            batch.with(|samplers| Queue::open(&gpu.0, samplers, may_guess))?,
        ))))
    }

    pub fn depth(&self) -> usize {
        self.0.borrow().depth()
    }

    pub fn has_guessed_wrong(&self) -> bool {
        self.0.borrow().has_guessed_wrong()
    }

    fn enqueue(&self, batch: &Batch, logits: GpuLogits<'_>, ids: Option<IdsHandle>) -> Result<()> {
        let ids = ids.as_ref().map(IdsHandle::ids);
        batch.with(|samplers| self.0.borrow_mut().enqueue(samplers, logits, ids, None))
    }

    pub fn enqueue_buffer(
        &self,
        batch: &Batch,
        buffer: &BufferHandle,
        layout: Layout,
        ids: Option<IdsHandle>,
    ) -> Result<()> {
        self.enqueue(batch, layout.of(Memory::Device(&buffer.0)), ids)
    }

    pub fn enqueue_array(
        &self,
        batch: &Batch,
        logits: &Uint8Array,
        layout: Layout,
        ids: Option<IdsHandle>,
    ) -> Result<()> {
        self.enqueue(batch, layout.of(Memory::External(logits)), ids)
    }

    /// Starts a read-back, and returns the ticket for `arrival` and `record`.
    pub fn request(&self) -> Result<usize> {
        self.0.borrow_mut().request(Waiting::InBackground)
    }

    pub fn arrival(&self, ticket: usize) -> Promise {
        let queue = self.0.clone();
        future_to_promise(async move {
            std::future::poll_fn(|context| queue.borrow_mut().poll(ticket, context)).await;
            Ok(JsValue::UNDEFINED)
        })
    }

    pub fn record(&self, batch: &Batch, ticket: usize) -> Result<Vec<JsValue>> {
        let rows = batch.with(|samplers| self.0.borrow_mut().record(samplers, ticket))?;
        Ok(rows.iter().map(|steps| values::steps(steps)).collect())
    }
}
