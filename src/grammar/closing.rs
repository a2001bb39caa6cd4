//! Follows one sequence through its grammar's [`Distances`], for `close_at_limit`.

use std::sync::{Arc, Mutex, PoisonError};

use super::cfg::{Distances, Position};
use crate::constraint::Rest;
use crate::error::Result;

#[derive(Clone)]
pub(super) struct Closing {
    distances: Arc<Mutex<Distances>>,
    /// The position before the first token and after each one, as far as they have been needed.
    positions: Vec<Position>,
    /// The era of `distances` in which those hold.
    era: usize,
}

impl Closing {
    pub fn new(distances: Distances) -> Self {
        Self { distances: Arc::new(Mutex::new(distances)), positions: Vec::new(), era: 0 }
    }

    /// Runs `work` at the position after `tokens`, which are all that the grammar has accepted.
    fn after<T>(
        &mut self,
        tokens: &[u32],
        work: impl FnOnce(&mut Distances, Position) -> Result<T>,
    ) -> Result<T> {
        let distances = &mut *self.distances.lock().unwrap_or_else(PoisonError::into_inner);
        distances.trim()?;
        if self.era != distances.era {
            self.positions = vec![distances.start()?];
            self.era = distances.era;
        }
        for (index, &token) in tokens.iter().enumerate().skip(self.positions.len() - 1) {
            self.positions.push(distances.after(self.positions[index], token)?);
        }
        work(distances, self.positions[tokens.len()])
    }

    pub fn truncate(&mut self, length: usize) {
        self.positions.truncate(length + 1);
    }

    pub fn rest(&mut self, tokens: &[u32]) -> Result<Rest> {
        self.after(tokens, |distances, position| {
            let after_any_token = distances.longest_after_a_token(position)?;
            Ok(Rest { now: distances.shortest(position), after_any_token })
        })
    }

    /// Leaves in `words` the tokens after which at most `most` bytes are needed. If there is none,
    /// and the output cannot end here, the tokens that come closest stay.
    pub fn limit_mask(&mut self, tokens: &[u32], words: &mut [u32], most: usize) -> Result<()> {
        let mut allowed = Vec::new();
        let is_whole = self.after(tokens, |distances, position| {
            distances.for_each_token(position, &mut |token, distance| {
                let word = words.get(token as usize / 32);
                if word.is_some_and(|word| word >> (token % 32) & 1 == 1) {
                    allowed.push((token, distance));
                }
            })?;
            Ok(distances.shortest(position) == 0)
        })?;
        let closest = allowed.iter().map(|entry| entry.1).min().filter(|_| !is_whole);
        let most = closest.unwrap_or(0).max(most);
        words.fill(0);
        for (token, _) in allowed.into_iter().filter(|entry| entry.1 <= most) {
            words[token as usize / 32] |= 1 << (token % 32);
        }
        Ok(())
    }
}
