//! The first stage: leases a call's memory, uploads its plans, and lists its commands.

use super::commands::{Commands, Dispatch, Region};
use super::jobs::{Group, Work};
use super::layout::{Mode, Pass, STATE_BYTES};
use super::logits::Memory;
use super::memory::{Pool, Scratch};
use super::pipelines::Pipelines;
use super::{Gpu, Meter};
use crate::error::Result;

pub(super) struct Buffers {
    pub pool: Pool,
    /// The logits, keys, candidates, states and outcomes of a group.
    scratch: [Scratch; 5],
}

impl Buffers {
    pub fn new(device: &wgpu::Device, meter: &Meter) -> Self {
        Self { pool: Pool::new(device, meter), scratch: Default::default() }
    }
}

pub(super) struct Preparer<'a> {
    pub gpu: &'a Gpu,
    pub pipelines: &'a mut Pipelines,
    pub buffers: &'a mut Buffers,
    pub commands: &'a mut Commands,
}

impl Preparer<'_> {
    /// Returns where the results will be.
    pub fn prepare(mut self, work: &Work, memory: Memory<'_>, mode: Mode) -> Result<Region> {
        let source = match memory {
            Memory::Device(buffer) => buffer.clone(),
            Memory::Host(bytes) => self.upload(bytes)?,
        };
        let size = 4 * work.read_back_words.max(1) as u64;
        let results = self.commands.hold(self.buffers.pool.storage(size)?);
        for group in &work.groups {
            self.add_group(group, mode, &source, &results)?;
        }
        for (span, at) in &work.read_backs {
            self.commands.copy(Region::new(&source, span.clone()), &results, 4 * *at as u64);
        }
        Ok(Region::new(&results, 0..size))
    }

    /// Each step has its own, since an upload takes effect before any command of a submission.
    fn upload(&mut self, bytes: &[u8]) -> Result<wgpu::Buffer> {
        let buffer = self.commands.hold(self.buffers.pool.storage(bytes.len() as u64)?);
        self.buffers.pool.write(self.gpu.queue(), &buffer, 0, bytes);
        Ok(buffer)
    }

    fn add_group(
        &mut self,
        group: &Group,
        mode: Mode,
        source: &wgpu::Buffer,
        results: &wgpu::Buffer,
    ) -> Result<()> {
        let mut plan = Vec::with_capacity(group.plan_words());
        group.write_plan(&mut plan);
        let plan = Region::whole(&self.upload(bytemuck::cast_slice(&plan))?);
        let rows = Region::new(source, group.span.clone());
        let sizes = [
            rows.size() as usize,
            4 * group.tokens,
            4 * group.tokens,
            STATE_BYTES * group.jobs.len(),
            4 * group.outcomes.len(),
        ];
        let mut regions = Vec::new();
        for (scratch, size) in self.buffers.scratch.iter_mut().zip(sizes) {
            let buffer = self.commands.hold(scratch.at_least(&self.buffers.pool, size as u64)?);
            regions.push(Region::new(&buffer, 0..size as u64));
        }
        regions.splice(1..1, [plan.clone(), plan]);
        let [logits, .., states, outcomes] = &regions[..] else { return Ok(()) };

        self.commands.copy(rows, &logits.buffer, 0);
        if mode == Mode::Sample {
            self.commands.clear(states.clone());
            self.commands.clear(outcomes.clone());
        }
        let device = self.gpu.device();
        let passes =
            Pass::ALL.into_iter().filter(|(pass, _)| pass.mode() == mode).map(|(pass, _)| {
                let width = match pass {
                    Pass::Prepare | Pass::CountBins | Pass::Gather => group.chunks(),
                    Pass::ChooseBins | Pass::ChooseToken => 1,
                    Pass::PenaliseInPlace => group.edit_chunks().max(1),
                };
                let pipeline = self.pipelines.get(device, pass, &self.gpu.0.meter);
                Dispatch { pipeline, workgroups: [width, group.jobs.len() as u32] }
            });
        let passes = passes.collect();
        let bindings = mode.bindings().iter().map(|&at| (at as u32, regions[at as usize].clone()));
        self.commands.compute(self.pipelines.layout(device, mode), bindings.collect(), passes);
        match mode {
            Mode::Sample => {
                self.commands.copy(outcomes.clone(), results, 4 * group.outcomes.start as u64)
            }
            Mode::PenaliseInPlace => self.commands.copy(logits.clone(), source, group.span.start),
        }
        Ok(())
    }
}
