//! A request's biases and bans, arranged so that a step finds the ones that apply.

use super::boosts::Boosts;
use super::dry::{Dry, DryBuffers};
use super::edits::{Adjustment, Edits, Formula, to_portable};
use super::history::{History, Tokens};
use super::tally::Count;
use crate::kernels::{MASKED, ordered};
use crate::params::{Field, Params, Scope};
use crate::vocabulary::Vocabulary;

/// An adjustment that applies when the history ends with `context`.
struct Conditional {
    context: Vec<u32>,
    scope: Scope,
    adjustment: Adjustment,
}

/// The parts of a request that edit logits, prepared once and used in every step.
pub(crate) struct PenaltyRules {
    pub formula: Formula,
    pub(super) dry: Option<Dry>,
    /// The adjustments that apply in every step, one for each token, sorted by id.
    constant: Vec<Adjustment>,
    pub(super) boosts: Option<Boosts>,
    /// `constant` together with each list of the boosts' openings.
    with_openings: [Vec<Adjustment>; 2],
    /// The adjustments that depend on the last tokens, sorted by the last token of their context.
    conditional: Vec<Conditional>,
}

/// Which edits a call needs.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub penalties: bool,
    /// More tokens to ban, each list with the setting behind it.
    pub bans: &'a [(Field, &'a [u32])],
}

/// Scratch space in which a step builds its edits without allocating.
#[derive(Default)]
pub(crate) struct EditBuffers {
    /// The adjustments that apply in this step only, in no order.
    this_step: Vec<Adjustment>,
    merged: Vec<Adjustment>,
    counts: Vec<Count>,
    dry: DryBuffers,
}

fn ban(token: u32, by: Field) -> Adjustment {
    Adjustment { token, ban: Some(by), ..Adjustment::default() }
}

fn set_bans(list: &mut Vec<Adjustment>, bans: &[(Field, &[u32])]) {
    list.clear();
    for &(by, tokens) in bans {
        list.extend(tokens.iter().map(|&token| ban(token, by)));
    }
}

fn bias(token: u32, bias: f64) -> Adjustment {
    let bias = if bias.is_finite() { to_portable(bias as f32) } else { MASKED };
    Adjustment { token, bias, ..Adjustment::default() }
}

/// Appends to a sorted list, in which each token has one entry.
fn append(list: &mut Vec<Adjustment>, next: Adjustment) {
    let Some(last) = list.last_mut().filter(|last| last.token == next.token) else {
        return list.push(next);
    };
    let is_banned = last.bias == MASKED || next.bias == MASKED;
    last.bias = if is_banned { MASKED } else { to_portable(last.bias + next.bias) };
    last.dry = last.dry.max(next.dry);
    last.ban = last.ban.or(next.ban);
}

/// Merges `sorted` and `unsorted` into `merged`. A token's biases add up in a fixed order.
fn merge(mut sorted: &[Adjustment], unsorted: &mut [Adjustment], merged: &mut Vec<Adjustment>) {
    unsorted
        .sort_unstable_by_key(|next| u64::from(next.token) << 32 | u64::from(ordered(next.bias)));
    merged.clear();
    for &mut next in unsorted {
        let before;
        (before, sorted) =
            sorted.split_at(sorted.partition_point(|first| first.token <= next.token));
        merged.extend_from_slice(before);
        append(merged, next);
    }
    merged.extend_from_slice(sorted);
}

impl PenaltyRules {
    pub fn new(params: &Params, vocabulary: Option<&Vocabulary>) -> Self {
        let settings = params.settings();
        let mut always: Vec<Adjustment> = Vec::new();
        always.extend(settings.logit_bias.0.iter().map(|&(token, amount)| bias(token, amount)));
        always.extend(settings.suppress_tokens.0.iter().map(|&t| ban(t, Field::SuppressTokens)));

        let mut conditional = Vec::new();
        let mut add = |sequence: &[u32], scope, adjust: &dyn Fn(u32) -> Adjustment| match sequence {
            [] => {}
            [token] => always.push(adjust(*token)),
            [context @ .., token] => {
                let (context, adjustment) = (context.to_vec(), adjust(*token));
                conditional.push(Conditional { context, scope, adjustment });
            }
        };
        for word in &settings.bad_words_ids.0 {
            add(word, settings.bad_words_scope, &|token| ban(token, Field::BadWordsIds));
        }
        for (sequence, amount) in &settings.sequence_bias.0 {
            add(sequence, Scope::All, &|token| bias(token, *amount));
        }
        conditional.sort_unstable_by_key(|rule| rule.context.last().copied());

        let mut constant = Vec::new();
        merge(&[], &mut always, &mut constant);
        let dry = params.is_on(Field::DryMultiplier).then(|| Dry::new(settings, vocabulary));
        let boosts = vocabulary.filter(|_| params.is_on(Field::BoostPhrases));
        let boosts = boosts.map(|vocabulary| Boosts::new(params.boost_phrases(), vocabulary));
        let mut with_openings: [Vec<Adjustment>; 2] = Default::default();
        for (openings, merged) in
            boosts.iter().flat_map(|boosts| &boosts.openings).zip(&mut with_openings)
        {
            merge(&constant, &mut openings.clone(), merged);
        }
        Self { formula: Formula::new(params), dry, constant, boosts, with_openings, conditional }
    }

    /// Whether any edit follows from the order of the last tokens, and not only from their counts.
    #[cfg(feature = "_gpu")]
    pub fn look_at_sequences(&self, history: &History) -> bool {
        self.dry.is_some()
            || self.boosts.is_some()
            || !self.conditional.is_empty()
            || history.ngrams.is_some()
    }

    /// The edits that follow from the settings and the tokens' counts, whatever the tokens' order.
    #[cfg(feature = "_gpu")]
    pub fn standing_edits<'a>(
        &'a self,
        history: &'a History,
        bans: &[(Field, &[u32])],
        buffers: &'a mut EditBuffers,
    ) -> Edits<'a> {
        let EditBuffers { this_step, merged, counts, .. } = buffers;
        set_bans(this_step, bans);
        merge(&self.constant, this_step, merged);
        Edits { counts: history.tally.counts(counts), adjustments: merged }
    }

    /// The edits of the step that follows `history`.
    pub fn edits<'a>(
        &'a self,
        history: &'a History,
        wanted: Wanted<'_>,
        buffers: &'a mut EditBuffers,
    ) -> Edits<'a> {
        let EditBuffers { this_step, merged, counts, dry: dry_buffers } = buffers;
        set_bans(this_step, wanted.bans);
        if let Some(ngrams) = &history.ngrams {
            this_step.extend(ngrams.bans().map(|token| ban(token, Field::NoRepeatNgramSize)));
        }
        let last = history.tokens().last();
        let last = last.as_ref();
        let first = self.conditional.partition_point(|rule| rule.context.last() < last);
        for rule in self.conditional[first..].iter().take_while(|rule| rule.context.last() == last)
        {
            let prompt = if rule.scope == Scope::All { history.prompt() } else { &[] };
            if (Tokens { prompt, output: history.output() }).ends_with(&rule.context) {
                this_step.push(rule.adjustment);
            }
        }
        if let Some(dry) = self.dry.as_ref().filter(|_| wanted.penalties) {
            dry.penalize(history.tokens(), history.breaks(), dry_buffers, this_step);
        }

        let constant = match (&self.boosts, &history.boosts) {
            (Some(boosts), Some(state)) if wanted.penalties => {
                &self.with_openings[boosts.adjust(state, this_step)]
            }
            _ => &self.constant,
        };

        let counts = if wanted.penalties { history.tally.counts(counts) } else { &[] };
        if this_step.is_empty() {
            return Edits { counts, adjustments: constant };
        }
        merge(constant, this_step, merged);
        Edits { counts, adjustments: merged }
    }
}
