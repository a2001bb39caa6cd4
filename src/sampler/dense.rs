//! Converts the history to and from one value per token id, which is how tensor runtimes keep it.

use super::Sampler;
use crate::error::{Code, Result};
use crate::limits;
use crate::names::VOCAB_SIZE;
use crate::params::Field;

impl Sampler {
    /// For each id, whether the prompt holds it.
    pub fn prompt_mask(&self) -> Vec<bool> {
        let mut mask = vec![false; self.setup.vocab_size];
        self.prompt().iter().for_each(|&token| mask[token as usize] = true);
        mask
    }

    /// For each id, how often the output holds it.
    pub fn output_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.setup.vocab_size];
        self.output().iter().for_each(|&token| counts[token as usize] += 1);
        counts
    }

    /// Replaces the prompt with the ids that `mask` marks, once each.
    ///
    /// # Errors
    ///
    /// Fails if the mask is not as long as a row, or if a setting needs the prompt's order.
    pub fn set_prompt_mask(&mut self, mask: &[bool]) -> Result<()> {
        let lengths = [
            Field::MaxLength,
            Field::MinLength,
            Field::PresenceFrequencyScope,
            Field::TokenHealing,
        ];
        self.check_dense("mask", mask.len(), &lengths)?;
        let prompt: Vec<u32> =
            (0..).zip(mask).filter(|entry| *entry.1).map(|entry| entry.0).collect();
        self.set_prompt(&prompt)
    }

    /// Replaces the output with each id as often as `counts` says, in order of id.
    ///
    /// # Errors
    ///
    /// Fails if the counts are not as long as a row, if a setting needs the output's order, or
    /// as [`reset`](Self::reset) does.
    pub fn set_output_counts(&mut self, counts: &[u32]) -> Result<()> {
        self.check_dense(
            "counts",
            counts.len(),
            &[
                &Field::GRAMMARS[..],
                &[
                    Field::Stop,
                    Field::ToolFormat,
                    Field::BadWords,
                    Field::BannedStrings,
                    Field::RepetitionDetection,
                    Field::TokenHealing,
                ],
            ]
            .concat(),
        )?;
        let total =
            counts.iter().fold(0usize, |total, &count| total.saturating_add(count as usize));
        limits::check("counts", total, limits::HISTORY, "tokens in all")?;
        let repeats =
            (0..).zip(counts).map(|(token, &count)| std::iter::repeat_n(token, count as usize));
        self.reset(&repeats.flatten().collect::<Vec<u32>>())
    }

    /// Checks a dense array's length, and refuses settings that need the order of the tokens.
    /// `also` lists further settings that this kind of array cannot serve.
    fn check_dense(&self, name: &str, length: usize, also: &[Field]) -> Result<()> {
        if length != self.setup.vocab_size {
            let message = format!(
                "{name} has {length} values, but {VOCAB_SIZE} is {}",
                self.setup.vocab_size
            );
            return Err(crate::error::Error::on(Code::WrongLength, name, message));
        }
        let ordered = [
            Field::PenaltyWindow,
            Field::DryMultiplier,
            Field::NoRepeatNgramSize,
            Field::BadWordsIds,
            Field::SequenceBias,
            Field::BoostPhrases,
            Field::ThinkingBudget,
        ];
        let params = &self.setup.params;
        match ordered.iter().chain(also).find(|&&field| params.is_on(field)) {
            Some(&field) => {
                let rest =
                    format!("needs the tokens themselves, which a dense {name} does not keep");
                Err(params.fault(Code::Conflict, field, &rest).into())
            }
            None => Ok(()),
        }
    }
}
