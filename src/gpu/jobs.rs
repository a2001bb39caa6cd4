//! Turns planned steps into the words that the shaders read.

use std::ops::Range;

use super::layout::{self, CHUNK, Job, Kind, Operation, Outcome, THREADS};
use super::logits::Rows;
use crate::kernels::{Curve, Dtype};
use crate::penalty::{Edit, Formula};
use crate::sampler::{Logprobs, Plan};
use crate::select::{Narrowing, Overlay, Stream, Survivors};

/// Rows share scratch buffers a group at a time, which keeps those within the default limits.
const GROUP_BYTES: u64 = 32 << 20;
const GROUP_JOBS: usize = 1024;

/// Consecutive rows that are copied and dispatched together.
#[derive(Default)]
pub(super) struct Group {
    pub first_row: usize,
    /// The bytes of the caller's buffer that hold the rows.
    pub span: Range<u64>,
    pub jobs: Vec<Job>,
    /// Masks, edits and operations.
    words: Vec<u32>,
    pub tokens: usize,
    /// Where the group's outcomes lie in the read-back, in words.
    pub outcomes: Range<usize>,
}

impl Group {
    pub fn plan_words(&self) -> usize {
        self.jobs.len() * Job::WORDS + self.words.len()
    }

    /// Appends the jobs and then their words, with offsets that count from the first job.
    pub fn write_plan(&self, out: &mut Vec<u32>) {
        let base = (self.jobs.len() * Job::WORDS) as u32;
        for &(mut job) in &self.jobs {
            for offset in [
                &mut job.edits_at,
                &mut job.operations_at,
                &mut job.operations_end,
                &mut job.lead_at,
            ] {
                *offset += base;
            }
            job.mask_at = job.mask_at.checked_sub(1).map_or(0, |at| at + base);
            out.extend_from_slice(bytemuck::cast_slice(&[job]));
        }
        out.extend_from_slice(&self.words);
    }

    /// How many workgroups cover the longest row.
    pub fn chunks(&self) -> u32 {
        self.jobs.iter().map(|job| job.token_count.div_ceil(CHUNK as u32)).max().unwrap_or(0)
    }

    /// How many workgroups cover the longest list of edits.
    pub fn edit_chunks(&self) -> u32 {
        self.jobs.iter().map(|job| job.edit_count.div_ceil(THREADS as u32)).max().unwrap_or(0)
    }

    fn add_edits(
        &mut self,
        job: &mut Job,
        formula: &Formula,
        edits: &mut dyn Iterator<Item = Edit>,
        first_token: u32,
    ) {
        job.edits_at = self.words.len() as u32;
        for Edit { seen, adjustment } in edits {
            self.words.extend_from_slice(bytemuck::cast_slice(&[layout::Edit {
                index: seen.token - first_token,
                repeated: seen.repeated,
                counted: seen.counted,
                bias: adjustment.bias.to_bits(),
                dry: adjustment.dry.to_bits(),
                is_banned: adjustment.ban.is_some().into(),
            }]));
            job.edit_count += 1;
        }
        job.penalty_order =
            formula.stages.iter().rfold(0, |order, &stage| order << 4 | layout::stage_code(stage));
        job.presence = formula.presence.to_bits();
        job.frequency = formula.frequency.to_bits();
        job.repetition = formula.repetition.to_bits();
        job.inverse_repetition = formula.inverse_repetition.to_bits();
    }
}

/// Where a row's answers will lie in the read-back, in words.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    Device {
        /// The job that draws the token, or that looks at a forced one.
        step_at: usize,
        /// The job that reports logprobs, if it is another.
        report_at: Option<usize>,
        is_forced: bool,
        remove_invalid: bool,
        logprobs: Logprobs,
        temperature: f64,
    },
    /// The row itself, this many bytes into the whole words that cover it.
    Row { at: usize, skip: usize },
}

/// All the jobs of one call.
pub(super) struct Work {
    rows: Rows,
    pub dtype: Dtype,
    pub groups: Vec<Group>,
    /// Rows for the CPU: their bytes in the caller's buffer, and their word in the read-back.
    pub read_backs: Vec<(Range<u64>, usize)>,
    pub read_back_words: usize,
}

/// A request's filters as operations.
#[derive(Clone)]
struct Program {
    operations: Vec<(Kind, u32, f64)>,
    temperature: f64,
    min_keep: u32,
}

fn capped(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

impl Program {
    const UNFILTERED: Self = Self { operations: Vec::new(), temperature: 1.0, min_keep: 1 };

    /// None if the step needs the CPU.
    fn of(plan: &Plan<'_>) -> Option<Self> {
        let mut program = Self { min_keep: capped(plan.filters.min_keep), ..Self::UNFILTERED };
        for &(_, narrowing) in &plan.filters.stages {
            let (kind, argument) = match narrowing {
                Narrowing::Temperature(temperature) => {
                    program.temperature = temperature;
                    continue;
                }
                Narrowing::Greedy => {
                    // Nothing before it can have removed the best token.
                    program = Self::UNFILTERED;
                    (Kind::KeepBest, 1)
                }
                Narrowing::TopK(count) => (Kind::KeepBest, capped(count)),
                Narrowing::TopP(fraction) => (Kind::KeepMass, fraction),
                Narrowing::MinP(ratio) => (
                    Kind::KeepWithin,
                    Survivors::gap_of_ratio(program.temperature, ratio).to_bits(),
                ),
                _ => return None,
            };
            program.operations.push((kind, argument, program.temperature));
        }
        plan.processors.is_empty().then_some(program)
    }

    fn then(&self, kind: Kind, argument: u32) -> Self {
        let mut program = self.clone();
        program.operations.push((kind, argument, self.temperature));
        program
    }
}

impl Work {
    pub fn new(rows: Rows, dtype: Dtype) -> Self {
        Self { rows, dtype, groups: Vec::new(), read_backs: Vec::new(), read_back_words: 0 }
    }

    /// The group that has room for another job on `row`, and that job's beginning.
    fn begin_job(&mut self, row: usize) -> (&mut Group, Job) {
        let (rows, read_back_words) = (self.rows, self.read_back_words);
        let has_room = |group: &Group| {
            let span = rows.span(group.first_row, row);
            let scratch = 4 * group.tokens.max(group.words.len()).max(group.outcomes.len()) as u64;
            scratch.max(span.end - span.start) <= GROUP_BYTES
                && group.jobs.len() < GROUP_JOBS
                && group.outcomes.end == read_back_words
        };
        let mut group = self.groups.pop_if(|group| has_room(group)).unwrap_or_else(|| Group {
            first_row: row,
            outcomes: read_back_words..read_back_words,
            ..Group::default()
        });
        group.span = rows.span(group.first_row, row);
        let first_logit = (rows.start(row) - group.span.start) as usize / self.dtype.size();
        let job =
            Job { first_logit: first_logit as u32, dtype: self.dtype as u32, ..Job::default() };
        (self.groups.push_mut(group), job)
    }

    pub fn add_penalties(
        &mut self,
        row: usize,
        formula: &Formula,
        edits: &mut dyn Iterator<Item = Edit>,
        first_token: usize,
    ) {
        let (group, mut job) = self.begin_job(row);
        group.add_edits(&mut job, formula, edits, first_token as u32);
        group.jobs.push(job);
    }

    /// Returns where the outcome will lie.
    fn add_job(
        &mut self,
        row: usize,
        plan: &Plan<'_>,
        overlay: Overlay<'_>,
        program: &Program,
    ) -> usize {
        let token_count = plan.token_count as u32;
        let (group, mut job) = self.begin_job(row);
        group.add_edits(
            &mut job,
            overlay.formula,
            &mut { overlay.edits }.advance(0, token_count),
            0,
        );
        if let Some(mask) = overlay.allowed {
            job.mask_at = group.words.len() as u32 + 1;
            group.words.extend_from_slice(mask);
        }

        job.operations_at = group.words.len() as u32;
        let protect = (program.min_keep > 1 && program.operations.len() > 1).then_some((
            Kind::Protect,
            program.min_keep,
            1.0,
        ));
        job.lead_at =
            job.operations_at + if protect.is_some() { Operation::WORDS as u32 } else { 0 };
        let mut reported = 0;
        for &(kind, argument, temperature) in protect.iter().chain(&program.operations) {
            let scale = Curve::new(0.0, temperature).scale;
            if group.words.len() as u32 == job.lead_at {
                // The bins span 32 logits for a count, and all weights above zero for the others.
                let by_count = matches!(kind, Kind::KeepBest | Kind::Report);
                job.least_count = if by_count { argument } else { program.min_keep };
                job.bins_per_logit = (8.0 * if by_count { 1.0 } else { scale }).to_bits();
            }
            if let Kind::Report = kind {
                reported = argument.min(token_count) as usize;
            }
            let operation = Operation { kind: kind as u32, argument, scale: scale.to_bits() };
            group.words.extend_from_slice(bytemuck::cast_slice(&[operation]));
        }

        group.jobs.push(Job {
            token_count,
            keys_at: group.tokens as u32,
            operations_end: group.words.len() as u32,
            draw_low: plan.dice.bits(Stream::Draw) as u32,
            draw_high: (plan.dice.bits(Stream::Draw) >> 32) as u32,
            given_token: plan.forced.map_or(0, |forced| forced.0),
            outcome_at: group.outcomes.len() as u32,
            ..job
        });
        group.tokens += token_count as usize;
        group.outcomes.end += Outcome::WORDS + 2 * reported;
        let end = group.outcomes.end;
        std::mem::replace(&mut self.read_back_words, end)
    }

    pub fn add_step(&mut self, row: usize, plan: &Plan<'_>) -> Answer {
        let Some(program) = Program::of(plan) else {
            let (span, at) = (self.rows.span(row, row), self.read_back_words);
            let skip = (self.rows.start(row) - span.start) as usize;
            self.read_back_words += (span.end - span.start) as usize / 4;
            self.read_backs.push((span, at));
            return Answer::Row { at, skip };
        };
        let raw_report = |top: usize| Program::UNFILTERED.then(Kind::Report, capped(top).max(1));
        let step_at = match (plan.forced, plan.logprobs) {
            (Some(_), Logprobs::Raw(top)) => {
                self.add_job(row, plan, Overlay::none(), &raw_report(top))
            }
            (Some(_), _) => self.add_job(row, plan, Overlay::none(), &raw_report(0)),
            (None, _) => self.add_job(row, plan, plan.overlay, &program.then(Kind::Draw, 0)),
        };
        let report_at = match (plan.forced, plan.logprobs) {
            (None, Logprobs::Raw(top)) => {
                Some(self.add_job(row, plan, Overlay::none(), &raw_report(top)))
            }
            (None, Logprobs::Processed(top @ 1..)) => Some(self.add_job(
                row,
                plan,
                plan.overlay,
                &program.then(Kind::Report, capped(top)),
            )),
            _ => None,
        };
        Answer::Device {
            step_at,
            report_at,
            is_forced: plan.forced.is_some(),
            remove_invalid: plan.remove_invalid,
            logprobs: plan.logprobs,
            temperature: program.temperature,
        }
    }
}
