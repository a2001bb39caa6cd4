//! Finds a model's log-probability of given continuations of one prompt.
//!
//! A row serves every continuation that begins with the tokens before it. The continuations are
//! read in sorted order, so the cache then still holds what the next one shares.

use std::collections::VecDeque;

use super::action::{Action, Row};
use super::cache::CacheRecord;
use super::continuation::{Continuation, Spelling};
use super::passes::Passes;
use crate::error::{Code, Error, Result};
use crate::kernels::Logits;
use crate::params::Params;
use crate::sampler::{Pick, Sampler, SamplerOptions, check_ids};
use crate::vocabulary::Vocabulary;

/// A continuation that is to be scored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Candidate {
    /// A text, which is tokenized as it would be after the prompt.
    Text(String),
    /// Token ids.
    Ids(Vec<u32>),
}

/// How likely the model finds one continuation.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Score {
    /// The sum over the tokens, as the model gives them: no setting or penalty applies.
    pub logprob: f64,
    /// The continuation's ids.
    pub tokens: Vec<u32>,
}

pub(super) struct Scores {
    results: Vec<Score>,
    /// The texts that have no ids yet, each with its place in `results`.
    unencoded: VecDeque<(usize, Continuation)>,
    vocabulary: Option<Vocabulary>,
    /// One of these must follow each candidate, if there are any.
    ends: Vec<u32>,
    /// For each candidate, how many of its rows have come.
    rows_read: Vec<usize>,
    /// Computes log-probabilities. It is made at the first row, which tells its size.
    sampler: Option<Sampler>,
}

impl Scores {
    pub fn new(candidates: Vec<Candidate>, ends: &[u32], options: &SamplerOptions) -> Result<Self> {
        let vocabulary = options.vocabulary.clone();
        let (mut results, mut unencoded) = (Vec::new(), VecDeque::new());
        // The prompt of an encoder-decoder model's decoder is one token, which a text starts after.
        let is_start = |&last: &u32| {
            options.prompt.len() == 1
                && vocabulary.as_ref().is_some_and(|known| known.is_special(last))
        };
        let last = options.prompt.last().copied().filter(|last| !is_start(last));
        for (index, candidate) in candidates.into_iter().enumerate() {
            let tokens = match (candidate, &vocabulary) {
                (Candidate::Ids(ids), _) => ids,
                (Candidate::Text(text), _) if text.is_empty() => Vec::new(),
                (Candidate::Text(text), Some(vocabulary)) => {
                    unencoded.push_back((index, Continuation::new(text, last, vocabulary)));
                    Vec::new()
                }
                (Candidate::Text(_), None) => {
                    let message = "continuations that are text need the vocabulary option";
                    return Err(Error::on(
                        Code::MissingRequirement,
                        "continuations",
                        message.into(),
                    ));
                }
            };
            results.push(Score { logprob: 0.0, tokens });
        }
        let ends = ends.to_vec();
        Ok(Self {
            rows_read: vec![0; results.len()],
            results,
            unencoded,
            vocabulary,
            ends,
            sampler: None,
        })
    }

    /// There are none until all are done.
    pub fn results(&self) -> &[Score] {
        if self.current().is_some() { &[] } else { &self.results }
    }

    fn rows_of(&self, score: &Score) -> usize {
        score.tokens.len() + usize::from(!self.ends.is_empty())
    }

    /// The candidate whose row comes next, and how many of its rows have come.
    fn current(&self) -> Option<(&Score, usize)> {
        let all = self.results.iter().zip(self.rows_read.iter().copied());
        all.filter(|&(score, read)| read < self.rows_of(score).max(1))
            .min_by_key(|(score, _)| &score.tokens)
    }

    pub fn advance(&mut self, passes: &mut Passes, cache: &CacheRecord) -> Result<Option<Action>> {
        if let Some((_, continuation)) = self.unencoded.front() {
            return Ok(Some(Action::Encode(continuation.request())));
        }
        let Some((score, position)) = self.current() else { return Ok(Some(Action::Done)) };
        if self.sampler.is_none() {
            self.check(passes.prompt_length(), cache)?;
            passes.prefill(cache)?;
        }
        if position == 0 {
            passes.feed(Row::Kept);
            return Ok(None);
        }
        let most = if cache.abilities.returns_rows { cache.abilities.tokens_per_pass } else { 1 };
        let rows = (self.rows_of(score) - position).min(most.max(1));
        passes.aim_at(passes.prompt_length(), &score.tokens[..position + rows - 1]);
        passes.read(cache, rows)?;
        (0..rows).rev().for_each(|back| passes.feed(Row::FromEnd(back)));
        Ok(None)
    }

    fn check(&self, prompt_length: usize, cache: &CacheRecord) -> Result<()> {
        self.results.iter().enumerate().try_for_each(|(index, score)| {
            if score.tokens.is_empty() {
                let message = format!("continuations[{index}] must be at least one token long");
                return Err(Error::on(Code::OutOfRange, "continuations", message));
            }
            cache.check_room(prompt_length, score.tokens.len())
        })
    }

    pub fn encoded(&mut self, ids: &[u32]) {
        let (Some((index, continuation)), Some(vocabulary)) =
            (self.unencoded.front_mut(), &self.vocabulary)
        else {
            return;
        };
        if let Spelling::Exact(tokens) | Spelling::Alone(tokens) =
            continuation.read(ids, vocabulary)
        {
            self.results[*index].tokens = tokens;
            self.unencoded.pop_front();
        }
    }

    pub fn feed(&mut self, logits: Logits<'_>) -> Result<()> {
        let (score, position) = self.current().expect("a row is asked for a candidate");
        let before = score.tokens[..position].to_vec();
        let sampler = match &mut self.sampler {
            Some(sampler) => sampler,
            None => {
                let params = Params::builder().logprobs(0).seed(0).build()?;
                let sampler = Sampler::new(&params, logits.len())?;
                // The model must never be fed an id outside its vocabulary.
                let all = self.results.iter().map(|score| &score.tokens).chain([&self.ends]);
                all.into_iter()
                    .try_for_each(|ids| check_ids("continuations", ids, logits.len()))?;
                self.sampler.insert(sampler)
            }
        };
        for (score, read) in self.results.iter_mut().zip(&mut self.rows_read) {
            let any_of = score.tokens.get(position..=position).unwrap_or(&self.ends);
            if *read != position || any_of.is_empty() || !score.tokens.starts_with(&before) {
                continue;
            }
            let mut logprobs = Vec::new();
            for &token in any_of {
                let logprob = sampler.choose(logits, false, Pick::Given(token))?.logprob;
                logprobs.push(f64::from(logprob.unwrap_or(f32::NEG_INFINITY)));
            }
            score.logprob += log_sum_exp(&logprobs);
            *read += 1;
        }
        Ok(())
    }
}

pub(crate) fn log_sum_exp(values: &[f64]) -> f64 {
    let highest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if highest == f64::NEG_INFINITY {
        return highest;
    }
    highest + libm::log(values.iter().map(|value| libm::exp(value - highest)).sum())
}
