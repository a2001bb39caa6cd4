//! Keeps a call's arguments from nesting deeper than the reply's parser reads.
//!
//! A recursive grammar has no depth, so the brackets are counted beside it.

use crate::reply::values::MAX_DEPTH;
use crate::vocabulary::Vocabulary;

#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    is_in_string: bool,
    follows_backslash: bool,
}

#[derive(Clone)]
pub(super) struct Nesting {
    vocabulary: Vocabulary,
    /// The place after each accepted token.
    places: Vec<Place>,
}

impl Nesting {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        Self { vocabulary: vocabulary.clone(), places: Vec::new() }
    }

    fn now(&self) -> Place {
        self.places.last().copied().unwrap_or_default()
    }

    /// The place after `token`, unless that nests too deeply.
    fn after(&self, token: u32) -> Option<Place> {
        self.vocabulary.piece(token).iter().try_fold(self.now(), |mut place, &byte| {
            let is_escaped = std::mem::replace(&mut place.follows_backslash, false);
            match byte {
                b'\\' => place.follows_backslash = !is_escaped,
                b'"' if !is_escaped => place.is_in_string ^= true,
                // A quote in free text need not be closed.
                b'\n' => place.is_in_string = false,
                b'[' | b'{' if !place.is_in_string => place.depth += 1,
                b']' | b'}' if !place.is_in_string => place.depth = place.depth.saturating_sub(1),
                _ => {}
            }
            (place.depth < MAX_DEPTH).then_some(place)
        })
    }

    pub fn allows(&self, token: u32) -> bool {
        self.after(token).is_some()
    }

    /// Takes the tokens that nest too deeply out of a mask, and returns whether there were any.
    pub fn mask(&self, words: &mut [u32]) -> bool {
        // No real token opens half of the brackets by itself.
        if self.now().depth < MAX_DEPTH / 2 {
            return false;
        }
        let mut has_masked = false;
        for token in 0..self.vocabulary.size().min(32 * words.len()) as u32 {
            let (word, bit) = (&mut words[token as usize / 32], 1 << (token % 32));
            if *word & bit != 0 && !self.allows(token) {
                *word &= !bit;
                has_masked = true;
            }
        }
        has_masked
    }

    pub fn accept(&mut self, token: u32) {
        self.places.extend(self.after(token));
    }

    pub fn truncate(&mut self, length: usize) {
        self.places.truncate(length);
    }
}
