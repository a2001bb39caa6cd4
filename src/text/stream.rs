//! Turns tokens into text as they come, at a cost that does not grow with the text.

use std::ops::Range;

use super::bad_words::BadWords;
use super::banned_strings::BannedStrings;
use crate::automaton::Automaton;
use crate::mask::TokenMask;
use crate::params::{Params, StopScope, count};
use crate::reply::spelled::SpelledThought;
use crate::vocabulary::{Kind, Vocabulary};

/// How one request's text is made.
pub(crate) struct TextRules {
    pub vocabulary: Vocabulary,
    params: Params,
    stops: Option<Automaton>,
    /// The stop strings that hold a special token's name. They are also looked for in the text as
    /// it would be if such tokens were not skipped.
    marked_stops: Option<Automaton>,
    pub bad_words: Option<BadWords>,
    pub banned_strings: Option<BannedStrings>,
    /// A grammar has fixed every byte, so the first token keeps its space too.
    is_verbatim: bool,
    /// Stop strings must pass over a thinking block that only the text can show.
    skips_spelled_thought: bool,
}

impl TextRules {
    pub fn new(
        params: &Params,
        vocabulary: &Vocabulary,
        is_verbatim: bool,
        has_marker_tokens: bool,
        bad_words: Option<BadWords>,
        banned_strings: Option<BannedStrings>,
    ) -> Self {
        let settings = params.settings();
        let automaton = |stops: &[String]| (!stops.is_empty()).then(|| Automaton::new(stops));
        let is_marked =
            |stop: &&String| settings.skip_special_tokens && vocabulary.names_a_special_token(stop);
        let marked: Vec<String> = settings.stop.0.iter().filter(is_marked).cloned().collect();
        let (stops, marked_stops) = (automaton(&settings.stop.0), automaton(&marked));
        Self {
            vocabulary: vocabulary.clone(),
            params: params.clone(),
            stops,
            marked_stops,
            bad_words,
            banned_strings,
            is_verbatim,
            skips_spelled_thought: settings.stop_scope == StopScope::Answer
                && settings.thinking_markers
                && !has_marker_tokens
                && !is_verbatim,
        }
    }
}

/// Whether a token may end the text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The minimum length has not been reached.
    TooEarly,
    /// No stop string may hold any of this token.
    OutOfScope,
    /// The token ends the text if it completes a stop string.
    IfStopString,
    /// The token is a stop token.
    StopToken,
}

/// What comes before the output.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub last_of_prompt: Option<u32>,
    /// How many leading bytes of the current token belong to the prompt, under token healing.
    pub healed_bytes: usize,
}

/// The stream's state between two tokens, which is all that a rollback must restore.
#[derive(Clone, Copy, Default)]
struct Snapshot {
    decoded: usize,
    released: usize,
    stop_state: u32,
    marked_state: u32,
    bad_word_state: u32,
    phrase_state: u32,
    /// Where a banned phrase begins that the latest token has completed.
    phrase_start: Option<usize>,
    skipped: usize,
    /// The first bytes of an unfinished UTF-8 character.
    partial: [u8; 3],
    partial_len: u8,
    last_kind: Option<Kind>,
    thought: SpelledThought,
}

/// One sequence's text. Bytes that could still become a stop string are held back, and the rest are
/// released to the caller.
#[derive(Clone, Default)]
pub(crate) struct TextStream {
    /// Everything decoded, including what is held back or was trimmed.
    decoded: String,
    now: Snapshot,
    /// The state before each token.
    snapshots: Vec<Snapshot>,
    /// The state before the length limit released what was held, until a call returns that.
    before_cut_off: Option<Snapshot>,
    /// Each skipped token, with its place in `decoded`. It is kept only if there are marked stops.
    skipped: Vec<(usize, u32)>,
    /// Scratch space for decoding one token.
    bytes: Vec<u8>,
}

/// A stop string, and where its visible part lies.
struct StopMatch {
    stop: String,
    start: usize,
    end: usize,
}

/// Whether `bytes` are the beginning of one UTF-8 character, but not all of it.
fn is_cut_short(bytes: &[u8]) -> bool {
    str::from_utf8(bytes)
        .is_err_and(|fault| fault.valid_up_to() == 0 && fault.error_len().is_none())
}

impl TextStream {
    pub fn released(&self) -> &str {
        &self.decoded[..self.now.released]
    }

    /// The released part of what these tokens of the output have added.
    pub fn released_by(&self, tokens: Range<usize>) -> &str {
        let place = |token: usize| {
            self.snapshots
                .get(token)
                .map_or(usize::MAX, |snapshot| snapshot.decoded)
                .min(self.now.released)
        };
        &self.decoded[place(tokens.start)..place(tokens.end)]
    }

    pub fn has_released_all_before(&self, token: usize) -> bool {
        self.snapshots.get(token).is_some_and(|snapshot| snapshot.decoded <= self.now.released)
    }

    /// Adds a token, and returns the stop string that it completes, if any.
    pub fn push(
        &mut self,
        token: u32,
        rules: &TextRules,
        start: Start,
        mut ending: Ending,
    ) -> Option<String> {
        let settings = rules.params.settings();
        let is_due = self.snapshots.len().is_multiple_of(count(settings.stream_interval));
        let before = self.decoded.len();
        self.snapshots.push(self.snapshot());

        let kind = rules.vocabulary.kind(token);
        let is_skipped = kind == Kind::Special && settings.skip_special_tokens;
        let is_trimmed = ending == Ending::StopToken && !settings.no_stop_trim;
        if !is_skipped && !is_trimmed && kind != Kind::Missing {
            self.decode(token, rules, start);
        }
        if let Some(BadWords { automaton, .. }) = &rules.bad_words {
            let added = self.decoded.as_bytes()[before..].iter();
            self.now.bad_word_state =
                added.fold(self.now.bad_word_state, |state, &byte| automaton.step(state, byte));
        }

        if let Some(phrases) = &rules.banned_strings {
            (self.now.phrase_state, self.now.phrase_start) =
                phrases.search(self.now.phrase_state, &self.decoded, before);
        }

        let mut unsearched = before;
        if rules.skips_spelled_thought {
            let answer = self.now.thought.advance(&self.decoded, false).answer.len();
            if self.now.thought.is_before_answer() && ending != Ending::StopToken {
                ending = Ending::OutOfScope;
            } else if answer > 0 {
                unsearched = before.max(self.decoded.len() - answer);
            }
        }
        let may_stop = ending == Ending::IfStopString;
        let found = [
            self.find_stop(rules, unsearched, may_stop),
            self.find_marked_stop(rules, unsearched, is_skipped.then_some(token), may_stop),
        ];
        if let Some(found) =
            found.into_iter().flatten().min_by_key(|found| (found.end, found.start))
        {
            if is_skipped && found.start == self.decoded.len() {
                self.finish();
            }
            self.release(if settings.no_stop_trim { found.end } else { found.start });
            return Some(found.stop);
        }
        if ending == Ending::OutOfScope {
            (self.now.stop_state, self.now.marked_state) = (0, 0);
        }
        if is_due {
            self.release(if settings.no_stop_trim {
                self.decoded.len()
            } else {
                self.settled(rules)
            });
        }
        None
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot { decoded: self.decoded.len(), skipped: self.skipped.len(), ..self.now }
    }

    /// Releases the text up to `end`. Text that a length limit has released stays released, even if
    /// a new prompt has lifted that limit.
    fn release(&mut self, end: usize) {
        self.now.released = self.now.released.max(end);
    }

    /// How much of the text can no longer become part of a stop.
    fn settled(&self, rules: &TextRules) -> usize {
        let end = self.decoded.len();
        let plain = rules.stops.as_ref().map_or(0, |stops| stops.unsettled(self.now.stop_state));
        let marked = rules.marked_stops.as_ref().map_or(0, |s| s.unsettled(self.now.marked_state));
        (end - plain).min(self.with_skipped(rules, end, marked).0)
    }

    /// Searches the text from `start` on for a stop string.
    fn find_stop(&mut self, rules: &TextRules, start: usize, may_stop: bool) -> Option<StopMatch> {
        let stops = rules.stops.as_ref()?;
        for (end, &byte) in (start + 1..).zip(&self.decoded.as_bytes()[start..]) {
            self.now.stop_state = stops.step(self.now.stop_state, byte);
            let start = end - stops.matched(self.now.stop_state);
            if start < end && may_stop {
                return Some(StopMatch { stop: self.decoded[start..end].to_owned(), start, end });
            }
        }
        None
    }

    /// Searches for a marked stop in the text from `start` on, or in the name of a `skipped` token.
    /// Chat clients name a marker such as `<|im_end|>` in a stop, though it has no text.
    fn find_marked_stop(
        &mut self,
        rules: &TextRules,
        start: usize,
        skipped: Option<u32>,
        may_stop: bool,
    ) -> Option<StopMatch> {
        let stops = rules.marked_stops.as_ref()?;
        self.skipped.extend(skipped.map(|token| (start, token)));
        let name = skipped.map_or(&[][..], |token| rules.vocabulary.piece(token));
        let bytes = if skipped.is_some() { name } else { &self.decoded.as_bytes()[start..] };
        for (count, &byte) in (1..).zip(bytes) {
            self.now.marked_state = stops.step(self.now.marked_state, byte);
            let length = stops.matched(self.now.marked_state);
            if length > 0 && may_stop {
                let (end, unread) = match skipped {
                    Some(_) => (start, name.len() - count),
                    None => (start + count, 0),
                };
                let (start, stop) = self.with_skipped(rules, end, length + unread);
                return Some(StopMatch {
                    stop: String::from_utf8_lossy(&stop[..length]).into(),
                    start,
                    end,
                });
            }
        }
        None
    }

    /// The last `length` bytes before `end`, counting skipped tokens, and where in the text they
    /// start.
    fn with_skipped(&self, rules: &TextRules, end: usize, length: usize) -> (usize, Vec<u8>) {
        let mut start = end;
        let mut backwards = Vec::new();
        let mut skipped = self.skipped.iter().rev().peekable();
        while backwards.len() < length {
            if let Some(&(_, token)) = skipped.next_if(|entry| entry.0 == start) {
                backwards.extend(
                    rules.vocabulary.piece(token).iter().rev().take(length - backwards.len()),
                );
            } else {
                start -= 1;
                backwards.push(self.decoded.as_bytes()[start]);
            }
        }
        backwards.reverse();
        (self.decoded.floor_char_boundary(start), backwards)
    }

    /// The tokens that go on with an unfinished character, and begin no other unfinished one.
    pub fn character_endings<'a>(&'a self, rules: &'a TextRules) -> impl Iterator<Item = u32> {
        let partial = &self.now.partial[..self.now.partial_len.into()];
        let candidates = if partial.is_empty() { &[] } else { rules.vocabulary.continuations() };
        candidates.iter().copied().filter(move |&token| {
            let bytes = [partial, rules.vocabulary.piece(token)].concat();
            is_cut_short(&bytes) || str::from_utf8(&bytes).is_ok()
        })
    }

    /// Fills `mask` with the tokens that would complete no bad word.
    pub fn mask_bad_words(
        &self,
        bad_words: &BadWords,
        rules: &TextRules,
        start: Start,
        mask: &mut TokenMask,
    ) {
        let automaton = &bad_words.automaton;
        let vocabulary = &rules.vocabulary;
        let partial = &self.now.partial[..self.now.partial_len.into()];
        let state = partial
            .iter()
            .fold(self.now.bad_word_state, |state, &byte| automaton.step(state, byte));
        bad_words.fill(state, [self.decoded.as_bytes(), partial], mask);

        // A token adds other text than its piece in two cases: when it opens the text, and when it
        // completes a character that the decoder replaces.
        if self.is_opening(rules, start) && vocabulary.has_openings() {
            for token in
                (0..vocabulary.size() as u32).filter(|&id| vocabulary.kind(id) == Kind::Text)
            {
                if !mask.allows(token) && vocabulary.opening(token) != vocabulary.piece(token) {
                    mask.set(token, automaton.run(0, vocabulary.opening(token)).is_some());
                }
            }
        }
        for (from, to) in vocabulary.replacements().iter().filter(|_| !partial.is_empty()) {
            let Some(missing) = from.as_bytes().strip_prefix(partial) else { continue };
            for &token in &vocabulary.by_text()[vocabulary.run_of(missing)] {
                let added = [to.as_bytes(), &vocabulary.piece(token)[missing.len()..]].concat();
                mask.set(token, automaton.run(self.now.bad_word_state, &added).is_some());
            }
        }
    }

    /// Fills `mask` with the tokens that would complete no banned phrase.
    pub fn mask_phrases(&self, phrases: &BannedStrings, mask: &mut TokenMask) {
        phrases.fill(
            self.now.phrase_state,
            &self.decoded,
            &self.now.partial[..self.now.partial_len.into()],
            mask,
        );
    }

    /// The first token of a banned phrase that the latest token has completed.
    pub fn completed_phrase(&self) -> Option<usize> {
        self.now.phrase_start.map(|start| self.token_at(start))
    }

    /// How many tokens can no longer become a part of a banned phrase.
    pub fn tokens_before_any_phrase(&self, phrases: &BannedStrings) -> usize {
        match phrases.unsettled_from(self.now.phrase_state, &self.decoded) {
            end if end == self.decoded.len() && self.now.partial_len == 0 => self.snapshots.len(),
            start => self.token_at(start),
        }
    }

    /// The token that has the first byte of the character at `place` in the text.
    fn token_at(&self, place: usize) -> usize {
        let mut token =
            self.snapshots.partition_point(|before| before.decoded <= place).saturating_sub(1);
        while self.snapshots[token].partial_len > 0 && self.snapshots[token].decoded == place {
            token -= 1;
        }
        token
    }

    /// Whether the next token opens the text, and so loses its leading space. After a prompt's
    /// ordinary text, the space is real and stays.
    fn is_opening(&self, rules: &TextRules, start: Start) -> bool {
        self.now.last_kind.is_none()
            && !rules.is_verbatim
            && start.healed_bytes == 0
            && start.last_of_prompt.is_none_or(|last| rules.vocabulary.kind(last) != Kind::Text)
    }

    fn decode(&mut self, token: u32, rules: &TextRules, start: Start) {
        let vocabulary = &rules.vocabulary;
        let kind = vocabulary.kind(token);
        let joins_special = kind == Kind::Special
            && self.now.last_kind == Some(Kind::Special)
            && !rules.params.settings().spaces_between_special_tokens;
        let has_no_space = self.is_opening(rules, start) || joins_special;
        let piece = if has_no_space { vocabulary.opening(token) } else { vocabulary.piece(token) };
        let piece = &piece[start.healed_bytes..];

        self.bytes.clear();
        self.bytes.extend_from_slice(&self.now.partial[..self.now.partial_len.into()]);
        let mut is_assembled = !self.bytes.is_empty();
        self.bytes.extend_from_slice(piece);
        self.now.last_kind = Some(kind);
        self.now.partial_len = 0;

        let mut chunks = self.bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            let mut text = chunk.valid();
            if std::mem::take(&mut is_assembled)
                && let Some((from, to)) =
                    vocabulary.replacements().iter().find(|r| text.starts_with(&r.0))
            {
                self.decoded.push_str(to);
                text = &text[from.len()..];
            }
            self.decoded.push_str(text);
            let rest = chunk.invalid();
            if chunks.peek().is_none() && is_cut_short(rest) {
                self.now.partial[..rest.len()].copy_from_slice(rest);
                self.now.partial_len = rest.len() as u8;
            } else if !rest.is_empty() {
                self.decoded.push(char::REPLACEMENT_CHARACTER);
            }
        }
    }

    /// Releases all that is held back.
    pub fn finish(&mut self) {
        if std::mem::take(&mut self.now.partial_len) > 0 {
            self.decoded.push(char::REPLACEMENT_CHARACTER);
        }
        self.now.released = self.decoded.len();
    }

    /// Releases all that is held back, in a way that can be undone; or undoes that.
    pub fn set_cut_off(&mut self, is_cut_off: bool) {
        if let Some(snapshot) = self.before_cut_off.take() {
            self.restore(snapshot);
        }
        if is_cut_off {
            self.before_cut_off = Some(self.snapshot());
            self.finish();
        }
    }

    fn restore(&mut self, snapshot: Snapshot) {
        self.decoded.truncate(snapshot.decoded);
        self.skipped.truncate(snapshot.skipped);
        self.now = snapshot;
    }

    /// Goes back to when there were `tokens` tokens, and returns the text that this retracts.
    pub fn truncate(&mut self, tokens: usize) -> String {
        self.set_cut_off(false);
        let Some(&snapshot) = self.snapshots.get(tokens) else { return String::new() };
        let retracted = self.decoded[snapshot.released..self.now.released].to_owned();
        self.snapshots.truncate(tokens);
        self.restore(snapshot);
        retracted
    }
}
