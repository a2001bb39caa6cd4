//! How often each token occurs in the windows that the penalties see.

use std::sync::Arc;

use super::history::Tokens;
use crate::params::{Params, Penalty, Scope, count};

/// How often one token occurs in each of the two windows.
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

/// A set of penalty windows: the repetition penalty's, the presence and frequency one, or both.
#[cfg(feature = "_gpu")]
#[derive(Clone, Copy, Default)]
pub(crate) struct Windows {
    pub repetition: bool,
    pub frequency: bool,
}

/// How the windows move on when a token is recorded.
#[cfg(feature = "_gpu")]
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
    counts: Arc<Vec<Count>>,
    /// While forks share `counts`, this holds the entries in which this fork differs, sorted by id.
    changes: Vec<Count>,
}

/// Fewer counts than this, for each change, are cheaper to copy than to merge on every step.
const COUNTS_WORTH_SHARING: usize = 16;

impl Count {
    fn is_zero(self) -> bool {
        self.repeated == 0 && self.counted == 0
    }
}

fn find(counts: &[Count], token: u32) -> Result<usize, usize> {
    counts.binary_search_by_key(&token, |count| count.token)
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
        Self { windows, counts: Arc::default(), changes: Vec::new() }
    }

    /// Returns the current counts, using `merged` for them if this fork has changes of its own.
    pub fn counts<'a>(&'a self, merged: &'a mut Vec<Count>) -> &'a [Count] {
        if self.changes.is_empty() {
            return &self.counts;
        }
        merged.clear();
        let mut rest = &self.counts[..];
        for &change in &self.changes {
            let (before, after) =
                find(rest, change.token).map_or_else(|at| (at, at), |at| (at, at + 1));
            merged.extend_from_slice(&rest[..before]);
            merged.extend((!change.is_zero()).then_some(change));
            rest = &rest[after..];
        }
        merged.extend_from_slice(rest);
        merged
    }

    /// Counts from scratch, which beats many single insertions.
    pub fn rebuild(&mut self, tokens: Tokens<'_>) {
        // Ids have 22 bits, which leaves the lowest free to say which window an occurrence is in.
        let mut occurrences: Vec<u32> = Vec::new();
        for window in self.windows.into_iter().flatten() {
            let seen = tokens.from(window.start(tokens.prompt.len(), tokens.len()));
            occurrences
                .extend(seen.iter().map(|token| token << 1 | u32::from(window.is_repetition)));
        }
        occurrences.sort_unstable();
        let count = |run: &[u32]| {
            let repeated = run.iter().map(|occurrence| occurrence & 1).sum();
            Count { token: run[0] >> 1, repeated, counted: run.len() as u32 - repeated }
        };
        self.counts = Arc::new(occurrences.chunk_by(|a, b| a >> 1 == b >> 1).map(count).collect());
        self.changes.clear();
    }

    /// Counts the last of `tokens` (`change` 1), or takes that back (`change` -1).
    pub fn record(&mut self, tokens: Tokens<'_>, change: i32) {
        let last = tokens.len() - 1;
        for window in self.windows.into_iter().flatten() {
            self.add(window, tokens.at(last), change);
            if let Some(leaving) = window.leaving(tokens.prompt.len(), last) {
                self.add(window, tokens.at(leaving), -change);
            }
        }
    }

    /// What [`record`](Self::record) will do with the token at `last`, whichever it is.
    #[cfg(feature = "_gpu")]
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

    /// Changes a token's count in one window, without copying counts that are worth sharing.
    fn add(&mut self, window: Window, token: u32, change: i32) {
        let is_worth_sharing = self.counts.len() > COUNTS_WORTH_SHARING * (self.changes.len() + 1);
        let stays_shared = is_worth_sharing && Arc::strong_count(&self.counts) > 1;
        if !stays_shared && !self.changes.is_empty() {
            let mut merged = Vec::new();
            self.counts(&mut merged);
            (self.counts, self.changes) = (Arc::new(merged), Vec::new());
        }
        let unseen = Count { token, ..Count::default() };
        let before = find(&self.counts, token).map_or(unseen, |at| self.counts[at]);
        let list = if stays_shared { &mut self.changes } else { Arc::make_mut(&mut self.counts) };
        let at = find(list, token).unwrap_or_else(|at| {
            list.insert(at, before);
            at
        });
        let count = window.of(&mut list[at]);
        *count = count.saturating_add_signed(change);
        if list[at] == if stays_shared { before } else { unseen } {
            list.remove(at);
        }
    }
}
