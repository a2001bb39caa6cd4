//! Runs a logitwise [`Session`](logitwise::Session) on a Llama-style or Qwen-style model, through
//! candle.
//!
//! ```no_run
//! use logitwise::{Message, Session};
//! use logitwise_candle::Candle;
//!
//! let mut session = Session::new(Candle::load("HuggingFaceTB/SmolLM2-135M-Instruct")?)?;
//! for step in session.generate(&[Message::user("Name a fruit.")], r#"{ "temperature": 0.7 }"#)? {
//!     print!("{}", step?.delta.text);
//! }
//! # Ok::<(), logitwise::Error>(())
//! ```

mod files;
mod load;
mod network;

use std::fmt;

pub use candle_core;
use candle_core::{DType, Device, Tensor};
pub use files::Files;
use logitwise::{Abilities, Code, Error, Model, ModelInfo, Result, Snapshot};
use network::AnyNetwork;
pub use network::Network;
use tokenizers::Tokenizer;

/// A model of candle with its tokenizer.
pub struct Candle {
    network: Box<dyn AnyNetwork>,
    /// The network as it was before any pass.
    blank: Box<dyn AnyNetwork>,
    tokenizer: Tokenizer,
    info: ModelInfo,
    context: Option<usize>,
    device: Device,
}

fn failed(cause: impl fmt::Display + Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::new(Code::ModelFailed, format!("the model has failed: {cause}")).with_source(cause)
}

impl Model for Candle {
    fn info(&self) -> Result<ModelInfo> {
        Ok(self.info.clone())
    }

    fn abilities(&self) -> Abilities {
        // candle's models return only the last row, and cannot cut their cache.
        Abilities { can_copy: true, context: self.context, ..Abilities::default() }
    }

    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, add_special_tokens).map_err(failed)?.get_ids().to_vec())
    }

    fn forward(
        &mut self,
        keep: usize,
        tokens: &[u32],
        _rows: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        if keep == 0 {
            self.network = self.blank.copy();
        }
        let mut last_row = || {
            let input = Tensor::new(tokens, &self.device)?.unsqueeze(0)?;
            self.network.run(&input, keep)?.flatten_all()?.to_dtype(DType::F32)?.to_vec1::<f32>()
        };
        logits.extend(last_row().map_err(failed)?);
        Ok(())
    }

    fn save(&mut self) -> Result<Snapshot> {
        Ok(Box::new(self.network.copy()))
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        let network = snapshot.downcast_ref::<Box<dyn AnyNetwork>>();
        self.network = network.expect("the snapshot is one that `save` has made").copy();
        Ok(())
    }
}

impl fmt::Debug for Candle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Candle").field("device", &self.device).finish_non_exhaustive()
    }
}

/// Runs the README's session, which the library's own tests ignore.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
