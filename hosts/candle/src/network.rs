//! Gives candle's models, which share no trait, one way to run.

use candle_core::{Result, Tensor};
use candle_transformers::models::{llama, qwen2, qwen3};

/// A model of candle together with its KV cache.
///
/// A clone must share no cache that a later pass changes in place. That holds for candle's models
/// that grow their cache with `Tensor::cat`, and makes a clone cheap.
pub trait Network: Clone + Send + 'static {
    /// Feeds `tokens`, of the shape `[1, length]`, after `position` cached ones. Returns the logits
    /// that follow the last.
    ///
    /// # Errors
    ///
    /// Fails if candle does.
    fn forward(&mut self, tokens: &Tensor, position: usize) -> Result<Tensor>;
}

impl Network for (llama::Llama, llama::Cache) {
    fn forward(&mut self, tokens: &Tensor, position: usize) -> Result<Tensor> {
        self.0.forward(tokens, position, &mut self.1)
    }
}

impl Network for qwen2::ModelForCausalLM {
    fn forward(&mut self, tokens: &Tensor, position: usize) -> Result<Tensor> {
        Self::forward(self, tokens, position)
    }
}

impl Network for qwen3::ModelForCausalLM {
    fn forward(&mut self, tokens: &Tensor, position: usize) -> Result<Tensor> {
        Self::forward(self, tokens, position)
    }
}

/// A [`Network`] whose type is chosen at run time.
pub trait AnyNetwork: Send {
    fn run(&mut self, tokens: &Tensor, position: usize) -> Result<Tensor>;
    fn copy(&self) -> Box<dyn AnyNetwork>;
}

impl<N: Network> AnyNetwork for N {
    fn run(&mut self, tokens: &Tensor, position: usize) -> Result<Tensor> {
        self.forward(tokens, position)
    }

    fn copy(&self) -> Box<dyn AnyNetwork> {
        Box::new(self.clone())
    }
}
