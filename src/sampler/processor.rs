//! Logit processors, through which the caller edits a row before it is sampled.

use std::any::Any;
use std::fmt;

use super::Setup;
use crate::error::Result;
use crate::params::Field;

/// Edits a copy of each row, before the masks and penalties.
///
/// ```
/// use logitwise::{Params, ProcessorContext, Sampler, SamplerOptions};
///
/// let params = Params::from_json(r#"{ "temperature": 0, "custom_params": { "boost": 1 } }"#)?;
/// let options = SamplerOptions::new(3).processor(|logits: &mut [f32], context: &ProcessorContext| {
///     if let Some(token) = context.custom_params()["boost"].as_u64() {
///         logits[token as usize] += 10.0;
///     }
///     Ok(())
/// });
/// assert_eq!(Sampler::with_options(&params, &options)?.sample(&[3.0, 0.0, 1.0])?.token, 1);
/// # Ok::<(), logitwise::Error>(())
/// ```
pub trait Processor: Send + Sync {
    /// Edits `logits` in place. Forks share their processors, and a step may be rolled back, so
    /// whatever state there is should follow from `context`.
    ///
    /// # Errors
    ///
    /// Any error fails the step.
    fn process(&self, logits: &mut [f32], context: &ProcessorContext<'_>) -> Result<()>;
}

impl<F> Processor for F
where
    F: Fn(&mut [f32], &ProcessorContext<'_>) -> Result<()> + Send + Sync,
{
    fn process(&self, logits: &mut [f32], context: &ProcessorContext<'_>) -> Result<()> {
        self(logits, context)
    }
}

/// State that the binding of another language keeps for one sampler's processors.
#[cfg_attr(not(all(target_arch = "wasm32", feature = "js")), allow(dead_code))]
pub(crate) trait BindingState: Any + Send + Sync {
    /// The copy that a fork of the sampler gets.
    fn fork(&self) -> Box<dyn BindingState>;

    /// Called after a rollback, with the number of output tokens that remain.
    fn truncate_output(&mut self, length: usize);

    /// Called when the sampler gets another prompt.
    fn forget_history(&mut self);
}

impl Clone for Box<dyn BindingState> {
    fn clone(&self) -> Self {
        self.fork()
    }
}

/// What a [`Processor`] may look at.
pub struct ProcessorContext<'a> {
    pub(super) setup: &'a Setup,
    pub(super) prompt: &'a [u32],
    pub(super) output: &'a [u32],
    #[cfg_attr(not(all(target_arch = "wasm32", feature = "js")), expect(dead_code))]
    pub(crate) binding: Option<&'a dyn BindingState>,
}

impl ProcessorContext<'_> {
    /// The prompt's ids.
    pub fn prompt(&self) -> &[u32] {
        self.prompt
    }

    /// The ids generated so far.
    pub fn output(&self) -> &[u32] {
        self.output
    }

    /// The request's `custom_params`, or null.
    pub fn custom_params(&self) -> &serde_json::Value {
        let setup = self.setup;
        let custom = || setup.params.settings().json(Field::CustomParams).to_string();
        setup.custom_params.get_or_init(|| serde_json::from_str(&custom()).unwrap_or_default())
    }
}

impl fmt::Debug for ProcessorContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessorContext").field("output", &self.output).finish_non_exhaustive()
    }
}
