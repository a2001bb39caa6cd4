//! A submission whose results are on their way to the host.

use super::commands::{Commands, Region};
use super::faults::{Blame, Faults};
use super::memory::Pool;
use super::pipelines::Pipelines;
use super::prepare::Buffers;
use super::read_back::ReadBack;
use super::{Gpu, released, wgpu};
use crate::error::{Code, Result};

/// Who waits for the device. Browsers need nobody to.
#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    InBackground,
    #[cfg(not(target_arch = "wasm32"))]
    Here,
}

/// A submission together with its pending read-back and the errors that it may yet report.
pub(super) struct InFlight {
    pub gpu: Gpu,
    pub read_back: ReadBack,
    #[cfg_attr(target_arch = "wasm32", expect(dead_code, reason = "browsers need no polling"))]
    pub submission: Option<wgpu::SubmissionIndex>,
    faults: Faults,
}

impl Gpu {
    /// Submits the commands. Our own buffers were checked earlier, so errors are the caller's.
    pub(super) fn submit(
        &self,
        commands: &Commands,
        faults: &mut Faults,
        pool: &Pool,
    ) -> Option<wgpu::SubmissionIndex> {
        commands.count(&pool.meter);
        pool.meter.count(|stats| stats.submits += 1);
        let device = self.device();
        faults
            .watch(device, Blame::Callers, || super::submit(self.queue(), commands.finish(device)))
    }

    /// Adds the commands to the caller's encoder. A buffer that is unfit would spoil all of that,
    /// so they are first tried in one of ours.
    pub(super) fn record(
        &self,
        commands: &Commands,
        encoder: &mut wgpu::CommandEncoder,
        faults: &mut Faults,
    ) -> Result<()> {
        let device = self.device();
        faults.watch(device, Blame::Callers, || commands.finish(device));
        self.recover_from(faults.check_if_known())?;
        commands.count(&self.0.meter);
        faults.watch(device, Blame::Callers, || commands.encode(device, encoder));
        Ok(())
    }

    /// After a failure of ours, whatever was being set up may be half made, so none of it is kept.
    pub(super) fn recover_from(&self, result: Result<()>) -> Result<()> {
        let mut state = self.state();
        let state = state.as_mut().ok_or_else(released)?;
        if result.as_ref().is_err_and(|error| error.code() != Code::InvalidBuffer) {
            state.pipelines = Pipelines::default();
            state.buffers = Buffers::new(self.device(), &self.0.meter);
        }
        result
    }

    /// Submits the commands together with a read-back of `results`.
    pub(super) fn launch(
        &self,
        mut commands: Commands,
        results: &[Region],
        mut faults: Faults,
        pool: &Pool,
    ) -> Result<InFlight> {
        let device = self.device();
        let read_back = faults
            .watch(device, Blame::Ours, || ReadBack::new(device, pool, results, &mut commands))?;
        let submission = self.submit(&commands, &mut faults, pool);
        faults.watch(device, Blame::Ours, || read_back.map(&pool.meter));
        Ok(InFlight { gpu: self.clone(), read_back, submission, faults })
    }
}

impl InFlight {
    /// Starts the wait for the results, which then arrive whether or not the future is polled.
    pub fn start_waiting(self, waiting: Waiting) -> impl Future<Output = Result<ReadBack>> + use<> {
        match waiting {
            #[cfg(not(target_arch = "wasm32"))]
            Waiting::Here => self.wait_here(),
            #[cfg(not(target_arch = "wasm32"))]
            Waiting::InBackground => self.wait_in_background(),
            #[cfg(target_arch = "wasm32")]
            Waiting::InBackground => {}
        }
        let Self { gpu, read_back, faults, .. } = self;
        async move {
            let checked = faults.check(read_back.arrival().await).await;
            gpu.recover_from(checked).map(|()| read_back)
        }
    }
}
