//! Runs a logitwise [`Session`](logitwise::Session) on a GGUF model, through llama-cpp-2.
//!
//! ```no_run
//! use logitwise::{Message, Session};
//! use logitwise_llama_cpp::LlamaCpp;
//!
//! let mut session = Session::new(LlamaCpp::load("model.gguf")?)?;
//! for step in session.generate(&[Message::user("Name a fruit.")], r#"{ "temperature": 0.7 }"#)? {
//!     print!("{}", step?.delta.text);
//! }
//! # Ok::<(), logitwise::Error>(())
//! ```

mod load;
mod metadata;

use std::fmt;
use std::sync::Arc;

pub use llama_cpp_2;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
pub use load::backend;
use logitwise::{Abilities, Code, Error, Model, ModelInfo, PassCost, Result, Snapshot};

/// The context holds one sequence, which has this id.
const SEQUENCE: i32 = 0;

/// Measured on a CPU with Q8_0 weights: see docs/performance.md.
const PASS_COST: PassCost = PassCost { first_guess: 55, further_guess: 30 };

self_cell::self_cell!(
    struct Loaded {
        owner: Arc<LlamaModel>,
        #[covariant]
        dependent: LlamaContext,
    }
);

/// A model of llama.cpp with a context of its own.
pub struct LlamaCpp(Loaded);

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(Code::ModelFailed, format!("llama.cpp has failed: {cause}")).with_source(cause)
}

impl LlamaCpp {
    /// The weights, which other sessions may share through [`new`](Self::new).
    pub fn model(&self) -> &Arc<LlamaModel> {
        self.0.borrow_owner()
    }
}

impl Model for LlamaCpp {
    fn info(&self) -> Result<ModelInfo> {
        metadata::info(self.model())
    }

    fn abilities(&self) -> Abilities {
        let (model, context) = (self.model(), self.0.borrow_dependent());
        // A sliding window that has dropped its first tokens cannot be cut back into them.
        let has_every_token = context.kv_cache_seq_pos_min(SEQUENCE) <= 0;
        let can_cut = has_every_token && !model.is_recurrent() && !model.is_hybrid();
        Abilities {
            can_cut,
            // Where the cache cannot be cut, each guess would need a copy of the whole state.
            pass_cost: can_cut.then_some(PASS_COST),
            can_copy: true,
            returns_rows: true,
            tokens_per_pass: context.n_ubatch() as usize,
            context: Some(context.n_ctx() as usize),
            ..Abilities::default()
        }
    }

    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        let tokens = self.model().vocab().tokenize(text.as_bytes(), add_special_tokens, true);
        Ok(tokens.into_iter().map(|token| token.0 as u32).collect())
    }

    fn forward(
        &mut self,
        keep: usize,
        tokens: &[u32],
        rows: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        let first_row = tokens.len() - rows;
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        for (index, &token) in tokens.iter().enumerate() {
            let position = (keep + index) as i32;
            batch
                .add(LlamaToken(token as i32), position, &[SEQUENCE], index >= first_row)
                .map_err(failed)?;
        }
        self.0.with_dependent_mut(|_, context| {
            if keep == 0 || context.kv_cache_seq_pos_max(SEQUENCE) >= keep as i32 {
                let is_cut =
                    context.clear_kv_cache_seq(Some(SEQUENCE as u32), Some(keep as u32), None);
                if !is_cut.map_err(failed)? {
                    return Err(Error::new(Code::ModelFailed, "llama.cpp could not cut its cache"));
                }
            }
            context.decode(&mut batch).map_err(failed)?;
            (first_row..tokens.len())
                .for_each(|index| logits.extend(context.get_logits_ith(index as i32)));
            Ok(())
        })
    }

    fn save(&mut self) -> Result<Snapshot> {
        let state = self.0.borrow_dependent().state_seq_get(SEQUENCE, LlamaStateSeqFlags::empty());
        Ok(Box::new(state.map_err(failed)?))
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        let state: &SeqState =
            snapshot.downcast_ref().expect("the snapshot is one that `save` has made");
        self.0
            .with_dependent_mut(|_, context| context.state_seq_set(state, SEQUENCE).map_err(failed))
    }
}

impl fmt::Debug for LlamaCpp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LlamaCpp").field("abilities", &self.abilities()).finish_non_exhaustive()
    }
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-session.md")]
struct Manual;
