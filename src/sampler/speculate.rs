//! Speculative decoding: checks a whole draft against the rows of the target model.

use super::cpu::Pick;
use super::setup::check_ids;
use super::{Sampler, Step};
use crate::error::{Code, Error, Result};
use crate::kernels::{Logit, Logits};
use crate::names::{self, DRAFT_PROBABILITIES};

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
        probabilities: Option<&[f32]>,
    ) -> Result<Vec<Step>> {
        let width = self.setup.vocab_size;
        check_ids("draft", draft, width)?;
        self.check_rows("logits", logits.len(), draft.len() + 1)?;
        if let Some(probabilities) = probabilities {
            self.check_rows("draftProbabilities", probabilities.len(), draft.len())?;
            (0..).zip(probabilities.chunks(width)).zip(draft).try_for_each(
                |((row, probabilities), &token)| check_probabilities(row, probabilities, token),
            )?;
        }
        self.all_or_none(|sampler| {
            let mut steps: Vec<Step> = Vec::new();
            loop {
                let row = steps.len();
                let guess = draft.get(steps.len()).copied();
                let span = row * width..(row + 1) * width;
                let pick = guess.zip(probabilities).map_or(Pick::Draw, |(token, probabilities)| {
                    Pick::Draft(token, &probabilities[span.clone()])
                });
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

fn check_probabilities(row: usize, probabilities: &[f32], token: u32) -> Result<()> {
    let fault =
        match probabilities.iter().position(|probability| !(0.0..=1.0).contains(probability)) {
            Some(index) => format!("is not between 0 and 1 at index {index}"),
            None if probabilities[token as usize] == 0.0 => {
                format!("gives its draft token {token} no chance")
            }
            None => return Ok(()),
        };
    Err(Error::on(
        Code::OutOfRange,
        "draftProbabilities",
        format!("row {row} of {DRAFT_PROBABILITIES} {fault}"),
    ))
}
