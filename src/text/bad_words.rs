//! Masks exactly the tokens that would put a banned text into the output.
//!
//! A token does so in one of two ways. It holds a whole word, which is the same at every step. Or
//! it begins with the rest of a word whose beginning the text ends in. An automaton knows those
//! beginnings, and the tokens that start with a given rest lie together once sorted by their text.

use std::ops::Range;
use std::sync::OnceLock;

use crate::automaton::Automaton;
use crate::mask::TokenMask;
use crate::params::Params;
use crate::vocabulary::{Kind, Vocabulary};

pub(crate) struct BadWords {
    /// The banned texts, sorted.
    words: Vec<String>,
    pub(super) automaton: Automaton,
    vocabulary: Vocabulary,
    /// The tokens that hold no whole word.
    pub clean: TokenMask,
    /// The tokens that add nothing to the text, and are not banned by their name.
    silent: Vec<u32>,
    /// For each automaton state, the ranges of `Vocabulary::by_text` whose tokens complete a word
    /// from that state. An entry is computed on first use.
    endings: Vec<OnceLock<Vec<Range<usize>>>>,
}

impl BadWords {
    /// `words` must be sorted and distinct.
    pub fn new(
        words: &[String],
        params: &Params,
        vocabulary: &Vocabulary,
        stop_tokens: &[u32],
        mask_length: usize,
    ) -> Self {
        let settings = params.settings();
        let automaton = Automaton::new(words);
        let mut clean = TokenMask::none(mask_length);
        let mut silent = Vec::new();
        clean.allow_below(mask_length);
        for token in 0..vocabulary.size() as u32 {
            let piece = vocabulary.piece(token);
            let is_silent = (vocabulary.kind(token) == Kind::Special
                && settings.skip_special_tokens)
                || (stop_tokens.binary_search(&token).is_ok() && !settings.no_stop_trim);
            let is_banned = match is_silent {
                true => words.binary_search_by_key(&piece, |word| word.as_bytes()).is_ok(),
                false => automaton.run(0, piece).is_none(),
            };
            clean.set(token, !is_banned);
            silent.extend((is_silent && !is_banned).then_some(token));
        }
        let endings = std::iter::repeat_with(OnceLock::new).take(automaton.states()).collect();
        Self {
            words: words.to_vec(),
            automaton,
            vocabulary: vocabulary.clone(),
            clean,
            silent,
            endings,
        }
    }

    /// Whether an output may begin with `text`.
    pub fn allow(&self, text: &[u8]) -> bool {
        self.automaton.run(0, text).is_some()
    }

    fn endings(&self, state: u32, begun: impl FnOnce() -> Vec<u8>) -> &[Range<usize>] {
        self.endings[state as usize].get_or_init(|| {
            let begun = begun();
            let from = self.words.partition_point(|word| *word.as_bytes() < *begun);
            let rests =
                self.words[from..].iter().map_while(|word| word.as_bytes().strip_prefix(&*begun));
            let mut runs: Vec<Range<usize>> = Vec::new();
            for run in
                rests.filter(|rest| !rest.is_empty()).map(|rest| self.vocabulary.run_of(rest))
            {
                // A longer rest that begins alike adds nothing.
                if !run.is_empty() && runs.last().is_none_or(|last| last.end < run.end) {
                    runs.push(run);
                }
            }
            runs
        })
    }

    /// Fills `mask` for a text that has brought the automaton to `state`, and ends with `tail`.
    pub(super) fn fill(&self, state: u32, tail: [&[u8]; 2], mask: &mut TokenMask) {
        mask.copy(&self.clean);
        for (state, depth) in self.automaton.suffixes(state) {
            let begun = || {
                let mut backwards: Vec<u8> =
                    tail.into_iter().flatten().rev().take(depth).copied().collect();
                backwards.reverse();
                backwards
            };
            for run in self.endings(state, begun) {
                mask.forbid(&self.vocabulary.by_text()[run.clone()]);
            }
        }
        self.silent.iter().for_each(|&token| mask.set(token, true));
    }
}
