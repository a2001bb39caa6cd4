//! A draw that seldom needs the total weight.
//!
//! The exact draw takes the token that holds the place `floor(u * total)`, with the weights laid
//! end to end in order of id. Seen from the start of some token, that place is
//! `floor(u * (before + own + after)) - before`. As `u < 1`, it never rises with `before` and never
//! falls with `after`. So if bounds on those two sums put it inside the token at both extremes, that
//! token is the exact draw's.
//!
//! The bounds come from each block's mass, which is known in one of three ways ([`Known`]). Each
//! round improves the blocks that leave most doubt, and tries again. After the last, the caller
//! falls back on the exact pass. So the rounds' tolerances affect only speed, and never a token.
//!
//! Under top-p, bounds on the total are bounds on the mass that the nucleus needs. The tokens that
//! the lesser need takes are surely in it. Any others weigh little together, and count as doubt on
//! both sides of each sure one.

use super::quickselect::Goal;
use super::random::scale_bits;
use super::row::Row;
use super::survivors::{Survivors, share};
use crate::kernels::{self, BLOCK, Block, Curve, Estimator, FULL_WEIGHT};

/// For each round, the doubt that a block may keep: the total over 2 to this power.
const ROUNDS: [u32; 3] = [10, 13, 16];

/// A shorter row is weighed sooner than bounded.
const FEWEST_BLOCKS: usize = 8;

/// When the blocks' best tokens together weigh more than so many of the row's best, the row is too
/// flat for bounds to decide a draw.
const FLATTEST: u64 = 32;

/// A block is light if its best token has under this fraction of the weight of all blocks' best.
const LIGHT: u64 = 256;

/// If light blocks have over this fraction of that weight, the row's tail is heavy, as it is at a high
/// temperature. The draw would then often fall on a token that is lighter than the doubt. A nucleus
/// grows wide sooner still.
const HEAVY_TAIL: u64 = 8;
const HEAVY_TAIL_FOR_A_NUCLEUS: u64 = 16;

/// An estimate leaves about this fraction of a block's mass in doubt.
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
    fn doubt(self) -> u64 {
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
    /// No token outweighs the block's bound.
    FromItsBound,
    Estimated,
    Exactly,
}

/// What is known of each block's mass.
#[derive(Default)]
pub(super) struct Masses {
    intervals: Vec<Interval>,
    known: Vec<Known>,
    /// What its edits add to each block's mass, modulo 2^64.
    trades: Vec<u64>,
    bound_weights: Vec<u32>,
}

/// One step's use of [`Masses`].
#[derive(Clone, Copy)]
struct Weighing<'a> {
    row: &'a Row<'a>,
    curve: Curve,
    estimator: Estimator,
    /// About the total, or less.
    size: u64,
}

impl Masses {
    /// Bounds each block from its maximum alone. None if the exact pass is the better way.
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
        self.trades.clear();
        self.trades.resize(blocks, 0);
        row.trade_edited_weights(curve, &mut self.trades);
        Some(Weighing { row, curve, estimator, size })
    }

    /// Improves each block that has more doubt than `round` allows, and returns the total.
    fn tighten(
        &mut self,
        Weighing { row, curve, estimator, size }: Weighing<'_>,
        round: u32,
    ) -> Interval {
        let (tolerance, mut buffer) = (size >> round, Block::default());
        for (index, interval) in self.intervals.iter_mut().enumerate() {
            if interval.doubt() <= tolerance {
                continue;
            }
            // A penalty may leave a block's bound above the peak, where estimates do not hold. Such
            // a bound has full weight, and the assertion on the constants rules it out here.
            let may_do = u64::from(self.bound_weights[index]) / ESTIMATE_PRECISION <= tolerance;
            if self.known[index] == Known::FromItsBound && may_do {
                debug_assert!(kernels::flush(row.bounds()[index]) <= curve.peak);
                let [least, most] = estimator.bounds(row.unedited_block(index, &mut buffer));
                let trade = self.trades[index].cast_signed();
                *interval = Interval {
                    low: least.saturating_add_signed(trade),
                    high: most.saturating_add_signed(trade),
                };
                self.known[index] = Known::Estimated;
            }
            if interval.doubt() > tolerance {
                let mass = row.block_mass(index, curve, self.trades[index], &mut buffer);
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

/// The index in `weights` that the exact draw takes, if that is the same for all sums within
/// `before` and `after`.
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
        let (row, curve) = (self.row(), self.curve());
        self.is_unweighed_row().then(|| self.pool.bounded.begin(row, curve, heavy_tail))?
    }

    /// The token that [`draw`](Self::draw) gives, if bounds can tell.
    pub(super) fn draw_by_bounds(&mut self, bits: u64) -> Option<u32> {
        let weighing = self.begin_weighing(HEAVY_TAIL)?;
        let masses = &mut self.pool.bounded;
        let (mut buffer, mut weights) = (Block::default(), [0; BLOCK]);
        ROUNDS.into_iter().find_map(|round| {
            let total = masses.tighten(weighing, round);
            let index = masses.likeliest_block(bits, total);
            kernels::weights(weighing.row.block(index, &mut buffer), weighing.curve, &mut weights);
            let (before, after) = (&masses.intervals[..index], &masses.intervals[index + 1..]);
            let lane = proven_index(bits, Interval::sum(before), &weights, Interval::sum(after))?;
            Some((index * BLOCK + lane) as u32)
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
            if total.doubt() * NUCLEUS_PRECISION <= total.low
                && let Some(token) = self.draw_from_sure_tokens(needed, total, bits)
            {
                return Some(token);
            }
        }
        None
    }

    fn draw_from_sure_tokens(
        &mut self,
        needed: Interval,
        total: Interval,
        bits: u64,
    ) -> Option<u32> {
        let curve = self.curve();
        self.pool.list.set_only(self.best.0, self.best.1);
        let whole = self.expose_mass(needed.low, total.high);
        let last = self.reach(Goal::Mass { needed: needed.low, whole, curve })?;
        let (list, weights) = (&mut self.pool.list, &mut self.pool.weights);
        list.retain_side(list.cut(last.logit, last.ties), true);
        weights.resize(list.logits().len(), 0);
        kernels::weights(list.logits(), curve, weights);

        // A nucleus overshoots its need by less than its last token, which ranks after this one.
        let sure: u64 = weights.iter().map(|&weight| u64::from(weight)).sum();
        let overshoot = heaviest_ranked_after(curve.weight(last.logit));
        let unsure = if sure < needed.high { needed.high - sure + overshoot } else { 0 };
        let doubt = Interval { low: 0, high: unsure };
        proven_index(bits, doubt, weights, doubt).map(|index| list.tokens()[index])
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
            let (spike, masked) = (rng.f32() * 40.0, [0.0, 0.0, 0.99][rng.usize(..3)]);
            // Equal logits make every estimate err to one side.
            let (level, noise) = (rng.f32() * 30.0 - 15.0, [0.0, 4.0][rng.usize(..2)]);
            let mut logit = |id| match id % 97 {
                0 => level + spike * rng.f32().powi(4),
                _ if rng.f32() < masked => MASKED,
                _ => level + noise * rng.f32(),
            };
            let logits: Vec<f32> = (0..5000).map(&mut logit).collect();
            let (mut scan, mut pools) = (Scan::default(), [Pool::default(), Pool::default()]);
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
