//! The prompt and the output, with everything that is derived from them token by token.

use super::dry::Break;
use super::ngrams::Ngrams;
use super::rules::Rules;
use super::tally::Tally;
use super::thinking::Blocks;
use crate::params::Params;

#[derive(Clone)]
pub(crate) struct History {
    tokens: Vec<u32>,
    prompt_length: usize,
    pub tally: Tally,
    /// The tally lags behind, until `recount`.
    is_uncounted: bool,
    pub(super) ngrams: Option<Ngrams>,
    /// One for each token while DRY is on.
    pub(super) breaks: Vec<Break>,
    thinking: Blocks,
}

impl History {
    pub fn new(params: &Params, rules: &Rules, prompt: &[u32], output: &[u32]) -> Self {
        let ngram_size = crate::params::count(params.settings().no_repeat_ngram_size);
        let mut history = Self {
            tokens: Vec::with_capacity(prompt.len() + output.len()),
            prompt_length: prompt.len(),
            tally: Tally::new(params),
            is_uncounted: true,
            ngrams: (ngram_size > 0).then(|| Ngrams::new(ngram_size)),
            breaks: Vec::new(),
            thinking: Blocks::default(),
        };
        prompt.iter().chain(output).for_each(|&token| history.push(token, rules));
        history.recount();
        history
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn prompt(&self) -> &[u32] {
        &self.tokens[..self.prompt_length]
    }

    pub fn output(&self) -> &[u32] {
        &self.tokens[self.prompt_length..]
    }

    /// The tokens of the thinking block, if one is open.
    pub fn thoughts(&self) -> Option<&[u32]> {
        self.thinking.open_at().map(|start| &self.tokens[start..])
    }

    /// Announces `changes` pushes or pops, to be followed by [`recount`](Self::recount).
    pub fn expect(&mut self, changes: usize) {
        // Each single change may shift the whole tally, so many of them would be quadratic.
        self.is_uncounted |= changes > 1024;
    }

    pub fn recount(&mut self) {
        if std::mem::take(&mut self.is_uncounted) {
            self.tally.rebuild(&self.tokens, self.prompt_length);
        }
    }

    pub fn push(&mut self, token: u32, rules: &Rules) {
        self.tokens.push(token);
        if !self.is_uncounted {
            self.tally.record(&self.tokens, self.prompt_length, 1);
        }
        if let Some(ngrams) = &mut self.ngrams {
            ngrams.push(token);
        }
        if let Some(dry) = &rules.dry {
            self.breaks.push(dry.find_break(&self.tokens, self.breaks.last()));
        }
        if let Some(markers) = &rules.markers {
            self.thinking.push(&self.tokens, markers);
        }
    }

    /// Takes back the last token of the output.
    pub fn pop(&mut self) {
        if !self.is_uncounted {
            self.tally.record(&self.tokens, self.prompt_length, -1);
        }
        self.tokens.pop();
        if let Some(ngrams) = &mut self.ngrams {
            ngrams.pop();
        }
        self.breaks.pop();
        self.thinking.truncate(self.tokens.len());
    }
}
