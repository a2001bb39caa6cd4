//! Reads gpt-oss's harmony format, in which a reply is a series of messages on named channels.
//!
//! Each message is a header, `<|message|>` and a body. The channel `analysis` holds thoughts, and a
//! header that names a function makes its body a call. Any other body is the answer. Headers come
//! in several spellings, so a call's is replaced by the one that the format's description has.

use super::formats::HARMONY;
use super::{Parts, before_partial_marker};

pub(crate) const CHANNEL: &str = "<|channel|>";
pub(crate) const MESSAGE: &str = "<|message|>";
/// The pieces that open a thought, close it, and open the answer.
pub(crate) const THOUGHT_START: [&str; 3] = [CHANNEL, "analysis", MESSAGE];
pub(crate) const THOUGHT_END: [&str; 3] = ["<|end|>", "<|start|>", "assistant"];
#[cfg(feature = "grammar")]
pub(crate) const ANSWER_START: [&str; 3] = [CHANNEL, "final", MESSAGE];

const RECIPIENT: &str = "to=functions.";
/// Each of these ends a body.
const HEADER_STARTS: [&str; 5] = ["<|end|>", "<|start|>", "<|call|>", "<|return|>", CHANNEL];

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// Nothing shows yet whether the text begins with a header. A continued message does not.
    #[default]
    Start,
    Header,
    Thought,
    Answer,
}

/// A place in a text that only grows.
#[derive(Clone, Default)]
pub(crate) struct Channels {
    state: State,
    /// A header so far, or what may be the beginning of one.
    held: String,
}

impl Channels {
    /// What `more` adds to the thought, and to the text from which answer and calls are read.
    pub fn advance(&mut self, more: &str, is_over: bool) -> Parts {
        self.held += more;
        let mut parts = Parts::default();
        if self.state == State::Start {
            let text = self.held.trim_start();
            if text.starts_with(RECIPIENT) {
                self.state = State::Header;
            } else if is_over || !RECIPIENT.starts_with(text) {
                self.state = State::Answer;
            }
        }
        while match self.state {
            State::Start => false,
            State::Header => self.read_header(&mut parts.text),
            State::Thought => self.read_body(&mut parts.reasoning, is_over),
            State::Answer => self.read_body(&mut parts.text, is_over),
        } {}
        parts
    }

    /// Returns whether the header is complete.
    fn read_header(&mut self, text: &mut String) -> bool {
        let Some((header, _)) = self.held.split_once(MESSAGE) else { return false };
        self.state = State::Answer;
        if let Some((_, recipient)) = header.split_once(RECIPIENT) {
            let name = recipient.split(|c: char| c.is_whitespace() || c == '<').next();
            *text += &HARMONY.opener.concat();
            *text += &format!("{} <|constrain|>json{MESSAGE}", name.unwrap_or_default());
        } else if header.contains(&THOUGHT_START[..2].concat()) {
            self.state = State::Thought;
        }
        self.held.drain(..header.len() + MESSAGE.len());
        true
    }

    /// Returns whether the body has ended.
    fn read_body(&mut self, body: &mut String, is_over: bool) -> bool {
        let end = HEADER_STARTS.iter().filter_map(|marker| self.held.find(marker)).min();
        let unfinished = HEADER_STARTS.iter().filter(|_| !is_over);
        let certain =
            unfinished.map(|marker| before_partial_marker(&self.held, marker).len()).min();
        body.extend(self.held.drain(..end.or(certain).unwrap_or(self.held.len())));
        if end.is_some() {
            self.state = State::Header;
        }
        end.is_some()
    }
}
