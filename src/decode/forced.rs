//! Finds the tokens that a grammar has decided, which need no forward pass of their own.

use std::collections::VecDeque;

use super::continuation::{Continuation, Spelling};
use crate::error::Result;
use crate::sampler::Sampler;
use crate::vocabulary::Vocabulary;

/// What the grammar says of the next token.
pub(super) enum Verdict {
    Token(u32),
    /// The model must choose.
    Open,
    /// The host must encode this text before that can be said.
    Encode(String),
}

#[derive(Default)]
pub(super) struct Forced {
    /// The rest of the forced text, as the host's tokenizer spells it.
    tokens: VecDeque<u32>,
    /// The forced text while the host is encoding it.
    pending: Option<Continuation>,
    /// The length of the output when the grammar was last asked for its forced text.
    asked_at: Option<usize>,
}

fn vocabulary_of(sampler: &Sampler) -> Vocabulary {
    sampler.vocabulary().expect("text is forced only with a vocabulary").clone()
}

impl Forced {
    pub fn next(&mut self, sampler: &mut Sampler) -> Result<Verdict> {
        if let Some(continuation) = &self.pending {
            return Ok(Verdict::Encode(continuation.request()));
        }
        let vocabulary = vocabulary_of(sampler);
        if let Some(&token) = self.tokens.front() {
            // If an allowed token reaches past the forced text, the model might have chosen that.
            let rest: usize = self.upcoming().map(|token| vocabulary.piece(token).len()).sum();
            let mask = sampler.mask()?;
            if mask.allows(token)
                && mask.tokens().all(|other| vocabulary.piece(other).len() <= rest)
            {
                return Ok(Verdict::Token(token));
            }
            self.tokens.clear();
        }
        let position = sampler.output().len();
        if self.asked_at.replace(position) != Some(position) {
            let text = sampler.forced_text()?;
            if !text.is_empty() {
                let last = sampler.output().last().or(sampler.prompt().last()).copied();
                let continuation = self.pending.insert(Continuation::new(text, last, &vocabulary));
                return Ok(Verdict::Encode(continuation.request()));
            }
        }
        // The masks may leave one token that is no text, such as EOS after a complete answer.
        let mask = sampler.mask()?;
        let mut allowed = mask.tokens();
        Ok(allowed
            .next()
            .filter(|_| allowed.next().is_none())
            .map_or(Verdict::Open, Verdict::Token))
    }

    pub fn encoded(&mut self, ids: &[u32], sampler: &Sampler) {
        let Some(continuation) = &mut self.pending else { return };
        match continuation.read(ids, &vocabulary_of(sampler)) {
            Spelling::Again => return,
            Spelling::Exact(tokens) => self.tokens = tokens.into(),
            Spelling::Alone(_) => {}
        }
        self.pending = None;
    }

    pub fn upcoming(&self) -> impl Iterator<Item = u32> {
        self.tokens.iter().copied()
    }

    /// Moves past a token that has been recorded.
    pub fn pass(&mut self, token: u32) {
        if self.tokens.pop_front() != Some(token) {
            self.tokens.clear();
        }
    }
}
