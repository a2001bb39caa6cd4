//! The bounded draw, which finds the exact draw's token without computing the exact total weight.
//!
//! The exact draw lays the weights end to end in order of id, and takes the token that holds the
//! place `floor(u * total)`, for a uniform `u`. Measured from the start of some token, that place
//! is `floor(u * (before + own + after)) - before`, where `own` is the token's weight, and `before`
//! and `after` are the masses on its two sides. As `u < 1`, the place never rises with `before` and
//! never falls with `after`. So if intervals around those two masses put the place inside the token
//! at both extremes, the exact draw must give that token.
//!
//! The intervals come from each block's mass, which is known in one of three ways ([`Known`]). Each
//! round narrows the intervals of the most uncertain blocks, and tries the proof again. If the last
//! round fails, the caller weighs the whole row. So the rounds' tolerances affect only speed, and
//! never a token.
//!
//! Under top-p, an interval around the total gives one around the mass that the nucleus needs. The
//! tokens that it takes to reach the low end are surely in the nucleus. Any further members weigh
//! little together, and their mass counts as uncertainty on both sides of each sure token.

use super::quickselect::Goal;
use super::random::scale_bits;
use super::row::Row;
use super::survivors::{Survivors, share};
use crate::kernels::{self, BLOCK, Block, Curve, Estimator, FULL_WEIGHT};

/// In each round, a block's uncertainty may be at most about the total over 2 to this power.
const ROUNDS: [u32; 3] = [10, 13, 16];

/// A row with fewer blocks than this is faster to weigh exactly.
const FEWEST_BLOCKS: usize = 8;

/// When the blocks' best tokens together weigh more than so many of the row's best, the row is too
/// flat for bounds to decide a draw.
const FLATTEST: u64 = 32;

/// A block is light if its best token has under this fraction of the weight of all blocks' best.
const LIGHT: u64 = 256;

/// If light blocks have over one part in this many of that weight, the row's tail is heavy, as at a
/// high temperature, and the draw would often fall on a token lighter than the uncertainty.
const HEAVY_TAIL: u64 = 8;
/// The same limit is stricter under top-p, because even a lighter tail makes the nucleus wide.
const HEAVY_TAIL_FOR_A_NUCLEUS: u64 = 16;

/// An estimate is uncertain by about one part in this many of the block's mass.
const ESTIMATE_PRECISION: u64 = 16;

const _: () = assert!(FLATTEST * ESTIMATE_PRECISION < 1 << ROUNDS[0]);

/// Listing a nucleus costs too much to try it before the total is known to this fraction.
const NUCLEUS_PRECISION: u64 = 64;

/// The most that a token can weigh if its logit is no higher than that of a token with `weight`.
/// Weights rise with the logit only to within the polynomial's error, and a rounding, for each of
/// the two. `2^-16` is more than twice that error.
fn heaviest_ranked_after(weight: u64) -> u64 {
    weight + (weight >> 16) + 2
}

/// The least and the most that some weights add up to.
#[derive(Clone, Copy, Default)]
struct Interval {
    low: u64,
    high: u64,
}

impl Interval {
    fn uncertainty(self) -> u64 {
        self.high - self.low
    }

    fn sum(parts: &[Self]) -> Self {
        let add =
            |sum: Self, part: &Self| Self { low: sum.low + part.low, high: sum.high + part.high };
        parts.iter().fold(Self::default(), add)
    }
}

/// How a block's mass is known.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    /// The mass is capped only by the block's bound, which no token of the block outweighs.
    FromItsBound,
    /// The [`Estimator`] has read the block and given an interval.
    Estimated,
    Exactly,
}

/// What is known of each block's mass.
#[derive(Default)]
pub(super) struct Masses {
    intervals: Vec<Interval>,
    known: Vec<Known>,
    /// What its edits add to each block's mass, modulo 2^64.
    edit_deltas: Vec<u64>,
    /// The weight that a token at each block's bound would have.
    bound_weights: Vec<u32>,
}

/// What stays the same through the rounds of one draw.
#[derive(Clone, Copy)]
struct Weighing<'a> {
    row: &'a Row<'a>,
    curve: Curve,
    estimator: Estimator,
    /// The sum of the bounds' weights, which stands in for the unknown total in tolerances.
    size: u64,
}

impl Masses {
    /// Gives each block a first interval from its bound alone. Returns `None` if the row is so
    /// short or flat that weighing it exactly is faster.
    fn begin<'a>(
        &mut self,
        row: &'a Row<'a>,
        curve: Curve,
        heavy_tail: u64,
    ) -> Option<Weighing<'a>> {
        let blocks = row.len().div_ceil(BLOCK);
        let estimator = Estimator::new(curve).filter(|_| blocks >= FEWEST_BLOCKS)?;
        self.bound_weights.resize(row.bounds().len(), 0);
        kernels::weights_up_to_peak(row.bounds(), curve, &mut self.bound_weights);
        let size: u64 = self.bound_weights.iter().map(|&weight| u64::from(weight)).sum();
        if size > FLATTEST * FULL_WEIGHT as u64 {
            return None;
        }
        let least_heavy = (size / LIGHT) as u32;
        let if_light = |&weight: &u32| u64::from(if weight < least_heavy { weight } else { 0 });
        if self.bound_weights.iter().map(if_light).sum::<u64>() * heavy_tail > size {
            return None;
        }
        let interval = |&weight: &u32| Interval {
            low: 0,
            high: BLOCK as u64 * heaviest_ranked_after(u64::from(weight)),
        };
        self.intervals.clear();
        self.intervals.extend(self.bound_weights[..blocks].iter().map(interval));
        self.known.clear();
        self.known.resize(blocks, Known::FromItsBound);
        self.edit_deltas.clear();
        self.edit_deltas.resize(blocks, 0);
        row.add_edit_deltas(curve, &mut self.edit_deltas);
        Some(Weighing { row, curve, estimator, size })
    }

    /// Improves each block that has more uncertainty than `round` allows, and returns the total.
    fn tighten(
        &mut self,
        Weighing { row, curve, estimator, size }: Weighing<'_>,
        round: u32,
    ) -> Interval {
        let tolerance = size >> round;
        let mut buffer = Block::default();
        for (index, interval) in self.intervals.iter_mut().enumerate() {
            if interval.uncertainty() <= tolerance {
                continue;
            }
            // A penalty may leave a block's bound above the peak, where estimates do not hold. Such
            // a bound has full weight, and the assertion on the constants rules it out here.
            let estimate_may_suffice =
                u64::from(self.bound_weights[index]) / ESTIMATE_PRECISION <= tolerance;
            if self.known[index] == Known::FromItsBound && estimate_may_suffice {
                debug_assert!(kernels::flush(row.bounds()[index]) <= curve.peak);
                let [least, most] = estimator.bounds(row.unedited_block(index, &mut buffer));
                let edit_delta = self.edit_deltas[index].cast_signed();
                *interval = Interval {
                    low: least.saturating_add_signed(edit_delta),
                    high: most.saturating_add_signed(edit_delta),
                };
                self.known[index] = Known::Estimated;
            }
            if interval.uncertainty() > tolerance {
                let mass = row.block_mass(index, curve, self.edit_deltas[index], &mut buffer);
                debug_assert!((interval.low..=interval.high).contains(&mass));
                (*interval, self.known[index]) =
                    (Interval { low: mass, high: mass }, Known::Exactly);
            }
        }
        Interval::sum(&self.intervals)
    }

    /// The block in which the draw most likely falls.
    fn likeliest_block(&self, bits: u64, total: Interval) -> usize {
        let mut rest = scale_bits(bits, total.low + total.high);
        let passes = |block: &&Interval| {
            rest.checked_sub(block.low + block.high).map(|less| rest = less).is_some()
        };
        self.intervals.iter().take_while(passes).count()
    }
}

/// Returns the index in `weights` that the exact draw takes, if that index is the same for every
/// mass in `before` ahead of those weights and every mass in `after` behind them.
fn proven_index(bits: u64, before: Interval, weights: &[u32], after: Interval) -> Option<usize> {
    let own: u64 = weights.iter().map(|&weight| u64::from(weight)).sum();
    let earliest = scale_bits(bits, before.high + own + after.low).checked_sub(before.high)?;
    let latest = scale_bits(bits, before.low + own + after.high) - before.low;
    debug_assert!(earliest <= latest);
    let mut end = 0;
    let index = weights.iter().position(|&weight| {
        end += u64::from(weight);
        end > earliest
    })?;
    (latest < end).then_some(index)
}

impl<'a> Survivors<'a> {
    fn begin_weighing(&mut self, heavy_tail: u64) -> Option<Weighing<'a>> {
        let row = self.row();
        let curve = self.curve();
        self.is_unweighed_row().then(|| self.pool.bounded.begin(row, curve, heavy_tail))?
    }

    /// The token that [`draw`](Self::draw) gives, if bounds can tell.
    pub(super) fn draw_by_bounds(&mut self, bits: u64) -> Option<u32> {
        let weighing = self.begin_weighing(HEAVY_TAIL)?;
        let masses = &mut self.pool.bounded;
        let mut buffer = Block::default();
        let mut weights = [0; BLOCK];
        ROUNDS.into_iter().find_map(|round| {
            let total = masses.tighten(weighing, round);
            let index = masses.likeliest_block(bits, total);
            kernels::weights(weighing.row.block(index, &mut buffer), weighing.curve, &mut weights);
            let (before, after) = (&masses.intervals[..index], &masses.intervals[index + 1..]);
            let lane = proven_index(bits, Interval::sum(before), &weights, Interval::sum(after))?;
            Some((index * BLOCK + lane) as u32)
        })
    }

    /// What [`count_likely`](Self::count_likely) gives, if every total within bounds gives the same.
    pub(super) fn count_likely_by_bounds(&mut self, probability: f64) -> Option<usize> {
        let weighing = self.begin_weighing(HEAVY_TAIL)?;
        ROUNDS.into_iter().find_map(|round| {
            let Interval { low, high } = self.pool.bounded.tighten(weighing, round);
            // The margins are far above the logarithm's rounding, so it keeps the order.
            let [fewest, most] = [high + (high >> 20), low - (low >> 20)]
                .map(|total| self.count_within(self.gap_in_total(probability, total)));
            (fewest == most).then_some(most)
        })
    }

    /// The token that a draw gives after [`keep_mass`](Self::keep_mass), if bounds can tell.
    pub fn draw_from_nucleus_by_bounds(&mut self, fraction: u32, bits: u64) -> Option<u32> {
        let weighing = self.begin_weighing(HEAVY_TAIL_FOR_A_NUCLEUS)?;
        for round in ROUNDS {
            let total = self.pool.bounded.tighten(weighing, round);
            let needed =
                Interval { low: share(total.low, fraction), high: share(total.high, fraction) };
            if needed.high <= FULL_WEIGHT as u64 {
                return Some(self.best.0);
            }
            let lows = self.pool.bounded.intervals.iter().map(|block| block.low);
            if super::nucleus::is_wide(lows, total.high - needed.high) {
                return None;
            }
            if total.uncertainty() * NUCLEUS_PRECISION <= total.low
                && let Some(token) = self.draw_from_sure_tokens(needed, total, bits)
            {
                return Some(token);
            }
        }
        None
    }

    /// Lists the tokens that are surely in the nucleus, and draws one if the tokens that may also
    /// be in it cannot change the result.
    fn draw_from_sure_tokens(
        &mut self,
        needed: Interval,
        total: Interval,
        bits: u64,
    ) -> Option<u32> {
        let curve = self.curve();
        self.pool.list.set_only(self.best.0, self.best.1);
        let whole = self.list_mass(needed.low, total.high);
        let last = self.reach(Goal::Mass { needed: needed.low, whole, curve })?;
        let (list, weights) = (&mut self.pool.list, &mut self.pool.weights);
        list.retain_side(list.cutoff(last.logit, last.ties), true);
        weights.resize(list.logits().len(), 0);
        kernels::weights(list.logits(), curve, weights);

        // A nucleus overshoots its need by less than its last token, which ranks after this one.
        let sure: u64 = weights.iter().map(|&weight| u64::from(weight)).sum();
        let overshoot = heaviest_ranked_after(curve.weight(last.logit));
        let unsure = if sure < needed.high { needed.high - sure + overshoot } else { 0 };
        let uncertainty = Interval { low: 0, high: unsure };
        proven_index(bits, uncertainty, weights, uncertainty).map(|index| list.tokens()[index])
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use crate::kernels::{Logits, MASKED};
    use crate::select::{Pool, Row, Scan, Survivors};

    /// The least bits at which the exact draw gives `token` or a later one.
    fn border(survivors: &mut Survivors<'_>, token: u32) -> u64 {
        let (mut low, mut high) = (0, u64::MAX);
        while low < high {
            let middle = low + (high - low) / 2;
            if survivors.draw(middle) >= token { high = middle } else { low = middle + 1 }
        }
        low
    }

    #[test]
    fn bounds_agree_with_the_exact_draw_at_any_distance_from_a_border() {
        let (mut decided, mut undecided) = ([0; 2], [0; 2]);
        for seed in 0..120 {
            let rng = &mut Rng::with_seed(seed);
            let spike = rng.f32() * 40.0;
            let masked = [0.0, 0.0, 0.99][rng.usize(..3)];
            // Equal logits make every estimate err to one side.
            let level = rng.f32() * 30.0 - 15.0;
            let noise = [0.0, 4.0][rng.usize(..2)];
            let mut logit = |id| match id % 97 {
                0 => level + spike * rng.f32().powi(4),
                _ if rng.f32() < masked => MASKED,
                _ => level + noise * rng.f32(),
            };
            let logits: Vec<f32> = (0..5000).map(&mut logit).collect();
            let mut scan = Scan::default();
            let mut pools = [Pool::default(), Pool::default()];
            let row = Row::scan(Logits::F32(&logits), false, &mut scan).unwrap();
            let [mut exact, mut bounded] =
                pools.each_mut().map(|pool| Survivors::new(&row, pool).unwrap());
            let top_p = (seed % 2 == 1).then(|| rng.u32(1 << 31..));
            top_p.inspect(|&fraction| exact.keep_mass(fraction, 1));
            exact.total();
            for _ in 0..4 {
                let token = exact.draw(rng.u64(..));
                let border = border(&mut exact, token);
                let near = (40..63).flat_map(|power| [1 << power, -(1 << power)]);
                for bits in near
                    .chain([0, -1])
                    .map(|step| border.wrapping_add_signed(step))
                    .chain([0, u64::MAX])
                {
                    let found = match top_p {
                        Some(fraction) => bounded.draw_from_nucleus_by_bounds(fraction, bits),
                        None => bounded.draw_by_bounds(bits),
                    };
                    assert!(
                        found.is_none_or(|token| token == exact.draw(bits)),
                        "seed {seed}, bits {bits}"
                    );
                    let tally = if found.is_some() { &mut decided } else { &mut undecided };
                    tally[seed as usize % 2] += 1;
                }
            }
        }
        assert!(
            [decided, undecided].as_flattened().iter().all(|&count| count > 1000),
            "{decided:?}, {undecided:?}"
        );
    }
}
