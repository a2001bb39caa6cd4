//! Turns planned steps into jobs, and says where their answers will lie.

use std::ops::Range;

use super::layout::{self, Call, Job, Mode, NONE, Operation, Outcome, Pass, THREADS};
use super::ledger::{Ledger, RowEdits, STANDING_BAN};
use super::logits::{GpuLogits, Rows};
use super::outcomes::{Answer, Question};
use super::program::{self, Program};
use crate::penalty::{Edit, Formula};
use crate::sampler::{Logprobs, Pick, Plan, Sampler, with_workspace};
use crate::select::Stream;

/// A group takes no more rows once any of its buffers is this large. With the largest row on top,
/// that is still within the default limits.
const GROUP_BYTES: u64 = 48 << 20;
const GROUP_ROWS: usize = 1024;

/// Consecutive rows that are bound and dispatched together.
#[derive(Default)]
pub(super) struct Group {
    pub rows: Range<usize>,
    /// The bytes of the caller's memory that hold the rows.
    pub span: Range<u64>,
    pub jobs: Vec<Job>,
    operations: Vec<Operation>,
    pub ledger: Ledger,
    most_edits: usize,
    /// The size of the jobs' tables, in which one dispatch leaves values for the next.
    pub table_words: usize,
    /// The part of the board that starts at zero. The lists follow it.
    pub board_words: usize,
    pub list_words: usize,
    /// The results are the call's stamp, these words of outcomes and rows, and then the ids.
    pub answer_words: usize,
    /// Rows for the CPU: their bytes in the caller's buffer, and their word in the results.
    pub row_copies: Vec<(Range<u64>, usize)>,
    /// One for each row.
    pub answers: Vec<Answer>,
}

impl Group {
    pub fn ids_at(&self) -> usize {
        1 + self.answer_words
    }

    /// The words of the plan's binding.
    pub fn plan(&self, call: Call) -> Vec<u32> {
        let call = Call {
            operations_at: (Call::WORDS + self.jobs.len() * Job::WORDS) as u32,
            lists_at: self.board_words as u32,
            ids_at: self.ids_at() as u32,
            ..call
        };
        use bytemuck::cast_slice;
        [cast_slice(&[call]), cast_slice(&self.jobs), cast_slice(&self.operations)].concat()
    }

    /// The passes that any job needs, each with its workgroups for one job.
    pub fn passes(&self) -> impl Iterator<Item = (Pass, u32)> {
        let needed = self.jobs.iter().fold(0, |passes, job| passes | job.passes);
        let blocks = self.jobs.iter().map(|job| job.blocks as usize).max().unwrap_or(0);
        let passes = Pass::ALL.into_iter().filter(move |(pass, _)| needed & pass.bit() != 0);
        passes.map(move |(pass, _)| {
            let threads = match pass {
                Pass::Penalize | Pass::PenalizeInPlace => self.most_edits,
                Pass::FindMaxima | Pass::FillBins | Pass::ListBand | Pass::Weigh => blocks,
                Pass::ChooseBand | Pass::Narrow | Pass::DrawToken => THREADS,
            };
            (pass, threads.div_ceil(THREADS) as u32)
        })
    }

    fn is_full(&self) -> bool {
        let board = self.board_words + self.list_words;
        let words = self.table_words.max(board).max(self.answer_words).max(self.ledger.words.len());
        4 * words as u64 > GROUP_BYTES || self.rows.len() == GROUP_ROWS
    }

    fn reserve_answer(&mut self, words: usize) -> usize {
        let at = self.ids_at();
        self.answer_words += words;
        at
    }

    /// Has the group's last row copied into the results, for the CPU to take its step.
    fn copy_last_row(&mut self, rows: Rows, guess_at: Option<usize>) -> Answer {
        let row = self.rows.end - 1;
        let span = rows.span(row, row);
        let at = self.reserve_answer((span.end - span.start) as usize / 4);
        let skip = (rows.start(row) - span.start) as usize;
        self.row_copies.push((span, at));
        Answer::Row { at, skip, guess_at }
    }

    /// Gives the job its program and its memory, and returns where its outcome will lie.
    fn add_job(&mut self, mut job: Job, program: Program, reported: usize) -> usize {
        let (token_count, blocks) = (job.token_count as usize, job.blocks as usize);
        let reported = reported.min(token_count);
        let operations = program.finish(reported, &mut job);
        let outcome_at = self.reserve_answer(Outcome::WORDS + 2 * reported);
        let operations_at = self.operations.len() * Operation::WORDS;
        self.jobs.push(Job {
            tables_at: self.table_words as u32,
            board_at: self.board_words as u32,
            list_at: self.list_words as u32,
            operations_at: operations_at as u32,
            operations_end: (operations_at + operations.len() * Operation::WORDS) as u32,
            outcome_at: outcome_at as u32,
            ..job
        });
        self.table_words += layout::table_words(blocks);
        self.board_words += layout::board_words(blocks);
        self.list_words += if operations.is_empty() { 0 } else { 2 * token_count };
        self.operations.extend(operations);
        outcome_at
    }
}

/// All that one call asks of its rows, which must be added in order.
pub(super) struct Work<'a> {
    pub mode: Mode,
    pub logits: GpuLogits<'a>,
    rows: Rows,
    /// The words of one id, or 0 if the caller wants none.
    pub id_words: usize,
    pub groups: Vec<Group>,
}

/// Whether the device has all of a request's filters, and no processor comes before them.
pub(super) fn runs_on_device(sampler: &Sampler) -> bool {
    program::can_run(&sampler.setup.filters) && sampler.setup.processors.is_empty()
}

impl<'a> Work<'a> {
    pub fn new(mode: Mode, logits: GpuLogits<'a>, rows: Rows, id_words: usize) -> Self {
        Self { mode, logits, rows, id_words, groups: Vec::new() }
    }

    /// Takes in the next row. Returns its group, and its first element in that group's span.
    fn next_row(&mut self) -> (&mut Group, u32) {
        let rows = self.rows;
        let row = self.groups.last().map_or(0, |group| group.rows.end);
        let has_room = |group: &mut Group| {
            let span = rows.span(group.rows.start, row);
            !group.is_full() && span.end - span.start <= GROUP_BYTES
        };
        let fresh = || Group { rows: row..row, ..Group::default() };
        let mut group = self.groups.pop_if(has_room).unwrap_or_else(fresh);
        group.rows.end += 1;
        group.span = rows.span(group.rows.start, row);
        let first_logit = (rows.start(row) - group.span.start) as usize / self.logits.dtype.size();
        (self.groups.push_mut(group), first_logit as u32)
    }

    /// Adds a row that needs no work from the device.
    pub fn add_answer(&mut self, answer: Answer) {
        self.next_row().0.answers.push(answer);
    }

    pub fn add_penalties(
        &mut self,
        formula: &Formula,
        edits: &mut dyn Iterator<Item = Edit>,
        first_token: usize,
    ) {
        let (group, first_logit) = self.next_row();
        let row_edits = group.ledger.add_row(None, &mut edits.map(|edit| (edit, 0)), first_token);
        if row_edits.most_edits > 0 {
            let passes = Pass::PenalizeInPlace.bit();
            group.jobs.push(Job { passes, first_logit, ..row_edits.job_with(formula) });
            group.most_edits = group.most_edits.max(row_edits.most_edits);
        }
    }

    /// The sampler's next step, planned by the host. Unless the device is trusted with it, the CPU
    /// is to take it.
    pub fn add_next_step(&mut self, sampler: &mut Sampler, is_trusted: bool) {
        if !is_trusted || !runs_on_device(sampler) {
            return self.add_cpu_step(sampler);
        }
        with_workspace(|workspace| {
            match sampler.plan(self.logits.is_penalized, &mut workspace.plan) {
                Ok(plan) => self.add_step(&plan, None),
                Err(error) => self.add_answer(Answer::Known(Err(error))),
            }
        });
    }

    fn add_cpu_step(&mut self, sampler: &mut Sampler) {
        let (rows, logits) = (self.rows, self.logits);
        let (group, _) = self.next_row();
        let row = group.rows.end - 1;
        let choose =
            |row: crate::kernels::Logits<'_>| sampler.choose(row, logits.is_penalized, Pick::Draw);
        let answer = logits.with_host_row(rows, row, choose).map(Answer::Known);
        let answer = answer.unwrap_or_else(|| group.copy_last_row(rows, None));
        group.answers.push(answer);
    }

    /// Adds a step whose plan is incomplete. The device draws a token from it for the model to go
    /// on with, and the CPU later takes the real step on a copy of the row.
    pub fn add_guess(&mut self, plan: Plan<'_>, on_device: RowEdits) {
        self.add_step(&Plan { logprobs: Logprobs::Off, ..plan }, Some(on_device));
        let group = self.groups.last_mut().expect("a step has just been added");
        if let Some(Answer::Device(question)) = group.answers.pop() {
            let answer = group.copy_last_row(self.rows, Some(question.step_at));
            group.answers.push(answer);
        }
    }

    /// Adds a step for the device. Its mask and edits are uploaded from the plan, unless
    /// `on_device` says where the device has them already.
    pub fn add_step(&mut self, plan: &Plan<'_>, on_device: Option<RowEdits>) {
        let id_words = self.id_words;
        let (group, first_logit) = self.next_row();
        let row_edits = on_device.unwrap_or_else(|| {
            let edits = { plan.overlay.edits }.advance(0, plan.token_count as u32);
            let with_bans = |edit: Edit| (edit, edit.adjustment.ban.map_or(0, |_| STANDING_BAN));
            group.ledger.add_row(plan.overlay.allowed, &mut edits.map(with_bans), 0)
        });
        let on_row = |job: Job| Job {
            first_logit,
            token_count: plan.token_count as u32,
            blocks: layout::blocks(plan.token_count) as u32,
            given_token: NONE,
            id_at: NONE,
            ..job
        };
        let bits = plan.rng.bits(Stream::Draw);
        let mut job = on_row(row_edits.job_with(plan.overlay.formula));
        (job.draw_low, job.draw_high) = (bits as u32, (bits >> 32) as u32);
        if id_words > 0 {
            job.id_at = ((group.rows.len() - 1) * id_words) as u32;
        }

        let (raw_top, processed_top) = match plan.logprobs {
            Logprobs::Off => (None, 0),
            Logprobs::Raw(top) => (Some(top), 0),
            Logprobs::Processed(top) => (None, top),
        };
        let program = Program::new(plan.filters);
        let temperature = program.temperature;
        let (step_at, raw_at) = if let Some((given_token, _)) = plan.forced {
            // The raw row is still checked, and reported.
            let job = Job { given_token, mask_at: 0, ..job };
            let at = group.add_job(job, Program::UNFILTERED, raw_top.unwrap_or(0));
            (at, at)
        } else {
            if row_edits.most_edits > 0 {
                job.passes = Pass::Penalize.bit();
                group.most_edits = group.most_edits.max(row_edits.most_edits);
            }
            let at = group.add_job(job, program, processed_top);
            let raw_job = on_row(Job::default());
            (at, raw_top.map_or(at, |top| group.add_job(raw_job, Program::UNFILTERED, top)))
        };
        group.answers.push(Answer::Device(Question {
            step_at,
            raw_at,
            is_forced: plan.forced.is_some(),
            remove_invalid: plan.remove_invalid,
            logprobs: plan.logprobs,
            temperature,
        }));
    }
}
