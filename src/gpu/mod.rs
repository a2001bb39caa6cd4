//! Runs planned steps on a wgpu device.
//!
//! The host keeps all of a sequence's state, and sends the device a small plan for each step. So
//! one sampler can move between the CPU and any device, and a lost device loses nothing.

mod jobs;
mod layout;
mod logits;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod outcomes;
mod resources;
mod submit;

use std::borrow::{Borrow, BorrowMut};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jobs::{Answer, Work};
pub use logits::GpuLogits;
use logits::Memory;
use resources::{Pass, Resources};
use submit::InFlight;

use crate::batch::{self, in_row};
use crate::error::{Code, Error, Result};
use crate::kernels::Dtype;
use crate::sampler::{Sampler, Step, with_workspace};

/// Samples logits where they are, on a GPU, so that only the token comes back. It gives the
/// CPU's tokens. Clones share the device and its buffers.
///
/// Each call has captured its logits by the time it returns its future. A call that fails has
/// changed no sampler, which can then go on with the CPU.
///
/// ```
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
    /// None once released.
    session: Mutex<Option<Session>>,
}

struct Session {
    device: wgpu::Device,
    queue: wgpu::Queue,
    owns_device: bool,
    resources: Resources,
    #[cfg(not(target_arch = "wasm32"))]
    poller: Option<native::Poller>,
}

/// What a [`Gpu`] has asked of its device so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuStats {
    /// One for each call.
    pub submits: u64,
    /// One for each call.
    pub read_backs: u64,
    /// The size of all read-backs.
    pub bytes_read_back: u64,
    /// Stays the same in a steady state.
    pub buffers_created: u64,
    /// Stays the same in a steady state.
    pub pipelines_created: u64,
}

/// How to turn a submission's answers into steps.
pub(crate) struct Pending {
    answers: Vec<Answer>,
    dtype: Dtype,
    is_penalized: bool,
}

impl Pending {
    pub fn record(
        &self,
        samplers: &mut [impl BorrowMut<Sampler>],
        words: &[u32],
    ) -> Result<Vec<Step>> {
        let choices = samplers.iter_mut().zip(&self.answers).map(|(sampler, &answer)| {
            outcomes::choice(sampler.borrow_mut(), answer, words, self.dtype, self.is_penalized)
        });
        let choices: Vec<_> = choices.collect();
        batch::record_all(samplers, choices)
    }
}

fn released() -> Error {
    Error::new(Code::Freed, "this Gpu has been released")
}

fn only(steps: Result<Vec<Step>>) -> Result<Step> {
    steps.map(|mut steps| steps.swap_remove(0))
}

fn no_adapter(cause: &dyn fmt::Display) -> Error {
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
            return Err(no_adapter(&"WebGPU needs a page or a worker"));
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
        let adapter =
            instance.request_adapter(&options).await.map_err(|fault| no_adapter(&fault))?;
        let descriptor = wgpu::DeviceDescriptor { label: Some("logitwise"), ..Default::default() };
        let (device, queue) =
            adapter.request_device(&descriptor).await.map_err(|fault| no_adapter(&fault))?;
        Ok(Self::with_device(&device, &queue, owns_device))
    }

    /// Uses the caller's device, which needs no feature and only the default limits. Nothing is
    /// allocated until the first call.
    pub fn from_device(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self::with_device(device, queue, false)
    }

    #[cfg_attr(
        target_arch = "wasm32",
        expect(clippy::arc_with_non_send_sync, reason = "it is Send natively")
    )]
    fn with_device(device: &wgpu::Device, queue: &wgpu::Queue, owns_device: bool) -> Self {
        let session = Session {
            device: device.clone(),
            queue: queue.clone(),
            owns_device,
            resources: Resources::default(),
            #[cfg(not(target_arch = "wasm32"))]
            poller: None,
        };
        Self(Arc::new(Shared {
            device: device.clone(),
            queue: queue.clone(),
            session: Mutex::new(Some(session)),
        }))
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
        self.lock().as_ref().map(|session| session.resources.stats).unwrap_or_default()
    }

    /// Frees our buffers at once, and the device too if [`new`](Self::new) made it. Later calls
    /// fail, except that releasing again does nothing.
    pub fn release(&self) {
        if let Some(mut session) = self.lock().take() {
            session.resources.clear();
            if session.owns_device {
                session.device.destroy();
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Session>> {
        self.0.session.lock().unwrap_or_else(PoisonError::into_inner)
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
        let started = self.start_steps(&mut samplers, logits.into());
        async move {
            let (answers, pending) = started?;
            only(pending.record(&mut samplers, &answers.await?))
        }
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
        let started = self.start_steps(&mut rows, logits.into());
        async move {
            let (answers, pending) = started?;
            pending.record(samplers, &answers.await?)
        }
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
        self.start_penalties(&[sampler], logits.into())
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
        self.start_penalties(&samplers.iter().map(S::borrow).collect::<Vec<_>>(), logits.into())
    }

    pub(crate) fn start_penalties(
        &self,
        samplers: &[&Sampler],
        logits: GpuLogits<'_>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let answers = self.submit_penalties(samplers, logits).map(|flight| self.answers(flight));
        async move { answers?.await.map(drop) }
    }

    pub(crate) fn start_steps(
        &self,
        samplers: &mut [&mut Sampler],
        logits: GpuLogits<'_>,
    ) -> Result<(impl Future<Output = Result<Vec<u32>>> + use<>, Pending)> {
        let (flight, pending) = self.submit_steps(samplers, logits)?;
        Ok((self.answers(flight), pending))
    }

    fn answers(&self, flight: Option<InFlight>) -> impl Future<Output = Result<Vec<u32>>> + use<> {
        #[cfg(not(target_arch = "wasm32"))]
        if let (Some(flight), Some(session)) = (&flight, self.lock().as_mut()) {
            session.poll_in_background(flight.index.clone());
        }
        async move {
            match flight {
                Some(flight) => flight.answers().await,
                None => Ok(Vec::new()),
            }
        }
    }

    fn submit(
        &self,
        work: Option<&Work>,
        memory: Memory<'_>,
        passes: &[Pass],
    ) -> Result<Option<InFlight>> {
        let mut session = self.lock();
        let session = session.as_mut().ok_or_else(released)?;
        work.map(|work| session.submit(self, work, memory, passes)).transpose()
    }

    fn submit_steps(
        &self,
        samplers: &mut [impl BorrowMut<Sampler>],
        logits: GpuLogits<'_>,
    ) -> Result<(Option<InFlight>, Pending)> {
        if logits.shard.is_some() {
            return Err(Error::on(
                Code::Conflict,
                "firstToken",
                "a shard can be penalised, but only a whole row can be sampled".into(),
            ));
        }
        let mut pending =
            Pending { answers: Vec::new(), dtype: logits.dtype, is_penalized: logits.is_penalized };
        let mut work = None;
        if let Some(width) = batch::common_width(samplers)? {
            let rows = logits.rows(samplers.len(), width, wgpu::BufferUsages::COPY_SRC)?;
            let work = work.insert(Work::new(rows, logits.dtype));
            with_workspace(|workspace| {
                samplers.iter_mut().enumerate().try_for_each(|(row, sampler)| {
                    let plan = in_row(
                        row,
                        sampler.borrow_mut().plan(logits.is_penalized, &mut workspace.plan),
                    )?;
                    pending.answers.push(work.add_step(row, &plan));
                    Ok::<_, Error>(())
                })
            })?;
        }
        let passes =
            [Pass::Prepare, Pass::CountBins, Pass::ChooseBins, Pass::Gather, Pass::ChooseToken];
        Ok((self.submit(work.as_ref(), logits.memory, &passes)?, pending))
    }

    fn submit_penalties(
        &self,
        samplers: &[impl Borrow<Sampler>],
        logits: GpuLogits<'_>,
    ) -> Result<Option<InFlight>> {
        if let Memory::Host(_) = logits.memory {
            let message =
                "a slice cannot be changed in place on the GPU; use Sampler::apply_penalties"
                    .to_owned();
            return Err(Error::on(Code::InvalidBuffer, "logits", message));
        }
        let mut work = None;
        if let Some(vocab_size) = batch::common_width(samplers)? {
            let (first_token, width) = logits.shard.unwrap_or((0, vocab_size));
            samplers[0].borrow().check_shard(Some(first_token), width)?;
            let rows = logits.rows(
                samplers.len(),
                width,
                wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST,
            )?;
            let work = work.insert(Work::new(rows, logits.dtype));
            with_workspace(|workspace| {
                for (row, sampler) in samplers.iter().map(Borrow::borrow).enumerate() {
                    let mut edits =
                        sampler.penalties(first_token, width, &mut workspace.plan.edits);
                    work.add_penalties(row, &sampler.setup.rules.formula, &mut edits, first_token);
                }
            });
        }
        self.submit(work.as_ref(), logits.memory, &[Pass::PenaliseInPlace])
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
