//! Turns what came back from the device into steps' choices.

use std::borrow::BorrowMut;

use super::layout::{HAS_RUN, NONE, Outcome};
use super::read_back::ReadBack;
use crate::error::{Code, Error, Result};
use crate::kernels::{Dtype, FULL_WEIGHT, Logits, MASKED, ordered};
use crate::sampler::{Choice, Logprobs, Pick, Sampler};
use crate::select::{Softmax, invalid_logit, no_token_left};

/// Where a row's answer will lie in its group's results, in words.
pub(super) enum Answer {
    Device(Question),
    /// The row itself, this many bytes into the whole words that cover it.
    Row {
        at: usize,
        skip: usize,
        /// The job in which the device has guessed the token.
        guess_at: Option<usize>,
    },
    /// A result that the host had without the device.
    Known(Result<Choice>),
}

/// What the device was asked about a row.
pub(super) struct Question {
    /// The job that draws the token, or that looks at a forced one.
    pub step_at: usize,
    /// The job that reports raw logprobs, if they are wanted.
    pub raw_at: usize,
    pub is_forced: bool,
    pub remove_invalid: bool,
    pub logprobs: Logprobs,
    pub temperature: f64,
}

/// How to read the results of one call.
pub(crate) struct Answers {
    pub(super) stamp: u32,
    pub(super) dtype: Dtype,
    pub(super) is_penalized: bool,
    /// The answers of each group, one for each of its rows.
    pub(super) groups: Vec<Vec<Answer>>,
}

impl Answers {
    /// Each row's choice, from the results of `read_back` that begin at `first_part`. The rows whose
    /// token the device has guessed wrong are added to `wrong_guesses`.
    pub(super) fn choices(
        self,
        samplers: &mut [impl BorrowMut<Sampler>],
        read_back: &ReadBack,
        first_part: usize,
        wrong_guesses: &mut Vec<usize>,
    ) -> Result<Vec<Result<Choice>>> {
        let mut choices = Vec::new();
        let mut samplers = samplers.iter_mut();
        for (part, answers) in (first_part..).zip(self.groups) {
            let words = read_back.words(part)?;
            if words[0] != self.stamp {
                let message = "the GPU has not run the step; submit its encoder before collecting";
                return Err(Error::new(Code::GpuFailed, message));
            }
            for (answer, sampler) in answers.into_iter().zip(&mut samplers) {
                let sampler: &mut Sampler = sampler.borrow_mut();
                choices.push(match answer {
                    Answer::Device(question) => question.choice(sampler, &words),
                    Answer::Row { at, skip, guess_at } => {
                        let length = sampler.vocab_size() * self.dtype.size();
                        let bytes = &bytemuck::cast_slice(&words[at..])[skip..][..length];
                        let row = Logits::from_bytes(bytes, self.dtype);
                        let choice = sampler.choose(row, self.is_penalized, Pick::Draw);
                        if let (Some(at), Ok(choice)) = (guess_at, &choice)
                            && Outcome::at(&words, at)?.token != choice.token
                        {
                            wrong_guesses.push(choices.len());
                        }
                        choice
                    }
                    Answer::Known(choice) => choice,
                });
            }
        }
        Ok(choices)
    }
}

impl Outcome {
    pub fn at(words: &[u32], at: usize) -> Result<Self> {
        let outcome: Self =
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words[at..at + Self::WORDS]));
        if outcome.has_run == HAS_RUN {
            return Ok(outcome);
        }
        Err(Error::new(
            Code::GpuFailed,
            "the GPU did not finish the step; sample on the CPU instead",
        ))
    }

    pub fn total(&self) -> u64 {
        u64::from(self.total_high) << 32 | u64::from(self.total_low)
    }

    fn softmax(&self, temperature: f64) -> Result<Softmax> {
        match f32::from_bits(self.peak) {
            MASKED => Err(no_token_left()),
            peak => Ok(Softmax::new(peak, temperature, self.total())),
        }
    }
}

/// The tokens that an outcome reports with their logits, best first.
fn reported(words: &[u32], at: usize) -> Result<Vec<(u32, f32)>> {
    let count = Outcome::at(words, at)?.reported as usize;
    let pairs = words[at + Outcome::WORDS..].chunks_exact(2).take(count);
    let mut reported: Vec<_> = pairs.map(|pair| (pair[0], f32::from_bits(pair[1]))).collect();
    reported.sort_unstable_by_key(|&(token, logit)| (!ordered(logit), token));
    Ok(reported)
}

impl Question {
    fn choice(&self, sampler: &Sampler, words: &[u32]) -> Result<Choice> {
        let step = Outcome::at(words, self.step_at)?;
        if step.first_invalid != NONE && !self.remove_invalid {
            let is_nan = f32::from_bits(step.invalid_logit).is_nan();
            return Err(invalid_logit(step.first_invalid as usize, is_nan));
        }
        let drawn_from = match self.is_forced {
            true => Softmax::new(0.0, 1.0, FULL_WEIGHT as u64),
            false => step.softmax(self.temperature)?,
        };
        sampler
            .check_token(step.token)
            .map_err(|_| Error::new(Code::GpuFailed, "the GPU drew no valid token"))?;

        let (softmax, logit, best) = match self.logprobs {
            Logprobs::Off => return Ok(Choice::of(step.token)),
            Logprobs::Raw(_) => {
                let softmax = Outcome::at(words, self.raw_at)?.softmax(1.0)?;
                (softmax, f32::from_bits(step.raw_logit), reported(words, self.raw_at)?)
            }
            Logprobs::Processed(top) if self.is_forced => {
                (drawn_from, 0.0, vec![(step.token, 0.0); top.min(1)])
            }
            Logprobs::Processed(_) => {
                (drawn_from, f32::from_bits(step.logit), reported(words, self.step_at)?)
            }
        };
        Ok(Choice {
            logprob: Some(softmax.logprob(logit)),
            top_logprobs: softmax.label(best.into_iter()),
            ..Choice::of(step.token)
        })
    }
}
