//! The sampler of one sequence. It plans a step, has a backend run it, records the token and
//! decides whether the sequence has finished.

#[cfg(feature = "_gpu")]
mod ahead;
mod closing;
mod cpu;
mod dense;
mod healing;
mod inspect;
mod masks;
mod needs;
mod options;
mod penalize;
mod phase;
mod phrases;
mod plan;
mod processor;
mod record;
mod reply;
mod saved;
mod setup;
mod speculate;
mod steer;
mod step;
mod warnings;

use std::fmt;
use std::sync::Arc;

pub(crate) use cpu::{Choice, Pick};
pub use inspect::{Explanation, StageReport};
pub(crate) use needs::assess;
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use options::GrammarEngine;
pub use options::SamplerOptions;
use phase::Phases;
pub(crate) use processor::BindingState;
pub use processor::{Processor, ProcessorContext};
pub(crate) use reply::ReplyCursor;
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use saved::Saved;
pub(crate) use setup::{Setup, check_ids};
pub use step::{FinishReason, Step, StopReason, Text};
#[cfg(feature = "_gpu")]
pub(crate) use {cpu::with_workspace, plan::Logprobs, plan::Plan};

use crate::constraint::Guide;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::filter::FilterState;
use crate::kernels::{Logit, Logits};
use crate::limits;
use crate::names::{CHOICE_INDEX, CHOICES};
use crate::params::{Params, count};
use crate::penalty::History;
use crate::text::TextStream;

/// Turns one sequence's logits into its tokens.
///
/// A call that fails has changed neither the sampler nor the logits. A clone is a fork: it
/// replays the same draws.
///
/// ```
/// use logitwise::{Params, Sampler};
///
/// let params = Params::from_json(r#"{ "temperature": 0, "repetition_penalty": 2 }"#)?;
/// let mut sampler = Sampler::new(&params, 3)?;
/// let logits = [4.0, 3.0, 0.5];
/// assert_eq!(sampler.sample(&logits)?.token, 0);
/// assert_eq!(sampler.sample(&logits)?.token, 1);
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Sampler {
    pub(crate) setup: Arc<Setup>,
    choice_index: u32,
    history: History,
    /// The token that healing has taken off the prompt.
    healed: Option<u32>,
    phases: Phases,
    text: TextStream,
    guide: Option<Guide>,
    /// The stateful filter's state after each output token. It is empty without such a filter.
    filter_states: Vec<FilterState>,
    /// Why the last token or `finish` ended the sequence. Reaching the length limit is not stored
    /// here, because it follows from the output's length.
    ending: Option<FinishReason>,
    stop_reason: Option<StopReason>,
    /// For each reason to close the answer early, the first position at which that held.
    narrowed: Vec<(usize, FinishReason)>,
    /// If the sampler goes back from banned phrases, the tokens that began one, with their positions.
    refused: Option<Vec<(usize, u32)>>,
    binding: Option<Box<dyn BindingState>>,
}

fn check_choice_index(index: u32) -> Result<u32> {
    if (index as usize) < limits::SEQUENCES {
        return Ok(index);
    }
    let message = format!("{CHOICE_INDEX} must be below {}, got {index}", limits::SEQUENCES);
    Err(Error::on(Code::LimitExceeded, "choiceIndex", message))
}

impl Sampler {
    /// A sampler for rows of `vocab_size` logits.
    ///
    /// # Errors
    ///
    /// Fails as [`with_options`](Self::with_options) does.
    pub fn new(params: &Params, vocab_size: usize) -> Result<Self> {
        Self::with_options(params, &SamplerOptions::new(vocab_size))
    }

    /// A sampler with a prompt, a vocabulary or more.
    ///
    /// # Errors
    ///
    /// Fails if an id lies outside the row, or if a setting needs something that `options` lacks:
    /// `stop` a vocabulary, a grammar an engine and an EOS, or `n` above 1 a choice index.
    pub fn with_options(params: &Params, options: &SamplerOptions) -> Result<Self> {
        needs::check_one_sequence(params, options)?;
        Self::start(params, options)
    }

    /// Makes a sampler without checking `n` and `num_beams`, so that beam search can use it too.
    pub(crate) fn start(params: &Params, options: &SamplerOptions) -> Result<Self> {
        let params = &options.fitted(params);
        let choice_index = check_choice_index(options.choice_index.unwrap_or(0))?;
        let (setup, guide) = Setup::new(params, options)?;
        setup.check_prompt(&options.prompt, 0)?;
        let (prompt, healed) = setup.heal(&options.prompt);
        let mut sampler = Self {
            history: History::new(params, &setup.rules, prompt),
            healed,
            phases: Phases::new(setup.markers.as_ref(), prompt),
            setup: Arc::new(setup),
            choice_index,
            text: TextStream::default(),
            guide,
            filter_states: Vec::new(),
            ending: None,
            stop_reason: None,
            narrowed: Vec::new(),
            refused: None,
            binding: options.binding.clone(),
        };
        sampler.restart_guide()?;
        sampler.check_room_for_answer().map(|()| sampler)
    }

    /// One sampler for each of the request's `n` choices. Choice `i` does not depend on `n`.
    ///
    /// # Errors
    ///
    /// Fails as [`with_options`](Self::with_options) does.
    pub fn choices(params: &Params, options: &SamplerOptions) -> Result<Vec<Self>> {
        if options.choice_index.is_some() {
            let message = format!("{CHOICE_INDEX} picks one choice, but {CHOICES} makes them all");
            return Err(Error::on(Code::Conflict, "choiceIndex", message));
        }
        let first = Self::with_options(params, &options.clone().choice_index(0))?;
        (0..count(params.settings().n) as u32).map(|index| first.fork_choice(index)).collect()
    }

    /// An independent copy that replays the same draws; the same as `clone`.
    #[must_use]
    pub fn fork(&self) -> Self {
        self.clone()
    }

    /// An independent copy that goes on with the draws of another choice.
    ///
    /// # Errors
    ///
    /// Fails if the index is past the limit on choices.
    pub fn fork_choice(&self, choice_index: u32) -> Result<Self> {
        Ok(Self { choice_index: check_choice_index(choice_index)?, ..self.clone() })
    }

    /// Takes one whole step on raw logits: masks, penalties, filters, the draw and the stops.
    ///
    /// # Errors
    ///
    /// Fails if the row has the wrong length, holds NaN or positive infinity, or leaves no token,
    /// and if the sequence has finished.
    pub fn sample<L: Logit>(&mut self, logits: &[L]) -> Result<Step> {
        self.step(Logits::new(logits), false, Pick::Draw)
    }

    /// [`sample`](Self::sample) for a row that has been through
    /// [`apply_penalties`](Self::apply_penalties) already.
    ///
    /// # Errors
    ///
    /// Fails as `sample` does.
    pub fn sample_penalized<L: Logit>(&mut self, logits: &[L]) -> Result<Step> {
        self.step(Logits::new(logits), true, Pick::Draw)
    }

    /// Records a token that the caller has chosen. The step has no logprobs.
    ///
    /// # Errors
    ///
    /// Fails if the id is out of range or a grammar forbids it, if the sequence has finished,
    /// and under mirostat or adaptive-p, which need
    /// [`accept_with_logits`](Self::accept_with_logits).
    pub fn accept(&mut self, token: u32) -> Result<Step> {
        self.check_open()?;
        self.check_token(token)?;
        self.check_needs_no_logits()?;
        self.record(Choice::of(token))
    }

    /// [`accept`](Self::accept) with the step's raw logits, for logprobs, mirostat and adaptive-p.
    ///
    /// # Errors
    ///
    /// Fails as `accept` and [`sample`](Self::sample) do.
    pub fn accept_with_logits<L: Logit>(&mut self, token: u32, logits: &[L]) -> Result<Step> {
        self.step(Logits::new(logits), false, Pick::Given(token))
    }

    pub(crate) fn step(
        &mut self,
        logits: Logits<'_>,
        is_penalized: bool,
        pick: Pick<'_>,
    ) -> Result<Step> {
        if let Pick::Given(token) = pick {
            self.check_token(token)?;
        }
        let choice = self.choose(logits, is_penalized, pick)?;
        self.record(choice)
    }

    fn check_needs_no_logits(&self) -> Result<()> {
        let Some((field, _)) = self.setup.filters.stateful else { return Ok(()) };
        let rest = "learns from each token's probability, so each must come through accept with its logits";
        Err(self.params().fault(Code::MissingRequirement, field, rest).into())
    }

    /// The canonical request.
    pub fn params(&self) -> &Params {
        &self.setup.params
    }

    /// The settings that do nothing here.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.setup.warnings
    }

    /// The seed in use. A request with this seed replays the draws.
    pub fn seed(&self) -> u64 {
        self.setup.seed
    }

    /// The length of a row.
    pub fn vocab_size(&self) -> usize {
        self.setup.vocab_size
    }

    /// How many of a row's ids are tokens. The rest are padding.
    pub fn token_count(&self) -> usize {
        self.setup.token_count
    }

    /// Which of the request's choices this is.
    pub fn choice_index(&self) -> u32 {
        self.choice_index
    }

    /// The ids for the model to read: the prompt, without any token that `token_healing` has taken
    /// off.
    pub fn prompt(&self) -> &[u32] {
        self.history.prompt()
    }

    /// The ids recorded so far, with any stop token.
    pub fn output(&self) -> &[u32] {
        self.history.output()
    }

    /// Whether a grammar or a constraint masks the tokens.
    pub(crate) fn is_guided(&self) -> bool {
        self.guide.is_some()
    }

    /// Whether the next token is the one that heals the prompt.
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    pub(crate) fn is_healing(&self) -> bool {
        self.healing_prefix().is_some()
    }

    /// Whether even a token that is not drawn needs its logits, for logprobs or a stateful filter.
    pub(crate) fn needs_each_row(&self) -> bool {
        self.params().logprobs().is_some() || self.setup.filters.stateful.is_some()
    }

    /// The text released so far.
    pub fn text(&self) -> &str {
        self.text.released()
    }

    /// The stop string or token that has ended the sequence, if one has.
    pub fn stop_reason(&self) -> Option<&StopReason> {
        self.stop_reason.as_ref()
    }

    /// Why the sequence has ended, if it has.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        let is_full = || self.length_limit().is_some_and(|limit| self.output().len() >= limit);
        self.ending
            .or_else(|| is_full().then(|| self.closing_reason().unwrap_or(FinishReason::Length)))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("params", self.params())
            .field("seed", &self.seed())
            .field("output", &self.output())
            .field("finish_reason", &self.finish_reason())
            .finish_non_exhaustive()
    }
}
