//! Calls that are one submission and one read-back: a step, or penalties in place.

use std::borrow::BorrowMut;

use super::commands::Commands;
use super::faults::{Blame, Faults};
use super::flight::{InFlight, Waiting};
use super::jobs::Work;
use super::layout::Mode;
use super::outcomes::Answers;
use super::pipelines::Pipelines;
use super::prepare::{Ahead, Buffers, Prepared, Preparer};
use super::read_back::ReadBack;
use super::{Gpu, GpuLogits, State, released};
use crate::batch;
use crate::error::Result;
use crate::sampler::{Sampler, Step, with_workspace};

/// The results of a step for each row, which no sampler has seen yet. It is empty for no rows.
pub(crate) struct Arrived(Option<(Answers, ReadBack)>);

impl Arrived {
    /// Records the step in all samplers or in none. Rows that were read back are sampled here.
    pub fn record(self, samplers: &mut [impl BorrowMut<Sampler>]) -> Result<Vec<Step>> {
        let Some((answers, read_back)) = self.0 else { return Ok(Vec::new()) };
        let choices = answers.choices(samplers, &read_back, 0, &mut Vec::new())?;
        batch::record_all(samplers, choices)
    }
}

impl Gpu {
    /// Prepares and submits the work, and starts its read-back without waiting for it.
    pub(super) fn launch_work(
        &self,
        work: Work<'_>,
        mut faults: Faults,
        pipelines: &mut Pipelines,
        buffers: &mut Buffers,
    ) -> Result<(Answers, InFlight)> {
        let mut commands = Commands::default();
        let preparer = Preparer { gpu: self, pipelines, buffers, commands: &mut commands };
        let Prepared { results, answers } = faults
            .watch(self.device(), Blame::Ours, || preparer.prepare(work, &Ahead::default()))?;
        Ok((answers, self.launch(commands, &results, faults, &buffers.pool)?))
    }

    fn start(
        &self,
        work: Option<Work<'_>>,
        faults: Faults,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<Arrived>> + use<>> {
        let launched = {
            let mut state = self.state();
            let State { pipelines, buffers, .. } = state.as_mut().ok_or_else(released)?;
            work.map(|work| self.launch_work(work, faults, pipelines, buffers)).transpose()?
        };
        let pending = launched.map(|(answers, flight)| (answers, flight.start_waiting(waiting)));
        Ok(async move {
            let Some((answers, pending)) = pending else { return Ok(Arrived(None)) };
            Ok(Arrived(Some((answers, pending.await?))))
        })
    }

    pub(crate) fn start_steps(
        &self,
        samplers: &mut [&mut Sampler],
        logits: GpuLogits<'_>,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<Arrived>> + use<>> {
        let mut work = None;
        let mut faults = Faults::default();
        if let Some(width) = batch::common_width(samplers)? {
            let rows = logits.whole_rows(samplers.len(), width)?;
            let is_trusted = self.is_trusted(&mut faults)?;
            let work = work.insert(Work::new(Mode::Sample, logits, rows, 0));
            samplers.iter_mut().for_each(|sampler| work.add_next_step(sampler, is_trusted));
        }
        self.start(work, faults, waiting)
    }

    /// Penalties return nothing, but still read back, since only that shows that the device is
    /// alive.
    pub(crate) fn start_penalties(
        &self,
        samplers: &[&Sampler],
        logits: GpuLogits<'_>,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        logits.check_usage(Mode::PenalizeInPlace, false)?;
        let mut work = None;
        let mut faults = Faults::default();
        if let Some(vocab_size) = batch::common_width(samplers)? {
            let (first_token, width) = logits.shard.unwrap_or((0, vocab_size));
            samplers[0].check_shard(Some(first_token), width)?;
            let rows = logits.rows(samplers.len(), width)?;
            if !self.is_trusted(&mut faults)? {
                return Err(super::trial::failed());
            }
            let work = work.insert(Work::new(Mode::PenalizeInPlace, logits, rows, 0));
            with_workspace(|workspace| {
                for sampler in samplers {
                    let mut edits =
                        sampler.penalties(first_token, width, &mut workspace.plan.edits);
                    work.add_penalties(&sampler.setup.rules.formula, &mut edits, first_token);
                }
            });
        }
        let arrival = self.start(work, faults, waiting)?;
        Ok(async { arrival.await.map(drop) })
    }
}
