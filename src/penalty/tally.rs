//! How often each token occurs in the windows that the penalties see.

use crate::params::{Params, Penalty, Scope, count};
use crate::sort::sort_by;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Count {
    pub token: u32,
    /// Occurrences that the repetition penalty sees.
    pub repeated: u32,
    /// Occurrences that the presence and frequency penalties see.
    pub counted: u32,
}

/// The part of the history that one penalty sees.
#[derive(Clone, Copy)]
struct Window {
    scope: Scope,
    length: usize,
    is_repetition: bool,
}

impl Window {
    fn start(self, prompt_length: usize, history_length: usize) -> usize {
        let scope_start = if self.scope == Scope::All { 0 } else { prompt_length };
        scope_start.max(history_length.saturating_sub(self.length))
    }

    /// The place of the token that leaves when one is recorded at `last`.
    fn leaving(self, prompt_length: usize, last: usize) -> Option<usize> {
        let start = self.start(prompt_length, last);
        (self.start(prompt_length, last + 1) > start).then_some(start)
    }

    fn of(self, count: &mut Count) -> &mut u32 {
        if self.is_repetition { &mut count.repeated } else { &mut count.counted }
    }
}

/// Some of the penalties' two windows.
#[cfg(feature = "gpu")]
#[derive(Clone, Copy, Default)]
pub(crate) struct Windows {
    pub repetition: bool,
    pub frequency: bool,
}

/// How the windows move on when a token is recorded.
#[cfg(feature = "gpu")]
#[derive(Default)]
pub(crate) struct Slide {
    pub entering: Windows,
    /// The place in the history of the token that leaves, which is the same for both.
    pub leaving: Option<(usize, Windows)>,
}

/// One entry for each distinct token, sorted by id so that a block's entries lie together.
#[derive(Clone)]
pub(crate) struct Tally {
    windows: [Option<Window>; 2],
    counts: Vec<Count>,
}

impl Tally {
    pub fn new(params: &Params) -> Self {
        let settings = params.settings();
        let length = settings.penalty_window.map_or(usize::MAX, count);
        let window = |stage, scope| {
            let is_repetition = stage == Penalty::Repetition;
            params.is_stage_on(stage).then_some(Window { scope, length, is_repetition })
        };
        let windows = [
            window(Penalty::Repetition, settings.repetition_scope),
            window(Penalty::PresenceFrequency, settings.presence_frequency_scope),
        ];
        Self { windows, counts: Vec::new() }
    }

    pub fn counts(&self) -> &[Count] {
        &self.counts
    }

    /// Counts from scratch, which beats many single insertions.
    pub fn rebuild(&mut self, tokens: &[u32], prompt_length: usize) {
        // Ids have 22 bits, which leaves the lowest free to say which window an occurrence is in.
        let mut occurrences: Vec<u32> = Vec::new();
        for window in self.windows.into_iter().flatten() {
            let seen = &tokens[window.start(prompt_length, tokens.len())..];
            occurrences
                .extend(seen.iter().map(|token| token << 1 | u32::from(window.is_repetition)));
        }
        sort_by(&mut occurrences, u32::cmp);
        self.counts.clear();
        self.counts.extend(occurrences.chunk_by(|a, b| a >> 1 == b >> 1).map(|run| {
            let repeated = run.iter().map(|occurrence| occurrence & 1).sum();
            Count { token: run[0] >> 1, repeated, counted: run.len() as u32 - repeated }
        }));
    }

    /// Counts the last of `tokens` (`change` 1), or takes that back (`change` -1).
    pub fn record(&mut self, tokens: &[u32], prompt_length: usize, change: i32) {
        let last = tokens.len() - 1;
        for window in self.windows.into_iter().flatten() {
            self.add(window, tokens[last], change);
            if let Some(leaving) = window.leaving(prompt_length, last) {
                self.add(window, tokens[leaving], -change);
            }
        }
    }

    /// What [`record`](Self::record) will do with the token at `last`, whichever it is.
    #[cfg(feature = "gpu")]
    pub fn slide(&self, prompt_length: usize, last: usize) -> Slide {
        let mut slide = Slide::default();
        for window in self.windows.into_iter().flatten() {
            let mark = |windows: &mut Windows| match window.is_repetition {
                true => windows.repetition = true,
                false => windows.frequency = true,
            };
            mark(&mut slide.entering);
            if let Some(place) = window.leaving(prompt_length, last) {
                mark(&mut slide.leaving.get_or_insert((place, Windows::default())).1);
            }
        }
        slide
    }

    fn add(&mut self, window: Window, token: u32, change: i32) {
        let unseen = Count { token, ..Count::default() };
        let at =
            self.counts.binary_search_by_key(&token, |count| count.token).unwrap_or_else(|at| {
                self.counts.insert(at, unseen);
                at
            });
        let count = window.of(&mut self.counts[at]);
        *count = count.saturating_add_signed(change);
        if self.counts[at] == unseen {
            self.counts.remove(at);
        }
    }
}
