//! Takes a request through each stage of validation, once.
//!
//! 1. `entries` lists the request's keys, wherever they are nested, and `keys` says what each
//!    means.
//! 2. `values` reads each value into its field, and `shorthands` expands those that set others.
//! 3. `config` lays the request over the model's config and the app's defaults.
//! 4. `quirks` gives the values the meaning that the request's engine gives them.
//! 5. `canonical` checks the rules between fields, and gives equivalent requests one form.
//! 6. `policy` and `effects` hold the result to the app's limits.
//!
//! All of them work on one [`PendingParams`], which collects the errors and warnings.

mod canonical;
mod config;
mod effects;
pub(crate) mod entries;
pub(crate) mod keys;
pub(crate) mod pending;
mod policy;
mod quirks;
mod shorthands;
pub(crate) mod values;

use super::fields::Field;
use super::tools::ToolFormat;
use super::{Dialect, Named, Params, check_vocab_size, portable};
use crate::error::{Diagnostic, Error, Result};
use crate::json::Json;
use crate::vocabulary::Vocabulary;
use pending::{PendingParams, SetBy};
use policy::{Policy, invalid_limits};
use shorthands::DEFERRED_SHORTHANDS;
use values::Context;

/// What a request is read with. The public `ParseOptions` documents each member.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ReadOptions<'a> {
    pub dialect: Option<Dialect>,
    pub defaults: Option<&'a [u8]>,
    pub vocab_size: Option<usize>,
    pub vocabulary: Option<&'a Vocabulary>,
    pub limits: Option<&'a [u8]>,
    pub session: Option<SessionDefaults<'a>>,
}

/// The defaults that a session adds to each of its requests. A session builds the prompt itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SessionDefaults<'a> {
    /// The app's parameters, which lie between the model's config and the request, lowest first.
    pub layers: &'a [&'a [u8]],
    /// The chat template's format, for a request with tools that names none.
    pub tool_format: Option<&'a str>,
}

/// The result of validating a request on its own, before it is checked against a sampler's options.
pub(crate) struct Reading {
    /// The canonical parameters, or `None` if there is any error.
    pub params: Option<Params>,
    pub dialect: Dialect,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Reading {
    pub fn of(request: Result<Json>, options: &ReadOptions<'_>) -> Self {
        let (mut pending, given) = run_stages(request, options).unwrap_or_else(|error| {
            (PendingParams::failed(options.dialect.unwrap_or_default(), &error), Json::Null)
        });
        let dialect = pending.dialect;
        let warnings = pending.warnings.clone();
        let errors = std::mem::take(&mut pending.errors);
        let params = errors.is_empty().then(|| Params::from_pending(pending, given));
        Self { params, dialect, errors, warnings }
    }

    pub fn into_result(self) -> Result<Params> {
        Error::check(self.errors).map(|()| self.params.unwrap_or_default())
    }
}

/// Runs every stage. Returns the canonical request, and the JSON of the fields that it wrote
/// itself.
fn run_stages(request: Result<Json>, options: &ReadOptions<'_>) -> Result<(PendingParams, Json)> {
    let unreadable = |error: Error| invalid_limits(error.code(), &error.to_string());
    let limits = options.limits.map(values::parse).transpose().map_err(unreadable)?;
    let policy = limits.as_ref().map(Policy::read).transpose()?.unwrap_or_default();
    options.vocab_size.map(check_vocab_size).transpose()?;
    let context = Context {
        vocab_size: options.vocab_size,
        vocabulary: options.vocabulary,
        builds_prompt: options.session.is_some(),
    };
    let session = options.session.unwrap_or_default();

    let mut pending = values::read(&request?, options.dialect, context)?;
    let given = pending.given();
    pending.convert_dialect_values();
    let read_defaults = |json, name| {
        let read = values::parse(json).and_then(|json| values::read(&json, None, context));
        let mut pending = read
            .unwrap_or_else(|error| PendingParams::failed(Dialect::Default, &error.blaming(name)));
        pending.convert_dialect_values();
        pending
    };
    let mut defaults = options
        .defaults
        .map(|json| read_defaults(json, "defaults").into_defaults(SetBy::Config, "defaults"));
    for json in session.layers {
        let mut app = read_defaults(json, "params");
        defaults.into_iter().for_each(|config| app.inherit(config));
        app.apply_quirks();
        defaults = Some(app.into_defaults(SetBy::App, "the session's params"));
    }
    defaults.into_iter().for_each(|defaults| pending.inherit(defaults));
    let format = ToolFormat::named(session.tool_format.unwrap_or_default());
    // Every reply on channels must be read in its format, with or without tools.
    let needs_format = pending.is_on(Field::Tools)
        || pending.is_on(Field::ToolChoice)
        || format.0.is_some_and(|format| format.has_channels);
    if needs_format && !pending.is_on(Field::ToolFormat) {
        pending.settings.tool_format = format;
    }
    pending.apply_quirks();
    policy.fit(&mut pending);
    pending.canonicalise();
    policy.judge(&mut pending);
    Ok((pending, given))
}

impl PendingParams {
    fn failed(dialect: Dialect, error: &Error) -> Self {
        Self { errors: error.diagnostics().to_vec(), ..Self::neutral(dialect) }
    }

    /// Returns the fields that the request wrote. It must be called before any quirk or config has
    /// changed them.
    fn given(&self) -> Json {
        let has_chain = self.is_written(Field::Samplers);
        let is_from_chain =
            |field| has_chain && matches!(field, Field::FilterOrder | Field::PenaltyOrder);
        let fields =
            Field::canonical().filter(|&field| !is_from_chain(field)).chain(DEFERRED_SHORTHANDS);
        let member = |field: Field| {
            let off = self.spellings_of_off.iter().find(|entry| entry.0 == field);
            let value = match (portable(&self.settings, field), off) {
                (value, Some((_, off))) if self.settings.slot(field).is_unset_by(&value) => {
                    off.clone()
                }
                // SillyTavern reads an empty schema as no schema, so `{}` is kept as text.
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
        Json::Object([mark].into_iter().chain(written.map(member)).collect())
    }
}
