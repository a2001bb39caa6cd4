//! What one step does to single logits.

use super::tally::Count;
use crate::kernels::{MASKED, flush};
use crate::params::{Field, Params, Penalty};

/// A token's bias, DRY penalty and ban in one step.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Adjustment {
    pub token: u32,
    pub bias: f32,
    pub dry: f32,
    /// The setting that masks the token.
    pub ban: Option<Field>,
}

/// All that happens to one token.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Edit {
    pub seen: Count,
    pub adjustment: Adjustment,
}

impl Edit {
    pub fn token(&self) -> u32 {
        self.seen.token
    }

    /// Whether the edit has a count, a bias or a DRY penalty, and so is more than a ban.
    pub fn is_penalty(&self) -> bool {
        let Self { seen, adjustment } = self;
        seen.repeated + seen.counted > 0 || adjustment.bias != 0.0 || adjustment.dry != 0.0
    }
}

/// Clamps a value to the finite range and flushes denormals, so that every device treats it alike.
#[inline]
pub(crate) fn to_portable(value: f32) -> f32 {
    flush(value.clamp(f32::MIN, f32::MAX))
}

/// The arithmetic of the penalties. `edits.wgsl` does the same, operation for operation.
#[derive(Clone, Debug)]
pub(crate) struct Formula {
    /// The stages that are on, in the order in which they apply.
    pub stages: Vec<Penalty>,
    pub presence: f32,
    pub frequency: f32,
    pub repetition: f32,
    pub inverse_repetition: f32,
    /// Whether the repetition penalty comes before the presence and frequency penalties.
    repeats_first: bool,
}

impl Formula {
    pub const NEUTRAL: Self = Self {
        stages: Vec::new(),
        presence: 0.0,
        frequency: 0.0,
        repetition: 1.0,
        inverse_repetition: 1.0,
        repeats_first: false,
    };

    pub fn new(params: &Params) -> Self {
        let settings = params.settings();
        let order = settings.penalty_order.0.iter().copied();
        let normal = |value: f32| value.clamp(f32::MIN_POSITIVE, f32::MAX);
        let repetition = normal(settings.repetition_penalty as f32);
        let place = |stage| order.clone().position(|other| other == stage);
        Self {
            repeats_first: place(Penalty::Repetition) < place(Penalty::PresenceFrequency),
            stages: order.filter(|&stage| params.is_stage_on(stage)).collect(),
            presence: to_portable(settings.presence_penalty as f32),
            frequency: to_portable(settings.frequency_penalty as f32),
            repetition,
            inverse_repetition: normal(1.0 / repetition),
        }
    }

    /// Whether having been seen can raise a token's logit.
    pub fn rewards_repeats(&self) -> bool {
        self.presence < 0.0 || self.frequency < 0.0 || self.repetition < 1.0
    }

    /// Applies the edit's bias and penalties, but not its ban. A masked logit stays masked.
    #[inline]
    pub fn penalize(&self, &Edit { seen, adjustment }: &Edit, logit: f32) -> f32 {
        if logit == MASKED {
            return MASKED;
        }
        let mut x = flush(logit);
        for stage in &self.stages {
            x = to_portable(match stage {
                Penalty::Bias if adjustment.bias == MASKED => return MASKED,
                Penalty::Bias => x + adjustment.bias,
                Penalty::PresenceFrequency if seen.counted > 0 => {
                    to_portable(x - self.presence)
                        - to_portable(seen.counted as f32 * self.frequency)
                }
                Penalty::Repetition if seen.repeated > 0 => {
                    x * if x > 0.0 { self.inverse_repetition } else { self.repetition }
                }
                Penalty::Dry => x - adjustment.dry,
                _ => continue,
            });
        }
        x
    }

    /// [`penalize`](Self::penalize) for a token that has only been seen, with no branch that a
    /// processor could guess wrong.
    #[inline]
    fn penalise_seen(&self, seen: Count, logit: f32) -> f32 {
        let scales = [1.0, 1.0, self.repetition, self.inverse_repetition];
        let repeat = |x: f32| x * scales[2 * usize::from(seen.repeated > 0) + usize::from(x > 0.0)];
        let first = if self.repeats_first { repeat(logit) } else { logit };
        let present = first - self.presence * seen.counted.min(1) as f32;
        let counted = present - seen.counted as f32 * self.frequency;
        let last = if self.repeats_first { counted } else { repeat(counted) };
        // `to_portable` changes only zeros, denormals and infinities, so it can be skipped if none
        // occurred. An infinity at any stage leaves the result infinite or NaN.
        let size = |x: f32| x.to_bits() << 1;
        let smallest =
            size(logit).min(size(first)).min(size(present)).min(size(counted)).min(size(last));
        if smallest >= f32::MIN_POSITIVE.to_bits() << 1 && last.is_finite() {
            return last;
        }
        self.penalize(&Edit { seen, ..Edit::default() }, logit)
    }

    /// Returns a token's final logit, after its ban, bias and penalties.
    #[inline]
    pub fn apply(&self, edit: &Edit, logit: f32) -> f32 {
        match edit.adjustment {
            Adjustment { ban: Some(_), .. } => MASKED,
            Adjustment { bias: 0.0, dry: 0.0, .. } => self.penalise_seen(edit.seen, logit),
            _ => self.penalize(edit, logit),
        }
    }
}

/// The edits of a step in order of id, merged from two sorted lists as they are read.
///
/// The counts are the history's own, so a step costs nothing for the tokens that it never opens.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edits<'a> {
    pub counts: &'a [Count],
    pub adjustments: &'a [Adjustment],
}

/// Splits off the entries below `end`. The search gallops, because they are usually few.
#[inline]
fn take_below<'a, T>(list: &mut &'a [T], end: u32, token: fn(&T) -> u32) -> &'a [T] {
    let mut reach = 1;
    while list.get(reach - 1).is_some_and(|entry| token(entry) < end) {
        reach *= 2;
    }
    let unsure = &list[reach / 2..(reach - 1).min(list.len())];
    let taken;
    (taken, *list) = list.split_at(reach / 2 + unsure.partition_point(|entry| token(entry) < end));
    taken
}

impl<'a> Edits<'a> {
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty() && self.adjustments.is_empty()
    }

    /// Moves past `end`, and returns the edits from `first` up to there.
    #[inline(always)]
    pub fn advance(&mut self, first: u32, end: u32) -> Edits<'a> {
        let is_beyond = |token: Option<u32>| token.is_none_or(|token| token >= end);
        if is_beyond(self.counts.first().map(|count| count.token))
            && is_beyond(self.adjustments.first().map(|first| first.token))
        {
            return Edits::default();
        }
        self.split(first, end)
    }

    /// Visits the next `most` edits. Usually they are only counts, which need no merging.
    #[inline]
    pub fn for_next(&mut self, most: usize, mut visit: impl FnMut(&Edit)) {
        if !self.adjustments.is_empty() {
            return self.take(most).for_each(|edit| visit(&edit));
        }
        let next;
        (next, self.counts) = self.counts.split_at(most.min(self.counts.len()));
        next.iter().for_each(|&seen| visit(&Edit { seen, ..Edit::default() }));
    }

    /// Moves past `token`, and returns its edit.
    #[inline]
    pub fn take_token(&mut self, token: u32) -> Option<Edit> {
        self.skip_to(token);
        let mut after = *self;
        after.next().filter(|edit| edit.token() == token).inspect(|_| *self = after)
    }

    #[inline]
    fn skip_to(&mut self, first: u32) {
        take_below(&mut self.counts, first, |count| count.token);
        take_below(&mut self.adjustments, first, |adjustment| adjustment.token);
    }

    fn split(&mut self, first: u32, end: u32) -> Edits<'a> {
        self.skip_to(first);
        Edits {
            counts: take_below(&mut self.counts, end, |count| count.token),
            adjustments: take_below(&mut self.adjustments, end, |adjustment| adjustment.token),
        }
    }
}

impl Iterator for Edits<'_> {
    type Item = Edit;

    #[inline]
    fn next(&mut self) -> Option<Edit> {
        let token = match (self.counts.first(), self.adjustments.first()) {
            (None, None) => return None,
            (Some(count), None) => count.token,
            (None, Some(adjustment)) => adjustment.token,
            (Some(count), Some(adjustment)) => count.token.min(adjustment.token),
        };
        let mut edit = Edit { seen: Count { token, ..Count::default() }, ..Edit::default() };
        if let Some((first, rest)) = self.counts.split_first().filter(|c| c.0.token == token) {
            (edit.seen, self.counts) = (*first, rest);
        }
        if let Some((first, rest)) = self.adjustments.split_first().filter(|a| a.0.token == token) {
            (edit.adjustment, self.adjustments) = (*first, rest);
        }
        Some(edit)
    }
}
