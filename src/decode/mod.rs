//! The decoding loop, as a state machine that owns no model, tensor, clock or thread.
//!
//! A [`Generation`] has one job: choices, beams, scores or a bare prefill. The job says which
//! sequence it needs logits for, and `passes` plans how the host's KV cache gets there.

mod action;
mod backtrack;
mod beams;
mod cache;
mod choices;
mod continuation;
mod drafts;
mod forced;
#[cfg(all(target_arch = "wasm32", feature = "js"))]
mod lending;
mod output;
mod passes;
mod scores;
mod suffixes;

use std::fmt;

pub use action::{Action, Row};
use beams::Beams;
pub(crate) use cache::check_room;
pub use cache::{Abilities, CacheRecord, PassCost};
use choices::Choices;
pub use drafts::Draft;
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use lending::DeviceUse;
pub(crate) use output::Ending;
pub use output::{Choice, Delta, GeneratedStep, Origin, Output, StepLogprobs, Usage};
use passes::Passes;
use scores::Scores;
#[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js")))]
pub(crate) use scores::log_sum_exp;
pub use scores::{Candidate, Score};

use crate::beam::BeamSearch;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::kernels::{Logit, Logits};
use crate::limits;
use crate::params::{Field, Params};
use crate::sampler::{Sampler, SamplerOptions, assess, check_ids};

/// How a [`Generation`] saves forward passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GenerationOptions {
    /// How many tokens a pass guesses. Guesses never change a token.
    pub draft: Draft,
    /// Whether text that a grammar forces is fed in one pass.
    pub fast_forward: bool,
    /// How many of the prompt's ids the next prompt will begin with. A cache that cannot be cut is
    /// copied there, and at the prompt's end.
    pub shared_with_next_turn: usize,
}

impl Default for GenerationOptions {
    fn default() -> Self {
        Self { draft: Draft::Auto, fast_forward: true, shared_with_next_turn: 0 }
    }
}

enum Job {
    /// Waits for the first row, which tells the size of the vocabulary.
    Unsized(Params, Box<SamplerOptions>),
    Choices(Box<Choices>),
    Beams(Box<Beams>),
    Scores(Box<Scores>),
    Prefill,
    Done,
}

/// The answer that the host owes to the latest action.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    None,
    Confirm,
    Feed,
    Encoded,
}

/// Decides every forward pass of one request. The host polls it, and does what it asks.
///
/// Most programs use a `Session`, which drives this for any `Model`. Use it directly where a
/// forward pass is async or runs on another thread. It may be dropped at any point, and the
/// [`CacheRecord`] stays right.
///
/// ```
/// use logitwise::{Action, CacheRecord, Generation, Params, SamplerOptions};
///
/// let params = Params::builder().greedy(true).max_new_tokens(3).build()?;
/// let options = SamplerOptions::new(4).prompt(&[0]);
/// let mut cache = CacheRecord::default();
/// let mut generation = Generation::new(&params, &options, Default::default(), &cache)?;
/// // This model counts: each token is one more than the last.
/// let mut logits = [0.0; 4];
/// loop {
///     match generation.poll(&mut cache)? {
///         Action::Forward { tokens, .. } => {
///             logits = [0.0; 4];
///             logits[*tokens.last().unwrap() as usize + 1] = 9.0;
///             generation.confirm(&mut cache)?;
///         }
///         Action::Feed(_) => generation.feed(&logits, &mut cache)?,
///         Action::Done => break,
///         _ => {}
///     }
/// }
/// assert_eq!(generation.finish()?.tokens, [1, 2, 3]);
/// # Ok::<(), logitwise::Error>(())
/// ```
pub struct Generation {
    job: Job,
    options: GenerationOptions,
    passes: Passes,
    owed: Answer,
    endings: Vec<Ending>,
    prompt: Vec<u32>,
    seed: Option<u64>,
    warnings: Vec<Diagnostic>,
}

impl Generation {
    /// Generates the request's choices or beams after the prompt in `sampler`. If its `vocab_size`
    /// is 0, the first row tells it.
    ///
    /// # Errors
    ///
    /// Fails as [`Sampler::with_options`] does, and if the prompt is empty or leaves no room.
    pub fn new(
        params: &Params,
        sampler: &SamplerOptions,
        options: GenerationOptions,
        cache: &CacheRecord,
    ) -> Result<Self> {
        let mut generation = Self::of(Job::Done, sampler, options)?;
        check_length_limits(params, sampler.prompt.len(), cache)?;
        if sampler.vocab_size > 0 {
            generation.start(params, sampler)?;
        } else {
            check_without_size(params, sampler)?;
            generation.job = Job::Unsized(params.clone(), Box::new(sampler.clone()));
        }
        Ok(generation)
    }

    /// Finds the log-probability of each candidate after the prompt in `sampler`, which must have
    /// a vocabulary if a candidate is text. If there are `ends`, one of them must follow.
    ///
    /// # Errors
    ///
    /// Fails if the prompt is empty or has an unknown id.
    pub fn scoring(
        candidates: Vec<Candidate>,
        ends: &[u32],
        sampler: &SamplerOptions,
        options: GenerationOptions,
    ) -> Result<Self> {
        Self::of(Job::Scores(Box::new(Scores::new(candidates, ends, sampler)?)), sampler, options)
    }

    /// Only brings the prompt in `sampler` into the cache.
    ///
    /// # Errors
    ///
    /// Fails if the prompt is empty or has an unknown id.
    pub fn prefill(sampler: &SamplerOptions, options: GenerationOptions) -> Result<Self> {
        Self::of(Job::Prefill, sampler, options)
    }

    fn of(job: Job, sampler: &SamplerOptions, options: GenerationOptions) -> Result<Self> {
        let prompt = sampler.prompt.clone();
        if prompt.is_empty() {
            let message = "prompt must be at least one message or token long".to_owned();
            return Err(Error::on(Code::OutOfRange, "prompt", message));
        }
        let known_size = Some(sampler.vocab_size).filter(|&size| size > 0);
        check_ids("prompt", &prompt, known_size.unwrap_or(limits::VOCABULARY))?;
        Ok(Self {
            job,
            options,
            passes: Passes::new(&prompt, options.shared_with_next_turn),
            owed: Answer::None,
            endings: Vec::new(),
            prompt,
            seed: None,
            warnings: Vec::new(),
        })
    }

    fn start(&mut self, params: &Params, options: &SamplerOptions) -> Result<()> {
        let (job, prompt, warnings);
        if params.is_on(Field::NumBeams) {
            let search = BeamSearch::new(params, options)?;
            (prompt, warnings) = (search.prompt().to_vec(), search.warnings().to_vec());
            job = Job::Beams(Box::new(Beams::new(search)));
        } else {
            let samplers = Sampler::choices(params, options)?;
            let first = &samplers[0];
            (prompt, warnings) = (first.prompt().to_vec(), first.warnings().to_vec());
            self.seed = Some(first.seed());
            job = Job::Choices(Box::new(Choices::new(samplers, self.options)));
        }
        // Token healing may have taken the prompt's last token off.
        self.passes.set_prompt(&prompt);
        (self.job, self.prompt, self.warnings) = (job, prompt, warnings);
        Ok(())
    }

    /// Says what the host must do next.
    ///
    /// # Errors
    ///
    /// Fails if the last action has had no answer, if the context is full, or as a sampler does.
    pub fn poll(&mut self, cache: &mut CacheRecord) -> Result<Action> {
        self.expect(Answer::None)?;
        let action = self.next_action(cache).inspect_err(|error| cache.distrust_after(error))?;
        self.owed = match action {
            Action::Feed(_) => Answer::Feed,
            Action::Encode(_) => Answer::Encoded,
            _ if self.passes.is_unconfirmed() => Answer::Confirm,
            _ => Answer::None,
        };
        Ok(action)
    }

    fn next_action(&mut self, cache: &mut CacheRecord) -> Result<Action> {
        loop {
            if let Some(action) = self.passes.next(cache) {
                return Ok(action);
            }
            // A job either has an action of its own, or plans more passes.
            let passes = &mut self.passes;
            let action = match &mut self.job {
                Job::Choices(job) => job.advance(passes, cache, &mut self.endings)?,
                Job::Beams(job) => job.advance(passes, cache, &mut self.endings)?,
                Job::Scores(job) => job.advance(passes, cache)?,
                Job::Unsized(params, _) => {
                    let may_heal = params.token_healing() && self.prompt.len() > 1;
                    passes.set_prompt(&self.prompt[..self.prompt.len() - usize::from(may_heal)]);
                    passes.prefill(cache)?;
                    passes.feed(Row::Kept);
                    None
                }
                Job::Prefill => {
                    passes.prefill(cache)?;
                    self.job = Job::Done;
                    None
                }
                Job::Done => Some(Action::Done),
            };
            if let Some(action) = action {
                return Ok(action);
            }
        }
    }

    /// Says that the host has done what the latest action asked of its model or its cache. If that
    /// has failed, drop the generation instead.
    ///
    /// # Errors
    ///
    /// Fails if no such action is open.
    pub fn confirm(&mut self, cache: &mut CacheRecord) -> Result<()> {
        self.expect(Answer::Confirm)?;
        self.passes.confirm(cache);
        self.owed = Answer::None;
        Ok(())
    }

    /// Answers [`Action::Feed`] with the row that it names.
    ///
    /// # Errors
    ///
    /// Fails if no row was asked for, or as [`Sampler::sample`] does.
    pub fn feed<L: Logit>(&mut self, logits: &[L], cache: &mut CacheRecord) -> Result<()> {
        self.feed_row(Logits::new(logits), cache)
    }

    pub(crate) fn feed_row(&mut self, logits: Logits<'_>, cache: &mut CacheRecord) -> Result<()> {
        self.expect(Answer::Feed)?;
        let fed = match &mut self.job {
            Job::Choices(job) => job.feed(logits, &mut self.passes),
            Job::Beams(job) => job.feed(logits),
            Job::Scores(job) => job.feed(logits),
            Job::Unsized(params, options) => {
                let options = SamplerOptions { vocab_size: logits.len(), ..(**options).clone() };
                let params = params.clone();
                self.start(&params, &options)
            }
            Job::Prefill | Job::Done => unreachable!("these ask for no row"),
        };
        fed.inspect_err(|error| cache.distrust_after(error))?;
        self.owed = Answer::None;
        Ok(())
    }

    /// Answers [`Action::Encode`] with the text's ids.
    ///
    /// # Errors
    ///
    /// Fails if no text was to be encoded.
    pub fn encoded(&mut self, ids: &[u32]) -> Result<()> {
        self.expect(Answer::Encoded)?;
        match &mut self.job {
            Job::Choices(job) => job.encoded(ids),
            Job::Scores(job) => job.encoded(ids),
            _ => unreachable!("the other jobs encode nothing"),
        }
        self.owed = Answer::None;
        Ok(())
    }

    fn expect(&self, given: Answer) -> Result<()> {
        let call = match self.owed {
            owed if owed == given => return Ok(()),
            Answer::None => "poll",
            Answer::Confirm => "confirm",
            Answer::Feed => "feed",
            Answer::Encoded => "encoded",
        };
        Err(Error::new(Code::Busy, format!("this generation is waiting for a call of {call}")))
    }

    /// The settings that do nothing. They are all known by the first step.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The seed that replays this generation. There is none with beams.
    pub fn seed(&self) -> Option<u64> {
        self.seed
    }

    /// The ids that the model reads, without any token that `token_healing` has taken off.
    pub fn prompt(&self) -> &[u32] {
        &self.prompt
    }

    /// The tokens and the passes so far.
    pub fn usage(&self) -> Usage {
        let output_tokens = self.endings.iter().map(|ending| ending.tokens.len()).sum();
        Usage { prompt_tokens: self.prompt.len(), output_tokens, ..self.passes.usage() }
    }

    /// The results of [`scoring`](Self::scoring), once it is done.
    pub fn scores(&self) -> &[Score] {
        if let Job::Scores(job) = &self.job { job.results() } else { &[] }
    }

    /// Ends the generation after the steps that `poll` has returned. Returns at least one choice.
    pub(crate) fn stop(&mut self) -> Result<&[Ending]> {
        let unfinished = match std::mem::replace(&mut self.job, Job::Done) {
            Job::Choices(job) => job.stop()?,
            Job::Beams(job) => job.stop()?,
            _ => None,
        };
        self.passes.cancel();
        self.owed = Answer::None;
        self.endings.extend(unfinished.filter(|ending| !ending.tokens.is_empty()));
        if self.endings.is_empty() {
            self.endings.push(Ending::default());
        }
        Ok(&self.endings)
    }

    /// Ends the generation, if it is not done yet, and returns what it has written.
    ///
    /// # Errors
    ///
    /// Fails if a constraint of the caller's cannot take back a step that was never returned.
    pub fn finish(mut self) -> Result<Output> {
        self.stop()?;
        Ok(Output {
            usage: self.usage(),
            choices: self.endings.into_iter().map(Choice::from).collect(),
            prompt: self.prompt,
            seed: self.seed,
            warnings: self.warnings,
        })
    }
}

/// Finds every fault that does not depend on the size of a row, so that none costs a pass.
fn check_without_size(params: &Params, options: &SamplerOptions) -> Result<()> {
    let widest = SamplerOptions { vocab_size: limits::VOCABULARY, ..options.clone() };
    let (mut faults, _) = assess(params, &widest.token_count(limits::VOCABULARY).choice_index(0));
    faults.retain(|fault| fault.field.as_deref() != Some(params.spelling(Field::NumBeams)));
    Error::check(faults)
}

/// Fails if a prompt of `length` leaves no room for the reply.
fn check_length_limits(params: &Params, length: usize, cache: &CacheRecord) -> Result<()> {
    let context = [cache.abilities.context, params.max_total_tokens()].into_iter().flatten().min();
    check_room(context, length, params.min_new_tokens().max(1))?;
    // `max_new_tokens` overrides `max_length`.
    let Some(most) =
        params.max_length().filter(|&most| most <= length && params.max_new_tokens().is_none())
    else {
        return Ok(());
    };
    let message =
        format!("prompt has {length} tokens, but max_length is {most}; give max_new_tokens");
    Err(Error::on(Code::LimitExceeded, "prompt", message))
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("usage", &self.usage()).finish_non_exhaustive()
    }
}
