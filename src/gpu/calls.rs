//! Calls that are one submission and one read-back: a step, or penalties in place.

use std::borrow::BorrowMut;

use super::commands::Commands;
use super::faults::{Blame, Faults};
use super::flight::Waiting;
use super::jobs::{Answer, Work};
use super::layout::Mode;
use super::logits::Memory;
use super::prepare::Preparer;
use super::{Gpu, GpuLogits, State, outcomes, released};
use crate::batch::{self, in_row};
use crate::error::{Code, Error, Result};
use crate::kernels::Dtype;
use crate::sampler::{Sampler, Step, with_workspace};

/// The results of a step for each row, which no sampler has seen yet.
pub(crate) struct Arrived {
    answers: Vec<Answer>,
    words: Vec<u32>,
    dtype: Dtype,
    is_penalized: bool,
}

impl Arrived {
    /// All rows or none. This is where processors run on rows that were read back.
    pub fn record(self, samplers: &mut [impl BorrowMut<Sampler>]) -> Result<Vec<Step>> {
        let choices = samplers.iter_mut().zip(&self.answers).map(|(sampler, &answer)| {
            outcomes::choice(
                sampler.borrow_mut(),
                answer,
                &self.words,
                self.dtype,
                self.is_penalized,
            )
        });
        let choices: Vec<_> = choices.collect();
        batch::record_all(samplers, choices)
    }
}

impl Gpu {
    /// The three stages.
    fn start(
        &self,
        work: Option<Work>,
        memory: Memory<'_>,
        mode: Mode,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<Vec<u32>>> + use<>> {
        let flight = {
            let mut state = self.state();
            let State { pipelines, buffers, .. } = state.as_mut().ok_or_else(released)?;
            let launch = |work| {
                let (mut commands, mut faults) = (Commands::default(), Faults::default());
                let preparer = Preparer { gpu: self, pipelines, buffers, commands: &mut commands };
                let results = faults
                    .watch(self.device(), Blame::Ours, || preparer.prepare(&work, memory, mode))?;
                self.launch(commands, &[results], faults, &buffers.pool)
            };
            work.map(launch).transpose()?
        };
        let landing = flight.map(|flight| flight.land(waiting));
        Ok(async move {
            let Some(landing) = landing else { return Ok(Vec::new()) };
            landing.await?.words(0)
        })
    }

    pub(crate) fn start_steps(
        &self,
        samplers: &mut [&mut Sampler],
        logits: GpuLogits<'_>,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<Arrived>> + use<>> {
        if logits.shard.is_some() {
            let message =
                "a shard can be penalised, but only a whole row can be sampled".to_owned();
            return Err(Error::on(Code::Conflict, "firstToken", message));
        }
        let (mut work, mut answers, GpuLogits { dtype, is_penalized, .. }) =
            (None, Vec::new(), logits);
        if let Some(width) = batch::common_width(samplers)? {
            let rows = logits.rows(samplers.len(), width, wgpu::BufferUsages::COPY_SRC)?;
            let work = work.insert(Work::new(rows, dtype));
            with_workspace(|workspace| {
                samplers.iter_mut().enumerate().try_for_each(|(row, sampler)| {
                    let plan = in_row(row, sampler.plan(is_penalized, &mut workspace.plan))?;
                    answers.push(work.add_step(row, &plan));
                    Ok::<_, Error>(())
                })
            })?;
        }
        let words = self.start(work, logits.memory, Mode::Sample, waiting)?;
        Ok(async move { Ok(Arrived { answers, words: words.await?, dtype, is_penalized }) })
    }

    /// Penalties have no answer, but only a read-back tells that the device is still there.
    pub(crate) fn start_penalties(
        &self,
        samplers: &[&Sampler],
        logits: GpuLogits<'_>,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        if let Memory::Host(_) = logits.memory {
            let message =
                "a slice cannot be changed in place on the GPU; use Sampler::apply_penalties"
                    .to_owned();
            return Err(Error::on(Code::InvalidBuffer, "logits", message));
        }
        let mut work = None;
        if let Some(vocab_size) = batch::common_width(samplers)? {
            let (first_token, width) = logits.shard.unwrap_or((0, vocab_size));
            samplers[0].check_shard(Some(first_token), width)?;
            let usage = wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
            let work =
                work.insert(Work::new(logits.rows(samplers.len(), width, usage)?, logits.dtype));
            with_workspace(|workspace| {
                for (row, sampler) in samplers.iter().enumerate() {
                    let mut edits =
                        sampler.penalties(first_token, width, &mut workspace.plan.edits);
                    work.add_penalties(row, &sampler.setup.rules.formula, &mut edits, first_token);
                }
            });
        }
        let words = self.start(work, logits.memory, Mode::PenaliseInPlace, waiting)?;
        Ok(async { words.await.map(drop) })
    }
}
