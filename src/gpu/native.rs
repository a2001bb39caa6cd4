//! What only native targets need: blocking calls, and polling for the async ones.

use std::borrow::{Borrow, BorrowMut};
use std::sync::mpsc;

use super::submit::InFlight;
use super::{Gpu, GpuLogits, Session, only};
use crate::error::Result;
use crate::sampler::{Sampler, Step};

fn wait(device: &wgpu::Device, index: Option<wgpu::SubmissionIndex>) {
    // A failure here fails the read-back too, which is where it is reported.
    let _ = device.poll(wgpu::PollType::Wait { submission_index: index, timeout: None });
}

/// A thread that waits for submissions, so that async calls work on any executor and block none.
/// It ends when this is dropped.
pub(super) struct Poller(mpsc::Sender<Option<wgpu::SubmissionIndex>>);

impl Session {
    pub(super) fn poll_in_background(&mut self, index: Option<wgpu::SubmissionIndex>) {
        let poller = self.poller.get_or_insert_with(|| {
            let (sender, submissions) = mpsc::channel();
            let device = self.device.clone();
            let thread = std::thread::Builder::new().name("logitwise-gpu".into());
            let _ = thread.spawn(move || submissions.iter().for_each(|index| wait(&device, index)));
            Poller(sender)
        });
        // With no thread to be had, waiting here is the only way on.
        if let Err(mpsc::SendError(index)) = poller.0.send(index) {
            wait(&self.device, index);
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

    fn answers_blocking(&self, flight: Option<InFlight>) -> Result<Vec<u32>> {
        let Some(flight) = flight else { return Ok(Vec::new()) };
        wait(&self.0.device, flight.index.clone());
        pollster::block_on(flight.answers())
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
        let (flight, pending) = self.submit_steps(samplers, logits.into())?;
        pending.record(samplers, &self.answers_blocking(flight)?)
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
        self.answers_blocking(self.submit_penalties(samplers, logits.into())?).map(drop)
    }
}
