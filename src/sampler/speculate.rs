//! Verification for speculative decoding (Leviathan, Kalman and Matias, 2023).

use super::cpu::Pick;
use super::plan::Plan;
use super::setup::check_ids;
use super::{Sampler, Step};
use crate::error::{Code, Error, Result};
use crate::kernels::{Logit, Logits};
use crate::names::{self, DRAFT_PROBABILITIES};
use crate::select::{Stream, Survivors};

impl Sampler {
    /// Checks `draft` against the target model, and records the tokens that stand and one more.
    ///
    /// `logits` holds `draft.len() + 1` rows: one before each draft token, and one after the
    /// last. Penalties, stops and grammars advance through the draft, and nothing follows a
    /// finish.
    ///
    /// Without `draft_probabilities`, the tokens are exactly those that [`sample`](Self::sample)
    /// would have given. With them (one row for each draft token, as it was drawn from), more
    /// drafts stand, and the tokens have the same distribution.
    ///
    /// ```
    /// let params = logitwise::Params::builder().greedy(true).build()?;
    /// let mut sampler = logitwise::Sampler::new(&params, 2)?;
    /// let rows = [[0.0, 1.0], [1.0, 0.0], [0.0, 1.0]];
    /// sampler.verify(&[1, 1], rows.as_flattened(), None)?;
    /// assert_eq!(sampler.output(), [1, 0]);
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails, having recorded nothing, if a length or an id is wrong, if a row of probabilities
    /// is no distribution that could have given its token, or as `sample` does.
    pub fn verify<L: Logit>(
        &mut self,
        draft: &[u32],
        logits: &[L],
        draft_probabilities: Option<&[f32]>,
    ) -> Result<Vec<Step>> {
        self.verify_rows(draft, Logits::new(logits), draft_probabilities)
    }

    pub(crate) fn verify_rows(
        &mut self,
        draft: &[u32],
        logits: Logits<'_>,
        odds: Option<&[f32]>,
    ) -> Result<Vec<Step>> {
        let width = self.setup.vocab_size;
        check_ids("draft", draft, width)?;
        self.check_rows("logits", logits.len(), draft.len() + 1)?;
        if let Some(odds) = odds {
            self.check_rows("draftProbabilities", odds.len(), draft.len())?;
            (0..)
                .zip(odds.chunks(width))
                .zip(draft)
                .try_for_each(|((row, odds), &token)| check_odds(row, odds, token))?;
        }
        self.all_or_none(|sampler| {
            let mut steps: Vec<Step> = Vec::new();
            loop {
                let (row, guess) = (steps.len(), draft.get(steps.len()).copied());
                let span = row * width..(row + 1) * width;
                let pick = guess
                    .zip(odds)
                    .map_or(Pick::Draw, |(token, odds)| Pick::Draft(token, &odds[span.clone()]));
                let step = sampler
                    .choose(logits.slice(span), false, pick)
                    .and_then(|choice| sampler.record(choice));
                let step = step.map_err(|error| error.in_row(row))?;
                let goes_on = guess == Some(step.token) && step.finish_reason.is_none();
                steps.push(step);
                if !goes_on {
                    return Ok(steps);
                }
            }
        })
    }

    pub(crate) fn check_rows(&self, field: &str, length: usize, rows: usize) -> Result<()> {
        let width = self.setup.vocab_size;
        if rows.checked_mul(width) == Some(length) {
            return Ok(());
        }
        let name = names::of(field);
        let message = format!("{name} has {length} values, but {rows} rows of {width} are needed");
        Err(Error::on(Code::WrongLength, field, message))
    }
}

fn check_odds(row: usize, odds: &[f32], token: u32) -> Result<()> {
    let fault = match odds.iter().position(|odd| !(0.0..=1.0).contains(odd)) {
        Some(index) => format!("is not between 0 and 1 at index {index}"),
        None if odds[token as usize] == 0.0 => format!("gives its draft token {token} no chance"),
        None => return Ok(()),
    };
    Err(Error::on(
        Code::OutOfRange,
        "draftProbabilities",
        format!("row {row} of {DRAFT_PROBABILITIES} {fault}"),
    ))
}

/// Keeps the draft with chance `min(1, p / q)`, or else draws from what `p` has beyond `q`.
pub(super) fn judge(
    plan: &Plan<'_>,
    survivors: &mut Survivors<'_>,
    draft: u32,
    odds: &[f32],
) -> u32 {
    let uniform = |stream| (plan.dice.bits(stream) >> 11) as f64 / (1u64 << 53) as f64;
    // Brings the draft's probabilities to the scale of the weights, whatever they add up to.
    let scale = survivors.total() as f64 / odds.iter().map(|&odd| f64::from(odd)).sum::<f64>();
    let expected = |token: u32| f64::from(odds[token as usize]) * scale;
    let excess = |token, weight| (f64::from(weight) - expected(token)).max(0.0);

    let (mut draft_weight, mut total_excess) = (0, 0.0);
    survivors.scatter_weights(&mut |token, weight| {
        total_excess += excess(token, weight);
        if token == draft {
            draft_weight = weight;
        }
    });
    if uniform(Stream::Verdict) * expected(draft) < f64::from(draft_weight) {
        return draft;
    }
    let (mut rest, mut replacement) = (uniform(Stream::Replacement) * total_excess, None);
    survivors.scatter_weights(&mut |token, weight| {
        if rest >= 0.0 && excess(token, weight) > 0.0 {
            replacement = Some(token);
            rest -= excess(token, weight);
        }
    });
    // Only rounding can leave no excess.
    replacement.unwrap_or_else(|| survivors.draw(plan.dice.bits(Stream::Replacement)))
}
