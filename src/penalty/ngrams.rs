//! An index of the history's n-grams, so that a step finds its bans without a rescan.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::history::Joined;

/// Runs of tokens are known by a polynomial hash modulo this prime, which rolls in constant time.
const PRIME: u64 = (1 << 61) - 1;
const BASE: u64 = 0x0F3A_96C1_5B7D_2E49;

fn multiply(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    ((product as u64 & PRIME) + (product >> 61) as u64) % PRIME
}

fn power(exponent: usize) -> u64 {
    (0..usize::BITS).rev().fold(1, |result, bit| {
        multiply(multiply(result, result), if exponent >> bit & 1 == 1 { BASE } else { 1 })
    })
}

/// A distinct n-gram, linked to the one before it that has the same first n - 1 tokens.
#[derive(Clone, Copy)]
struct Follower {
    token: u32,
    /// The length of the history when this n-gram first occurred.
    end: u32,
    previous: Option<u32>,
}

/// The n-grams that end within one run of the history.
#[derive(Clone, Default)]
struct Index {
    /// The hash of the history up to each of the run's tokens.
    prefixes: Vec<u64>,
    followers: Vec<Follower>,
    /// From the hash of n - 1 tokens to their latest follower.
    latest: HashMap<u64, u32>,
    /// From the hash of n tokens to their follower.
    known: HashMap<u64, u32>,
}

impl Index {
    fn followers_of(&self, context: Option<u64>) -> impl Iterator<Item = u32> {
        let latest = context.and_then(|context| self.latest.get(&context));
        let at = |index: u32| self.followers[index as usize];
        std::iter::successors(latest.copied().map(at), move |follower| follower.previous.map(at))
            .map(|follower| follower.token)
    }
}

/// The index behind `no_repeat_ngram_size`. Forks share the part that covers the prompt.
#[derive(Clone)]
pub(super) struct Ngrams {
    size: usize,
    /// `BASE` to the power of `size - 1`.
    shift: u64,
    prompt: Arc<Index>,
    output: Index,
}

/// The hash of a run of tokens with `token` appended.
fn extend(hash: u64, token: u32) -> u64 {
    (multiply(hash, BASE) + u64::from(token) + 1) % PRIME
}

impl Ngrams {
    pub fn new(size: usize) -> Self {
        Self { size, shift: power(size - 1), prompt: Arc::default(), output: Index::default() }
    }

    /// Makes the tokens so far the prompt.
    pub fn into_shared(self) -> Self {
        debug_assert!(self.prompt.prefixes.is_empty());
        Self { prompt: Arc::new(self.output), output: Index::default(), ..self }
    }

    fn prefixes(&self) -> Joined<'_, u64> {
        Joined { prompt: &self.prompt.prefixes, output: &self.output.prefixes }
    }

    /// The hash of the first `length` tokens.
    fn prefix(&self, length: usize) -> u64 {
        length.checked_sub(1).map_or(0, |last| self.prefixes().at(last))
    }

    /// The hash of the last n - 1 tokens, if there are as many.
    fn context(&self) -> Option<u64> {
        let length = self.prefixes().len();
        let start = length.checked_sub(self.size - 1)?;
        Some((self.prefix(length) + PRIME - multiply(self.prefix(start), self.shift)) % PRIME)
    }

    pub fn push(&mut self, token: u32) {
        let length = self.prefixes().len();
        if let Some(context) = self.context()
            && !self.prompt.known.contains_key(&extend(context, token))
            && let Entry::Vacant(entry) = self.output.known.entry(extend(context, token))
        {
            let index = *entry.insert(self.output.followers.len() as u32);
            let previous = self.output.latest.insert(context, index);
            self.output.followers.push(Follower { token, end: length as u32 + 1, previous });
        }
        self.output.prefixes.push(extend(self.prefix(length), token));
    }

    pub fn pop(&mut self) {
        let end = self.prefixes().len() as u32;
        self.output.prefixes.pop();
        if let Some(follower) = self.output.followers.pop_if(|follower| follower.end == end)
            && let Some(context) = self.context()
        {
            self.output.known.remove(&extend(context, follower.token));
            match follower.previous {
                Some(previous) => self.output.latest.insert(context, previous),
                None => self.output.latest.remove(&context),
            };
        }
    }

    /// The tokens that would complete an n-gram a second time.
    pub fn bans(&self) -> impl Iterator<Item = u32> {
        let context = self.context();
        self.output.followers_of(context).chain(self.prompt.followers_of(context))
    }
}
