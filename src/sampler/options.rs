//! The options that a sampler is given beside its request.

use std::fmt;
use std::sync::Arc;

use super::processor::{BindingState, Processor};
use crate::constraint::{Constraint, GrammarSpec};
use crate::error::Result;
use crate::vocabulary::Vocabulary;

/// Makes the constraint for a request's grammar.
pub(crate) type GrammarEngine =
    Arc<dyn Fn(&GrammarSpec) -> Result<Box<dyn Constraint>> + Send + Sync>;

/// The model's side of a [`Sampler`](super::Sampler) or a [`BeamSearch`](crate::BeamSearch).
#[derive(Clone)]
#[must_use]
pub struct SamplerOptions {
    pub(crate) vocab_size: usize,
    pub(crate) token_count: Option<usize>,
    pub(crate) prompt: Vec<u32>,
    pub(crate) request_id: Option<String>,
    /// The seed of a saved sampler that is being restored. It overrides the request's seed.
    pub(crate) seed: Option<u64>,
    pub(crate) choice_index: Option<u32>,
    pub(crate) vocabulary: Option<Vocabulary>,
    pub(crate) processors: Vec<Arc<dyn Processor>>,
    pub(crate) binding: Option<Box<dyn BindingState>>,
    pub(crate) constraint: Option<Arc<dyn Constraint>>,
    /// The grammar engine, with the vocabulary that it was made for.
    pub(crate) grammar_engine: Option<(GrammarEngine, Vocabulary)>,
}

impl SamplerOptions {
    /// For rows of `vocab_size` logits.
    pub fn new(vocab_size: usize) -> Self {
        Self {
            vocab_size,
            token_count: None,
            prompt: Vec::new(),
            request_id: None,
            seed: None,
            choice_index: None,
            vocabulary: None,
            processors: Vec::new(),
            binding: None,
            constraint: None,
            grammar_engine: None,
        }
    }

    /// Makes the ids from `token_count` up padding, which is never drawn. The default is the
    /// vocabulary's size if there is one, and else the whole row.
    pub fn token_count(self, token_count: usize) -> Self {
        Self { token_count: Some(token_count), ..self }
    }

    /// The prompt's ids, which penalties and bans may see.
    pub fn prompt(self, prompt: &[u32]) -> Self {
        Self { prompt: prompt.to_vec(), ..self }
    }

    /// For a request without a seed, the seed is the CRC-32 of this id.
    pub fn request_id(self, request_id: impl Into<String>) -> Self {
        Self { request_id: Some(request_id.into()), ..self }
    }

    /// Which of a request's `n` choices this sampler makes.
    pub fn choice_index(self, choice_index: u32) -> Self {
        Self { choice_index: Some(choice_index), ..self }
    }

    /// Turns on text, and with it stop strings.
    pub fn vocabulary(self, vocabulary: &Vocabulary) -> Self {
        Self { vocabulary: Some(vocabulary.clone()), ..self }
    }

    /// The engine for the request's grammar. Its vocabulary serves for text too.
    #[cfg(feature = "grammar")]
    pub fn grammars(mut self, grammars: &crate::grammar::Grammars) -> Self {
        let vocabulary = grammars.vocabulary().clone();
        self.vocabulary.get_or_insert_with(|| vocabulary.clone());
        let grammars = grammars.clone();
        let engine: GrammarEngine = Arc::new(move |spec| Ok(Box::new(grammars.compile(spec)?)));
        self.grammar_engine = Some((engine, vocabulary));
        self
    }

    /// Adds a processor, after those added before.
    pub fn processor(mut self, processor: impl Processor + 'static) -> Self {
        self.processors.push(Arc::new(processor));
        self
    }

    /// Constrains the output with an engine of the caller's own. Each sampler gets a fork of it.
    pub fn constraint(self, constraint: impl Constraint + 'static) -> Self {
        Self { constraint: Some(Arc::new(constraint)), ..self }
    }
}

impl fmt::Debug for SamplerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SamplerOptions")
            .field("vocab_size", &self.vocab_size)
            .finish_non_exhaustive()
    }
}
