//! Follows a sequence into and out of its thinking blocks.

use std::ops::Range;

use crate::json::Json;
use crate::params::{Field, Params, count};
use crate::penalty::Tokens;
use crate::reply::channels::{THOUGHT_END, THOUGHT_START};
use crate::reply::format::Thinking;
use crate::reply::formats::THINKING;
use crate::vocabulary::Vocabulary;

/// The most whitespace tokens that may separate the thoughts from the answer. Models put a line or
/// two there.
const MAX_BLANKS: u8 = 3;

/// Where a sequence is, relative to its thinking blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Answer,
    Thinking,
    /// A block has closed, and only this many whitespace tokens have followed it.
    AfterThoughts(u8),
}

/// The token sequences that open and close a thinking block.
pub(crate) struct Markers {
    pub start: Vec<u32>,
    pub end: Vec<u32>,
    /// The vocabulary's `</think>`, where `end` is a longer way to say it.
    plain_end: Option<u32>,
    /// What the model writes before its thoughts.
    pub label: &'static str,
    budget: Option<usize>,
    /// Whether a thinking block may open after the answer has begun.
    opens_in_answer: bool,
    vocabulary: Option<Vocabulary>,
    /// The request's grammar spells the end marker, and so covers the thoughts too.
    pub are_in_grammar: bool,
}

/// Whether `text` is in a grammar's source, and not only in a schema there.
fn spells(source: &Json, text: &str) -> bool {
    match source {
        Json::Text(source) => source.replace("\\/", "/").contains(text),
        Json::List(items) => items.iter().any(|item| spells(item, text)),
        _ => source
            .members()
            .iter()
            .any(|(key, value)| !key.ends_with("schema") && spells(value, text)),
    }
}

impl Markers {
    /// Finds the markers in the request or the vocabulary. Returns `None` unless both are known and
    /// `thinking_markers` is on.
    pub fn new(params: &Params, vocabulary: Option<&Vocabulary>) -> Option<Self> {
        let settings = params.settings();
        if settings.tool_format.0.is_some_and(|format| format.has_channels) {
            return Self::of_channels(params, vocabulary?);
        }
        let usual = settings.tool_format.0.map_or(THINKING[0], |format| &format.thinking);
        let tokens_of = |names: &Thinking| {
            vocabulary.map(|known| known.markers([names.start, names.end])).unwrap_or_default()
        };
        // Under a grammar that leaves no room for a thought, there is none to look for.
        let is_constrained = params.grammar().or(params.calling()).is_some();
        let others = THINKING.into_iter().filter(|_| {
            settings.think_first || !is_constrained || params.is_on(Field::ThinkingBudget)
        });
        let names = [usual]
            .into_iter()
            .chain(others)
            .find(|names| !tokens_of(names).contains(&None))
            .unwrap_or(usual);
        let [own_start, own_end] = tokens_of(names);
        let marker = |given: &[u32], own: Option<u32>| match given {
            [] => own.map(|id| vec![id]),
            _ => Some(given.to_vec()),
        };
        let start = marker(&settings.thinking_start_ids.0, own_start)?;
        let end = marker(&settings.thinking_end_ids.0, own_end)?;
        let is_own_block = own_start.is_some_and(|id| start.contains(&id));
        let plain_end = own_end.filter(|id| is_own_block || end.contains(id));

        let spelled: Vec<u8> = match plain_end {
            Some(_) => names.end.into(),
            None => end
                .iter()
                .filter_map(|&id| vocabulary?.token_bytes(id))
                .flatten()
                .copied()
                .collect(),
        };
        let spelled = str::from_utf8(spelled.trim_ascii()).unwrap_or_default();
        let grammar = params.grammar().filter(|&field| field != Field::JsonSchema);
        // A short marker such as `]]` may be in a grammar by chance.
        let is_a_tag = spelled.starts_with(['<', '[']) && spelled.contains('/');
        settings.thinking_markers.then(|| Self {
            are_in_grammar: is_a_tag
                && grammar.is_some_and(|field| spells(&settings.json(field), spelled)),
            start,
            end,
            plain_end,
            label: names.label,
            opens_in_answer: settings.thinking_in_answer,
            budget: settings.thinking_budget.map(count),
            vocabulary: vocabulary.cloned(),
        })
    }

    /// A thought on a channel is marked by several tokens, and every grammar there spells them.
    fn of_channels(params: &Params, vocabulary: &Vocabulary) -> Option<Self> {
        let tokens_of = |pieces: [&str; 3]| {
            let tokens = pieces.map(|piece| match vocabulary.markers([piece]) {
                [Some(token)] => Some(vec![token]),
                [None] => vocabulary.spell(piece.as_bytes()),
            });
            tokens.into_iter().collect::<Option<Vec<_>>>().map(|tokens| tokens.concat())
        };
        let settings = params.settings();
        settings.thinking_markers.then_some(Self {
            start: tokens_of(THOUGHT_START)?,
            end: tokens_of(THOUGHT_END)?,
            plain_end: None,
            label: "",
            budget: settings.thinking_budget.map(count),
            opens_in_answer: false,
            vocabulary: Some(vocabulary.clone()),
            are_in_grammar: params.grammar().or(params.calling()).is_some(),
        })
    }

    /// Whether the token is a whole marker by itself.
    pub fn are(&self, token: u32) -> bool {
        self.start == [token] || self.end == [token] || self.plain_end == Some(token)
    }

    /// The length of the longest proper prefix of the end marker that `thoughts` end with.
    fn partial_end_length(&self, thoughts: Tokens<'_>) -> usize {
        (1..self.end.len()).rev().find(|&n| thoughts.ends_with(&self.end[..n])).unwrap_or(0)
    }

    pub fn is_budget_spent(&self, thoughts: Tokens<'_>) -> bool {
        self.budget.is_some_and(|budget| thoughts.len() >= budget)
    }

    /// The token of the end marker that comes next after `thoughts`.
    pub fn next_of_end(&self, thoughts: Tokens<'_>) -> u32 {
        self.end[self.partial_end_length(thoughts)]
    }

    /// Whether the last token of `thoughts` closes the block.
    fn is_closed_by(&self, thoughts: Tokens<'_>) -> bool {
        // An end marker that the budget forces is written out whole.
        let is_being_forced = self.budget.is_some_and(|budget| thoughts.len() > budget)
            && !thoughts.output.is_empty()
            && self.partial_end_length(thoughts) > 0;
        thoughts.ends_with(&self.end) || (thoughts.last() == self.plain_end && !is_being_forced)
    }

    /// The tokens of whitespace that may still come between the thoughts and the answer, sorted.
    pub fn blanks(&self, phase: Phase) -> &[u32] {
        match (phase, &self.vocabulary) {
            (Phase::AfterThoughts(0..MAX_BLANKS), Some(vocabulary)) => vocabulary.blanks(),
            _ => &[],
        }
    }

    /// Whether the start marker that `since` ends with comes before the answer has begun.
    fn may_open(&self, since: Tokens<'_>) -> bool {
        // Without a vocabulary there is no text, and nothing to tell an answer by.
        let Some(vocabulary) = &self.vocabulary else { return true };
        let before = &since.output[..since.output.len().saturating_sub(self.start.len())];
        let is_no_answer = |&token: &u32| {
            vocabulary.is_special(token) || vocabulary.blanks().binary_search(&token).is_ok()
        };
        self.opens_in_answer || self.are_in_grammar || before.iter().all(is_no_answer)
    }

    /// The phase after the last of `since`, which are the tokens since `phase` began.
    fn after(&self, phase: Phase, since: Tokens<'_>) -> Phase {
        let Some(token) = since.last() else { return phase };
        // In a prompt, a special token ends a chat turn that only mentioned the start marker.
        let ends_turn = || {
            since.output.is_empty()
                && self.vocabulary.as_ref().is_some_and(|known| known.is_special(token))
                && !(self.start.contains(&token) || self.end.contains(&token))
        };
        match phase {
            Phase::Thinking if self.is_closed_by(since) => Phase::AfterThoughts(0),
            Phase::Thinking if !ends_turn() => Phase::Thinking,
            Phase::Thinking => Phase::Answer,
            _ if since.ends_with(&self.start) && self.may_open(since) => Phase::Thinking,
            Phase::AfterThoughts(blanks) if self.blanks(phase).binary_search(&token).is_ok() => {
                Phase::AfterThoughts(blanks + 1)
            }
            _ => Phase::Answer,
        }
    }
}

/// A transition into `phase`.
#[derive(Clone, Copy)]
struct Change {
    phase: Phase,
    /// The history's length at the transition.
    length: usize,
    /// The history index after the last whole marker. Only later tokens can form the next marker.
    since: usize,
}

/// The phase at the end of the prompt, and each change since.
#[derive(Clone)]
pub(crate) struct Phases {
    first: Change,
    changes: Vec<Change>,
    /// The prompt ends with a closed block, which is how a chat template turns thinking off.
    pub prompt_has_thought: bool,
}

impl Change {
    fn to(self, phase: Phase, length: usize) -> Self {
        let is_marker = (phase == Phase::Thinking) != (self.phase == Phase::Thinking);
        Self { phase, length, since: if is_marker { length } else { self.since } }
    }
}

impl Phases {
    pub fn new(markers: Option<&Markers>, prompt: &[u32]) -> Self {
        let mut now = Change { phase: Phase::Answer, length: 0, since: 0 };
        if let Some(markers) = markers {
            for length in 1..=prompt.len() {
                let since = Tokens { prompt: &prompt[now.since..length], output: &[] };
                now = now.to(markers.after(now.phase, since), length);
            }
        }
        let prompt_has_thought = matches!(now.phase, Phase::AfterThoughts(_));
        // A template that has put whitespace after the block has left none to the model.
        if matches!(now.phase, Phase::AfterThoughts(1..)) {
            now.phase = Phase::Answer;
        }
        Self { first: now, changes: Vec::new(), prompt_has_thought }
    }

    fn latest(&self) -> Change {
        self.changes.last().copied().unwrap_or(self.first)
    }

    pub fn now(&self) -> Phase {
        self.latest().phase
    }

    /// The phase when the history had this length.
    pub fn at(&self, length: usize) -> Phase {
        self.changes.iter().rfind(|change| change.length <= length).unwrap_or(&self.first).phase
    }

    /// The tokens of the thinking block, if one is open.
    pub fn thoughts<'a>(&self, tokens: Tokens<'a>) -> Option<Tokens<'a>> {
        (self.now() == Phase::Thinking).then(|| tokens.from(self.latest().since))
    }

    /// Updates the phase for the last of `tokens`. Markers inside a constrained answer are just
    /// text.
    pub fn push(&mut self, markers: &Markers, tokens: Tokens<'_>, is_constrained_answer: bool) {
        let latest = self.latest();
        let phase = match is_constrained_answer {
            true => Phase::Answer,
            false => markers.after(latest.phase, tokens.from(latest.since)),
        };
        if phase != latest.phase {
            self.changes.push(latest.to(phase, tokens.len()));
        }
    }

    /// The output's runs of thoughts (true) and of answer, without markers and blanks. Unless it
    /// `is_over`, what may yet become a marker is left out.
    pub fn runs(
        &self,
        markers: &Markers,
        tokens: Tokens<'_>,
        is_over: bool,
    ) -> Vec<(bool, Range<usize>)> {
        let starts = [Change { length: tokens.prompt.len(), ..self.first }]
            .into_iter()
            .chain(self.changes.iter().copied());
        let nexts = self.changes.iter().map(Some).chain([None]);
        let run = |(start, next): (Change, Option<&Change>)| {
            let end = next.map_or(tokens.len(), |next| next.length) - tokens.prompt.len();
            let since = Tokens { output: &tokens.output[..end], ..tokens }.from(start.since);
            let is_thinking = start.phase == Phase::Thinking;
            let marker = if is_thinking { &markers.end } else { &markers.start };
            let left_out = match next.map(|next| next.phase) {
                Some(Phase::Answer) => 0,
                Some(Phase::AfterThoughts(1..)) => 1,
                Some(_) if since.ends_with(marker) => marker.len(),
                Some(_) => 1,
                None if is_over => 0,
                None => {
                    (1..marker.len()).rev().find(|&n| since.ends_with(&marker[..n])).unwrap_or(0)
                }
            };
            let first = start.length - tokens.prompt.len();
            (is_thinking, first..end.saturating_sub(left_out).max(first))
        };
        starts.zip(nexts).map(run).collect()
    }

    pub fn truncate(&mut self, history_length: usize) {
        self.changes.truncate(self.changes.partition_point(|c| c.length <= history_length));
    }
}
