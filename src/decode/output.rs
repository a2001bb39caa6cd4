//! What a generation gives its user: steps while it runs, and choices at its end.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};

use crate::error::{Diagnostic, Result};
use crate::reply::{Call, Parts, PendingCall, Reply, ToolCall};
use crate::sampler::{FinishReason, ReplyCursor, Sampler, Step, StopReason};
use crate::select::TokenLogprob;

/// How a token was decided. Forced and drafted tokens share a forward pass with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The sampler drew it.
    Drawn,
    /// The grammar left no choice.
    Forced,
    /// It was guessed, and then drawn.
    Drafted,
}

/// What one step adds to the answer and to the thought, without any marker or call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delta {
    /// The addition to the answer.
    pub text: String,
    /// The addition to the thought.
    pub reasoning: String,
    /// The call that is being written, with only what this step adds to its arguments.
    pub pending_call: Option<PendingCall>,
}

/// One token of a generation. It dereferences to its [`Step`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GeneratedStep {
    /// The token, its raw text and any finish.
    pub step: Step,
    /// The text that a chat should show.
    pub delta: Delta,
    /// Which of the request's `n` choices, or which of its beams by rank, this step belongs to.
    pub choice_index: usize,
    /// How the token was decided.
    pub origin: Origin,
    /// A beam's score, on its last step.
    pub score: Option<f64>,
    pub(crate) calls: Vec<Call>,
}

impl GeneratedStep {
    /// The calls that this step completes.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        self.calls.iter().cloned().map(ToolCall::from).collect()
    }
}

impl Deref for GeneratedStep {
    type Target = Step;

    fn deref(&self) -> &Step {
        &self.step
    }
}

/// The log-probabilities at one token of the output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepLogprobs {
    /// The token's id.
    pub token: u32,
    /// Its log-probability.
    pub logprob: f32,
    /// The best tokens, best first.
    pub top_logprobs: Vec<TokenLogprob>,
}

/// One whole reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// The answer, without thoughts and calls.
    pub text: String,
    /// What the model's thinking blocks hold.
    pub reasoning: String,
    /// The model's calls.
    pub tool_calls: Vec<ToolCall>,
    /// A call that was cut off.
    pub pending_call: Option<PendingCall>,
    /// By JSON pointer, the bytes of `quote_source` at which each quote in the answer first stands.
    pub quotes: BTreeMap<String, Range<usize>>,
    /// The generated ids, with any stop token.
    pub tokens: Vec<u32>,
    /// Why the reply ended, or `None` if it was stopped early.
    pub finish_reason: Option<FinishReason>,
    /// False if the reply was cut off or stopped. One that `close_at_limit` has closed is whole.
    pub is_whole: bool,
    /// The stop string or token, when one ended the reply.
    pub stop_reason: Option<StopReason>,
    /// One entry for each token, if the request asks for `logprobs`.
    pub logprobs: Vec<StepLogprobs>,
    /// A beam's score.
    pub score: Option<f64>,
    /// The calls with their arguments exactly as the model wrote them.
    pub(crate) calls: Vec<Call>,
}

/// What a generation has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Usage {
    /// The length of the prompt.
    pub prompt_tokens: usize,
    /// The prompt's tokens that were in the KV cache, and so were not fed again.
    pub cached_tokens: usize,
    /// The tokens of all choices together.
    pub output_tokens: usize,
    /// How often the model ran.
    pub forward_passes: usize,
    /// The tokens that passes have guessed.
    pub drafted_tokens: usize,
    /// The guesses that were right.
    pub accepted_tokens: usize,
    /// The oldest messages that a session has left out, so that the prompt fits.
    pub dropped_messages: usize,
}

/// The result of a generation. It dereferences to its first [`Choice`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// All `n` choices or beams. There is always at least one.
    pub choices: Vec<Choice>,
    /// The ids that the model was given.
    pub prompt: Vec<u32>,
    /// The seed that replays this generation. There is none with beams.
    pub seed: Option<u64>,
    /// The tokens and passes that it took.
    pub usage: Usage,
    /// The settings that did nothing.
    pub warnings: Vec<Diagnostic>,
}

impl Deref for Output {
    type Target = Choice;

    fn deref(&self) -> &Choice {
        &self.choices[0]
    }
}

/// A [`Choice`] whose calls still have their keys in order.
#[derive(Default)]
pub(crate) struct Ending {
    pub parts: Parts,
    pub quotes: Vec<(String, Range<usize>)>,
    /// Whether the output has reached its end, by itself or through `close_at_limit`.
    pub is_whole: bool,
    pub tokens: Vec<u32>,
    pub finish_reason: Option<FinishReason>,
    pub stop_reason: Option<StopReason>,
    pub logprobs: Vec<StepLogprobs>,
    pub score: Option<f64>,
}

impl From<Ending> for Choice {
    fn from(ending: Ending) -> Self {
        let Ending { parts, quotes, is_whole, tokens, finish_reason, stop_reason, logprobs, score } =
            ending;
        let calls = parts.calls.clone();
        let Reply { text, reasoning, tool_calls, pending_call } = parts.into();
        Self {
            text,
            reasoning,
            tool_calls,
            pending_call,
            quotes: quotes.into_iter().collect(),
            is_whole,
            tokens,
            finish_reason,
            stop_reason,
            logprobs,
            score,
            calls,
        }
    }
}

/// The steps of one choice that have gone to the user. Its sampler may be ahead of them.
pub(super) struct Transcript {
    choice_index: usize,
    length: usize,
    cursor: ReplyCursor,
    logprobs: Vec<StepLogprobs>,
    pub score: Option<f64>,
}

impl Transcript {
    pub fn new(choice_index: usize) -> Self {
        Self {
            choice_index,
            length: 0,
            cursor: ReplyCursor::default(),
            logprobs: Vec::new(),
            score: None,
        }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn add(&mut self, sampler: &Sampler, step: Step, origin: Origin) -> GeneratedStep {
        self.length += 1;
        self.logprobs.extend(step.logprob.map(|logprob| StepLogprobs {
            token: step.token,
            logprob,
            top_logprobs: step.top_logprobs.clone(),
        }));
        let Parts { text, reasoning, calls, pending } =
            sampler.read_reply(&mut self.cursor, self.length);
        let (choice_index, score) = (self.choice_index, self.score);
        GeneratedStep {
            step,
            delta: Delta { text, reasoning, pending_call: pending },
            choice_index,
            origin,
            score,
            calls,
        }
    }

    /// What `go_back` needs in order to come back to here.
    pub fn bookmark(&self) -> ReplyCursor {
        self.cursor.clone()
    }

    pub fn go_back(&mut self, length: usize, bookmark: ReplyCursor) {
        self.take_back(self.length - length);
        self.cursor = bookmark;
    }

    /// Takes the last steps off. Only `end` may follow.
    pub fn take_back(&mut self, steps: usize) {
        self.length -= steps;
        self.logprobs.truncate(self.length);
    }

    /// Ends `sampler` after these steps, which releases any text that it was holding back.
    pub fn end(&mut self, sampler: &mut Sampler) -> Result<Ending> {
        sampler.rollback(sampler.output().len() - self.length)?;
        let finish_reason = sampler.finish_reason();
        let is_whole = finish_reason == Some(FinishReason::Stop)
            || (finish_reason.is_some() && sampler.is_closed()?);
        sampler.finish();
        let parts = sampler.reply_parts();
        Ok(Ending {
            quotes: sampler.quotes_in(&parts.text),
            is_whole,
            parts,
            tokens: sampler.output().to_vec(),
            finish_reason,
            stop_reason: sampler.stop_reason().cloned(),
            logprobs: std::mem::take(&mut self.logprobs),
            score: self.score,
        })
    }
}
