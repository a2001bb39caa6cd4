//! One generation of a session, as an iterator of its steps.

use std::fmt;

use super::driver::Driver;
use super::model::Model;
use super::options::OnProgress;
use crate::decode::{GeneratedStep, Generation, Output};
use crate::error::{Diagnostic, Error, Result};

/// A generation that is under way. The model runs only while its steps are read.
///
/// Iterate it for the steps, call [`finish`](Self::finish) for the result, or do both. Dropping it
/// stops it, and leaves the session ready for the next turn.
#[must_use = "the model runs only while a run is iterated or finished"]
pub struct Run<'s, M: Model> {
    driver: &'s mut Driver<M>,
    generation: Generation,
    warnings: Vec<Diagnostic>,
    failure: Option<Error>,
    pub(super) dropped_messages: usize,
    pub(super) on_progress: Option<OnProgress>,
}

impl<'s, M: Model> Run<'s, M> {
    /// `warnings` are those that the generation does not have itself.
    pub(super) fn new(
        driver: &'s mut Driver<M>,
        generation: Generation,
        mut warnings: Vec<Diagnostic>,
    ) -> Self {
        let own = generation.warnings();
        warnings.retain(|warning| !own.contains(warning));
        warnings.extend_from_slice(own);
        Self { driver, generation, warnings, failure: None, dropped_messages: 0, on_progress: None }
    }

    /// The settings that do nothing.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Generates whatever is left, and returns the result.
    ///
    /// # Errors
    ///
    /// Fails if any step has failed, also one that was read before.
    pub fn finish(mut self) -> Result<Output> {
        self.by_ref().for_each(drop);
        self.failure.take().map_or_else(|| self.stop(), Err)
    }

    /// Ends the run after the steps that have been read, as a Stop button does, and returns what
    /// there is. After a failure, that is what came before it.
    ///
    /// # Errors
    ///
    /// Fails only if a constraint of the caller's does.
    pub fn stop(self) -> Result<Output> {
        let mut output = Output { warnings: self.warnings, ..self.generation.finish()? };
        output.usage.dropped_messages = self.dropped_messages;
        Ok(output)
    }
}

impl<M: Model> Iterator for Run<'_, M> {
    type Item = Result<GeneratedStep>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failure.is_some() {
            return None;
        }
        let step = self.driver.next_step(&mut self.generation, self.on_progress.as_ref());
        step.inspect_err(|error| self.failure = Some(error.clone())).transpose()
    }
}

impl<M: Model> fmt::Debug for Run<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("generation", &self.generation).finish_non_exhaustive()
    }
}
