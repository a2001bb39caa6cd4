//! Turns a request's filters into the passes and operations that run them.
//!
//! A step lists only the tokens that can matter. A count opens the blocks that the maxima allow,
//! min-p those within its gap, and top-p as the first filter takes three passes over the row. The
//! draw is made from the list if that holds every survivor, and else from the blocks' masses.

use super::layout::{Job, Kind, Operation, Pass, Source, THREADS};
use crate::filter::{Filters, ShaderFilter};
use crate::kernels::{Curve, WEIGHTLESS_DEPTH};
use crate::select::Survivors;

/// Whether the device has every one of these filters.
pub(super) fn can_run(filters: &Filters) -> bool {
    filters.stages.iter().all(|(_, filter)| filter.as_shader_filter().is_some())
}

/// What is known of the survivors at some point of a program.
#[derive(Clone, Copy, PartialEq)]
enum SurvivorForm {
    WholeRow,
    /// The row from the cutoff of top-p up, which may be much of the row.
    Nucleus,
    /// The row from the cutoff of min-p up.
    Within,
    /// The list holds every survivor.
    Listed,
}

/// The operations that run one request's filters on the device.
pub(super) struct Program {
    pub operations: Vec<Operation>,
    /// The temperature so far, which is finally that of the draw.
    pub temperature: f64,
    form: SurvivorForm,
    /// The share of the mass, and the curve's scale, of a top-p that comes first.
    nucleus: Option<(u32, f32)>,
    /// `min_keep`, until the operations that see to it have been added.
    unprotected: Option<usize>,
}

impl Program {
    pub const UNFILTERED: Self = Self {
        operations: Vec::new(),
        temperature: 1.0,
        form: SurvivorForm::WholeRow,
        nucleus: None,
        unprotected: None,
    };

    pub fn new(filters: &Filters) -> Self {
        debug_assert!(can_run(filters));
        let unprotected = Some(filters.min_keep).filter(|&count| count > 1);
        let mut program = Self { unprotected, ..Self::UNFILTERED };
        for filter in filters.stages.iter().filter_map(|(_, filter)| filter.as_shader_filter()) {
            match filter {
                ShaderFilter::Temperature(temperature) => program.temperature = temperature,
                ShaderFilter::Greedy => {
                    // Nothing before it can have removed the best token.
                    program = Self::UNFILTERED;
                    program.keep_best(1);
                }
                ShaderFilter::TopK(count) => program.keep_best(count),
                ShaderFilter::TopP(share) => program.keep_mass(share),
                ShaderFilter::MinP(ratio) => program.keep_within(ratio),
            }
        }
        program
    }

    fn scale(&self) -> f32 {
        Curve::new(0.0, self.temperature).scale
    }

    fn push(&mut self, source: Source, kind: Kind, argument: u32) {
        let scale = self.scale().to_bits();
        self.operations.push(Operation {
            source: source as u32,
            kind: kind as u32,
            argument,
            scale,
        });
    }

    /// An operation on the `count` best tokens.
    fn push_for_best(&mut self, kind: Kind, count: usize) {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        if self.form == SurvivorForm::Listed {
            return self.push(Source::ListAsItIs, kind, count);
        }
        self.push(Source::BlockMaxima, Kind::Bound, count);
        self.push(Source::RowFromBound, kind, count);
    }

    /// An operation on all survivors.
    fn push_for_all(&mut self, kind: Kind, argument: u32) {
        let is_listed =
            std::mem::replace(&mut self.form, SurvivorForm::Listed) == SurvivorForm::Listed;
        self.push(if is_listed { Source::ListAsItIs } else { Source::RowFromCut }, kind, argument);
    }

    /// Top-k needs no protection, since its count is at least `min_keep`.
    fn protect(&mut self) {
        if let Some(count) = self.unprotected.take() {
            self.push_for_best(Kind::Protect, count);
        }
    }

    fn keep_best(&mut self, count: usize) {
        self.push_for_best(Kind::KeepBest, count);
        self.form = SurvivorForm::Listed;
    }

    fn keep_mass(&mut self, share: u32) {
        if self.form == SurvivorForm::WholeRow {
            // This must come first, while the list is still the band.
            self.push(Source::ListAsItIs, Kind::KeepBand, share);
            (self.nucleus, self.form) = (Some((share, self.scale())), SurvivorForm::Nucleus);
            return self.protect();
        }
        self.protect();
        self.push_for_all(Kind::KeepMass, share);
    }

    fn keep_within(&mut self, ratio: f64) {
        self.protect();
        let gap = Survivors::gap_of_ratio(self.temperature, ratio);
        self.push(Source::ListAsItIs, Kind::KeepWithin, gap.abs().to_bits());
        if self.form == SurvivorForm::WholeRow {
            self.form = SurvivorForm::Within;
        }
    }

    /// Adds a report of the `reported` best survivors and the draw, and tells `job` of the rest.
    pub fn finish(mut self, reported: usize, job: &mut Job) -> Vec<Operation> {
        if reported > 0 {
            self.push_for_best(Kind::Report, reported);
        }
        let mut passes = vec![Pass::FindMaxima];
        match self.form {
            SurvivorForm::Within | SurvivorForm::Listed => self.push_for_all(Kind::Draw, 0),
            SurvivorForm::WholeRow | SurvivorForm::Nucleus => {
                passes.extend([Pass::Weigh, Pass::DrawToken]);
            }
        }
        if !self.operations.is_empty() {
            passes.push(Pass::Narrow);
        }
        if let Some((share, scale)) = self.nucleus {
            passes.extend([Pass::FillBins, Pass::ChooseBand, Pass::ListBand]);
            (job.nucleus_share, job.nucleus_scale) = (share, scale.to_bits());
            job.bins_per_logit = bins_per_logit(share, scale, job.token_count).to_bits();
        }
        job.passes |= passes.into_iter().map(Pass::bit).sum::<u32>();
        job.draw_scale = self.scale().to_bits();
        self.operations
    }
}

/// Spreads the bins over the depths at which a nucleus can end. This affects only speed.
///
/// Tokens that each weigh less than `left_out / token_count` of the best one cannot together make
/// up the mass that the nucleus leaves out, so the cutoff is not among them.
fn bins_per_logit(share: u32, scale: f32, token_count: u32) -> f32 {
    let left_out = 1.0 - f64::from(share) / 2f64.powi(32);
    let halvings = libm::log2(f64::from(token_count) / left_out) as f32;
    let bins_per_halving = (THREADS - 1) as f32 / halvings.clamp(1.0, WEIGHTLESS_DEPTH);
    (scale * bins_per_halving).min(f32::MAX)
}
