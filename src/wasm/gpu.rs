//! Binds `Gpu`. wgpu cannot take in a device or a buffer that JavaScript made, so the facade
//! answers wgpu's requests with them instead: see `src/js/adopt.ts`.

use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::batch::Batch;
use super::values;
use crate::wgpu31::gpu::{Arrived, ExternalBytes, Memory, Waiting};
use crate::{Gpu, GpuLogits, Result};

#[wasm_bindgen]
pub struct GpuHandle(pub(super) Gpu);

#[wasm_bindgen]
pub struct BufferHandle(pub(super) wgpu::Buffer);

/// Holds tokens that have been read back. A separate call records them, so that the facade can keep
/// callbacks out of the samplers meanwhile.
#[wasm_bindgen]
pub struct ArrivedHandle(Arrived);

#[wasm_bindgen]
impl ArrivedHandle {
    pub fn record(self, batch: &Batch) -> Result<JsValue> {
        Ok(values::steps(&batch.with(|samplers| self.0.record(samplers))?))
    }
}

/// Describes the dtype of the logits and where their rows lie.
#[wasm_bindgen]
#[derive(Clone, Copy, Default)]
pub struct Layout {
    dtype: u8,
    offset: f64,
    row_stride: Option<usize>,
    shard: Option<(usize, usize)>,
    is_penalized: bool,
}

#[wasm_bindgen]
impl Layout {
    #[wasm_bindgen(constructor)]
    pub fn new(
        dtype: u8,
        offset: f64,
        row_stride: Option<usize>,
        first_token: Option<usize>,
        length: usize,
        is_penalized: bool,
    ) -> Self {
        Self {
            dtype,
            offset,
            row_stride,
            shard: first_token.map(|first| (first, length)),
            is_penalized,
        }
    }

    pub(super) fn of(self, memory: Memory<'_>) -> GpuLogits<'_> {
        let Self { dtype, offset, row_stride, shard, is_penalized } = self;
        GpuLogits {
            dtype: values::dtype(dtype),
            offset: offset as u64,
            row_stride,
            shard,
            is_penalized,
            memory,
        }
    }
}

#[wasm_bindgen]
impl GpuHandle {
    /// Reads `navigator.gpu` before it returns.
    pub fn open() -> Promise {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        future_to_promise(async move { Ok(Self(Gpu::open(&instance, false).await?).into()) })
    }

    /// Calls the device's `createBuffer` before it returns.
    pub fn wrap(&self, size: f64, usage: u32) -> BufferHandle {
        use wgpu::BufferUsages as Usage;
        let known = [(4, Usage::COPY_SRC), (8, Usage::COPY_DST), (128, Usage::STORAGE)];
        let held = known.into_iter().filter(|(bit, _)| usage & bit != 0);
        let usage = held.fold(Usage::empty(), |all, (_, one)| all | one);
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: size as u64,
            usage,
            mapped_at_creation: false,
        };
        BufferHandle(self.0.device().create_buffer(&descriptor))
    }

    fn sample(&self, batch: &Batch, logits: GpuLogits<'_>) -> Result<Promise> {
        let arrival =
            batch.with(|samplers| self.0.start_steps(samplers, logits, Waiting::InBackground))?;
        Ok(future_to_promise(async move { Ok(ArrivedHandle(arrival.await?).into()) }))
    }

    pub fn sample_buffer(
        &self,
        batch: &Batch,
        buffer: &BufferHandle,
        layout: Layout,
    ) -> Result<Promise> {
        self.sample(batch, layout.of(Memory::Device(&buffer.0)))
    }

    pub fn sample_array(
        &self,
        batch: &Batch,
        logits: &Uint8Array,
        layout: Layout,
    ) -> Result<Promise> {
        self.sample(batch, layout.of(Memory::External(logits)))
    }

    pub fn apply_penalties(&self, batch: &Batch, buffer: &BufferHandle, layout: Layout) -> Promise {
        let done = batch.with(|samplers| {
            let samplers: Vec<_> = samplers.iter().map(|sampler| &**sampler).collect();
            self.0.start_penalties(
                &samplers,
                layout.of(Memory::Device(&buffer.0)),
                Waiting::InBackground,
            )
        });
        future_to_promise(async move { Ok(done?.await.map(|()| JsValue::UNDEFINED)?) })
    }

    pub fn stats(&self) -> JsValue {
        values::gpu_stats(self.0.stats())
    }

    pub fn release(&self) {
        self.0.release();
    }
}

impl ExternalBytes for Uint8Array {
    fn size(&self) -> u64 {
        self.length().into()
    }

    fn lend(&self, span: std::ops::Range<u64>, work: &mut dyn FnMut(&[u8])) {
        super::values::with_bytes(&self.subarray(span.start as u32, span.end as u32), work);
    }
}
