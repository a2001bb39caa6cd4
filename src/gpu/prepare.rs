//! The first stage: leases a call's memory, uploads its plans, and lists its commands.

use std::ops::Range;
use std::sync::Arc;

use wgpu::BufferUsages as Usage;

use super::commands::{Commands, Dispatch, Region};
use super::jobs::{Group, Work};
use super::layout::{Binding, Call, Mode};
use super::logits::Memory;
use super::memory::{Lease, Pool, Scratch};
use super::outcomes::Answers;
use super::pipelines::Pipelines;
use super::{Gpu, Meter, wgpu};
use crate::error::Result;

const VECTOR_BYTES: u64 = 16;

/// The memory of a `Gpu`'s own calls, or of one run.
pub(super) struct Buffers {
    pub pool: Pool,
    /// For logits that cannot be bound where they are.
    rows: Scratch,
    tables: Scratch,
    board: Scratch,
    last_stamp: u32,
}

impl Buffers {
    pub fn new(device: &wgpu::Device, meter: &Meter) -> Self {
        let [rows, tables, board] = Default::default();
        Self { pool: Pool::new(device, meter), rows, tables, board, last_stamp: 0 }
    }
}

/// The extra buffers that a step has when it is part of a run ahead.
#[derive(Default)]
pub(super) struct Ahead {
    /// The run's ledger on the device, which takes the place of each group's own.
    pub device_edits: Option<Arc<Lease>>,
    pub ids: Option<Region>,
}

/// A call that is ready to be encoded.
pub(super) struct Prepared {
    /// The region that the host reads back for each group.
    pub results: Vec<Region>,
    pub answers: Answers,
}

pub(super) struct Preparer<'a> {
    pub gpu: &'a Gpu,
    pub pipelines: &'a mut Pipelines,
    pub buffers: &'a mut Buffers,
    pub commands: &'a mut Commands,
}

impl Preparer<'_> {
    pub fn prepare(mut self, work: Work<'_>, ahead: &Ahead) -> Result<Prepared> {
        work.logits.check_usage(work.mode, work.groups.iter().any(|g| !g.row_copies.is_empty()))?;
        let stamp = self.buffers.last_stamp.checked_add(1).unwrap_or(1);
        self.buffers.last_stamp = stamp;
        let results = work.groups.iter().map(|group| self.add_group(&work, group, ahead, stamp));
        let results = results.collect::<Result<_>>()?;
        let groups = work.groups.into_iter().map(|group| group.answers).collect();
        let (dtype, is_penalized) = (work.logits.dtype, work.logits.is_penalized);
        Ok(Prepared { results, answers: Answers { stamp, dtype, is_penalized, groups } })
    }

    /// Uploads to a buffer of the step's own, since uploads take effect before a submission's
    /// commands.
    fn upload(&mut self, bytes: &[u8]) -> Result<Region> {
        let size = (bytes.len() as u64).next_multiple_of(VECTOR_BYTES);
        let buffer = self.commands.hold(self.buffers.pool.storage(size)?);
        self.buffers.pool.write(self.gpu.queue(), &buffer, 0, bytes);
        Ok(Region::new(&buffer, 0..size))
    }

    /// Returns the part of the group's results that the host is to read.
    fn add_group(
        &mut self,
        work: &Work<'_>,
        group: &Group,
        ahead: &Ahead,
        stamp: u32,
    ) -> Result<Region> {
        let (ids_at, id_bytes) = (4 * group.ids_at() as u64, 4 * work.id_words as u64);
        let end = ids_at + id_bytes * group.rows.len() as u64;
        let results = self.commands.hold(self.buffers.pool.storage(end)?);
        self.commands.clear(Region::new(&results, 0..end));

        let logits = (!group.jobs.is_empty()).then(|| self.place(work, &group.span)).transpose()?;
        let call = Call {
            stamp,
            dtype: work.logits.dtype as u32,
            origin: logits.as_ref().map_or(0, |at| at.origin / work.logits.dtype.size() as u64)
                as u32,
            whole_vectors: logits.as_ref().map_or(0, |at| at.region.size() / VECTOR_BYTES) as u32,
            ..Call::default()
        };
        let plan = self.upload(bytemuck::cast_slice(&group.plan(call)))?;
        self.commands.copy(Region::new(&plan.buffer, 0..4), &results, 0);
        if let Some(logits) = &logits {
            let ledger = match &ahead.device_edits {
                Some(device_edits) => Region::whole(&self.commands.hold(device_edits.clone())),
                None => self.upload(bytemuck::cast_slice(&group.ledger.words))?,
            };
            let mut bindings = vec![(Binding::Plan, plan.clone()), (Binding::Ledger, ledger)];
            bindings.extend(match work.mode {
                Mode::Sample => self.bind_for_sampling(group, &logits.region, plan, &results)?,
                Mode::PenalizeInPlace => vec![(Binding::LogitsInPlace, logits.region.clone())],
            });
            self.dispatch(work, group, bindings);
            if let (Mode::PenalizeInPlace, Some(Region { buffer, bytes })) =
                (work.mode, &logits.copy_of)
            {
                let copy = Region::new(&logits.region.buffer, 0..bytes.end - bytes.start);
                self.commands.copy(copy, buffer, bytes.start);
            }
        }

        for (span, at) in &group.row_copies {
            let row = match (work.logits.memory, &logits) {
                (Memory::Device(buffer), _) => Region::new(buffer, span.clone()),
                (_, Some(uploaded)) => {
                    let start = group.span.start;
                    Region::new(&uploaded.region.buffer, span.start - start..span.end - start)
                }
                (_, None) => unreachable!("a row of the host is copied only beside a guess"),
            };
            self.commands.copy(row, &results, 4 * *at as u64);
        }
        if let Some(Region { buffer, bytes }) = &ahead.ids {
            let at = bytes.start + id_bytes * group.rows.start as u64;
            self.commands.copy(Region::new(&results, ids_at..end), buffer, at);
        }
        Ok(Region::new(&results, 0..ids_at))
    }

    /// Binds the caller's buffer where it can be bound, and else a copy of the span.
    fn place(&mut self, work: &Work<'_>, span: &Range<u64>) -> Result<Placed> {
        let Memory::Device(buffer) = work.logits.memory else {
            let region = work.logits.with_host_bytes(span.clone(), |bytes| self.upload(bytes))?;
            return Ok(Placed { region, origin: 0, copy_of: None });
        };
        if buffer.usage().contains(Usage::STORAGE) {
            let alignment =
                u64::from(self.gpu.device().limits().min_storage_buffer_offset_alignment);
            let origin = span.start % alignment;
            let size = (origin + span.end - span.start).next_multiple_of(VECTOR_BYTES);
            let start = span.start - origin;
            let region = Region::new(buffer, start..(start + size).min(buffer.size() / 4 * 4));
            return Ok(Placed { region, origin, copy_of: None });
        }
        let source = Region::new(buffer, span.clone());
        let size = source.size().next_multiple_of(VECTOR_BYTES);
        let copy = self.commands.hold(self.buffers.rows.at_least(&self.buffers.pool, size)?);
        self.commands.copy(source.clone(), &copy, 0);
        Ok(Placed { region: Region::new(&copy, 0..size), origin: 0, copy_of: Some(source) })
    }

    fn bind_for_sampling(
        &mut self,
        group: &Group,
        logits: &Region,
        plan: Region,
        results: &wgpu::Buffer,
    ) -> Result<Vec<(Binding, Region)>> {
        let Buffers { pool, tables, board, .. } = &mut *self.buffers;
        let board_bytes = 4 * (group.board_words + group.list_words) as u64;
        let tables = self.commands.hold(tables.at_least(pool, 4 * group.table_words as u64)?);
        let board = self.commands.hold(board.at_least(pool, board_bytes)?);
        self.commands.clear(Region::new(&board, 0..4 * group.board_words as u64));
        // A binding must hold an element, even where none is read.
        let vectors = if logits.size() < VECTOR_BYTES { plan } else { logits.clone() };
        Ok(vec![
            (Binding::LogitVectors, vectors),
            (Binding::LogitWords, logits.clone()),
            (Binding::Tables, Region::whole(&tables)),
            (Binding::Board, Region::whole(&board)),
            (Binding::Results, Region::whole(results)),
        ])
    }

    fn dispatch(&mut self, work: &Work<'_>, group: &Group, bindings: Vec<(Binding, Region)>) {
        let device = self.gpu.device();
        let mode = work.mode;
        let passes = group.passes().map(|(pass, width)| Dispatch {
            pipeline: self.pipelines.get(device, pass, work.logits.dtype, &self.gpu.0.meter),
            workgroups: [width, group.jobs.len() as u32],
        });
        let passes = passes.collect();
        let bindings = bindings.into_iter().map(|(binding, region)| (binding as u32, region));
        self.commands.compute(self.pipelines.layout(device, mode), bindings.collect(), passes);
    }
}

/// A group's logits, where a shader can read them.
struct Placed {
    region: Region,
    /// The bytes from the start of the region to the start of the group's span.
    origin: u64,
    /// The caller's bytes that the region copies, if they could not be bound in place.
    copy_of: Option<Region>,
}
