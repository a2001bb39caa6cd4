//! A run's steps on their way through the device: enqueued, then requested, then recorded.
//!
//! The samplers are lent to each call, so that Rust and JavaScript can each own them in their way.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use super::super::commands::{Commands, Region};
use super::super::faults::{Blame, Boxed, Faults};
use super::super::jobs::{Work, runs_on_device};
use super::super::layout::Mode;
use super::super::outcomes::{Answer, Answers};
use super::super::prepare::{Ahead, Buffers, Prepared, Preparer};
use super::super::read_back::ReadBack;
use super::super::{Gpu, GpuLogits, Waiting, released, wgpu};
use super::device_edits::{DEPTH, DeviceEdits};
use super::ids::GpuIds;
use super::rows::RowStatuses;
use crate::batch;
use crate::error::{Code, Error, Result};
use crate::sampler::{Choice, Sampler, Step};

/// The most bytes of rows that may be on their way back, for the host to check guesses with.
const GUESSED_BYTES: usize = 64 << 20;

/// Marks where a collection ends, as the number of steps enqueued since the run began.
pub(crate) type Ticket = usize;

/// A step whose commands are with the device, or in the caller's encoder.
struct Enqueued {
    hold: Hold,
    faults: Faults,
    results: Vec<Region>,
    answers: Answers,
    /// Where the host must write the tokens that the CPU is to choose.
    host_ids: Option<Region>,
}

/// Keeps a step's memory from other steps.
struct Hold {
    commands: Commands,
    may_be_unsubmitted: bool,
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.may_be_unsubmitted {
            self.commands.abandon();
        }
    }
}

/// A finished read-back, with the errors that the device reported for each of its steps.
type ReadBackResult = Result<(ReadBack, Vec<Result<()>>)>;

/// Steps whose shared read-back has been started.
struct Requested {
    ticket: Ticket,
    steps: Vec<Enqueued>,
    pending: Boxed<ReadBackResult>,
    result: Option<ReadBackResult>,
}

/// The state of a run: its memory, and the steps that its samplers have not recorded yet.
pub(crate) struct Queue {
    gpu: Gpu,
    /// The run has buffers of its own, so that closing it frees them all.
    buffers: Buffers,
    width: Option<usize>,
    is_trusted: bool,
    /// This is `None` if the host must plan each step from the token before.
    device_edits: Option<DeviceEdits>,
    depth: usize,
    has_guessed_wrong: bool,
    /// The errors of the set-up, which the first read-back checks.
    faults: Faults,
    enqueued: Vec<Enqueued>,
    requested: VecDeque<Requested>,
    /// How many steps have been enqueued in all.
    ticket: Ticket,
    statuses: RowStatuses,
}

impl Queue {
    pub fn open(gpu: &Gpu, samplers: &[&mut Sampler], may_guess: bool) -> Result<Self> {
        let width = batch::common_width(samplers)?;
        let mut faults = Faults::default();
        let is_trusted = gpu.is_trusted(&mut faults)?;
        let buffers = Buffers::new(gpu.device(), &gpu.0.meter);
        let runs_ahead = |row: &&mut Sampler| {
            runs_on_device(row) && (!row.needs_each_token() || (may_guess && row.can_be_guessed()))
        };
        let guessed = samplers.iter().filter(|row| row.needs_each_token());
        let row_bytes: usize = guessed.map(|row| size_of::<f32>() * row.vocab_size()).sum();
        let depth = match is_trusted && samplers.iter().all(runs_ahead) {
            true => (GUESSED_BYTES / row_bytes.max(1)).clamp(1, DEPTH),
            false => 1,
        };
        let upload = || DeviceEdits::upload(samplers, &buffers.pool, gpu.queue());
        let device_edits =
            (depth > 1).then(|| faults.watch(gpu.device(), Blame::Ours, upload)).transpose()?;
        Ok(Self {
            gpu: gpu.clone(),
            buffers,
            width,
            is_trusted,
            device_edits,
            depth,
            has_guessed_wrong: false,
            faults,
            enqueued: Vec::new(),
            requested: VecDeque::new(),
            ticket: 0,
            statuses: RowStatuses::new(samplers),
        })
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn has_guessed_wrong(&self) -> bool {
        self.has_guessed_wrong
    }

    fn uncollected(&self) -> usize {
        self.enqueued.len()
            + self.requested.iter().map(|request| request.steps.len()).sum::<usize>()
    }

    /// Submits a step, or records it into `encoder`. If this fails, the run is as it was.
    pub fn enqueue(
        &mut self,
        samplers: &mut [&mut Sampler],
        logits: GpuLogits<'_>,
        ids: Option<GpuIds<'_>>,
        encoder: Option<&mut wgpu::CommandEncoder>,
    ) -> Result<()> {
        if self.uncollected() == self.depth() {
            let message =
                format!("the run is full at its depth of {}; collect first", self.depth());
            return Err(Error::new(Code::Busy, message));
        }
        let Some(width) = self.width else { return Ok(()) };
        let rows = logits.whole_rows(samplers.len(), width)?;
        let mut work = Work::new(Mode::Sample, logits, rows, ids.map_or(0, |ids| ids.words));
        let ids = ids.map(|ids| ids.region(samplers.len())).transpose()?;

        let gpu = self.gpu.clone();
        let mut commands = Commands::default();
        let mut faults = Faults::default();
        let device_edits = faults.watch(gpu.device(), Blame::Ours, || {
            let next = |device_edits: &DeviceEdits| {
                device_edits.with_next_step(&self.buffers.pool, &mut commands)
            };
            self.device_edits.as_ref().map(next).transpose()
        })?;
        self.plan(samplers, device_edits.as_ref(), &mut work);
        let is_for_cpu = |answer: &Answer| !matches!(answer, Answer::Device(_));
        let has_cpu_rows = work.groups.iter().flat_map(|group| &group.answers).any(is_for_cpu);
        let host_ids = ids.clone().filter(|_| device_edits.is_none() && has_cpu_rows);

        let ahead =
            Ahead { device_edits: device_edits.as_ref().map(|edits| edits.lease.clone()), ids };
        let Prepared { results, answers } = {
            let mut state = gpu.state();
            let pipelines = &mut state.as_mut().ok_or_else(released)?.pipelines;
            let (buffers, commands) = (&mut self.buffers, &mut commands);
            let preparer = Preparer { gpu: &gpu, pipelines, buffers, commands };
            faults.watch(gpu.device(), Blame::Ours, || preparer.prepare(work, &ahead))?
        };
        let may_be_unsubmitted = encoder.is_some();
        match encoder {
            Some(encoder) => gpu.record(&commands, encoder, &mut faults)?,
            None => drop(gpu.submit(&commands, &mut faults, &self.buffers.pool)),
        }
        let hold = Hold { commands, may_be_unsubmitted };
        self.enqueued.push(Enqueued { hold, faults, results, answers, host_ids });
        (self.device_edits, self.ticket) = (device_edits, self.ticket + 1);
        Ok(())
    }

    fn plan(
        &self,
        samplers: &mut [&mut Sampler],
        device_edits: Option<&DeviceEdits>,
        work: &mut Work<'_>,
    ) {
        let uncollected = self.uncollected();
        for (row, sampler) in samplers.iter_mut().enumerate() {
            let position = sampler.output().len() + uncollected;
            let is_too_long = sampler.length_limit().is_some_and(|limit| position >= limit);
            if is_too_long || !self.statuses.goes_on(row) {
                // A row that has ended never records this step, and gets the id 0.
                work.add_answer(Answer::Known(Ok(Choice::of(0))));
            } else if let Some(device_edits) = device_edits {
                let plan = sampler.plan_at(position, work.logits.is_penalized);
                let edits = device_edits.row_edits(row, sampler, position);
                match sampler.needs_each_token() {
                    true => work.add_guess(plan, edits),
                    false => work.add_step(&plan, Some(edits)),
                }
            } else {
                work.add_next_step(sampler, self.is_trusted);
            }
        }
    }

    /// Starts one read-back for all steps that have been enqueued since the last.
    pub fn request(&mut self, waiting: Waiting) -> Result<Ticket> {
        if self.enqueued.is_empty() {
            return Ok(self.ticket);
        }
        self.gpu.state().as_ref().ok_or_else(released)?;
        let results: Vec<_> = self.enqueued.iter().flat_map(|step| step.results.clone()).collect();
        let faults = std::mem::take(&mut self.faults);
        let flight = self.gpu.launch(Commands::default(), &results, faults, &self.buffers.pool)?;

        let mut steps = std::mem::take(&mut self.enqueued);
        let faults: Vec<_> =
            steps.iter_mut().map(|step| std::mem::take(&mut step.faults)).collect();
        let gpu = self.gpu.clone();
        let arrival = flight.start_waiting(waiting);
        let pending = Box::pin(async move {
            let read_back = arrival.await?;
            let mut verdicts = Vec::new();
            for faults in faults {
                verdicts.push(gpu.recover_from(faults.check(Ok(())).await));
            }
            Ok((read_back, verdicts))
        });
        self.requested.push_back(Requested { ticket: self.ticket, steps, pending, result: None });
        Ok(self.ticket)
    }

    /// Ready once [`record`](Self::record) can be called with this ticket.
    pub fn poll(&mut self, ticket: Ticket, context: &mut Context<'_>) -> Poll<()> {
        for requested in self.requested.iter_mut().take_while(|request| request.ticket <= ticket) {
            if requested.result.is_none() {
                requested.result =
                    Some(std::task::ready!(requested.pending.as_mut().poll(context)));
            }
        }
        Poll::Ready(())
    }

    /// Records the steps up to `ticket`. An error is returned once no earlier step is left to
    /// return.
    pub fn record(
        &mut self,
        samplers: &mut [&mut Sampler],
        ticket: Ticket,
    ) -> Result<Vec<Vec<Step>>> {
        // Steps that a row still needs stay where they are, for the call after this.
        if self.statuses.any_goes_on() {
            self.statuses.raise()?;
        }
        let mut recorded = vec![Vec::new(); samplers.len()];
        while let Some(requested) = self.requested.pop_front_if(|request| request.ticket <= ticket)
        {
            if let Err(error) = self.record_result(samplers, requested, &mut recorded) {
                self.statuses.end_all(error);
            }
        }
        if recorded.iter().all(Vec::is_empty) {
            self.statuses.raise()?;
        }
        Ok(recorded)
    }

    fn record_result(
        &mut self,
        samplers: &mut [&mut Sampler],
        requested: Requested,
        recorded: &mut [Vec<Step>],
    ) -> Result<()> {
        let Some(result) = requested.result else { return Ok(()) };
        let (read_back, verdicts) = result?;
        let mut part = 0;
        for (mut step, verdict) in requested.steps.into_iter().zip(verdicts) {
            verdict?;
            let mut wrong_guesses = Vec::new();
            let choices = step.answers.choices(samplers, &read_back, part, &mut wrong_guesses)?;
            wrong_guesses.retain(|&row| self.statuses.goes_on(row));
            part += step.results.len();
            step.hold.may_be_unsubmitted = false;
            for (row, choice) in choices.into_iter().enumerate() {
                recorded[row].extend(self.statuses.record(row, samplers[row], choice));
            }
            if !wrong_guesses.is_empty() {
                self.has_guessed_wrong = true;
                let message =
                    "the run has ended at a wrong guess; close it, and go on in a new one";
                self.statuses.end_all(Error::new(Code::Finished, message));
            }
            if let Some(ids) = step.host_ids {
                self.write_ids(&ids, recorded)?;
            }
        }
        Ok(())
    }

    /// Uploads the tokens just recorded. This happens only at depth 1, so a row has one at most.
    fn write_ids(&self, ids: &Region, recorded: &[Vec<Step>]) -> Result<()> {
        let id_bytes = ids.size() as usize / recorded.len();
        let bytes_of = |steps: &Vec<Step>| {
            let token = steps.last().map_or(0, |step| step.token);
            u64::from(token).to_le_bytes().into_iter().take(id_bytes)
        };
        let bytes = recorded.iter().flat_map(bytes_of).collect::<Vec<_>>();
        let mut faults = Faults::default();
        faults.watch(self.gpu.device(), Blame::Callers, || {
            self.buffers.pool.write(self.gpu.queue(), &ids.buffer, ids.bytes.start, &bytes);
        });
        faults.check_if_known()
    }
}
