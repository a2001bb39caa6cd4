//! Takes a request through all the stages, and reports on it.

use super::config::in_defaults;
use super::draft::Draft;
use super::fields::Field;
use super::policy::{Policy, apps_fault};
use super::shorthands::LASTING_SHORTHANDS;
use super::{Dialect, Named, Params, check_vocab_size, portable, read};
use crate::error::{Diagnostic, Error, Result};
use crate::json::Json;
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
}

impl<'a> ParseOptions<'a> {
    /// The default dialect, unless the request names one or is a Hugging Face config.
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
    /// for a setting that must stay off. A request without an end gets the length's `max`.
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
    /// Fails if `errors` has any. What is only `missing` is none.
    pub fn into_result(self) -> Result<Params> {
        Error::check(self.errors).map(|()| self.params.unwrap_or_default())
    }

    fn of(request: Result<Json>, options: &ParseOptions<'_>) -> Self {
        let (mut draft, given) = settled(request, options).unwrap_or_else(|error| {
            let errors = error.diagnostics().to_vec();
            (Draft { errors, ..Draft::neutral(options.dialect.unwrap_or_default()) }, Json::Null)
        });
        let (dialect, warnings) = (draft.dialect, draft.warnings.clone());
        let errors = std::mem::take(&mut draft.errors);
        let params = errors.is_empty().then(|| Params::from_draft(draft, given));
        Self { params, dialect, errors, warnings, missing: Vec::new(), given: None }
    }

    /// Adds what a sampler would say.
    fn rehearse(mut self, options: &ParseOptions<'_>) -> Self {
        let Some(params) = &self.params else { return self };
        let findings = crate::sampler::rehearse(params, options);
        self.warnings.extend(findings.warnings);
        (self.errors, self.missing) = (findings.errors, findings.missing);
        self.params = self.params.filter(|_| self.errors.is_empty());
        self.given = self.params.as_ref().map(Params::given);
        self
    }
}

/// Checks a request, and reports its errors, its warnings and its needs together. It never fails.
pub fn validate_params(json: impl AsRef<[u8]>, options: &ParseOptions<'_>) -> Report {
    Report::of(read::parse(json.as_ref()), options).rehearse(options)
}

pub(super) fn params(request: Result<Json>, options: &ParseOptions<'_>) -> Result<Params> {
    let report = Report::of(request, options);
    if options.sampler.is_some() { report.rehearse(options) } else { report }.into_result()
}

/// The canonical draft, and what the request wrote.
fn settled(request: Result<Json>, options: &ParseOptions<'_>) -> Result<(Draft, Json)> {
    let unreadable = |error: Error| apps_fault(error.code(), &error.to_string());
    let limits = options.limits.map(read::parse).transpose().map_err(unreadable)?;
    let policy = limits.as_ref().map(Policy::read).transpose()?.unwrap_or_default();
    options.vocab_size.map(check_vocab_size).transpose()?;
    let mut context = read::Context {
        vocab_size: options.vocab_size,
        vocabulary: options.vocabulary,
        has_tool_format: false,
    };
    let config = options.defaults.map(|config| read::read(&read::parse(config)?, None, context));
    context.has_tool_format = config.iter().flatten().any(|config| config.is_on(Field::ToolFormat));
    let mut written = read::read(&request?, options.dialect, context)?;
    let mut config = config.transpose().unwrap_or_else(|error| {
        let error = error.blaming("defaults");
        written.errors.extend(error.diagnostics().iter().cloned().map(in_defaults));
        None
    });
    let written_errors = written.errors.len();
    // Each round but the last leaves out a lenient field that is in conflict.
    loop {
        let mut draft = written.clone();
        draft.expand_shorthands();
        let given = draft.given();
        draft.read_own_values();
        if let Some(config) = &config {
            draft.inherit(config.clone());
        }
        draft.follow_habits();
        policy.cap(&mut draft);
        draft.canonicalise();
        let mut forgive =
            |error| written.forgive(error) || config.as_mut().is_some_and(|c| c.forgive(error));
        if !draft.errors.iter().skip(written_errors).any(&mut forgive) {
            policy.judge(&mut draft);
            return Ok((draft, given));
        }
    }
}

impl Draft {
    /// What the request wrote, before its dialect or any config has acted on it.
    fn given(&self) -> Json {
        let has_chain = self.is_written(Field::Samplers);
        let is_from_chain =
            |field| has_chain && matches!(field, Field::FilterOrder | Field::PenaltyOrder);
        let fields =
            Field::canonical().filter(|&field| !is_from_chain(field)).chain(LASTING_SHORTHANDS);
        let member = |field: Field| {
            let off = self.spellings_of_off.iter().find(|entry| entry.0 == field);
            let value = match (portable(&self.settings, field), off) {
                (value, Some((_, off))) if self.settings.slot(field).is_unset_by(&value) => {
                    off.clone()
                }
                // There, an empty schema is none.
                (Json::Object(members), _)
                    if members.is_empty() && self.dialect == Dialect::SillyTavern =>
                {
                    Json::text("{}")
                }
                (value, _) => value,
            };
            (field.name().to_owned(), value)
        };
        let written = fields.filter(|&field| self.is_written(field));
        let mark = ("dialect".to_owned(), Json::text(self.dialect.name()));
        let dormant =
            self.dormant.iter().map(|(field, value)| (field.name().to_owned(), value.clone()));
        Json::Object([mark].into_iter().chain(written.map(member)).chain(dormant).collect())
    }
}
