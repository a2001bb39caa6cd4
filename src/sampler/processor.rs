//! The caller's own edits to a row.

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

/// What a host language keeps for one sampler's processors. A fork clones it.
#[derive(Clone, Default)]
pub(crate) struct HostValue {
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    pub custom_params: crate::wasm::OwnCopy,
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    pub history: crate::wasm::Mirror,
}

impl HostValue {
    /// Says that of the history, only the prompt and the first `output_length` tokens still hold;
    /// or with None, nothing.
    #[cfg_attr(not(all(target_arch = "wasm32", feature = "js")), expect(unused_variables))]
    pub fn forget_beyond(&mut self, output_length: Option<usize>) {
        #[cfg(all(target_arch = "wasm32", feature = "js"))]
        self.history.forget_beyond(output_length);
    }
}

/// What a [`Processor`] may look at.
pub struct ProcessorContext<'a> {
    pub(super) setup: &'a Setup,
    pub(super) prompt: &'a [u32],
    pub(super) output: &'a [u32],
    #[cfg_attr(not(all(target_arch = "wasm32", feature = "js")), expect(dead_code))]
    pub(crate) host_value: &'a HostValue,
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
