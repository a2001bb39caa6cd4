//! The public options for reading a request: its dialect, defaults, vocabulary and limits.

use crate::params::{Dialect, ReadOptions};
use crate::sampler::SamplerOptions;
use crate::vocabulary::Vocabulary;

/// How a request is read.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ParseOptions<'a> {
    pub(crate) read: ReadOptions<'a>,
    pub(crate) sampler: Option<&'a SamplerOptions>,
}

impl<'a> ParseOptions<'a> {
    /// The default dialect, unless the request names one or has keys that only one engine has.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the request as this engine would.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.read.dialect = Some(dialect);
        self
    }

    /// The model's `generation_config.json`, which the request overrides.
    pub fn defaults(mut self, json: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.read.defaults = Some(json.as_ref());
        self
    }

    /// Checks token ids now, rather than when a sampler is made.
    pub fn vocab_size(mut self, vocab_size: usize) -> Self {
        self.read.vocab_size = Some(vocab_size);
        self
    }

    /// Lets `logit_bias` name tokens by their text.
    pub fn vocabulary(mut self, vocabulary: &'a Vocabulary) -> Self {
        self.read.vocabulary = Some(vocabulary);
        self
    }

    /// The app's own policy, as JSON: by canonical field, `min` and `max` for a number, or `false`
    /// for a setting that must stay off. What a request does not write is brought
    /// within the limits, and what it writes past them is an error.
    pub fn limits(mut self, json: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.read.limits = Some(json.as_ref());
        self
    }

    /// Judges the request as a sampler with these options would, with their size and vocabulary.
    /// If they have `grammars`, the request's grammar is compiled.
    pub fn sampler(mut self, options: &'a SamplerOptions) -> Self {
        self.read.vocab_size = Some(options.vocab_size);
        self.read.vocabulary = options.vocabulary.as_ref().or(self.read.vocabulary);
        self.sampler = Some(options);
        self
    }
}
