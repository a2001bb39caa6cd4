//! Top-p: finds the nucleus, the shortest prefix of the ranking whose weights reach a needed mass.
//!
//! Weights are integers, so the nucleus is the same whatever order they are added in. It is found
//! without sorting, in one of two ways. Each starts from a guess and checks it, so a wrong guess
//! costs only time.
//!
//! A narrow nucleus is copied to the list. The tokens from any floor up are a prefix of the
//! ranking, so once their mass reaches the needed mass, the nucleus lies among them, and
//! quickselect finds its end. The floor is lowered until that is so. A floor that is too high costs
//! another pass, and one that is too low costs a longer list.
//!
//! A wide nucleus stays in the row. A sample of the logits suggests a band, a range of logits in
//! which the nucleus ends. One pass adds up the exact mass above the band, and copies the band. If
//! the mass above falls short of the needed mass, and the band makes up the rest, then the end is
//! in the band, and quickselect finds it there. Otherwise the nucleus is listed like a narrow one,
//! as it always is for a short row or a `min_keep` above 1.
//!
//! Quickselect gives the last logit of the nucleus, and how many of the tokens with that logit are
//! needed. Ties rank by id, so those are the first ones in the row.

use std::f64::consts::LN_2;

use super::candidates::pad;
use super::quickselect::{Goal, Reach};
use super::survivors::{Form, Pool, Survivors, share};
use crate::kernels::{self, BLOCK, Block, Cutoff, FULL_WEIGHT, LANES, MASKED};

/// How many logits are looked at to guess where a wide nucleus ends.
const SAMPLE: usize = 2048;

/// The band reaches this many ranks of the sample to each side of the guess. Fewer would miss the
/// end more often, and more would copy a wider band.
const MARGIN: usize = 128;

/// A listing first looks at least so many powers of two below the peak, and each retry at least
/// `RETRY_DEPTH` further.
const FIRST_DEPTH: f32 = 5.0;
const RETRY_DEPTH: f32 = 2.0;

/// On real rows, the mass below a floor halves when the floor sinks by about this many powers of
/// two.
const DEPTH_PER_HALVING: f32 = 1.5;

/// Whether the nucleus is likely to reach into most blocks: at least half of them weigh more than
/// an even share of `rest`, the mass that the nucleus leaves out.
pub(super) fn is_wide(masses: impl ExactSizeIterator<Item = u64>, rest: u64) -> bool {
    let blocks = masses.len();
    let share_of_rest = rest / blocks as u64;
    2 * masses.filter(|&mass| mass > share_of_rest).count() >= blocks
}

impl Survivors<'_> {
    /// Keeps the shortest prefix of the ranking that has `fraction / 2^32` of the mass.
    pub fn keep_mass(&mut self, fraction: u32, min_keep: usize) {
        let total = self.total();
        let curve = self.curve();
        let needed = share(total, fraction);
        // The best token alone has the needed mass.
        if needed <= FULL_WEIGHT as u64 {
            return self.keep_best(min_keep);
        }
        if self.form == Form::Row
            && min_keep == 1
            && let Some(band) = self.guess_band(total - needed)
            && self.try_cutoff_in_band(band, needed).is_some()
        {
            return;
        }
        let whole = if self.is_listed() { total } else { self.list_mass(needed, total) };
        if self.pool.list.len() <= min_keep {
            return self.keep_best(min_keep);
        }
        let mut reach = self.reach(Goal::Mass { needed, whole, curve });
        debug_assert!(reach.is_some(), "the list holds the needed mass");
        if min_keep > 1 {
            reach = reach.zip(self.reach(Goal::Count(min_keep))).map(|(a, b)| a.or_further(b));
        }
        self.keep_down_to(reach);
    }

    /// Lists the top of the ranking until it has the `needed` mass, and returns the mass that it
    /// has. It lists nothing if the best token is enough. `most` is the total, or more.
    pub(super) fn list_mass(&mut self, needed: u64, most: u64) -> u64 {
        let curve = self.curve();
        let mut listed = FULL_WEIGHT as u64;
        let mut depth = FIRST_DEPTH - RETRY_DEPTH;
        while listed < needed {
            // How often the mass below the floor must halve before it may be left out.
            let halvings = libm::log((most - listed) as f64 / (most - needed + 1) as f64) / LN_2;
            depth += RETRY_DEPTH + DEPTH_PER_HALVING * halvings.max(0.0) as f32;
            let floor = (curve.peak - depth / curve.scale).max(curve.floor());
            self.list_down_to(floor);
            // What lies below the curve's floor weighs nothing, so the loop ends there at the
            // latest.
            let is_all = floor == curve.floor() || self.pool.list.len() == self.row().len();
            listed = match self.total {
                Some(total) if is_all => total,
                _ => kernels::mass(self.pool.list.logits(), curve.peak, curve),
            };
            debug_assert!(listed <= most && (listed >= needed || !is_all));
        }
        listed
    }

    /// Two logits between which the nucleus probably ends, if it is wide. `rest` is the mass that
    /// it leaves out. The guess affects only speed.
    fn guess_band(&mut self, rest: u64) -> Option<[f32; 2]> {
        let row = self.row();
        let curve = self.curve();
        let Pool { masses, quickselect, .. } = &mut *self.pool;
        let stride = row.len() / SAMPLE;
        if stride < 2 || !is_wide(masses.iter().copied(), rest) {
            return None;
        }
        let mut sample = [MASKED; SAMPLE];
        for (index, logit) in sample.iter_mut().enumerate() {
            *logit = kernels::flush(row.unedited(index * stride)).min(curve.peak);
        }
        // A sample misses the few heavy tokens, but weighs the many light ones well.
        let whole = kernels::mass(&sample, curve.peak, curve);
        let needed = whole.checked_sub(rest / stride as u64)?;
        let end = quickselect.reach(&sample, Goal::Mass { needed, whole, curve })?;
        let rank = kernels::count_at_least(&sample, end.logit);
        // A nucleus that covers so little of the sample is faster to list than to find in a band.
        if 2 * rank <= MARGIN {
            return None;
        }
        let mut at = |rank| quickselect.reach(&sample, Goal::Count(rank)).map(|reach| reach.logit);
        let high = at(rank.saturating_sub(MARGIN)).unwrap_or(curve.peak);
        // Amid many equal logits, as on a flat row, the band need hold only that one logit.
        let is_in_long_tie = high == end.logit && rank > MARGIN;
        Some([if is_in_long_tie { high } else { at(rank + MARGIN).unwrap_or(f32::MIN) }, high])
    }

    /// Cuts the row where `needed` is reached, if that is from `low` to `high`. Only that band is
    /// copied, and the survivors stay in the row.
    ///
    /// A wrong guess spoils the blocks' masses and the list. That is safe: the total is kept, and
    /// the caller goes on to list afresh from the row, after which no block's mass is read.
    fn try_cutoff_in_band(&mut self, [low, high]: [f32; 2], needed: u64) -> Option<()> {
        let row = self.row();
        let curve = self.curve();
        let Pool { list, quickselect, masses, band_ends, .. } = &mut *self.pool;
        let band = list.room_for(row);
        let mut above = Block::default();
        let (mut len, mut in_band) = (0, 0);
        masses.fill(0);
        band_ends.clear();
        band_ends.reserve(masses.len());
        row.for_each_block(low, &mut |index, block| {
            let found = kernels::divide(block, low, high, &mut above, &mut band[len..]);
            len += pad(&mut band[len..], found).len();
            in_band += found as u64;
            band_ends.push((index, len));
            if row.bounds()[index] > high {
                masses[index] = kernels::mass(&above.0, row.bounds()[index], curve);
            }
        });

        // The cutoff is in the band only if the mass above falls short and the band makes up the
        // rest.
        let needed = needed.checked_sub(masses.iter().sum()).filter(|&needed| needed > 0)?;
        let Reach { logit, mut ties } = if low == high {
            // All of the band weigh the same, so a division counts those that are needed.
            let each = curve.weight(low);
            (needed <= each * in_band)
                .then(|| Reach { logit: low, ties: needed.div_ceil(each) as usize })?
        } else {
            let whole = kernels::mass(&band[..len], high, curve);
            quickselect.reach(&band[..len], Goal::Mass { needed, whole, curve })?
        };

        // Each block gains the mass of its surviving part of the band. The last tie is the cutoff.
        let each = curve.weight(logit);
        let mut tied = [MASKED; BLOCK + LANES];
        let mut start = 0;
        for &(index, end) in band_ends.iter() {
            let part = &band[std::mem::replace(&mut start, end)..end];
            let kept = kernels::divide(part, logit, logit, &mut above, &mut tied).min(ties);
            masses[index] += kept as u64 * each;
            if logit < high {
                masses[index] += kernels::mass(&above.0[..part.len()], high, curve);
            }
            ties -= kept;
            if kept > 0 && ties == 0 {
                above.0 = *row.block(index, &mut Block::default());
                kernels::flush_all(&mut above.0);
                let lane = kernels::nth_equal(&above.0, logit, kept).unwrap_or(0);
                self.form = Form::RowAboveCutoff(Cutoff {
                    logit,
                    last_token: (index * BLOCK + lane) as u32,
                });
            }
        }
        debug_assert!(ties == 0 && matches!(self.form, Form::RowAboveCutoff(_)));
        self.total = Some(masses.iter().sum());
        Some(())
    }
}
