//! Any request to canonical, valid [`Params`].
//!
//! A request is read key by key (`read`), laid over the model's config (`config`), given its
//! engine's meaning (`habits`) and then checked as a whole and made canonical (`canonical`).

#[cfg(feature = "clap")]
mod args;
mod builder;
mod canonical;
mod choices;
mod config;
mod dialect;
mod documents;
mod draft;
mod fields;
mod habits;
mod keys;
mod lists;
mod range;
mod read;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod reference;
mod samplers;
pub(crate) mod schema_keywords;
mod setting;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod shape;
mod shorthands;

use std::sync::Arc;

#[cfg(feature = "clap")]
pub use args::SamplingArgs;
pub use builder::ParamsBuilder;
pub(crate) use canonical::GREEDY_BELOW;
pub(crate) use choices::{EarlyStopping, Filter, LogprobsMode, Named, Penalty, Scope, Stage};
pub use dialect::Dialect;
use draft::{Draft, Origin};
use fields::Role;
pub(crate) use fields::{Field, Settings};
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use keys::is_read;

use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::Json;
use crate::limits;
use crate::text::Vocabulary;

/// A valid request in canonical form. Cheap to clone.
///
/// Equivalent requests are equal, whatever their spelling or dialect.
///
/// ```
/// use logitwise::Params;
///
/// let params = Params::from_json(r#"{ "options": { "temp": "0.7", "topK": 40 } }"#)?;
/// assert_eq!(params, Params::builder().temperature(0.7).top_k(40).build()?);
///
/// let error = Params::from_json(r#"{ "top_p": 1.5, "temprature": 1 }"#).unwrap_err();
/// assert_eq!(error.diagnostics().len(), 2);
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Params(Arc<Validated>);

struct Validated {
    settings: Settings,
    origins: Vec<Origin>,
    /// By field: whether it differs from neutral.
    on: Vec<bool>,
    warnings: Vec<Diagnostic>,
}

impl Params {
    /// Reads a request from JSON in UTF-8 or UTF-16.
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
        validate_params(json, options).into_result()
    }

    /// Starts a request in code.
    pub fn builder() -> ParamsBuilder {
        ParamsBuilder::default()
    }

    /// The canonical JSON, which is safe to store: every later release reads it the same.
    pub fn to_json(&self) -> String {
        self.canonical().to_string()
    }

    /// The names of the settings that are not neutral.
    pub fn features(&self) -> Vec<&'static str> {
        let settings = self.settings();
        let is_feature = |field: &Field| {
            let is_greedy = *field == Field::TopK && settings.top_k == 1;
            field.declaration().role == Role::Feature && self.is_on(*field) && !is_greedy
        };
        Field::ALL.iter().copied().filter(is_feature).map(Field::name).collect()
    }

    /// What was accepted but does nothing: unknown keys, and settings that others disable.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }

    /// The width of the beam search that the request asks for, or 1 for none.
    pub fn num_beams(&self) -> usize {
        count(self.settings().num_beams)
    }

    fn from_draft(draft: Draft) -> Self {
        let on = Field::ALL.iter().map(|&field| draft.is_on(field)).collect();
        let Draft { settings, origins, warnings, .. } = draft;
        Self(Arc::new(Validated { settings, origins, on, warnings }))
    }

    pub(crate) fn canonical(&self) -> Json {
        let fields = Field::ALL.iter().filter(|field| field.declaration().role != Role::Shorthand);
        let members = fields.map(|&field| {
            let value = self.settings().json(field);
            let is_fragile = Field::GRAMMARS.contains(&field) && documents::has_index_key(&value);
            (
                field.name().to_owned(),
                if is_fragile { Json::Text(value.to_string()) } else { value },
            )
        });
        let mark = ("dialect".to_owned(), Json::text(Dialect::Canonical.name()));
        Json::Object([mark].into_iter().chain(members).collect())
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn is_on(&self, field: Field) -> bool {
        self.0.on[field as usize]
    }

    pub(crate) fn is_stage_on(&self, stage: impl Stage) -> bool {
        stage.fields().iter().any(|&field| self.is_on(field))
    }

    /// The field as the caller spelled it.
    pub(crate) fn spelling(&self, field: Field) -> &str {
        self.0.origins[field as usize].spelling(field)
    }

    /// A fault of `field`, whose name starts the message.
    pub(crate) fn fault(&self, code: Code, field: Field, rest: &str) -> Diagnostic {
        let key = self.spelling(field);
        Diagnostic::new(code, key, format!("{key} {rest}"))
    }

    /// The one grammar field that is set, if any.
    pub(crate) fn grammar(&self) -> Option<Field> {
        Field::GRAMMARS.into_iter().find(|&field| self.is_on(field))
    }
}

/// A validated count, which may be larger than a 32-bit target can hold.
pub(crate) fn count(value: i64) -> usize {
    usize::try_from(value.max(0)).unwrap_or(usize::MAX)
}

/// Plain sampling at temperature 1.
impl Default for Params {
    fn default() -> Self {
        Self::from_draft(Draft::neutral(Dialect::Default))
    }
}

impl PartialEq for Params {
    fn eq(&self, other: &Self) -> bool {
        self.settings() == other.settings()
    }
}

impl std::fmt::Debug for Params {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut out = f.debug_struct("Params");
        for &field in Field::ALL.iter().filter(|&&field| self.is_on(field)) {
            out.field(field.name(), &format_args!("{}", self.settings().json(field)));
        }
        out.finish()
    }
}

/// How a request is read.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ParseOptions<'a> {
    pub(crate) dialect: Option<Dialect>,
    pub(crate) defaults: Option<&'a [u8]>,
    pub(crate) vocab_size: Option<usize>,
    pub(crate) vocabulary: Option<&'a Vocabulary>,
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
}

impl Report {
    fn into_result(self) -> Result<Params> {
        Error::check(self.errors).map(|()| self.params.unwrap_or_default())
    }
}

/// Checks a request and reports errors and warnings together. It never fails.
pub fn validate_params(json: impl AsRef<[u8]>, options: &ParseOptions<'_>) -> Report {
    report(read::parse(json.as_ref()), options)
}

fn report(request: Result<Json>, options: &ParseOptions<'_>) -> Report {
    let mut draft = request.and_then(|request| draft(&request, options)).unwrap_or_else(|error| {
        let errors = error.diagnostics().to_vec();
        Draft { errors, ..Draft::neutral(options.dialect.unwrap_or_default()) }
    });
    let (dialect, warnings) = (draft.dialect, draft.warnings.clone());
    let errors = std::mem::take(&mut draft.errors);
    let params = errors.is_empty().then(|| Params::from_draft(draft));
    Report { params, dialect, errors, warnings }
}

fn draft(request: &Json, options: &ParseOptions<'_>) -> Result<Draft> {
    options.vocab_size.map(check_vocab_size).transpose()?;
    let tokens = read::Tokens { vocab_size: options.vocab_size, vocabulary: options.vocabulary };
    let mut draft = read::read(request, options.dialect, tokens)?;
    if let Some(defaults) = options.defaults {
        match read::parse(defaults).and_then(|config| read::read(&config, None, tokens)) {
            Ok(config) => draft.inherit(config),
            Err(error) => {
                let error = error.blaming("defaults");
                draft.errors.extend(error.diagnostics().iter().cloned().map(config::in_defaults));
            }
        }
    }
    draft.follow_habits();
    draft.canonicalise();
    Ok(draft)
}

pub(crate) fn check_vocab_size(vocab_size: usize) -> Result<()> {
    if vocab_size == 0 {
        let message = "vocabSize must be at least 1, got 0".to_owned();
        return Err(Error::on(Code::OutOfRange, "vocabSize", message));
    }
    limits::check("vocabSize", vocab_size, limits::VOCABULARY, "tokens")
}
