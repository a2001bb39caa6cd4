//! Finds the tokens that `boost_phrases` favours in a step.
//!
//! A token *opens* a phrase if it holds a beginning of it at the start of a word, and *continues* one
//! if it holds more of a phrase that the text ends in. An opening gets only a share of the boost,
//! because most words that begin like a phrase are other words.
//!
//! An opening is no longer boosted once it has been used, or once a phrase that it opens has been
//! written. There are only so many, so no boost can keep a loop going.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::edits::Adjustment;
use crate::quote::stands_alone;
use crate::vocabulary::Vocabulary;

const OPENING_SHARE: f32 = 0.5;

/// The first `length` bytes of a phrase. Of the phrases that begin with them, it is the first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Begun {
    phrase: usize,
    length: usize,
}

/// Where the text stands after a token.
#[derive(Clone, Copy, Default)]
struct Place {
    /// The longest beginning of a phrase that the text ends in.
    begun: Option<Begun>,
    is_in_word: bool,
    /// How many openings are spent.
    spent: usize,
}

/// One sequence's way through the phrases.
#[derive(Clone)]
pub(crate) struct BoostState {
    /// The place before the output, and after each of its tokens.
    places: Vec<Place>,
    spent: Vec<u32>,
}

impl BoostState {
    fn now(&self) -> Place {
        self.places[self.places.len() - 1]
    }

    pub fn pop(&mut self) {
        self.places.pop();
        self.spent.truncate(self.now().spent);
    }
}

pub(super) struct Boosts {
    vocabulary: Vocabulary,
    /// The phrases, sorted.
    phrases: Vec<(String, f64)>,
    /// The openings after any other character and inside a word, each sorted by id. Inside a word, a
    /// token must begin the next one with a space.
    pub openings: [Vec<Adjustment>; 2],
    continuations: Mutex<HashMap<Begun, Arc<[Adjustment]>>>,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// Whether a phrase can begin right after a letter, as in a script without spaces.
fn needs_no_space(phrase: &str) -> bool {
    phrase.starts_with(|first: char| !first.is_ascii() && stands_alone(first))
}

/// Sorts the adjustments by id, and keeps the largest for each token.
fn largest(mut adjustments: Vec<Adjustment>) -> Vec<Adjustment> {
    adjustments.sort_unstable_by(|a, b| a.token.cmp(&b.token).then(b.bias.total_cmp(&a.bias)));
    adjustments.dedup_by_key(|adjustment| adjustment.token);
    adjustments
}

impl Boosts {
    pub fn new(phrases: &[(String, f64)], vocabulary: &Vocabulary) -> Self {
        let (openings, continuations) = Default::default();
        let mut boosts = Self {
            vocabulary: vocabulary.clone(),
            phrases: phrases.to_vec(),
            openings,
            continuations,
        };
        let openings_in = |is_in_word: bool| {
            let mut all = Vec::new();
            for (phrase, boost) in phrases {
                let spaced = format!(" {phrase}");
                let bare = (!is_in_word || needs_no_space(phrase)).then_some(phrase);
                for text in bare.into_iter().chain([&spaced]) {
                    all.extend(boosts.beginnings(text.as_bytes()).map(|token| {
                        let is_whole = vocabulary.piece(token).len() == text.len();
                        let bias = *boost as f32 * if is_whole { 1.0 } else { OPENING_SHARE };
                        Adjustment { token, bias, ..Adjustment::default() }
                    }));
                }
            }
            largest(all)
        };
        boosts.openings = [false, true].map(openings_in);
        boosts
    }

    /// The tokens that hold a beginning of `text`, and more than whitespace.
    fn beginnings<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = u32> {
        let blanks = text.len() - text.trim_ascii_start().len();
        let tokens = (blanks + 1..=text.len()).flat_map(|end| self.vocabulary.ids_of(&text[..end]));
        tokens.copied().filter(|&token| !self.vocabulary.is_special(token))
    }

    fn text(&self, begun: Begun) -> &[u8] {
        &self.phrases[begun.phrase].0.as_bytes()[..begun.length]
    }

    fn find(&self, text: &[u8]) -> Option<Begun> {
        let phrase = self.phrases.partition_point(|phrase| phrase.0.as_bytes() < text);
        self.phrases
            .get(phrase)?
            .0
            .as_bytes()
            .starts_with(text)
            .then_some(Begun { phrase, length: text.len() })
    }

    /// The longest beginning of a phrase after one more byte. `text` is scratch space.
    fn after(&self, place: Place, byte: u8, text: &mut Vec<u8>) -> Option<Begun> {
        if place.begun.is_none() && place.is_in_word && byte.is_ascii() {
            return None;
        }
        text.clear();
        text.extend(place.begun.map_or(&[][..], |begun| self.text(begun)));
        text.push(byte);
        (0..text.len()).find_map(|start| {
            let is_in_word = if start > 0 {
                is_word_byte(text[start - 1])
            } else {
                place.begun.is_none() && place.is_in_word
            };
            self.find(&text[start..])
                .filter(|begun| !is_in_word || needs_no_space(&self.phrases[begun.phrase].0))
        })
    }

    pub fn start(&self, prompt: &[u32]) -> BoostState {
        let last = prompt.last().filter(|&&last| !self.vocabulary.is_special(last));
        let is_in_word = last
            .and_then(|&last| self.vocabulary.piece(last).last())
            .is_some_and(|&byte| is_word_byte(byte));
        BoostState { places: vec![Place { is_in_word, ..Place::default() }], spent: Vec::new() }
    }

    fn opening(&self, place: Place, token: u32) -> Option<&Adjustment> {
        let openings = &self.openings[usize::from(place.is_in_word)];
        openings.binary_search_by_key(&token, |opening| opening.token).ok().map(|at| &openings[at])
    }

    pub fn push(&self, state: &mut BoostState, token: u32) {
        let mut place = state.now();
        let mut spend = |token| {
            if !state.spent.contains(&token) {
                state.spent.push(token);
            }
        };
        self.opening(place, token).into_iter().for_each(|_| spend(token));
        let mut text = Vec::new();
        let piece =
            if self.vocabulary.is_special(token) { b"\n" } else { self.vocabulary.piece(token) };
        for &byte in piece {
            (place.begun, place.is_in_word) =
                (self.after(place, byte, &mut text), is_word_byte(byte));
            let Some(whole) =
                place.begun.filter(|begun| self.phrases[begun.phrase].0.len() == begun.length)
            else {
                continue;
            };
            let spaced = [b" ", self.text(whole)].concat();
            self.beginnings(&spaced).chain(self.beginnings(&spaced[1..])).for_each(&mut spend);
            // The end of a phrase must not count as its next beginning, as in "ha ha".
            let next = self.phrases.get(whole.phrase + 1);
            place.begun.take_if(|_| {
                next.is_none_or(|next| !next.0.as_bytes().starts_with(self.text(whole)))
            });
        }
        state.places.push(Place { spent: state.spent.len(), ..place });
    }

    /// Adds what a step has beside one of the lists of `openings`, and returns the index of that.
    pub fn adjust(&self, state: &BoostState, this_step: &mut Vec<Adjustment>) -> usize {
        let place = state.now();
        let spent = state.spent.iter().filter_map(|&token| self.opening(place, token));
        this_step.extend(spent.map(|&opening| Adjustment { bias: -opening.bias, ..opening }));
        if let Some(begun) = place.begun {
            let mut known = self.continuations.lock().unwrap_or_else(PoisonError::into_inner);
            this_step
                .extend(known.entry(begun).or_insert_with(|| self.continuing(begun).into()).iter());
        }
        usize::from(place.is_in_word)
    }

    fn continuing(&self, begun: Begun) -> Vec<Adjustment> {
        let rests = self.phrases[begun.phrase..].iter().map_while(|(phrase, boost)| {
            Some((phrase.as_bytes().strip_prefix(self.text(begun))?, *boost as f32))
        });
        let each = rests.flat_map(|(rest, bias)| {
            self.beginnings(rest).map(move |token| Adjustment {
                token,
                bias,
                ..Adjustment::default()
            })
        });
        largest(each.collect())
    }
}
