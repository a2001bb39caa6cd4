//! The prompt and the output, with everything that is derived from them token by token.
//!
//! What follows from the prompt alone is shared, so a fork costs only as much as its output.

use std::sync::Arc;

use super::boosts::BoostState;
use super::dry::Break;
use super::ngrams::Ngrams;
use super::rules::PenaltyRules;
use super::tally::Tally;
use crate::params::{Params, Scope};

/// A prompt's entries and then an output's, read as one list.
#[derive(Clone, Copy)]
pub(crate) struct Joined<'a, T> {
    pub prompt: &'a [T],
    pub output: &'a [T],
}

pub(crate) type Tokens<'a> = Joined<'a, u32>;

impl<'a, T: Copy> Joined<'a, T> {
    pub fn len(self) -> usize {
        self.prompt.len() + self.output.len()
    }

    pub fn at(self, index: usize) -> T {
        self.prompt.get(index).copied().unwrap_or_else(|| self.output[index - self.prompt.len()])
    }

    pub fn last(self) -> Option<T> {
        self.output.last().or(self.prompt.last()).copied()
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = T> + use<'a, T> {
        self.prompt.iter().chain(self.output).copied()
    }

    /// The entries from `start` on.
    pub fn from(self, start: usize) -> Self {
        let in_prompt = start.min(self.prompt.len());
        Self { prompt: &self.prompt[in_prompt..], output: &self.output[start - in_prompt..] }
    }
}

impl Tokens<'_> {
    pub fn ends_with(self, ending: &[u32]) -> bool {
        let start = self.len().checked_sub(ending.len());
        start.is_some_and(|start| self.from(start).iter().eq(ending.iter().copied()))
    }
}

/// The prompt's or the output's share of the history.
#[derive(Clone, Default)]
struct Part {
    tokens: Vec<u32>,
    /// One for each token while DRY is on.
    breaks: Vec<Break>,
}

/// A sequence's tokens, with the counts and indexes that the penalties keep up to date.
#[derive(Clone)]
pub(crate) struct History {
    prompt: Arc<Part>,
    output: Part,
    pub tally: Tally,
    /// Whether the tally is out of date, and so must be rebuilt by `recount`.
    is_uncounted: bool,
    pub(super) ngrams: Option<Ngrams>,
    pub(super) boosts: Option<BoostState>,
}

impl History {
    pub fn new(params: &Params, rules: &PenaltyRules, prompt: &[u32]) -> Self {
        let settings = params.settings();
        let ngram_size = params.no_repeat_ngram_size();
        let ngrams = || (ngram_size > 0).then(|| Ngrams::new(ngram_size));
        let mut history = Self {
            prompt: Arc::default(),
            output: Part { tokens: Vec::with_capacity(prompt.len()), breaks: Vec::new() },
            tally: Tally::new(params),
            is_uncounted: true,
            ngrams: ngrams().filter(|_| settings.no_repeat_ngram_scope == Scope::All),
            boosts: None,
        };
        prompt.iter().for_each(|&token| history.push(token, rules));
        history.prompt = Arc::new(std::mem::take(&mut history.output));
        history.ngrams = history.ngrams.take().map(Ngrams::into_shared).or_else(ngrams);
        history.boosts = rules.boosts.as_ref().map(|boosts| boosts.start(prompt));
        history.recount();
        history
    }

    pub fn tokens(&self) -> Tokens<'_> {
        Tokens { prompt: self.prompt(), output: self.output() }
    }

    pub(super) fn breaks(&self) -> Joined<'_, Break> {
        Joined { prompt: &self.prompt.breaks, output: &self.output.breaks }
    }

    pub fn prompt(&self) -> &[u32] {
        &self.prompt.tokens
    }

    pub fn output(&self) -> &[u32] {
        &self.output.tokens
    }

    /// Announces `changes` pushes or pops, to be followed by [`recount`](Self::recount).
    pub fn expect(&mut self, changes: usize) {
        // Each single change may shift the whole tally, so many of them would be quadratic.
        self.is_uncounted |= changes > 1024;
    }

    pub fn recount(&mut self) {
        if std::mem::take(&mut self.is_uncounted) {
            self.tally.rebuild(Tokens { prompt: &self.prompt.tokens, output: &self.output.tokens });
        }
    }

    /// Counts the last token (`change` 1), or takes that back (`change` -1).
    fn count_last(&mut self, change: i32) {
        if !self.is_uncounted {
            let tokens = Tokens { prompt: &self.prompt.tokens, output: &self.output.tokens };
            self.tally.record(tokens, change);
        }
    }

    pub fn push(&mut self, token: u32, rules: &PenaltyRules) {
        self.output.tokens.push(token);
        self.count_last(1);
        if let Some(ngrams) = &mut self.ngrams {
            ngrams.push(token);
        }
        if let (Some(boosts), Some(state)) = (&rules.boosts, &mut self.boosts) {
            boosts.push(state, token);
        }
        if let Some(dry) = &rules.dry {
            let found = dry.find_break(self.tokens(), self.breaks().last());
            self.output.breaks.push(found);
        }
    }

    /// Takes back the last token of the output.
    pub fn pop(&mut self) {
        self.count_last(-1);
        self.output.tokens.pop();
        if let Some(ngrams) = &mut self.ngrams {
            ngrams.pop();
        }
        self.boosts.iter_mut().for_each(BoostState::pop);
        self.output.breaks.pop();
    }
}
