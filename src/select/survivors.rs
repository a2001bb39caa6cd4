//! The tokens that the filters have kept so far, and the ways to narrow them and to draw one.
//!
//! At first the survivors are the whole [`Row`], which is read in place. The first filter opens
//! only the blocks that can matter and leaves a list, on which later filters work. [`Form`] says
//! which of these holds. Until then the pool's list is scratch space: `list_down_to` fills it with the
//! top of the ranking, which is all that a filter needs to see.

use super::bounded::Masses;
use super::candidates::Candidates;
use super::quickselect::{Goal, Quickselect, Reach};
use super::random::scale_bits;
use super::row::Row;
use crate::error::{Code, Error, Result};
use crate::kernels::{self, BLOCK, Block, Curve, Cutoff, FULL_WEIGHT, MASKED};
use crate::kernels::{flush, from_ordered, ordered};

/// The buffers behind [`Survivors`].
#[derive(Default)]
pub(crate) struct Pool {
    pub(super) list: Candidates,
    pub(super) quickselect: Quickselect,
    /// The mass of each block, of the row or of the list.
    pub(super) masses: Vec<u64>,
    /// For a wide nucleus: each block, and where its share of the band ends.
    pub(super) band_ends: Vec<(usize, usize)>,
    /// Sort keys, each with a weight.
    pub(super) keyed: Vec<(u64, u32)>,
    pub(super) bounded: Masses,
    /// The list's weights.
    pub(super) weights: Vec<u32>,
}

/// Where the survivors are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Every token of the row that is not masked.
    Row,
    /// The row down to a cutoff, which is how top-p leaves a nucleus that is too wide to list.
    RowAboveCutoff(Cutoff),
    /// The row without what a cutoff keeps, which is how XTC leaves it.
    RowBelowCutoff(Cutoff),
    /// The pool's list.
    List,
}

impl Form {
    /// Whether a token of the row is on the surviving side of any cutoff.
    fn keeps(self, token: usize, logit: f32) -> bool {
        match self {
            Self::RowAboveCutoff(cutoff) => cutoff.keeps(token as u32, flush(logit)),
            Self::RowBelowCutoff(cutoff) => !cutoff.keeps(token as u32, flush(logit)),
            Self::Row | Self::List => true,
        }
    }
}

/// The tokens of one step that can still be drawn, with the temperature that weighs them.
pub(crate) struct Survivors<'a> {
    row: &'a Row<'a>,
    pub(super) pool: &'a mut Pool,
    pub(super) form: Form,
    /// The highest-ranked survivor and its logit, which is the peak.
    pub(super) best: (u32, f32),
    temperature: f64,
    /// The sum of `pool.masses`, while they are up to date.
    pub(super) total: Option<u64>,
}

pub(crate) fn no_token_left() -> Error {
    let message = "no token is left: every logit is -Infinity, masked or banned".to_owned();
    Error::on(Code::NoTokenLeft, "logits", message)
}

/// The mass that is `fraction / 2^32` of `total`, rounded up.
pub(super) fn share(total: u64, fraction: u32) -> u64 {
    ((u128::from(total) * u128::from(fraction)).div_ceil(1 << 32) as u64).max(1)
}

impl<'a> Survivors<'a> {
    pub fn new(row: &'a Row<'a>, pool: &'a mut Pool) -> Result<Self> {
        let best = row.best().ok_or_else(no_token_left)?;
        Ok(Self { row, pool, form: Form::Row, best, temperature: 1.0, total: None })
    }

    /// Makes a forced token the only survivor, as if its logit were 0 and all others were masked.
    pub fn only(token: u32, row: &'a Row<'a>, pool: &'a mut Pool) -> Self {
        pool.list.set_only(token, 0.0);
        Self { row, pool, form: Form::List, best: (token, 0.0), temperature: 1.0, total: None }
    }

    pub(super) fn is_listed(&self) -> bool {
        self.form == Form::List
    }

    pub(super) fn is_unweighed_row(&self) -> bool {
        self.form == Form::Row && self.total.is_none()
    }

    pub fn row(&self) -> &'a Row<'a> {
        self.row
    }

    pub fn peak(&self) -> f32 {
        self.best.1
    }

    pub fn temperature(&self) -> f64 {
        self.temperature
    }

    /// Temperature changes weights and never ranks, so no logit is rewritten.
    pub fn set_temperature(&mut self, temperature: f64) {
        (self.temperature, self.total) = (temperature, None);
    }

    pub(super) fn curve(&self) -> Curve {
        Curve::new(self.peak(), self.temperature)
    }

    /// The sum of the weights.
    pub fn total(&mut self) -> u64 {
        if let Some(total) = self.total {
            return total;
        }
        if matches!(self.form, Form::RowAboveCutoff(_)) {
            self.logits();
        }
        let (row, curve, form) = (self.row, self.curve(), self.form);
        let Pool { list, masses, .. } = &mut *self.pool;
        masses.clear();
        masses.reserve(row.bounds().len());
        if self.form == Form::List {
            masses.extend(
                list.logits().chunks(BLOCK).map(|part| kernels::mass(part, curve.peak, curve)),
            );
        } else {
            masses.resize(row.bounds().len(), 0);
            row.weigh_blocks(curve, masses);
        }
        if let Form::RowBelowCutoff(cutoff) = form {
            // The few blocks that hold a removed token are weighed again, without it.
            row.for_each_block(cutoff.logit, &mut |index, block| {
                let kept: [f32; BLOCK] = std::array::from_fn(|lane| {
                    if form.keeps(index * BLOCK + lane, block[lane]) { block[lane] } else { MASKED }
                });
                masses[index] = kernels::mass(&kept, curve.peak, curve);
            });
        }
        *self.total.insert(masses.iter().sum())
    }

    /// Makes sure that the list holds every survivor from `floor` up, without cutting any.
    pub(super) fn list_down_to(&mut self, floor: f32) {
        if !self.is_listed() {
            self.pool.quickselect.reserve(self.row.len().next_multiple_of(BLOCK));
            self.pool.list.gather(self.row, floor);
            match self.form {
                Form::RowAboveCutoff(cutoff) if cutoff.logit >= flush(floor) => {
                    self.pool.list.retain_side(cutoff, true);
                }
                Form::RowBelowCutoff(cutoff) => self.pool.list.retain_side(cutoff, false),
                _ => {}
            }
        }
    }

    /// Lists the survivors if the row has a cutoff, because passes over the row would ignore it.
    pub(super) fn list_if_cut_off(&mut self) {
        if self.form != Form::Row {
            self.logits();
        }
    }

    /// Lets the list stand for the survivors from now on.
    pub(super) fn keep_list(&mut self) {
        (self.form, self.total) = (Form::List, None);
    }

    /// Lists all survivors, and returns their logits.
    pub fn logits(&mut self) -> &[f32] {
        if !self.is_listed() {
            self.list_down_to(MASKED);
            self.keep_list();
        }
        &self.pool.list.logits()[..self.pool.list.len()]
    }

    /// Lists all survivors, and returns their ids in order.
    pub fn tokens(&mut self) -> &[u32] {
        self.logits();
        self.pool.list.tokens()
    }

    pub(super) fn reach(&mut self, goal: Goal) -> Option<Reach> {
        self.pool.quickselect.reach(self.pool.list.logits(), goal)
    }

    /// Drops the listed tokens that rank after `reach`, or none if there is no `reach`.
    pub(super) fn keep_down_to(&mut self, reach: Option<Reach>) {
        if let Some(Reach { logit, ties }) = reach {
            self.pool.list.retain_side(self.pool.list.cutoff(logit, ties), true);
        }
        self.keep_list();
    }

    /// Leaves the `count` best survivors in the list, or all if there are fewer.
    fn list_best(&mut self, count: usize) {
        // Each bound is some token's logit unless a penalty has lowered it, so the k-th highest
        // bound usually has k tokens at or above it.
        let blocks = self.row.len().div_ceil(BLOCK);
        // A long history has lowered the best logit of most blocks, so start with twice as many.
        let mut rank =
            blocks.min(count.saturating_mul(1 + usize::from(self.row.edit_count() > 1024)));
        while !self.is_listed() {
            let bound = self.pool.quickselect.reach(self.row.bounds(), Goal::Count(rank));
            self.list_down_to(bound.map_or(MASKED, |bound| bound.logit));
            if self.pool.list.len() >= count || bound.is_none() {
                break;
            }
            rank = if rank == blocks { blocks + 1 } else { blocks.min(2 * rank) };
        }
    }

    /// Keeps the `count` highest-ranked survivors, as top-k does.
    pub fn keep_best(&mut self, count: usize) {
        if count == 1 {
            self.pool.list.set_only(self.best.0, self.best.1);
            return self.keep_list();
        }
        self.list_best(count);
        let reach =
            if self.pool.list.len() > count { self.reach(Goal::Count(count)) } else { None };
        self.keep_down_to(reach);
    }

    /// The least logit whose difference from the peak, as a float, is at least `gap`.
    pub(super) fn floor_at(&self, gap: f32) -> f32 {
        let (mut low, mut high) = (ordered(f32::MIN), ordered(f32::INFINITY));
        while low < high {
            let middle = low + (high - low) / 2;
            if flush(from_ordered(middle)) - self.peak() >= gap {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        flush(from_ordered(low))
    }

    /// The difference from the peak at which a token is `ratio` times as likely as the best.
    pub fn gap_of_ratio(temperature: f64, ratio: f64) -> f32 {
        flush(((temperature * libm::log(ratio)) as f32).max(f32::MIN))
    }

    /// The difference from the peak at which a token has `probability`.
    pub fn gap_of_probability(&mut self, probability: f64) -> f32 {
        let total = self.total();
        self.gap_in_total(probability, total)
    }

    pub(super) fn gap_in_total(&self, probability: f64, total: u64) -> f32 {
        Self::gap_of_ratio(self.temperature, probability * (total as f64 / FULL_WEIGHT))
    }

    /// How many survivors have at least `probability`.
    pub fn count_likely(&mut self, probability: f64) -> usize {
        self.count_likely_by_bounds(probability).unwrap_or_else(|| {
            let gap = self.gap_of_probability(probability);
            self.count_within(gap)
        })
    }

    /// How many survivors differ from the peak by `gap` or less.
    pub fn count_within(&mut self, gap: f32) -> usize {
        let floor = self.floor_at(gap);
        self.list_down_to(floor);
        kernels::count_at_least(self.pool.list.logits(), floor)
    }

    /// Keeps the survivors whose logit minus the peak is at least `gap`, and at least `min_keep`.
    pub fn keep_within(&mut self, gap: f32, min_keep: usize) {
        let count = self.count_within(gap);
        if count < min_keep {
            return self.keep_best(min_keep);
        }
        if count < self.pool.list.len() {
            self.pool
                .list
                .retain_side(Cutoff { logit: self.floor_at(gap), last_token: u32::MAX }, true);
        }
        self.keep_list();
    }

    /// Keeps the tokens that have at least `probability`.
    pub fn keep_likely(&mut self, probability: f64, min_keep: usize) {
        let gap = self.gap_of_probability(probability);
        self.keep_within(gap, min_keep);
    }

    /// Gives each survivor a new logit, at temperature 1, which follows from its probability.
    pub fn reweigh(&mut self, logit_of: impl Fn(f64) -> f32) {
        self.logits();
        let total = self.total() as f64;
        let curve = self.curve();
        let mut weights = [0; BLOCK];
        for logits in self.pool.list.logits_mut().chunks_mut(BLOCK) {
            kernels::weights(logits, curve, &mut weights);
            for (logit, weight) in logits.iter_mut().zip(weights).filter(|pair| *pair.0 > MASKED) {
                *logit = flush(logit_of(f64::from(weight) / total));
            }
        }
        self.best = self.pool.list.best();
        self.set_temperature(1.0);
    }

    /// Removes the `count` best of more than `count` survivors.
    pub fn remove_best(&mut self, count: usize) {
        self.list_if_cut_off();
        self.list_best(count + 1);
        let Reach { logit, ties } = self.reach(Goal::Count(count)).expect("there are enough");
        let cutoff = self.pool.list.cutoff(logit, ties);
        self.pool.list.retain_side(cutoff, false);
        (self.best, self.total) = (self.pool.list.best(), None);
        if !self.is_listed() {
            self.form = Form::RowBelowCutoff(cutoff);
        }
    }

    /// The `count` best survivors with their logits, best first. Cuts nothing.
    pub fn ranked(&mut self, count: usize) -> impl Iterator<Item = (u32, f32)> {
        self.pool.keyed.clear();
        if count > 0 {
            self.list_best(count);
            let floor = self.reach(Goal::Count(count)).map_or(MASKED, |reach| reach.logit);
            let Pool { list, keyed, .. } = &mut *self.pool;
            let entries = || list.tokens().iter().zip(list.logits());
            let key = |(&token, &logit)| (u64::from(!ordered(logit)) << 32 | u64::from(token), 0);
            keyed.extend(entries().filter(|entry| *entry.1 > floor).map(key));
            keyed.sort_unstable_by_key(|entry| entry.0);
            let room = count - keyed.len();
            keyed.extend(entries().filter(|entry| *entry.1 == floor).take(room).map(key));
        }
        self.pool.keyed.iter().map(|&(key, _)| (key as u32, from_ordered(!(key >> 32) as u32)))
    }

    /// A token's logit, if it has survived.
    pub fn logit(&self, token: u32) -> Option<f32> {
        let list = &self.pool.list;
        if self.is_listed() {
            return list.tokens().binary_search(&token).ok().map(|index| list.logits()[index]);
        }
        Some(self.row.logit(token))
            .filter(|&logit| logit > MASKED && self.form.keeps(token as usize, logit))
    }

    /// Calls `write` with the id and the weight of each survivor, in order of id.
    pub fn scatter_weights(&mut self, write: &mut dyn FnMut(u32, u32)) {
        self.logits();
        let curve = self.curve();
        let list = &self.pool.list;
        let mut weights = [0; BLOCK];
        for (logits, tokens) in list.logits().chunks(BLOCK).zip(list.tokens().chunks(BLOCK)) {
            kernels::weights(logits, curve, &mut weights);
            tokens.iter().zip(weights).for_each(|(&token, weight)| write(token, weight));
        }
    }

    /// Draws a token by inverting the cumulative weights, in order of id, at `bits / 2^64`.
    pub fn draw(&mut self, bits: u64) -> u32 {
        if self.is_listed() && self.pool.list.len() == 1 {
            return self.best.0;
        }
        if let Some(token) = self.draw_by_bounds(bits) {
            return token;
        }
        let mut rest = scale_bits(bits, self.total());
        let mut passes = |weight: u64| rest.checked_sub(weight).map(|less| rest = less).is_some();
        let index = self.pool.masses.iter().take_while(|&&mass| passes(mass)).count();
        let list = &self.pool.list;
        let mut buffer = Block::default();
        let mut weights = [0; BLOCK];
        let logits = match self.is_listed() {
            true => &list.logits()[index * BLOCK..list.logits().len().min((index + 1) * BLOCK)],
            false => self.row.block(index, &mut buffer),
        };
        kernels::weights(logits, self.curve(), &mut weights);
        if !matches!(self.form, Form::Row | Form::List) {
            for (lane, &logit) in logits.iter().enumerate() {
                weights[lane] *= u32::from(self.form.keeps(index * BLOCK + lane, logit));
            }
        }
        let at =
            index * BLOCK + weights.iter().take_while(|&&weight| passes(weight.into())).count();
        if self.is_listed() { list.tokens()[at] } else { at as u32 }
    }
}
