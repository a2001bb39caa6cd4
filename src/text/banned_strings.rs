//! Finds `banned_strings` in a text, in any letter case.
//!
//! The phrases, the text and the vocabulary are all case-folded, after which the search is that for
//! `bad_words`. Only a character that is split between tokens needs more.

use super::bad_words::BadWords;
use crate::mask::TokenMask;
use crate::params::Params;
use crate::params::lists::sorted_set;
use crate::vocabulary::{Vocabulary, fold_case, folded};

pub(crate) struct BannedStrings {
    words: BadWords,
    vocabulary: Vocabulary,
}

impl BannedStrings {
    pub fn new(
        params: &Params,
        vocabulary: &Vocabulary,
        stop_tokens: &[u32],
        mask_length: usize,
    ) -> Self {
        let phrases = params
            .banned_strings()
            .iter()
            .map(|phrase| phrase.chars().flat_map(fold_case).collect());
        let words = BadWords::new(
            &sorted_set(phrases.collect()),
            params,
            vocabulary.case_folded(),
            stop_tokens,
            mask_length,
        );
        Self { words, vocabulary: vocabulary.clone() }
    }

    /// Whether an output may begin with `text`.
    pub fn allow(&self, text: &[u8]) -> bool {
        self.words.allow(&folded(text))
    }

    /// The state after the text from `start` on, and the earliest place at which a phrase begins
    /// that ends in that part.
    pub(super) fn search(&self, mut state: u32, text: &str, start: usize) -> (u32, Option<usize>) {
        let automaton = &self.words.automaton;
        let mut found = None;
        for (at, character) in text[start..].char_indices() {
            let end = start + at + character.len_utf8();
            for folded in fold_case(character) {
                state = folded
                    .encode_utf8(&mut [0; 4])
                    .bytes()
                    .fold(state, |state, byte| automaton.step(state, byte));
                if automaton.matched(state) > 0 {
                    let begins = start_of_last(&text[..end], automaton.matched(state));
                    found = Some(found.map_or(begins, |earlier: usize| earlier.min(begins)));
                }
            }
        }
        (state, found)
    }

    /// Where the end of `text` begins that could still become a phrase.
    pub(super) fn unsettled_from(&self, state: u32, text: &str) -> usize {
        start_of_last(text, self.words.automaton.unsettled(state))
    }

    pub fn fill_without_whole_phrases(&self, mask: &mut TokenMask) {
        self.words.fill(0, [&[], &[]], mask);
    }

    /// Fills `mask` with the tokens that would complete no phrase after `text` and the first bytes
    /// of a character.
    pub(super) fn fill(&self, state: u32, text: &str, partial: &[u8], mask: &mut TokenMask) {
        let automaton = &self.words.automaton;
        if partial.is_empty() {
            let depth = automaton.suffixes(state).next().map_or(0, |longest| longest.1);
            return self.words.fill(
                state,
                [&folded(&text.as_bytes()[start_of_last(text, depth)..]), &[]],
                mask,
            );
        }
        // Any token but one that goes on with the character breaks it, and every phrase with it.
        self.fill_without_whole_phrases(mask);
        for &token in self.vocabulary.continuations() {
            let mut added = [partial, self.vocabulary.piece(token)].concat();
            let mut replacements = self.vocabulary.replacements().iter();
            if let Some((from, to)) =
                replacements.find(|(from, _)| added.starts_with(from.as_bytes()))
            {
                added.splice(..from.len(), to.bytes());
            }
            mask.set(token, automaton.run(state, &folded(&added)).is_some());
        }
    }
}

/// Where the last characters of `text` begin that make `length` bytes once they are folded.
fn start_of_last(text: &str, mut length: usize) -> usize {
    let mut start = text.len();
    for character in text.chars().rev() {
        if length == 0 {
            break;
        }
        length = length.saturating_sub(fold_case(character).map(char::len_utf8).sum());
        start -= character.len_utf8();
    }
    start
}
