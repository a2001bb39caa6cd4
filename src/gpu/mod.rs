//! Runs planned steps on a wgpu device.
//!
//! A call goes through three stages: `prepare` leases its memory and lists its `commands`, those
//! are encoded and submitted, and `read_back` fetches the results.
//!
//! The host keeps all of a sequence's state, and sends the device a small plan for each step. So
//! one sampler can move between the CPU and any device, and a lost device loses nothing.

#![cfg_attr(
    target_arch = "wasm32",
    expect(clippy::arc_with_non_send_sync, reason = "wgpu's types are Send natively")
)]

mod calls;
mod commands;
mod faults;
mod flight;
mod jobs;
mod layout;
mod ledger;
mod logits;
mod memory;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod outcomes;
mod pipelines;
mod prepare;
mod program;
mod read_back;
mod run;
mod stats;
mod trial;

use std::borrow::{Borrow, BorrowMut};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use flight::Waiting;
pub use logits::GpuLogits;
use pipelines::Pipelines;
use prepare::Buffers;
pub use run::{GpuIds, RunAhead};
pub use stats::GpuStats;
use stats::Meter;
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use {
    calls::Arrived,
    logits::{ExternalBytes, Memory},
    run::Queue,
};

use super::{submit, wgpu};
use crate::error::{Code, Error, Result};
use crate::sampler::{Sampler, Step};

/// Samples logits where they are, on a GPU, so that only the token comes back. It gives the
/// CPU's tokens. Clones share the device and its buffers.
///
/// Each call has captured its logits by the time it returns its future. A call that fails has
/// changed no sampler, which can then go on with the CPU.
///
/// ```ignore-wasm32
/// use logitwise::wgpu::util::DeviceExt;
/// use logitwise::{Gpu, Params, Sampler, wgpu};
///
/// // With a model on the GPU, this would be `Gpu::from_device(&device, &queue)`.
/// let gpu = Gpu::new_blocking()?;
/// let logits = gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor {
///     label: None,
///     contents: [0.5f32, 4.0, 1.0].map(f32::to_le_bytes).as_flattened(),
///     usage: wgpu::BufferUsages::COPY_SRC,
/// });
/// let mut sampler = Sampler::new(&Params::builder().top_p(0.5).build()?, 3)?;
/// assert_eq!(gpu.sample_blocking(&mut sampler, &logits)?.token, 1);
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    device: wgpu::Device,
    queue: wgpu::Queue,
    meter: Meter,
    /// This is `None` once the `Gpu` is released. No caller's code runs while it is locked.
    state: Mutex<Option<State>>,
}

struct State {
    owns_device: bool,
    pipelines: Pipelines,
    buffers: Buffers,
    /// Whether the adapter has passed its trial, once that is known.
    verdict: Option<bool>,
    #[cfg(not(target_arch = "wasm32"))]
    poller: Option<native::Poller>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn released() -> Error {
    Error::new(Code::Freed, "this Gpu has been released")
}

fn only(steps: Result<Vec<Step>>) -> Result<Step> {
    steps.map(|mut steps| steps.swap_remove(0))
}

fn no_adapter(cause: impl fmt::Display) -> Error {
    Error::new(Code::NoAdapter, format!("no GPU is available, so sample on the CPU: {cause}"))
}

impl Gpu {
    /// Opens the best adapter, with a device of its own.
    ///
    /// # Errors
    ///
    /// Fails if there is no adapter.
    pub async fn new() -> Result<Self> {
        // wgpu panics where there is neither a window nor a worker, as in Node.
        #[cfg(target_arch = "wasm32")]
        if !["Window", "WorkerGlobalScope"]
            .iter()
            .any(|&scope| js_sys::Reflect::has(&js_sys::global(), &scope.into()) == Ok(true))
        {
            return Err(no_adapter("WebGPU needs a page or a worker"));
        }
        Self::open(
            &wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env()),
            true,
        )
        .await
    }

    pub(crate) async fn open(instance: &wgpu::Instance, owns_device: bool) -> Result<Self> {
        let power_preference =
            wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter = instance.request_adapter(&options).await.map_err(no_adapter)?;
        // An adapter below the default limits may still have all that the shaders need.
        let required_limits = wgpu::Limits::default().or_worse_values_from(&adapter.limits());
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("logitwise"),
            required_limits,
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(no_adapter)?;
        let gpu = Self::with_device(&device, &queue, owns_device);
        // In a browser no later call can wait for the trial. Whatever stops it here will stop that
        // call too, which is where it is reported.
        #[cfg(target_arch = "wasm32")]
        if let Ok(trial) = gpu.try_adapter(Waiting::InBackground) {
            let _ = trial.await;
        }
        Ok(gpu)
    }

    /// Uses the caller's device, which needs no feature and only the limits of WebGPU's
    /// compatibility mode. Nothing is allocated until the first call.
    pub fn from_device(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self::with_device(device, queue, false)
    }

    fn with_device(device: &wgpu::Device, queue: &wgpu::Queue, owns_device: bool) -> Self {
        let meter = Meter::default();
        let state = State {
            owns_device,
            pipelines: Pipelines::default(),
            buffers: Buffers::new(device, &meter),
            verdict: None,
            #[cfg(not(target_arch = "wasm32"))]
            poller: None,
        };
        let (device, queue) = (device.clone(), queue.clone());
        Self(Arc::new(Shared { device, queue, meter, state: Mutex::new(Some(state)) }))
    }

    /// The device on which the logits' buffers must be.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// The device's queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// The counts so far, or zeros once released.
    pub fn stats(&self) -> GpuStats {
        self.state().as_ref().map(|_| self.0.meter.read()).unwrap_or_default()
    }

    /// Frees our buffers at once, and the device too if [`new`](Self::new) made it. Later calls
    /// fail, except that releasing again does nothing.
    pub fn release(&self) {
        let state = self.state().take();
        if state.is_some_and(|state| state.owns_device) {
            self.device().destroy();
        }
    }

    fn state(&self) -> MutexGuard<'_, Option<State>> {
        lock(&self.0.state)
    }

    /// [`Sampler::sample`] on the device.
    ///
    /// Masks, penalties, temperature, top-k, top-p, min-p, logprobs and the draw run there. With
    /// any other filter, or with processors, the row is read back and the CPU takes the step.
    ///
    /// # Errors
    ///
    /// Fails as `Sampler::sample` does, if the buffer is unfit, or if the device is lost.
    pub fn sample<'a, 'b, T: Into<GpuLogits<'b>>>(
        &self,
        sampler: &'a mut Sampler,
        logits: T,
    ) -> impl Future<Output = Result<Step>> + use<'a, T> {
        let mut samplers = [sampler];
        let arrival = self.start_steps(&mut samplers, logits.into(), Waiting::InBackground);
        async move { only(arrival?.await?.record(&mut samplers)) }
    }

    /// [`sample`](Self::sample) for one row of each sampler, in one submission: all rows or none.
    ///
    /// # Errors
    ///
    /// Fails with the first row's error, or if the samplers' rows differ in length.
    pub fn sample_batch<'a, 'b, S: BorrowMut<Sampler>, T: Into<GpuLogits<'b>>>(
        &self,
        samplers: &'a mut [S],
        logits: T,
    ) -> impl Future<Output = Result<Vec<Step>>> + use<'a, S, T> {
        let mut rows: Vec<&mut Sampler> = samplers.iter_mut().map(S::borrow_mut).collect();
        let arrival = self.start_steps(&mut rows, logits.into(), Waiting::InBackground);
        async move { arrival?.await?.record(samplers) }
    }

    /// [`Sampler::apply_penalties`] in place in the caller's buffer.
    ///
    /// # Errors
    ///
    /// Fails if the buffer is unfit, or if the device is lost.
    pub fn apply_penalties<'b, T: Into<GpuLogits<'b>>>(
        &self,
        sampler: &Sampler,
        logits: T,
    ) -> impl Future<Output = Result<()>> + use<T> {
        let done = self.start_penalties(&[sampler], logits.into(), Waiting::InBackground);
        async move { done?.await }
    }

    /// [`apply_penalties`](Self::apply_penalties) for one row of each sampler.
    ///
    /// # Errors
    ///
    /// Fails as `apply_penalties` does, or if the samplers' rows differ in length.
    pub fn apply_penalties_batch<'b, S: Borrow<Sampler>, T: Into<GpuLogits<'b>>>(
        &self,
        samplers: &[S],
        logits: T,
    ) -> impl Future<Output = Result<()>> + use<S, T> {
        let rows: Vec<&Sampler> = samplers.iter().map(S::borrow).collect();
        let done = self.start_penalties(&rows, logits.into(), Waiting::InBackground);
        async move { done?.await }
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
