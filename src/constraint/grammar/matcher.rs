//! One sequence's place in a compiled grammar.

use std::sync::{Arc, Mutex, PoisonError};

use llguidance::Matcher;

use super::engine_error;
use crate::constraint::Constraint;
use crate::error::Result;

pub(crate) struct GrammarState {
    /// The grammar before any token. The mutexes are there only to make a matcher `Sync`.
    unused: Arc<Mutex<Matcher>>,
    matcher: Mutex<Matcher>,
    tokens: Vec<u32>,
}

fn fresh(unused: &Mutex<Matcher>) -> Matcher {
    unused.lock().unwrap_or_else(PoisonError::into_inner).deep_clone()
}

impl GrammarState {
    pub(super) fn new(unused: Arc<Mutex<Matcher>>) -> Self {
        Self { matcher: Mutex::new(fresh(&unused)), unused, tokens: Vec::new() }
    }

    /// An error breaks a matcher for good, so after one the tokens are replayed into a new one.
    fn attempt<T, E: std::fmt::Display>(
        &mut self,
        work: impl FnOnce(&mut Matcher) -> Result<T, E>,
    ) -> Result<T> {
        let matcher = self.matcher.get_mut().unwrap_or_else(PoisonError::into_inner);
        if matcher.is_error() {
            *matcher = fresh(&self.unused);
            matcher.consume_tokens(&self.tokens).map_err(|fault| engine_error(&fault))?;
        }
        work(matcher)
            .map_err(|fault| engine_error(&fault).within(format_args!("the grammar failed")))
    }
}

impl Clone for GrammarState {
    fn clone(&self) -> Self {
        let matcher = self.matcher.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Self {
            unused: self.unused.clone(),
            matcher: Mutex::new(matcher),
            tokens: self.tokens.clone(),
        }
    }
}

impl Constraint for GrammarState {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        let mut allowed = self.attempt(Matcher::compute_mask_or_eos)?;
        let own_eos = self.attempt(|matcher| matcher.tok_env())?.eos_token();
        allowed.disallow_token(own_eos);
        let words = mask.len().min(allowed.as_slice().len());
        mask[..words].copy_from_slice(&allowed.as_slice()[..words]);
        Ok(())
    }

    fn is_complete(&mut self) -> Result<bool> {
        self.attempt(Matcher::is_accepting)
    }

    fn accept(&mut self, token: u32) -> Result<bool> {
        let tokens = self.attempt(|matcher| matcher.tok_env())?;
        let has_text = token < tokens.eos_token() && !tokens.tok_trie().token(token).is_empty();
        let is_allowed = has_text
            && self.attempt(|matcher| match matcher.is_stopped() {
                true => Ok(0),
                false => matcher.try_consume_tokens(&[token]),
            })? == 1;
        self.tokens.extend(is_allowed.then_some(token));
        Ok(is_allowed)
    }

    fn rollback(&mut self, tokens: usize) -> Result<()> {
        // If this fails, the next call replays the shorter list.
        let _ = self.attempt(|matcher| matcher.rollback(tokens));
        self.tokens.truncate(self.tokens.len().saturating_sub(tokens));
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}
