//! The language of a text's quotes: each run of its words.
//!
//! The runs are the paths of the text's suffix automaton (Blumer et al., 1985), which has fewer than
//! two states for each word. Each state becomes one regular expression, made of those of the states
//! that it leads to.

use std::collections::{BTreeMap, HashMap};

use super::regexes::{NO_TEXT, Regex, Regexes};
use crate::quote::words;
use crate::vocabulary::Vocabulary;

#[derive(Clone, Default)]
struct State<'a> {
    /// The number of words in the longest run that ends here.
    length: usize,
    /// The state of the longest ending of those runs that also stands elsewhere in the text.
    link: Option<usize>,
    next: BTreeMap<&'a str, usize>,
}

fn suffix_automaton(source: &str) -> Vec<State<'_>> {
    let mut states = vec![State::default()];
    let mut last = 0;
    for word in words(source) {
        let new = states.len();
        states.push(State { length: states[last].length + 1, link: Some(0), ..State::default() });
        // Each ending of the text so far that has never been followed by this word now is.
        let mut ending = Some(std::mem::replace(&mut last, new));
        while let Some(state) = ending.filter(|&state| !states[state].next.contains_key(word)) {
            states[state].next.insert(word, new);
            ending = states[state].link;
        }
        let Some(state) = ending else { continue };
        let (known, length) = (states[state].next[word], states[state].length + 1);
        if states[known].length == length {
            states[new].link = Some(known);
            continue;
        }
        // Only the shorter runs of `known` stand here too, so they get a state of their own.
        let shorter = states.len();
        states.push(State { length, ..states[known].clone() });
        (states[known].link, states[new].link) = (Some(shorter), Some(shorter));
        while let Some(state) = ending.filter(|&state| states[state].next[word] == known) {
            states[state].next.insert(word, shorter);
            ending = states[state].link;
        }
    }
    states
}

/// How the characters of a quote are written.
#[derive(Clone, Copy)]
pub(super) enum Escapes {
    None,
    Json,
}

/// The text that a grammar's quotes are taken from.
pub(crate) struct QuoteSource {
    pub text: String,
    pub vocabulary: Vocabulary,
}

impl Regexes {
    /// Matches each quote of `source`, which must be the same throughout a grammar.
    pub(super) fn quotes_of(&mut self, source: &QuoteSource, escapes: Escapes) -> Regex {
        let mut has_tokens = HashMap::new();
        // A quote that began a word with a character that the model lacks could never end.
        let mut spell = |word: &str| {
            let written = match escapes {
                Escapes::None => word.to_owned(),
                Escapes::Json => {
                    let quoted = serde_json::Value::from(word).to_string();
                    quoted[1..quoted.len() - 1].to_owned()
                }
            };
            let is_known = |character: char| {
                *has_tokens.entry(character).or_insert_with(|| {
                    source.vocabulary.spell(character.to_string().as_bytes()).is_some()
                })
            };
            written.chars().all(is_known).then(|| written.into_bytes())
        };
        let quotes =
            self.quotes[escapes as usize].unwrap_or_else(|| spans(&source.text, &mut spell, self));
        *self.quotes[escapes as usize].insert(quotes)
    }
}

/// `spell` gives the bytes with which a word is written, if it can be.
fn spans(
    source: &str,
    spell: &mut dyn FnMut(&str) -> Option<Vec<u8>>,
    regexes: &mut Regexes,
) -> Regex {
    let states = suffix_automaton(source);
    // A word always leads to a longer run, so in this order a state comes after all that it needs.
    let mut order: Vec<usize> = (1..states.len()).collect();
    order.sort_unstable_by_key(|&state| std::cmp::Reverse(states[state].length));
    let mut rests = vec![NO_TEXT; states.len()];
    for state in order {
        debug_assert!(states[state].next.values().all(|&next| rests[next] != NO_TEXT));
        let longer =
            states[state].next.iter().filter_map(|(word, &next)| Some((spell(word)?, rests[next])));
        let longer = regexes.branches(longer.collect());
        rests[state] = regexes.repeat(longer, 0, Some(1));
    }
    // A quote begins without the whitespace before its first word.
    let mut firsts = BTreeMap::<&str, Vec<Regex>>::new();
    for (word, &next) in &states[0].next {
        firsts.entry(word.trim_start()).or_default().push(rests[next]);
    }
    let firsts =
        firsts.into_iter().filter_map(|(word, rests)| Some((spell(word)?, regexes.any_of(&rests))));
    let firsts = firsts.collect();
    regexes.branches(firsts)
}
