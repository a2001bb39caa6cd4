//! What only native targets need: blocking calls, and polling for the async ones.

use std::borrow::{Borrow, BorrowMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use super::flight::{InFlight, Waiting};
use super::read_back::Signal;
use super::{Gpu, GpuLogits, only, wgpu};
use crate::error::Result;
use crate::sampler::{Sampler, Step};

/// One wait for the device, and the signal to which a failure is reported.
struct Wait {
    device: wgpu::Device,
    submission: Option<wgpu::SubmissionIndex>,
    signal: Signal,
}

impl Wait {
    fn run(self) {
        let Self { device, submission: submission_index, signal } = self;
        let poll = || device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        // After a driver reset wgpu panics here, and may never end the read-back's maps.
        if !matches!(catch_unwind(AssertUnwindSafe(poll)), Ok(Ok(_))) {
            signal.report(false);
        }
    }
}

/// A thread that waits for submissions, so that async calls work on any executor and block none.
/// It ends when this is dropped.
pub(super) struct Poller(mpsc::Sender<Wait>);

impl Poller {
    fn start() -> Self {
        let (sender, waits) = mpsc::channel();
        let thread = std::thread::Builder::new().name("logitwise-gpu".into());
        let _ = thread.spawn(move || waits.iter().for_each(Wait::run));
        Self(sender)
    }
}

impl InFlight {
    fn wait(&self) -> Wait {
        let device = self.gpu.device().clone();
        let signal = self.read_back.signal.clone();
        Wait { device, submission: self.submission.clone(), signal }
    }

    pub(super) fn wait_here(&self) {
        self.wait().run();
    }

    pub(super) fn wait_in_background(&self) {
        let is_sent = self.gpu.state().as_mut().is_some_and(|state| {
            state.poller.get_or_insert_with(Poller::start).0.send(self.wait()).is_ok()
        });
        // With no thread to be had, waiting here is the only way on.
        if !is_sent {
            self.wait_here();
        }
    }
}

impl Gpu {
    /// [`new`](Self::new) without async. `WGPU_BACKEND` and wgpu's other variables apply.
    ///
    /// # Errors
    ///
    /// Fails if there is no adapter.
    pub fn new_blocking() -> Result<Self> {
        pollster::block_on(Self::new())
    }

    /// [`sample`](Self::sample) without async.
    ///
    /// # Errors
    ///
    /// Fails as `sample` does.
    pub fn sample_blocking<'a>(
        &self,
        sampler: &mut Sampler,
        logits: impl Into<GpuLogits<'a>>,
    ) -> Result<Step> {
        only(self.sample_batch_blocking(&mut [sampler], logits))
    }

    /// [`sample_batch`](Self::sample_batch) without async.
    ///
    /// # Errors
    ///
    /// Fails as `sample_batch` does.
    pub fn sample_batch_blocking<'a>(
        &self,
        samplers: &mut [impl BorrowMut<Sampler>],
        logits: impl Into<GpuLogits<'a>>,
    ) -> Result<Vec<Step>> {
        let mut rows: Vec<_> = samplers.iter_mut().map(BorrowMut::borrow_mut).collect();
        let arrival = self.start_steps(&mut rows, logits.into(), Waiting::Here)?;
        pollster::block_on(arrival)?.record(samplers)
    }

    /// [`apply_penalties`](Self::apply_penalties) without async.
    ///
    /// # Errors
    ///
    /// Fails as `apply_penalties` does.
    pub fn apply_penalties_blocking<'a>(
        &self,
        sampler: &Sampler,
        logits: impl Into<GpuLogits<'a>>,
    ) -> Result<()> {
        self.apply_penalties_batch_blocking(&[sampler], logits)
    }

    /// [`apply_penalties_batch`](Self::apply_penalties_batch) without async.
    ///
    /// # Errors
    ///
    /// Fails as `apply_penalties_batch` does.
    pub fn apply_penalties_batch_blocking<'a>(
        &self,
        samplers: &[impl Borrow<Sampler>],
        logits: impl Into<GpuLogits<'a>>,
    ) -> Result<()> {
        let rows: Vec<_> = samplers.iter().map(Borrow::borrow).collect();
        pollster::block_on(self.start_penalties(&rows, logits.into(), Waiting::Here)?)
    }
}

#[cfg(test)]
mod tests {
    use super::super::commands::Commands;
    use super::super::prepare::Buffers;
    use super::super::read_back::ReadBack;
    use super::*;

    /// No test can reset a driver, but a callback can make `poll` panic as a reset does.
    #[test]
    fn a_panic_while_waiting_is_a_lost_device() {
        let gpu = Gpu::new_blocking().unwrap();
        let device = gpu.device().clone();
        let pool = Buffers::new(gpu.device(), &gpu.0.meter).pool;
        let read_back = ReadBack::new(&device, &pool, &[], &mut Commands::default()).unwrap();
        gpu.queue().on_submitted_work_done(|| panic!("the driver was reset"));
        Wait { device, submission: None, signal: read_back.signal.clone() }.run();
        let error = pollster::block_on(read_back.arrival()).unwrap_err();
        assert_eq!(error.code(), crate::error::Code::DeviceLost);
    }
}
