//! Steps that do not wait for each other's tokens.

mod device_edits;
mod ids;
mod queue;
mod rows;

use std::borrow::BorrowMut;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

pub use ids::GpuIds;
pub(crate) use queue::Queue;

use super::{Gpu, GpuLogits, Waiting, lock, wgpu};
use crate::error::{Code, Error, Result};
use crate::sampler::{Sampler, Step};

/// Draws tokens on the device and leaves them there for the model's next pass, so that the host
/// waits once for many steps. The tokens are the CPU's, at any depth.
///
/// It borrows its samplers, which see a step only when it is collected. Dropping it drops the
/// steps that were not, and frees its memory.
///
/// ```ignore-wasm32
/// use logitwise::wgpu::util::{BufferInitDescriptor, DeviceExt};
/// use logitwise::{Gpu, GpuIds, Params, Sampler, wgpu};
///
/// let gpu = Gpu::new_blocking()?;
/// let buffer = |contents: &[u8], usage| {
///     gpu.device().create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
/// };
/// let row = [3.0f32, 4.0, 1.0].map(f32::to_le_bytes);
/// let logits = buffer(row.as_flattened(), wgpu::BufferUsages::STORAGE);
/// let ids = buffer(&[0; 4], wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST);
///
/// let params = Params::from_json(r#"{ "temperature": 0, "presence_penalty": 2 }"#)?;
/// let mut samplers = [Sampler::new(&params, 3)?];
/// let run = gpu.run_ahead(&mut samplers)?;
/// for _ in 0..3 {
///     // The model's pass goes here: it reads `ids` and writes `logits`.
///     run.enqueue(&logits, GpuIds::u32(&ids))?;
/// }
/// let tokens: Vec<u32> = run.collect_blocking()?[0].iter().map(|step| step.token).collect();
/// assert_eq!(tokens, [1, 0, 1]);
/// # Ok::<(), logitwise::Error>(())
/// ```
pub struct RunAhead<'a> {
    /// Locked, so that steps can be enqueued while a collection is pending.
    inner: Mutex<(Queue, Vec<&'a mut Sampler>)>,
    is_collecting: AtomicBool,
}

impl Gpu {
    /// Starts a run with one row for each sampler, and uploads their histories.
    ///
    /// # Errors
    ///
    /// Fails if the samplers' rows differ in length, or if the histories do not fit the device.
    pub fn run_ahead<'a>(
        &self,
        samplers: &'a mut [impl BorrowMut<Sampler>],
    ) -> Result<RunAhead<'a>> {
        self.start_run(samplers, false)
    }

    /// [`run_ahead`](Self::run_ahead), also under settings that look at the last tokens, such as
    /// `bad_words`, DRY or a thinking budget.
    ///
    /// The device guesses each token without those, and the host checks it on a copy of the row, so
    /// the logits need `COPY_SRC`. See [`RunAhead::has_guessed_wrong`].
    ///
    /// # Errors
    ///
    /// Fails as `run_ahead` does.
    pub fn run_ahead_guessing<'a>(
        &self,
        samplers: &'a mut [impl BorrowMut<Sampler>],
    ) -> Result<RunAhead<'a>> {
        self.start_run(samplers, true)
    }

    fn start_run<'a>(
        &self,
        samplers: &'a mut [impl BorrowMut<Sampler>],
        may_guess: bool,
    ) -> Result<RunAhead<'a>> {
        let samplers: Vec<_> = samplers.iter_mut().map(BorrowMut::borrow_mut).collect();
        let inner = Mutex::new((Queue::open(self, &samplers, may_guess)?, samplers));
        Ok(RunAhead { inner, is_collecting: AtomicBool::new(false) })
    }
}

/// Ends a collection, however its future ends.
struct Collecting<'a>(&'a AtomicBool);

impl Drop for Collecting<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

impl<'a> RunAhead<'a> {
    /// How many steps may be uncollected.
    ///
    /// It is 1 if a setting needs the host between steps, as a grammar does. Then the ids hold a
    /// step's tokens once it has been collected.
    pub fn depth(&self) -> usize {
        lock(&self.inner).0.depth()
    }

    /// Whether the last collected step has another token than the device gave the model.
    ///
    /// That step is right, and it is the run's last. Drop the run, cut the model's cache back to
    /// before that token, and feed it from the host.
    pub fn has_guessed_wrong(&self) -> bool {
        lock(&self.inner).0.has_guessed_wrong()
    }

    /// Submits a step that draws one token for each row and writes it to `ids`. It does not wait.
    ///
    /// A row that has finished or failed takes no more steps, but still gets a valid id.
    ///
    /// # Errors
    ///
    /// Fails, having enqueued nothing, if [`depth`](Self::depth) steps are uncollected, or if a
    /// buffer is too small or lacks a usage.
    pub fn enqueue<'b>(
        &self,
        logits: impl Into<GpuLogits<'b>>,
        ids: impl Into<Option<GpuIds<'b>>>,
    ) -> Result<()> {
        let (queue, samplers) = &mut *lock(&self.inner);
        queue.enqueue(samplers, logits.into(), ids.into(), None)
    }

    /// [`enqueue`](Self::enqueue) into the caller's encoder, so that a model's pass and its
    /// sampling share a submission.
    ///
    /// An encoder may hold several steps. Submit the steps in their order, and before the next
    /// `enqueue` or [`collect`](Self::collect).
    ///
    /// # Errors
    ///
    /// Fails as `enqueue` does, and then has left the encoder alone.
    pub fn record<'b>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        logits: impl Into<GpuLogits<'b>>,
        ids: impl Into<Option<GpuIds<'b>>>,
    ) -> Result<()> {
        let (queue, samplers) = &mut *lock(&self.inner);
        queue.enqueue(samplers, logits.into(), ids.into(), Some(encoder))
    }

    /// For each row, the steps enqueued before this call and not yet collected, in one read-back.
    ///
    /// More can be enqueued while the future is pending. If it is dropped, the next call has its
    /// steps.
    ///
    /// # Errors
    ///
    /// The steps before a fault are returned, and the next call fails with it; this one does if
    /// there are none. A fault of one row, such as NaN, ends that row alone. A lost device or an
    /// unusable buffer ends them all. Each sampler can then go on from its last collected step.
    pub fn collect(&self) -> impl Future<Output = Result<Vec<Vec<Step>>>> + use<'_, 'a> {
        self.collect_with(Waiting::InBackground)
    }

    /// [`collect`](Self::collect) without async.
    ///
    /// # Errors
    ///
    /// Fails as `collect` does.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn collect_blocking(&self) -> Result<Vec<Vec<Step>>> {
        pollster::block_on(self.collect_with(Waiting::Here))
    }

    fn collect_with(
        &self,
        waiting: Waiting,
    ) -> impl Future<Output = Result<Vec<Vec<Step>>>> + use<'_, 'a> {
        let started = if self.is_collecting.swap(true, Ordering::Acquire) {
            Err(Error::new(Code::Busy, "the run is being collected; await or drop that call first"))
        } else {
            let collecting = Collecting(&self.is_collecting);
            lock(&self.inner).0.request(waiting).map(|ticket| (ticket, collecting))
        };
        async move {
            let (ticket, _collecting) = started?;
            std::future::poll_fn(|context| lock(&self.inner).0.poll(ticket, context)).await;
            let (queue, samplers) = &mut *lock(&self.inner);
            queue.record(samplers, ticket)
        }
    }
}

impl fmt::Debug for RunAhead<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunAhead").finish_non_exhaustive()
    }
}
