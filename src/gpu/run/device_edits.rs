//! The device's own copy of each row's mask, biases and penalty counts.
//!
//! It is uploaded once. From then on the shader that writes a token also counts it, so that a step
//! sees the tokens which the host has not collected. The host's history stays the truth: nothing
//! is ever read from here.

use std::sync::Arc;

use super::super::commands::{Commands, Region};
use super::super::layout::{self, FREQUENCY_WINDOW, NONE, REPETITION_WINDOW};
use super::super::ledger::{Ledger, RowEdits, STANDING_BAN};
use super::super::memory::{Lease, Pool};
use super::super::wgpu;
use crate::error::Result;
use crate::mask::TokenMask;
use crate::penalty::{Edit, Windows};
use crate::sampler::{Sampler, with_workspace};

/// How many steps may be uncollected, and so how many of a row's tokens the device keeps.
pub(super) const DEPTH: usize = 64;

/// Each step may add an edit. There is room for this many at first, and it doubles when it is used.
const FIRST_ROOM: usize = 1024;

/// A row's part of the buffer: a word of zero, its recent tokens, its mask, and room for its edits.
#[derive(Clone, Copy)]
struct Section {
    start: usize,
    /// The row's edits as they were uploaded, with offsets from `start`.
    row_edits: RowEdits,
    /// No row has more edits than tokens, and without penalties it gains none.
    edit_limit: usize,
}

impl Section {
    fn most_edits(&self, steps: usize) -> usize {
        self.edit_limit.min(self.row_edits.most_edits + steps)
    }

    fn words(&self, steps: usize) -> usize {
        self.row_edits.job.edits_at as usize + 1 + self.most_edits(steps) * layout::Edit::WORDS
    }
}

/// A ledger that stays on the device for a whole run, with one section for each row.
#[derive(Clone)]
pub(super) struct DeviceEdits {
    pub lease: Arc<Lease>,
    sections: Vec<Section>,
    /// The steps that have been enqueued, and how many there is room for.
    steps: usize,
    room: usize,
}

/// The bit of the timed ban with this index.
fn timed_ban(index: usize) -> u32 {
    STANDING_BAN << (1 + index)
}

fn window_bits(windows: Windows) -> u32 {
    u32::from(windows.repetition) * REPETITION_WINDOW
        + u32::from(windows.frequency) * FREQUENCY_WINDOW
}

/// Lays the sections end to end, and leases a buffer for them.
fn arrange(sections: &mut [Section], room: usize, pool: &Pool) -> Result<Arc<Lease>> {
    let mut end = 0u64;
    for section in sections {
        section.start = end as usize;
        end += section.words(room) as u64;
    }
    pool.storage(4 * end)
}

fn section_of(sampler: &Sampler) -> (Section, Ledger) {
    let plan = sampler.plan_at(0, false);
    let timed = sampler.timed_bans(0);
    let with_bans = |edit: Edit| {
        let Some(field) = edit.adjustment.ban else { return (edit, 0) };
        let is_standing = timed.iter().all(|ban| ban.field != field);
        let names = |index: &usize| timed[*index].tokens.binary_search(&edit.token()).is_ok();
        let timed_bits = (0..timed.len()).filter(names).map(timed_ban).sum::<u32>();
        (edit, timed_bits + u32::from(is_standing) * STANDING_BAN)
    };
    let mut ledger = Ledger::default();
    ledger.words.extend([0; DEPTH]);
    let row_edits = with_workspace(|workspace| {
        let edits =
            sampler.standing_edits(&mut workspace.plan.edits).advance(0, plan.token_count as u32);
        ledger.add_row(
            sampler.standing_mask().as_ref().map(TokenMask::words),
            &mut edits.map(with_bans),
            0,
        )
    });
    let counts = window_bits(sampler.slide_at(0).entering) != 0;
    let edit_limit = if counts { plan.token_count } else { row_edits.most_edits };
    (Section { start: 0, row_edits, edit_limit }, ledger)
}

impl DeviceEdits {
    pub fn upload(samplers: &[&mut Sampler], pool: &Pool, queue: &wgpu::Queue) -> Result<Self> {
        let (mut sections, ledgers): (Vec<_>, Vec<_>) =
            samplers.iter().map(|sampler| section_of(sampler)).unzip();
        let lease = arrange(&mut sections, FIRST_ROOM, pool)?;
        for (section, ledger) in sections.iter().zip(ledgers) {
            pool.write(
                queue,
                &lease,
                4 * section.start as u64,
                bytemuck::cast_slice(&ledger.words),
            );
        }
        Ok(Self { lease, sections, steps: 0, room: FIRST_ROOM })
    }

    /// Returns the state after one more step. If the buffer must grow, `commands` copy it over.
    pub fn with_next_step(&self, pool: &Pool, commands: &mut Commands) -> Result<Self> {
        let mut next = Self { steps: self.steps + 1, ..self.clone() };
        if next.steps > next.room {
            next.room *= 2;
            next.lease = arrange(&mut next.sections, next.room, pool)?;
            let old = commands.hold(self.lease.clone());
            for (from, to) in self.sections.iter().zip(&next.sections) {
                let words = from.start as u64..(from.start + from.words(self.room)) as u64;
                let bytes = 4 * words.start..4 * words.end;
                commands.copy(Region::new(&old, bytes), &next.lease, 4 * to.start as u64);
            }
        }
        Ok(next)
    }

    /// Says where the step at `position` of a row's output finds its edits, and how to update them.
    pub fn row_edits(&self, row: usize, sampler: &Sampler, position: usize) -> RowEdits {
        let section = &self.sections[row];
        let start = section.start as u32;
        let mut job = section.row_edits.job;
        let recent_at = |position: usize| start + 1 + (position % DEPTH) as u32;
        job.edits_at += start;
        if job.mask_at != 0 {
            job.mask_at += start;
        }
        for (index, ban) in sampler.timed_bans(position).iter().enumerate() {
            job.bans |= u32::from(ban.holds) * timed_ban(index);
        }

        let slide = sampler.slide_at(position);
        (job.entering, job.recent_at) = (window_bits(slide.entering), recent_at(position));
        job.leaving_token = NONE;
        if let Some((index, windows)) = slide.leaving {
            job.leaving = window_bits(windows);
            let (prompt, output) = (sampler.prompt(), sampler.output());
            match prompt.get(index).or_else(|| output.get(index - prompt.len())) {
                Some(&token) => job.leaving_token = token,
                None => job.leaving_at = recent_at(index - prompt.len()),
            }
        }
        RowEdits { job, most_edits: section.most_edits(self.steps) }
    }
}
