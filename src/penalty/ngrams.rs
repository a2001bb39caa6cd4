//! An index of the history's n-grams, so that a step finds its bans without a rescan.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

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

#[derive(Clone)]
pub(super) struct Ngrams {
    size: usize,
    /// `BASE` to the power of `size - 1`.
    shift: u64,
    /// The hash of each prefix of the history, from the empty one up.
    prefixes: Vec<u64>,
    followers: Vec<Follower>,
    /// From the hash of n - 1 tokens to their latest follower.
    latest: HashMap<u64, u32>,
    /// From the hash of n tokens to their follower.
    known: HashMap<u64, u32>,
}

fn extend(hash: u64, token: u32) -> u64 {
    (multiply(hash, BASE) + u64::from(token) + 1) % PRIME
}

impl Ngrams {
    pub fn new(size: usize) -> Self {
        let (latest, known) = Default::default();
        Self {
            size,
            shift: power(size - 1),
            prefixes: vec![0],
            followers: Vec::new(),
            latest,
            known,
        }
    }

    /// The hash of the last n - 1 tokens, if there are as many.
    fn context(&self) -> Option<u64> {
        let length = self.prefixes.len() - 1;
        let start = length.checked_sub(self.size - 1)?;
        Some((self.prefixes[length] + PRIME - multiply(self.prefixes[start], self.shift)) % PRIME)
    }

    pub fn push(&mut self, token: u32) {
        let end = self.prefixes.len();
        if let Some(context) = self.context()
            && let Entry::Vacant(entry) = self.known.entry(extend(context, token))
        {
            let index = *entry.insert(self.followers.len() as u32);
            let previous = self.latest.insert(context, index);
            self.followers.push(Follower { token, end: end as u32, previous });
        }
        self.prefixes.push(extend(self.prefixes[end - 1], token));
    }

    pub fn pop(&mut self) {
        self.prefixes.pop();
        let end = self.prefixes.len() as u32;
        if let Some(follower) = self.followers.pop_if(|follower| follower.end == end)
            && let Some(context) = self.context()
        {
            self.known.remove(&extend(context, follower.token));
            match follower.previous {
                Some(previous) => self.latest.insert(context, previous),
                None => self.latest.remove(&context),
            };
        }
    }

    /// The tokens that would complete an n-gram a second time.
    pub fn bans(&self) -> impl Iterator<Item = u32> {
        let latest = self.context().and_then(|context| self.latest.get(&context));
        let at = |index: u32| self.followers[index as usize];
        std::iter::successors(latest.copied().map(at), move |follower| follower.previous.map(at))
            .map(|follower| follower.token)
    }
}
