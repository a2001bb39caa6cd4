//! The standard deviation of logits that arrive in runs of any length.

use super::level::kernel;
use super::{LANES, flush};

/// The logit at place `i` goes into sum `i % LANES`, so every vector width, and every way to cut
/// the logits into runs, adds in the same order.
pub(crate) struct Spread {
    peak: f32,
    count: usize,
    /// The sums of the distances from the peak, and of their squares.
    sums: [[f64; LANES]; 2],
}

impl Spread {
    /// `peak` is the largest of the logits.
    pub fn new(peak: f32) -> Self {
        Self { peak, count: 0, sums: [[0.0; LANES]; 2] }
    }

    /// Adds the next logits, which are finite.
    pub fn add(&mut self, logits: &[f32]) {
        let first = self.count % LANES;
        self.sums.iter_mut().for_each(|sums| sums.rotate_left(first));
        add_distances(logits, self.peak, &mut self.sums);
        self.sums.iter_mut().for_each(|sums| sums.rotate_right(first));
        self.count += logits.len();
    }

    pub fn standard_deviation(&self) -> f64 {
        let [mean, mean_square] =
            self.sums.map(|sums| sums.iter().sum::<f64>() / self.count as f64);
        (mean_square - mean * mean).max(0.0).sqrt()
    }
}

kernel! {
    fn add_distances<S>(_simd, logits: &[f32], peak: f32, totals: &mut [[f64; LANES]; 2]) {
        let [mut sums, mut squares] = *totals;
        let mut add = |vectors: &[[f32; LANES]]| {
            for vector in vectors {
                for lane in 0..LANES {
                    let distance = f64::from(peak) - f64::from(flush(vector[lane]));
                    sums[lane] += distance;
                    squares[lane] += distance * distance;
                }
            }
        };
        let (vectors, tail) = logits.as_chunks::<LANES>();
        add(vectors);
        if !tail.is_empty() {
            let mut last = [peak; LANES];
            last[..tail.len()].copy_from_slice(tail);
            add(&[last]);
        }
        *totals = [sums, squares];
    }
}
