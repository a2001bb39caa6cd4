//! DRY ("don't repeat yourself"): penalises the tokens that would extend a repeat.

use super::edits::{Adjustment, to_portable};
use super::history::{Joined, Tokens};
use super::repeats::for_each_repeat;
use crate::params::{Scope, Settings, count};
use crate::vocabulary::Vocabulary;

/// What the sequence breakers make of one token of the history.
#[derive(Clone, Copy, Default)]
pub(super) struct Break {
    /// How many tokens have passed since a breaker ended.
    distance: u32,
    /// Whether the token holds a whole breaker, and so is never penalised.
    is_breaker: bool,
}

pub(super) struct Dry {
    multiplier: f64,
    base: f64,
    allowed_length: usize,
    window: usize,
    scope: Scope,
    breakers: Vec<String>,
    vocabulary: Option<Vocabulary>,
}

#[derive(Default)]
pub(super) struct DryBuffers {
    /// The window's tokens, side by side.
    window: Vec<u32>,
    /// For each distance back, how many tokens before that place equal the history's last ones.
    matches: Vec<u32>,
    /// For each token, one more than the longest repeat that it would extend, or 0 between steps.
    longest: Vec<u32>,
}

impl Dry {
    pub fn new(settings: &Settings, vocabulary: Option<&Vocabulary>) -> Self {
        Self {
            multiplier: settings.dry_multiplier,
            base: settings.dry_base,
            allowed_length: count(settings.dry_allowed_length),
            window: settings.dry_penalty_last_n.map_or(usize::MAX, count),
            scope: settings.dry_scope,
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
    pub fn penalize(
        &self,
        tokens: Tokens<'_>,
        breaks: Joined<'_, Break>,
        buffers: &mut DryBuffers,
        out: &mut Vec<Adjustment>,
    ) {
        let unseen = if self.scope == Scope::All { 0 } else { tokens.prompt.len() };
        let start = tokens.len().saturating_sub(self.window).max(unseen);
        let (tokens, breaks) = (tokens.from(start), breaks.from(start));
        let limit = breaks.last().map_or(0, |last| last.distance as usize);
        if tokens.len() <= self.allowed_length || limit < self.allowed_length {
            return;
        }
        let first_added = out.len();
        let DryBuffers { window, matches, longest } = buffers;
        let window: &[u32] = match (tokens.prompt, tokens.output) {
            ([], whole) | (whole, []) => whole,
            (prompt, output) => {
                window.clear();
                window.extend_from_slice(prompt);
                window.extend_from_slice(output);
                window
            }
        };
        // The token at `next` followed a repeat of `length` tokens.
        let mut note = |next: usize, length: usize| {
            let token = window[next] as usize;
            if longest.len() <= token {
                longest.resize((token + 1).next_power_of_two(), 0);
            }
            if length >= self.allowed_length
                && longest[token] <= length as u32
                && !breaks.at(next).is_breaker
            {
                if longest[token] == 0 {
                    out.push(Adjustment { token: token as u32, ..Adjustment::default() });
                }
                longest[token] = length as u32 + 1;
            }
        };
        if self.allowed_length == 0 {
            (1..window.len()).for_each(|next| note(next, 0));
        }
        if matches.len() < window.len() {
            matches.resize(window.len().next_power_of_two(), 0);
        }
        for_each_repeat(
            window,
            window.len(),
            self.allowed_length..=limit,
            matches,
            |distance, length| {
                note(window.len() - distance, length);
            },
        );
        for adjustment in &mut out[first_added..] {
            let length = std::mem::take(&mut longest[adjustment.token as usize]) - 1;
            let excess = f64::from(length) - self.allowed_length as f64;
            adjustment.dry = to_portable((self.multiplier * libm::pow(self.base, excess)) as f32);
        }
    }
}
