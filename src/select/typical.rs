//! Locally typical sampling, the one filter that ranks by something other than the logit.

use super::quickselect::scattered;
use super::survivors::{Pool, Survivors, share};
use crate::kernels::{self, BLOCK};

impl Survivors<'_> {
    /// Keeps the tokens whose surprise is nearest the entropy, up to `fraction / 2^32` of the mass.
    pub fn keep_typical(&mut self, fraction: u32, min_keep: usize) {
        let curve = self.curve();
        let centre = ((-self.mean_surprise() * self.temperature()) as f32).max(f32::MIN);
        let needed = share(self.total(), fraction);
        let distance = |logit: f32| ((logit - curve.peak) - centre).abs();
        let key = |token: u32, logit| u64::from(distance(logit).to_bits()) << 32 | u64::from(token);

        // Look ever further from the centre, until the tokens in range have enough mass and count.
        for reach in [3.0, 6.0, 10.0, 16.0, f32::INFINITY] {
            let radius = reach / curve.scale;
            // A little further down, so that rounding hides no token within the radius.
            self.list_down_to(self.floor_at((centre - radius) * 1.001));
            let Pool { list, keyed, .. } = &mut *self.pool;
            keyed.clear();
            let mut weights = [0; BLOCK];
            for (logits, tokens) in list.logits().chunks(BLOCK).zip(list.tokens().chunks(BLOCK)) {
                kernels::weights(logits, curve, &mut weights);
                let entries = tokens.iter().zip(logits).zip(weights);
                let near = entries.filter(|((_, logit), _)| distance(**logit) <= radius);
                keyed.extend(near.map(|((&token, &logit), weight)| (key(token, logit), weight)));
            }
            if keyed.len() >= min_keep && mass(keyed) >= needed {
                break;
            }
        }

        let last = last_needed(&mut self.pool.keyed, needed, min_keep);
        self.pool.list.retain(|token, logit| key(token, logit) <= last);
        self.best = self.pool.list.best();
        self.keep_list();
    }
}

fn mass(keyed: &[(u64, u32)]) -> u64 {
    keyed.iter().map(|entry| u64::from(entry.1)).sum()
}

/// The highest key in the shortest sorted prefix that has both the mass and the count.
fn last_needed(mut keyed: &mut [(u64, u32)], mut mass_left: u64, mut count_left: usize) -> u64 {
    let mut pivot_seed = 0;
    while keyed.len() > 1 {
        // Keys are distinct, so the higher of two leaves some on each side.
        let at = scattered(keyed.len() - 1, &mut pivot_seed);
        let pivot = keyed[at].0.max(keyed[at + 1].0);
        let mut half = 0;
        for index in 0..keyed.len() {
            keyed.swap(index, half);
            half += usize::from(keyed[half].0 < pivot);
        }
        let (lower, upper) = keyed.split_at_mut(half);
        let lower_mass = mass(lower);
        if lower_mass >= mass_left && half >= count_left {
            keyed = lower;
        } else {
            mass_left = mass_left.saturating_sub(lower_mass);
            count_left = count_left.saturating_sub(half);
            keyed = upper;
        }
    }
    keyed.first().map_or(u64::MAX, |entry| entry.0)
}
