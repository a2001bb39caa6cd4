//! Turns tokens into text as they come, at a cost that does not grow with the text.

use super::stops::Stops;
use super::vocabulary::{Kind, Vocabulary};
use crate::params::{Field, Params, count};

/// How one request's text is made.
pub(crate) struct TextRules {
    vocabulary: Vocabulary,
    params: Params,
    stops: Option<Stops>,
    /// A grammar has fixed every byte, so the first token keeps its space too.
    is_verbatim: bool,
}

impl TextRules {
    pub fn new(params: &Params, vocabulary: &Vocabulary, is_verbatim: bool) -> Self {
        let stops = params.is_on(Field::Stop).then(|| Stops::new(&params.settings().stop.0));
        Self { vocabulary: vocabulary.clone(), params: params.clone(), stops, is_verbatim }
    }
}

/// Whether a token may end the text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The minimum length has not been reached.
    TooEarly,
    IfStopString,
    StopToken,
}

/// All that a rollback must restore.
#[derive(Clone, Copy, Default)]
struct Mark {
    decoded: usize,
    released: usize,
    stop_state: u32,
    /// The beginning of a character.
    partial: [u8; 3],
    partial_len: u8,
    last_kind: Option<Kind>,
}

#[derive(Clone, Default)]
pub(crate) struct TextStream {
    /// Everything decoded, including what is held back or was trimmed.
    decoded: String,
    now: Mark,
    /// The state before each token.
    marks: Vec<Mark>,
    bytes: Vec<u8>,
}

impl TextStream {
    pub fn released(&self) -> &str {
        &self.decoded[..self.now.released]
    }

    /// Adds a token, and returns the stop string that it completes, if any.
    pub fn push(
        &mut self,
        token: u32,
        rules: &TextRules,
        prompt: &[u32],
        ending: Ending,
    ) -> Option<String> {
        let settings = rules.params.settings();
        let is_due = self.marks.len().is_multiple_of(count(settings.stream_interval));
        let before = self.decoded.len();
        self.marks.push(Mark { decoded: before, ..self.now });

        let kind = rules.vocabulary.kind(token);
        let is_skipped = kind == Kind::Special && settings.skip_special_tokens;
        let is_trimmed = ending == Ending::StopToken && !settings.no_stop_trim;
        if !is_skipped && !is_trimmed && kind != Kind::Missing {
            self.decode(token, rules, prompt);
        }

        let mut held = 0;
        if let Some(stops) = &rules.stops {
            // Chat clients name a marker such as `<|im_end|>` as a stop, though it has no text.
            if is_skipped && ending == Ending::IfStopString {
                let piece = rules.vocabulary.piece(token);
                if let Ok(index) =
                    settings.stop.0.binary_search_by(|stop| stop.as_bytes().cmp(piece))
                {
                    self.finish();
                    return Some(settings.stop.0[index].clone());
                }
            }
            for (end, &byte) in (before + 1..).zip(&self.decoded.as_bytes()[before..]) {
                self.now.stop_state = stops.step(self.now.stop_state, byte);
                let start = end - stops.matched(self.now.stop_state);
                if start < end && ending == Ending::IfStopString {
                    self.now.released = if settings.no_stop_trim { end } else { start };
                    return Some(self.decoded[start..end].to_owned());
                }
            }
            if !settings.no_stop_trim {
                held = stops.unsettled(self.now.stop_state);
            }
        }
        if is_due {
            self.now.released = self.decoded.len() - held;
        }
        None
    }

    fn decode(&mut self, token: u32, rules: &TextRules, prompt: &[u32]) {
        let vocabulary = &rules.vocabulary;
        let kind = vocabulary.kind(token);
        // After a prompt's ordinary text, the output's first space is a real one.
        let is_first = self.now.last_kind.is_none()
            && !rules.is_verbatim
            && prompt.last().is_none_or(|&last| vocabulary.kind(last) != Kind::Text);
        let piece = if is_first { vocabulary.opening(token) } else { vocabulary.piece(token) };

        self.bytes.clear();
        self.bytes.extend_from_slice(&self.now.partial[..self.now.partial_len.into()]);
        let meets_special =
            self.now.last_kind.is_some_and(|last| [last, kind].contains(&Kind::Special));
        let has_space =
            piece.starts_with(b" ") || (self.bytes.is_empty() && self.decoded.ends_with(' '));
        if meets_special && !has_space && rules.params.settings().spaces_between_special_tokens {
            self.bytes.push(b' ');
        }
        self.bytes.extend_from_slice(piece);
        self.now.last_kind = Some(kind);
        self.now.partial_len = 0;

        let mut chunks = self.bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.decoded.push_str(chunk.valid());
            let rest = chunk.invalid();
            let is_cut_short =
                || str::from_utf8(rest).is_err_and(|fault| fault.error_len().is_none());
            if chunks.peek().is_none() && is_cut_short() {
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

    /// Goes back to when there were `tokens` tokens, and returns the text that this retracts.
    pub fn truncate(&mut self, tokens: usize) -> String {
        let Some(&mark) = self.marks.get(tokens) else { return String::new() };
        let retracted = self.decoded[mark.released..self.now.released].to_owned();
        self.decoded.truncate(mark.decoded);
        self.marks.truncate(tokens);
        self.now = mark;
        retracted
    }
}
