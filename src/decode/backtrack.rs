//! Decides how far to go back from a banned phrase.
//!
//! That is to the phrase's first token, which is then ruled out there. A model may find one new way
//! to the same phrase after another, and a grammar may leave no other token. The search then goes on
//! from the phrase's last token, depth first, among the tokens that nobody has seen yet. A limit on
//! all tries at one place makes it end.

use crate::error::{Code, Error, Result};
use crate::sampler::Sampler;

/// How often a phrase's first token is drawn again.
const MAX_RESTARTS: usize = 8;
const MAX_TRIES: usize = 256;

#[derive(Default)]
pub(super) struct Backtracker {
    /// How many tokens had been shown at the last try, and the tries since that was so.
    shown: usize,
    tries: usize,
}

fn has_a_token(sampler: &mut Sampler) -> Result<bool> {
    match sampler.mask() {
        Err(error) if error.code() == Code::NoTokenLeft => Ok(false),
        mask => mask.map(|mask| {
            mask.tokens().any(|token| {
                sampler.refused_at(sampler.output().len()).all(|refused| refused != token)
            })
        }),
    }
}

impl Backtracker {
    /// Takes back a phrase that begins at `start`. The first `shown` tokens must stay.
    pub fn go_back(&mut self, sampler: &mut Sampler, start: usize, shown: usize) -> Result<()> {
        // A phrase can begin in text that was shown while other tokens followed it.
        let start = start.max(shown);
        self.tries = if self.shown == shown { self.tries + 1 } else { 1 };
        self.shown = shown;
        if self.tries <= MAX_RESTARTS {
            let mut restarted = sampler.fork();
            restarted.go_back(start)?;
            if has_a_token(&mut restarted)? {
                *sampler = restarted;
                return Ok(());
            }
        }
        while sampler.output().len() > shown && self.tries <= MAX_TRIES {
            sampler.go_back(sampler.output().len() - 1)?;
            if has_a_token(sampler)? {
                return Ok(());
            }
        }
        let message = "banned_strings leaves no way to go on: after the text so far, the other settings demand a banned phrase";
        Err(Error::on(Code::NoTokenLeft, "banned_strings", message.into()))
    }
}
