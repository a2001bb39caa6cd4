//! Turns a request, in any dialect, into valid and canonical [`Params`].
//!
//! `fields.rs` declares every field, and `filters.rs` every filter. The files beside them define
//! the types of the fields' values. The module `read` takes a request through the stages of
//! validation.

mod builder;
pub(crate) mod choices;
mod dialect;
pub(crate) mod documents;
mod edit;
pub(crate) mod fields;
mod filters;
mod getters;
pub(crate) mod lists;
pub(crate) mod loops;
pub(crate) mod phrases;
pub(crate) mod range;
pub(crate) mod read;
pub(crate) mod samplers;
pub(crate) mod setting;
pub(crate) mod template;
pub(crate) mod tools;

use std::sync::Arc;

pub use builder::ParamsBuilder;
pub(crate) use choices::{
    ClosedObjects, EarlyStopping, LogprobsMode, Named, Penalty, Scope, Stage, StopScope, Whitespace,
};
pub use dialect::Dialect;
pub(crate) use edit::Editor;
pub use edit::{Outline, WrittenSetting};
use fields::Role;
pub(crate) use fields::{Field, Settings};
pub(crate) use filters::Filter;
pub(crate) use filters::GREEDY_BELOW;
pub use loops::RepetitionDetection;
#[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js")))]
pub(crate) use read::SessionDefaults;
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use read::keys::is_read;
use read::pending::{PendingParams, SetBy};
pub(crate) use read::values::parse;
pub(crate) use read::{ReadOptions, Reading};
pub(crate) use tools::ToolChoice;
#[cfg(all(target_arch = "wasm32", any(feature = "js", feature = "js-grammar")))]
pub(crate) use tools::Tools;

use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::Json;
use crate::json::quotes::has_quotes;
use crate::limits;
use crate::names::VOCAB_SIZE;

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

#[derive(Clone)]
struct Validated {
    settings: Settings,
    set_by: Vec<SetBy>,
    /// Whether each field differs from its neutral value, indexed by `Field`.
    on: Vec<bool>,
    warnings: Vec<Diagnostic>,
    dialect: Dialect,
    /// The fields that the request itself wrote, as `Params::given` returns them.
    given: Json,
}

impl Params {
    /// Starts a request in code.
    pub fn builder() -> ParamsBuilder {
        ParamsBuilder::default()
    }

    /// The canonical JSON, which is safe to store: it keeps its meaning and its tokens in every
    /// release.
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

    /// The JSON of only what the request wrote, under canonical names and with its dialect.
    ///
    /// This is a preset: read with any model's config, it means what the request would.
    pub fn given(&self) -> String {
        self.0.given.to_string()
    }

    /// What this request wrote, laid over `base` as over a model's config. The warnings of both
    /// are kept.
    ///
    /// ```
    /// use logitwise::Params;
    ///
    /// let preset = Params::from_json(r#"{ "temperature": 0.7, "top_k": 40 }"#)?;
    /// let params = Params::from_json(r#"{ "temp": 1 }"#)?.over(&preset)?;
    /// assert_eq!((params.temperature(), params.top_k()), (1.0, Some(40)));
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if a setting of one conflicts with a setting of the other.
    pub fn over(&self, base: &Self) -> Result<Self> {
        // The values that this request got from a config or a limit rank below those of `base`.
        let layer = |field| {
            let is_inherited =
                matches!(self.0.set_by[field as usize], SetBy::Config | SetBy::Limit);
            [(base, true), (self, is_inherited)]
                .into_iter()
                .find(|(params, counts)| *counts && params.is_on(field))
        };
        let members =
            Field::canonical().filter_map(|field| Some((field, layer(field)?.0.settings())));
        let defaults = marked_canonical(members).to_string();
        let options = ReadOptions { defaults: Some(defaults.as_bytes()), ..ReadOptions::default() };
        let mut laid = Reading::of(Ok(self.0.given.clone()), &options).into_result()?;
        let warnings = &mut Arc::make_mut(&mut laid.0).warnings;
        let is_new = |warning: &Diagnostic| {
            !self
                .warnings()
                .iter()
                .any(|old| old.code == warning.code && old.field == warning.field)
        };
        warnings.retain(is_new);
        warnings.splice(..0, [base.warnings(), self.warnings()].concat());
        Ok(laid)
    }

    /// The JSON of what a config, a base or a limit has turned on, which `given` leaves out.
    #[cfg(feature = "session")]
    pub(crate) fn inherited(&self) -> Option<String> {
        let is_inherited = |&field: &Field| {
            self.is_on(field) && matches!(self.set_by(field), SetBy::Config | SetBy::Limit)
        };
        let mut fields = Field::canonical().filter(is_inherited).peekable();
        fields.peek()?;
        Some(marked_canonical(fields.map(|field| (field, self.settings()))).to_string())
    }

    #[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js")))]
    pub(crate) fn set_by(&self, field: Field) -> &SetBy {
        &self.0.set_by[field as usize]
    }

    fn from_pending(pending: PendingParams, given: Json) -> Self {
        let on = Field::ALL.iter().map(|&field| pending.is_on(field)).collect();
        let PendingParams { settings, set_by, warnings, dialect, .. } = pending;
        Self(Arc::new(Validated { settings, set_by, on, warnings, dialect, given }))
    }

    /// Returns the request with `field` turned off, if it was the app's limits that set it.
    pub(crate) fn without_limit(&self, field: Field) -> Self {
        let mut params = self.clone();
        if self.0.set_by[field as usize] == SetBy::Limit {
            let changed = Arc::make_mut(&mut params.0);
            changed.settings.copy(field, &fields::NEUTRAL);
            changed.on[field as usize] = false;
        }
        params
    }

    /// Whether the request was read from canonical parameters, which must keep the meaning that
    /// they had when they were stored.
    pub(crate) fn is_stored(&self) -> bool {
        self.0.dialect == Dialect::Canonical
    }

    pub(crate) fn canonical(&self) -> Json {
        marked_canonical(Field::canonical().map(|field| (field, self.settings())))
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

    /// Returns the name of `field` as the caller spelled it.
    pub(crate) fn spelling(&self, field: Field) -> &str {
        self.0.set_by[field as usize].spelling(field)
    }

    /// Makes a diagnostic whose message is the caller's spelling of `field`, followed by `rest`.
    pub(crate) fn fault(&self, code: Code, field: Field, rest: &str) -> Diagnostic {
        let key = self.spelling(field);
        Diagnostic::new(code, key, format!("{key} {rest}"))
    }

    /// Returns the grammar field that is set. A valid request has at most one.
    pub(crate) fn grammar(&self) -> Option<Field> {
        Field::GRAMMARS.into_iter().find(|&field| self.is_on(field))
    }

    /// Returns the field whose schemas ask for quotes, if one does.
    pub(crate) fn quoting(&self) -> Option<Field> {
        let fields = [Field::JsonSchema, Field::StructuralTag, Field::Tools].into_iter();
        fields
            .filter(|&field| self.is_on(field))
            .find(|&field| has_quotes(&self.settings().json(field)))
    }

    /// Returns the request with the source that a session has taken from its prompt.
    #[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js")))]
    pub(crate) fn with_quote_source(mut self, source: String) -> Self {
        let changed = Arc::make_mut(&mut self.0);
        changed.settings.quote_source = Some(source);
        changed.on[Field::QuoteSource as usize] = true;
        self
    }

    /// Returns `tools` or `tool_choice`, whichever is set first, if the request has a tool format.
    pub(crate) fn calling(&self) -> Option<Field> {
        let fields = [Field::Tools, Field::ToolChoice].into_iter();
        fields.filter(|_| self.is_on(Field::ToolFormat)).find(|&field| self.is_on(field))
    }
}

/// Returns a field's value in a form whose keys JavaScript does not reorder.
fn portable(settings: &Settings, field: Field) -> Json {
    let value = settings.json(field);
    let is_fragile = (Field::GRAMMARS.contains(&field) || field == Field::Tools)
        && documents::has_index_key(&value);
    if is_fragile { Json::Text(value.to_string()) } else { value }
}

/// Writes the fields as a JSON object that names the canonical dialect.
fn marked_canonical<'a>(fields: impl Iterator<Item = (Field, &'a Settings)>) -> Json {
    let mark = ("dialect".to_owned(), Json::text(Dialect::Canonical.name()));
    let members =
        fields.map(|(field, settings)| (field.name().to_owned(), portable(settings, field)));
    Json::Object([mark].into_iter().chain(members).collect())
}

/// Converts a validated count to `usize`. It saturates, because a 32-bit target may not hold it.
pub(crate) fn count(value: i64) -> usize {
    usize::try_from(value.max(0)).unwrap_or(usize::MAX)
}

/// The default is plain sampling at temperature 1.
impl Default for Params {
    fn default() -> Self {
        Self::from_pending(
            PendingParams::neutral(Dialect::Default),
            Json::object([("dialect", Json::text("default"))]),
        )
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

pub(crate) fn check_vocab_size(vocab_size: usize) -> Result<()> {
    if vocab_size == 0 {
        let message = format!("{VOCAB_SIZE} must be at least 1, got 0");
        return Err(Error::on(Code::OutOfRange, "vocabSize", message));
    }
    limits::check("vocabSize", vocab_size, limits::VOCABULARY, "tokens")
}
