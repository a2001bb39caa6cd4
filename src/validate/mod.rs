//! The public ways to validate a request: JSON, the builder, command-line flags and serde.
//!
//! `params` finds a request's own faults. This module adds what a sampler would lack to serve it.

#[cfg(feature = "clap")]
mod args;
mod edit;
mod options;
#[cfg(feature = "serde")]
mod serialized;

#[cfg(feature = "clap")]
pub use args::SamplingArgs;
pub use edit::{edit_request, outline_request};
pub use options::ParseOptions;

use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::Json;
use crate::limits;
use crate::params::{self, Dialect, Params, ParamsBuilder};
use crate::sampler::{SamplerOptions, assess};

/// Everything that there is to say about a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The canonical parameters, if there is no error.
    pub params: Option<Params>,
    /// The dialect that the request was read in.
    pub dialect: Dialect,
    /// Every fault.
    pub errors: Vec<Diagnostic>,
    /// What was accepted but does nothing.
    pub warnings: Vec<Diagnostic>,
    /// What a sampler would need beyond the options, such as a vocabulary for `stop`.
    pub missing: Vec<Diagnostic>,
    /// If there is no error, the JSON of only what the request wrote: see [`Params::given`].
    pub given: Option<String>,
}

impl Report {
    /// The parameters, or every error.
    ///
    /// # Errors
    ///
    /// Fails if `errors` is not empty. An entry of `missing` is not an error.
    pub fn into_result(self) -> Result<Params> {
        Error::check(self.errors).map(|()| self.params.unwrap_or_default())
    }

    /// Adds the errors, warnings and missing requirements that constructing a sampler would report.
    fn with_needs(mut self, reading: &ParseOptions<'_>) -> Self {
        let Some(params) = self.params.take() else { return self };
        let mut options = reading.sampler.cloned().unwrap_or_else(|| SamplerOptions::new(0));
        options.vocabulary = options.vocabulary.or(reading.read.vocabulary.cloned());
        options.vocab_size = reading.read.vocab_size.unwrap_or(limits::VOCABULARY);
        if reading.read.vocab_size.is_none() {
            // Without a vocabulary size, no token id can be assumed to be padding.
            options.token_count = Some(limits::VOCABULARY);
        }
        let (faults, warnings) = assess(&params, &options);
        self.warnings.extend(warnings);
        (self.missing, self.errors) =
            faults.into_iter().partition(|fault| fault.code == Code::MissingRequirement);
        if self.errors.is_empty() {
            self.given = Some(params.given());
            // Without a vocabulary, it is not yet known whether the model thinks.
            self.params =
                Some(if options.vocabulary.is_some() { options.fitted(&params) } else { params });
        }
        self
    }
}

fn read(request: Result<Json>, options: &ParseOptions<'_>) -> Report {
    let params::Reading { params, dialect, errors, warnings } =
        params::Reading::of(request, &options.read);
    Report { params, dialect, errors, warnings, missing: Vec::new(), given: None }
}

/// Checks a request, and reports its errors, its warnings and its needs together. It never fails.
pub fn validate_params(json: impl AsRef<[u8]>, options: &ParseOptions<'_>) -> Report {
    read(params::parse(json.as_ref()), options).with_needs(options)
}

fn validated(request: Result<Json>, options: &ParseOptions<'_>) -> Result<Params> {
    let report = read(request, options);
    if options.sampler.is_some() { report.with_needs(options) } else { report }.into_result()
}

impl Params {
    /// Reads a request from JSON in UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// # Errors
    ///
    /// Fails with every fault of the request at once.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_json_with(json, &ParseOptions::new())
    }

    /// Reads a request in a dialect, over a model's config, or against a vocabulary.
    ///
    /// # Errors
    ///
    /// Fails with every fault of the request at once.
    pub fn from_json_with(json: impl AsRef<[u8]>, options: &ParseOptions<'_>) -> Result<Self> {
        validated(params::parse(json.as_ref()), options)
    }
}

impl ParamsBuilder {
    /// Validates the fields in the default dialect.
    ///
    /// # Errors
    ///
    /// Fails with every fault of the request at once.
    pub fn build(&self) -> Result<Params> {
        self.build_with(&ParseOptions::new())
    }

    /// Validates the fields in another dialect, or over a model's config.
    ///
    /// # Errors
    ///
    /// Fails with every fault of the request at once.
    pub fn build_with(&self, options: &ParseOptions<'_>) -> Result<Params> {
        validated(self.request(), options)
    }
}
