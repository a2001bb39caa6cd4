//! Rust's `Session`, which turns each call into a generation.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::decide::Priors;
use super::driver::Driver;
use super::input::{Input, Settings};
use super::model::Model;
use super::options::SessionOptions;
use super::prepare::{Prepared, Preparer};
use super::run::Run;
use crate::decode::{Candidate, Generation, Score, Usage};
use crate::error::{Code, Error, Result};

/// The size of a prompt, from [`Session::count`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The prompt's tokens.
    pub prompt_tokens: usize,
    /// The tokens that the context has left for the reply, if its length is known.
    pub room: Option<usize>,
    /// The oldest messages that are left out, so that the prompt fits.
    pub dropped_messages: usize,
}

/// A chat, tools and typed output on one model.
///
/// Pass the whole conversation on every turn. The session keeps the model's KV cache, and feeds
/// only what follows the longest beginning of a prompt that is in it. It stays usable after any
/// error.
pub struct Session<M: Model> {
    pub(super) driver: Driver<M>,
    pub(super) preparer: Preparer,
    pub(super) options: SessionOptions,
    pub(super) priors: Priors,
}

impl<M: Model> Session<M> {
    /// Starts with an empty cache.
    ///
    /// # Errors
    ///
    /// Fails if the model cannot describe itself.
    pub fn new(model: M) -> Result<Self> {
        Self::with_options(model, SessionOptions::new())
    }

    /// Like [`new`](Self::new), with options for every call.
    ///
    /// # Errors
    ///
    /// Fails if the model cannot describe itself.
    pub fn with_options(model: M, options: SessionOptions) -> Result<Self> {
        let info = model.info()?;
        crate::params::check_vocab_size(info.vocab_size)?;
        let driver = Driver::new(model, info.vocab_size);
        Ok(Self { driver, preparer: Preparer::new(info), options, priors: Priors::default() })
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.driver.model
    }

    /// Ends the session, and gives the model back.
    pub fn into_model(self) -> M {
        self.driver.model
    }

    /// Starts to generate after messages, text or ids.
    ///
    /// # Errors
    ///
    /// Fails, before any pass, if the settings or the messages are invalid, if the chat template
    /// fails, or if the prompt leaves no room in the context.
    pub fn generate<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
    ) -> Result<Run<'_, M>> {
        self.generate_with(prompt, settings, &SessionOptions::new())
    }

    /// Like [`generate`](Self::generate), with options for this call.
    ///
    /// # Errors
    ///
    /// Fails as `generate` does.
    pub fn generate_with<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
        options: &SessionOptions,
    ) -> Result<Run<'_, M>> {
        let options = options.over(&self.options);
        let (prepared, generation) = self.start(prompt.into(), settings.into(), &options)?;
        let mut run = Run::new(&mut self.driver, generation, prepared.call.warnings);
        (run.dropped_messages, run.on_progress) = (prepared.dropped_messages, options.on_progress);
        Ok(run)
    }

    fn start(
        &mut self,
        prompt: Input<'_>,
        settings: Settings,
        options: &SessionOptions,
    ) -> Result<(Prepared, Generation)> {
        let mut prepared =
            self.preparer.prepare(&self.driver.model, prompt, settings, options, false)?;
        if prepared.call.needs_grammars() {
            prepared.sampler = prepared.sampler.grammars(self.preparer.grammars()?);
        }
        let Prepared { call, sampler, decoding, .. } = &prepared;
        let generation = Generation::new(&call.params, sampler, *decoding, &self.driver.cache)?;
        Ok((prepared, generation))
    }

    /// Counts the tokens of a prompt, without running the model.
    ///
    /// # Errors
    ///
    /// Fails with whatever error [`generate`](Self::generate) would.
    pub fn count<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
    ) -> Result<Count> {
        self.count_with(prompt, settings, &SessionOptions::new())
    }

    /// Like [`count`](Self::count), with options for this call.
    ///
    /// # Errors
    ///
    /// Fails with whatever error [`generate_with`](Self::generate_with) would.
    pub fn count_with<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
        options: &SessionOptions,
    ) -> Result<Count> {
        let (prepared, generation) =
            self.start(prompt.into(), settings.into(), &options.over(&self.options))?;
        let prompt_tokens = generation.prompt().len();
        let room = prepared
            .call
            .params
            .max_total_tokens()
            .map(|total| total.saturating_sub(prompt_tokens));
        Ok(Count { prompt_tokens, room, dropped_messages: prepared.dropped_messages })
    }

    /// Feeds the beginning of a later prompt now, such as the system message while the user types.
    /// Give the settings that it will have, since tools are a part of the prompt.
    ///
    /// # Errors
    ///
    /// Fails as [`generate`](Self::generate) does, or if the model fails.
    pub fn preload<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
    ) -> Result<Usage> {
        self.preload_with(prompt, settings, &SessionOptions::new())
    }

    /// Like [`preload`](Self::preload), with options for this call.
    ///
    /// # Errors
    ///
    /// Fails as `preload` does.
    pub fn preload_with<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
        options: &SessionOptions,
    ) -> Result<Usage> {
        let options = options.over(&self.options);
        let prepared = self.preparer.prepare(
            &self.driver.model,
            prompt.into(),
            settings.into(),
            &options,
            true,
        )?;
        let dropped_messages = prepared.dropped_messages;
        // A template may begin with the user's own text.
        if prepared.sampler.prompt.is_empty() {
            return Ok(Usage::default());
        }
        let mut generation = Generation::prefill(&prepared.sampler, prepared.decoding)?;
        self.driver.next_step(&mut generation, options.on_progress.as_ref())?;
        Ok(Usage { dropped_messages, ..generation.usage() })
    }

    /// Generates a `T`. A grammar holds the model to the type's JSON Schema.
    ///
    /// To stream the answer, or to keep its usage, give [`SessionOptions::schema`] to
    /// [`generate_with`](Self::generate_with), and call [`Choice::parse`](crate::Choice::parse).
    ///
    /// # Errors
    ///
    /// Fails as `generate` and `parse` do.
    pub fn extract<'p, T: DeserializeOwned + JsonSchema>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        settings: impl Into<Settings>,
    ) -> Result<T> {
        self.generate_with(prompt, settings, &SessionOptions::new().schema::<T>())?
            .finish()?
            .parse()
    }

    /// The model's log-probability of each continuation of `prompt`, which it reads once. After
    /// messages, each is scored as the whole reply, with its end.
    ///
    /// # Errors
    ///
    /// Fails if the prompt is invalid, if a continuation is empty or does not fit in the context,
    /// or if the model fails.
    pub fn score<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        continuations: &[impl AsRef<str>],
    ) -> Result<Vec<Score>> {
        let texts = continuations.iter().map(|text| Candidate::Text(text.as_ref().to_owned()));
        self.score_with(prompt, texts, &SessionOptions::new())
    }

    /// Like [`score`](Self::score), for continuations that may be ids, with options for this call.
    ///
    /// # Errors
    ///
    /// Fails as `score` does.
    pub fn score_with<'p>(
        &mut self,
        prompt: impl Into<Input<'p>>,
        continuations: impl IntoIterator<Item = Candidate>,
        options: &SessionOptions,
    ) -> Result<Vec<Score>> {
        let options =
            SessionOptions { schema: None, describes_schema: None, ..options.over(&self.options) };
        let prepared = self.preparer.prepare(
            &self.driver.model,
            prompt.into(),
            "{}".into(),
            &options,
            false,
        )?;
        let candidates = continuations.into_iter().collect();
        Ok(self.run_scoring(&prepared, candidates, prepared.call.reply_ends(), &options)?.0)
    }

    /// If there are `ends`, one of them must follow each candidate.
    pub(super) fn run_scoring(
        &mut self,
        prepared: &Prepared,
        candidates: Vec<Candidate>,
        ends: &[u32],
        options: &SessionOptions,
    ) -> Result<(Vec<Score>, Usage)> {
        prepared.call.check_prompt(prepared.sampler.prompt.len())?;
        let count = candidates.len();
        let mut generation =
            Generation::scoring(candidates, ends, &prepared.sampler, prepared.decoding)?;
        self.driver.next_step(&mut generation, options.on_progress.as_ref())?;
        if generation.scores().len() < count {
            return Err(Error::new(Code::Finished, "on_progress has stopped the scoring"));
        }
        Ok((generation.scores().to_vec(), generation.usage()))
    }
}

impl<M: Model> fmt::Debug for Session<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("options", &self.options).finish_non_exhaustive()
    }
}
