//! What a request is read with.

use super::Dialect;
use crate::sampler::SamplerOptions;
use crate::text::Vocabulary;

/// How a request is read.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ParseOptions<'a> {
    pub(crate) dialect: Option<Dialect>,
    pub(crate) defaults: Option<&'a [u8]>,
    pub(crate) vocab_size: Option<usize>,
    pub(crate) vocabulary: Option<&'a Vocabulary>,
    pub(crate) limits: Option<&'a [u8]>,
    pub(crate) sampler: Option<&'a SamplerOptions>,
    pub(crate) session: Option<SessionDefaults<'a>>,
}

/// What a session, which builds the prompt itself, adds to the reading of its requests.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SessionDefaults<'a> {
    /// The app's parameters, which lie between the model's config and the request.
    pub params: Option<&'a [u8]>,
    /// The chat template's format, for a request with tools that names none.
    pub tool_format: Option<&'a str>,
}

impl<'a> ParseOptions<'a> {
    /// The default dialect, unless the request names one or has keys that only one engine has.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the request as this engine would.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// The model's `generation_config.json`, which the request overrides.
    pub fn defaults(self, json: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { defaults: Some(json.as_ref()), ..self }
    }

    /// Checks token ids now, rather than when a sampler is made.
    pub fn vocab_size(self, vocab_size: usize) -> Self {
        Self { vocab_size: Some(vocab_size), ..self }
    }

    /// Lets `logit_bias` name tokens by their text.
    pub fn vocabulary(self, vocabulary: &'a Vocabulary) -> Self {
        Self { vocabulary: Some(vocabulary), ..self }
    }

    /// The app's own policy, as JSON: by canonical field, `min` and `max` for a number, or `false`
    /// for a setting that must stay off. What a request does not write is brought
    /// within the limits, and what it writes past them is an error.
    pub fn limits(self, json: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { limits: Some(json.as_ref()), ..self }
    }

    /// Judges the request as a sampler with these options would, with their size and vocabulary.
    /// If they have `grammars`, the request's grammar is compiled.
    pub fn sampler(self, options: &'a SamplerOptions) -> Self {
        let vocabulary = options.vocabulary.as_ref().or(self.vocabulary);
        Self { sampler: Some(options), vocab_size: Some(options.vocab_size), vocabulary, ..self }
    }
}
