//! DRY ("don't repeat yourself"): penalises the tokens that would extend a repeat.

use super::edits::{Adjustment, settle};
use super::history::{Joined, Tokens};
use crate::params::{Settings, count};
use crate::text::Vocabulary;

/// What the sequence breakers make of one token of the history.
#[derive(Clone, Copy, Default)]
pub(super) struct Break {
    /// How many tokens have passed since a breaker ended.
    distance: u32,
    /// The token holds a whole breaker, and so is never penalised.
    is_breaker: bool,
}

pub(super) struct Dry {
    multiplier: f64,
    base: f64,
    allowed_length: usize,
    window: usize,
    breakers: Vec<String>,
    vocabulary: Option<Vocabulary>,
}

#[derive(Default)]
pub(super) struct DryBuffers {
    /// The window's tokens, side by side.
    window: Vec<u32>,
    /// By distance back: how many tokens before that place equal the history's last ones.
    matches: Vec<u32>,
    /// By token: one more than the longest repeat that it would extend. Zero between steps.
    longest: Vec<u32>,
}

impl Dry {
    pub fn new(settings: &Settings, vocabulary: Option<&Vocabulary>) -> Self {
        Self {
            multiplier: settings.dry_multiplier,
            base: settings.dry_base,
            allowed_length: count(settings.dry_allowed_length),
            window: settings.dry_penalty_last_n.map_or(usize::MAX, count),
            breakers: settings.dry_sequence_breakers.0.clone(),
            vocabulary: vocabulary.cloned(),
        }
    }

    /// Looks for a breaker that ends in the last of `tokens`, wherever it began.
    pub fn find_break(&self, tokens: Tokens<'_>, before: Option<Break>) -> Break {
        let mut found = Break { distance: before.map_or(0, |b| b.distance) + 1, is_breaker: false };
        let (Some(vocabulary), Some(last)) = (&self.vocabulary, tokens.last()) else {
            return found;
        };
        let piece = vocabulary.piece(last);
        for breaker in self.breakers.iter().map(String::as_bytes) {
            let spans_tokens = |split: usize| {
                let recent = tokens.iter().rev().skip(1).take(split);
                let backwards = recent.flat_map(|token| vocabulary.piece(token).iter().rev());
                piece.starts_with(&breaker[split..])
                    && backwards.take(split).eq(breaker[..split].iter().rev())
            };
            found.is_breaker |= piece.windows(breaker.len()).any(|window| window == breaker);
            if found.is_breaker || (1..breaker.len()).any(spans_tokens) {
                found.distance = 0;
            }
        }
        found
    }

    /// Adds an adjustment for each token that would extend a repeat, in linear time.
    pub fn penalise(
        &self,
        tokens: Tokens<'_>,
        breaks: Joined<'_, Break>,
        buffers: &mut DryBuffers,
        out: &mut Vec<Adjustment>,
    ) {
        let start = tokens.len().saturating_sub(self.window);
        let (tokens, breaks) = (tokens.from(start), breaks.from(start));
        let limit = breaks.last().map_or(0, |last| last.distance as usize);
        if tokens.len() <= self.allowed_length || limit < self.allowed_length {
            return;
        }
        let first_added = out.len();
        let DryBuffers { window, matches, longest } = buffers;
        window.clear();
        window.extend_from_slice(tokens.prompt);
        window.extend_from_slice(tokens.output);
        suffix_matches(window, limit, matches);
        for (back, &length) in matches.iter().enumerate().skip(1) {
            let next = tokens.len() - back;
            if length as usize >= self.allowed_length && !breaks.at(next).is_breaker {
                let token = window[next] as usize;
                if longest.len() <= token {
                    longest.resize((token + 1).next_power_of_two(), 0);
                }
                if longest[token] == 0 {
                    out.push(Adjustment { token: token as u32, ..Adjustment::default() });
                }
                longest[token] = longest[token].max(length + 1);
            }
        }
        for adjustment in &mut out[first_added..] {
            let length = std::mem::take(&mut longest[adjustment.token as usize]) - 1;
            let excess = f64::from(length) - self.allowed_length as f64;
            adjustment.dry = settle((self.multiplier * libm::pow(self.base, excess)) as f32);
        }
    }
}

/// The Z-algorithm, run backwards, with each length held to `limit`.
fn suffix_matches(tokens: &[u32], limit: usize, matches: &mut Vec<u32>) {
    let length = tokens.len();
    let back = |distance: usize| tokens[length - 1 - distance];
    matches.clear();
    matches.resize(length, 0);
    // The match that reaches furthest back so far.
    let (mut from, mut to) = (0, 0);
    for distance in 1..length {
        let mut run =
            if distance < to { (matches[distance - from] as usize).min(to - distance) } else { 0 };
        if distance + run >= to {
            let most = limit.min(length - distance);
            while run < most && back(run) == back(distance + run) {
                run += 1;
            }
            (from, to) = (distance, distance + run);
        }
        matches[distance] = run as u32;
    }
}
