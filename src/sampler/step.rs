//! The result of a step: its token, its text and the reason for any finish.

use std::fmt;
use std::ops::Deref;

use smol_str::SmolStr;

use crate::json::Json;
use crate::select::TokenLogprob;

/// One recorded token.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Step {
    /// The token's id.
    pub token: u32,
    /// The text that this step releases. Empty without a vocabulary.
    pub text: Text,
    /// Set on the last step.
    pub finish_reason: Option<FinishReason>,
    /// The stop string or token, when one ended the sequence.
    pub stop_reason: Option<StopReason>,
    /// The token's log-probability, if the request asks for `logprobs`.
    pub logprob: Option<f32>,
    /// The best tokens, best first, without any that is masked.
    pub top_logprobs: Vec<TokenLogprob>,
}

#[cfg(all(target_arch = "wasm32", feature = "js"))]
impl Step {
    /// A step that holds only its token.
    pub(crate) fn of(token: u32) -> Self {
        let (text, finish_reason, stop_reason, logprob, top_logprobs) = Default::default();
        Self { token, text, finish_reason, stop_reason, logprob, top_logprobs }
    }
}

/// Why a sequence ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum FinishReason {
    /// A stop token, a stop string or [`Sampler::finish`](super::Sampler::finish).
    Stop,
    /// The length limit. The output may be cut off, unless `close_at_limit` has closed it early.
    Length,
    /// `repetition_detection`, `end_string_loops` or `close_at_limit` has found a loop.
    Repetition,
}

impl FinishReason {
    /// `"stop"`, `"length"` or `"repetition"`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Length => "length",
            Self::Repetition => "repetition",
        }
    }
}

impl fmt::Display for FinishReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Which stop ended a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum StopReason {
    /// EOS, or one of `stop_token_ids`.
    Token(u32),
    /// One of the `stop` strings.
    Text(String),
}

/// Such as `token 2`, or `"\n\n"` with its quotes.
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(token) => write!(f, "token {token}"),
            Self::Text(text) => write!(f, "{}", Json::text(text)),
        }
    }
}

/// A step's text: a string that needs no allocation while it is short.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct Text(SmolStr);

impl Text {
    pub(super) fn new(text: &str) -> Self {
        Self(SmolStr::new(text))
    }

    /// The text itself.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.as_str().to_owned()
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
