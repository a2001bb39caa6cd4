//! Shows what a step would do, without taking it.

use super::Sampler;
use super::cpu::{Workspace, with_workspace};
use super::plan::Plan;
use crate::error::Result;
use crate::kernels::{BLOCK, Block, Logit, Logits, MASKED};
use crate::params::Field;
use crate::select::{Row, Survivors};

/// One step, stage by stage. Each list has one entry for each id of the row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// The logits after masks and penalties.
    pub logits: Vec<f32>,
    /// What [`Sampler::sample`] would draw from.
    pub probabilities: Vec<f32>,
    /// The stages in the order in which they ran.
    pub stages: Vec<StageReport>,
    /// For each token, one more than the index of the stage that removed it, or 0 if it survived.
    pub(crate) removers: Vec<u8>,
}

/// How many tokens a stage left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageReport {
    /// The field or filter, or one of `"padding"`, `"logits"` (masked by the model), `"grammar"`
    /// and `"processors"`.
    pub name: &'static str,
    /// The tokens still in the running afterwards.
    pub survivors: usize,
}

impl Explanation {
    /// The name of the stage that removed `token`, or none if it survived.
    pub fn removed_by(&self, token: u32) -> Option<&'static str> {
        let stage = self.removers.get(token as usize)?.checked_sub(1)?;
        Some(self.stages[usize::from(stage)].name)
    }

    /// Removes the tokens still standing for which `removes` holds. A mask that removes none is
    /// left out.
    fn add_stage(
        &mut self,
        name: &'static str,
        is_mask: bool,
        removes: &mut dyn FnMut(usize) -> bool,
    ) {
        let before = self.stages.last().map_or(self.removers.len(), |stage| stage.survivors);
        let mut survivors = before;
        for (token, removing_stage) in self.removers.iter_mut().enumerate() {
            if *removing_stage == 0 && removes(token) {
                *removing_stage = self.stages.len() as u8 + 1;
                survivors -= 1;
            }
        }
        if !is_mask || survivors < before {
            self.stages.push(StageReport { name, survivors });
        }
    }

    fn add_masks(&mut self, plan: &Plan<'_>, raw: Logits<'_>, row: &Row<'_>) {
        self.add_stage("padding", true, &mut |token| token >= raw.len());
        if let Some((forced, name)) = plan.forced {
            self.logits[forced as usize] = 0.0;
            return self.add_stage(name, false, &mut |token| token != forced as usize);
        }
        for (index, part) in self.logits[..raw.len()].chunks_mut(BLOCK).enumerate() {
            part.copy_from_slice(&row.block(index, &mut Block::default())[..part.len()]);
        }
        let edited = row.raw();
        self.add_stage("logits", true, &mut |token| {
            raw.get(token) == MASKED && edited.get(token) == MASKED
        });
        self.add_stage("processors", true, &mut |token| edited.get(token) == MASKED);
        let masks = [
            (Field::AllowedTokenIds.name(), plan.fixed_mask),
            (Field::BadWords.name(), plan.text_mask),
            (Field::BannedStrings.name(), plan.phrase_mask),
            (plan.steered_by, plan.overlay.allowed),
        ];
        for (name, mask) in masks {
            self.add_stage(name, true, &mut |token| {
                mask.is_some_and(|m| m[token / 32] >> (token % 32) & 1 == 0)
            });
        }
        let adjustments = plan.overlay.edits.adjustments;
        let banned_by = |index: usize| {
            let adjustment = &adjustments[index];
            adjustment.ban.or((adjustment.bias == MASKED).then_some(Field::LogitBias))
        };
        for &field in
            Field::ALL.iter().filter(|&&f| (0..adjustments.len()).any(|i| banned_by(i) == Some(f)))
        {
            self.add_stage(field.name(), true, &mut |token| {
                let found = adjustments.binary_search_by_key(&(token as u32), |a| a.token);
                found.is_ok_and(|index| banned_by(index) == Some(field))
            });
        }
    }
}

fn probabilities(survivors: &mut Survivors<'_>, length: usize) -> Vec<f32> {
    let (total, mut probabilities) = (survivors.total() as f64, vec![0.0; length]);
    survivors.scatter_weights(&mut |token, weight| {
        probabilities[token as usize] = (f64::from(weight) / total) as f32
    });
    probabilities
}

impl Sampler {
    /// The distribution that [`sample`](Self::sample) would draw from. Records nothing.
    ///
    /// # Errors
    ///
    /// Fails as `sample` does.
    pub fn probabilities<L: Logit>(&mut self, logits: &[L]) -> Result<Vec<f32>> {
        self.probabilities_of(Logits::new(logits))
    }

    pub(crate) fn probabilities_of(&mut self, logits: Logits<'_>) -> Result<Vec<f32>> {
        with_workspace(|Workspace { plan, raw, edited, pool }| {
            let (plan, row) = self.begin(logits, false, plan, raw)?;
            let row = plan.finish_row(row, None, edited)?;
            Ok(probabilities(&mut plan.filter(&row, pool)?, logits.len()))
        })
    }

    /// Like [`probabilities`](Self::probabilities), and also says which stage removed each token.
    /// It takes far longer than a step.
    ///
    /// ```
    /// let params = logitwise::Params::builder().top_k(2).suppress_tokens(&[0]).build()?;
    /// let explanation = logitwise::Sampler::new(&params, 4)?.explain(&[4.0, 3.0, 2.0, 1.0])?;
    /// assert_eq!(explanation.removed_by(0), Some("suppress_tokens"));
    /// assert_eq!(explanation.removed_by(2), None);
    /// assert_eq!(explanation.removed_by(3), Some("top_k"));
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as `sample` does.
    pub fn explain<L: Logit>(&mut self, logits: &[L]) -> Result<Explanation> {
        self.explain_row(Logits::new(logits))
    }

    pub(crate) fn explain_row(&mut self, logits: Logits<'_>) -> Result<Explanation> {
        with_workspace(|Workspace { plan, raw, edited, pool }| {
            let (plan, row) = self.begin(logits, false, plan, raw)?;
            let raw = row.raw();
            let row = plan.finish_row(row, None, edited)?;
            let mut survivors = plan.survivors(&row, pool)?;
            let mut explanation = Explanation {
                logits: vec![MASKED; logits.len()],
                probabilities: Vec::new(),
                stages: Vec::new(),
                removers: vec![0; logits.len()],
            };
            explanation.add_masks(&plan, raw, &row);
            for (name, filter) in &plan.filters.stages {
                filter.apply(&mut survivors, plan.filter_context());
                let mut kept = survivors.tokens().iter().peekable();
                explanation.add_stage(name, false, &mut |token| {
                    kept.next_if_eq(&&(token as u32)).is_none()
                });
            }
            explanation.probabilities = probabilities(&mut survivors, logits.len());
            Ok(explanation)
        })
    }
}
