//! Finds an earlier place at which a text has the ending that it has now.
//!
//! For a few lengths, a table maps the hash of each run of tokens to where it last ended. A place
//! is always checked against the text, so a collision or an entry from tokens that have been taken
//! back can only lose a match. The work for a token does not grow with the text.

/// The lengths of the runs, longest first.
const LENGTHS: [usize; 5] = [16, 8, 4, 2, 1];
/// Matches count as equally good from this length on.
const LONGEST_MATCH: usize = 24;

/// A place in the text, and how many tokens before it are those that the text ends with.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub next: usize,
    pub length: usize,
}

pub(super) struct SuffixIndex {
    tokens: Vec<u32>,
    /// Its length is a power of two, and at least twice the number of its entries.
    ends: Vec<u32>,
}

impl SuffixIndex {
    pub fn new(tokens: Vec<u32>) -> Self {
        let size = (2 * LENGTHS.len() * (tokens.len() + 512)).next_power_of_two();
        let mut index = Self { tokens, ends: vec![0; size] };
        (1..index.tokens.len()).for_each(|end| index.enter(end));
        index
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The slots of the runs that end at `end`, in the order of `LENGTHS`.
    fn slots(&self, end: usize) -> [Option<usize>; LENGTHS.len()] {
        let (mut hash, mut hashed) = (0_u64, 0);
        let mut slots = [None; LENGTHS.len()];
        for (slot, &length) in slots.iter_mut().zip(&LENGTHS).rev().filter(|entry| *entry.1 <= end)
        {
            for &token in &self.tokens[end - length..end - hashed] {
                hash = (hash.rotate_left(23) ^ (u64::from(token) + 1))
                    .wrapping_mul(0x9E37_79B9_7F4A_7C15);
            }
            hashed = length;
            *slot = Some((hash >> 32) as usize & (self.ends.len() - 1));
        }
        slots
    }

    fn enter(&mut self, end: usize) {
        self.slots(end).into_iter().flatten().for_each(|slot| self.ends[slot] = end as u32);
    }

    /// A run is entered only once a token follows it, so the text's own ending is never a match.
    pub fn push(&mut self, token: u32) {
        self.enter(self.tokens.len());
        self.tokens.push(token);
        if 2 * LENGTHS.len() * self.tokens.len() > self.ends.len() {
            *self = Self::new(std::mem::take(&mut self.tokens));
        }
    }

    pub fn truncate(&mut self, length: usize) {
        self.tokens.truncate(length);
    }

    /// The match of the text's ending with what stands before `next`, if a token stands there.
    pub fn match_at(&self, next: usize) -> Option<Match> {
        self.tokens.get(next)?;
        let pairs = self.tokens[..next].iter().rev().zip(self.tokens.iter().rev());
        Some(Match { next, length: pairs.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count() })
    }

    pub fn longest_match(&self) -> Option<Match> {
        let slots = self.slots(self.tokens.len()).into_iter().zip(LENGTHS);
        slots.into_iter().find_map(|(slot, length)| {
            self.match_at(self.ends[slot?] as usize).filter(|found| found.length >= length)
        })
    }
}
