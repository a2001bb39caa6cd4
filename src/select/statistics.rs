//! Figures that describe all survivors. None of them lists a row that no filter has cut.

use std::f64::consts::LN_2;

use super::survivors::{Form, Pool, Survivors};
use crate::kernels::{self, BLOCK, FULL_WEIGHT, LANES, MASKED, Spread};

impl Survivors<'_> {
    pub fn count(&mut self) -> usize {
        if self.form == Form::Row { self.row().count() } else { self.logits().len() }
    }

    /// The standard deviation of the logits.
    pub fn standard_deviation(&mut self) -> f64 {
        let mut spread = Spread::new(self.peak());
        if self.form == Form::Row {
            let mut finite = [MASKED; BLOCK + LANES];
            self.row().for_each_block(MASKED, &mut |_, block| {
                if kernels::count_at_least(block, f32::MIN) == BLOCK {
                    return spread.add(block);
                }
                let count = kernels::copy_finite(block, &mut finite);
                spread.add(&finite[..count]);
            });
        } else {
            spread.add(self.logits());
        }
        spread.standard_deviation()
    }

    /// How much more surprising than the best token a draw is on average, in nats. The same pass
    /// finds the total.
    pub(super) fn mean_surprise(&mut self) -> f64 {
        self.list_if_cut_off();
        let (row, curve, is_listed) = (self.row(), self.curve(), self.is_listed());
        let Pool { list, masses, .. } = &mut *self.pool;
        masses.clear();
        masses.resize(if is_listed { list.len().div_ceil(BLOCK) } else { row.bounds().len() }, 0);
        let mut surprise = 0;
        let mut add = |index: usize, logits: &[f32], bound: f32| {
            let [mass, more] = kernels::mass_and_surprise(logits, bound, curve);
            masses[index] = mass;
            surprise += more;
        };
        if is_listed {
            for (index, part) in list.logits().chunks(BLOCK).enumerate() {
                add(index, part, curve.peak);
            }
        } else {
            // Times its exponent, a weight reaches further down than by itself.
            let floor = curve.peak - 38.0 / curve.scale;
            row.for_each_block(floor, &mut |index, block| add(index, block, row.bounds()[index]));
        }
        LN_2 * surprise as f64 / *self.total.insert(masses.iter().sum()) as f64
    }

    /// The entropy of the survivors' distribution, in nats.
    pub fn entropy(&mut self) -> f64 {
        self.mean_surprise() + libm::log(self.total() as f64 / FULL_WEIGHT)
    }
}
