//! A request on its way to being canonical, with all that was said about it so far.

use crate::error::{Code, Diagnostic};
use crate::json::Json;
use crate::params::dialect::Dialect;
use crate::params::fields::{Field, NEUTRAL, Settings};

/// Who set a field.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum SetBy {
    /// Nobody, or the dialect.
    #[default]
    Unset,
    /// The model's generation config.
    Config,
    /// The parameters that the app gives every request of a session.
    App,
    /// The app's limits.
    Limit,
    /// The caller, under this key.
    Written(String),
}

/// Past this many errors or warnings, more would help nobody and only cost time.
pub(crate) const MOST_DIAGNOSTICS: usize = 256;

pub(crate) struct PendingParams {
    pub dialect: Dialect,
    pub settings: Settings,
    /// The dialect's defaults.
    pub baseline: Settings,
    /// By field.
    pub set_by: Vec<SetBy>,
    /// What was written, such as -1, where the canonical value would read as unset.
    pub spellings_of_off: Vec<(Field, Json)>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl SetBy {
    pub fn spelling(&self, field: Field) -> &str {
        if let Self::Written(key) = self { key } else { field.name() }
    }
}

impl PendingParams {
    pub fn neutral(dialect: Dialect) -> Self {
        Self {
            dialect,
            settings: Settings::default(),
            baseline: Settings::default(),
            set_by: vec![SetBy::Unset; Field::ALL.len()],
            spellings_of_off: Vec::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn set_by(&self, field: Field) -> &SetBy {
        &self.set_by[field as usize]
    }

    pub fn is_written(&self, field: Field) -> bool {
        matches!(self.set_by(field), SetBy::Written(_))
    }

    pub fn is_set(&self, field: Field) -> bool {
        *self.set_by(field) != SetBy::Unset
    }

    pub fn is_on(&self, field: Field) -> bool {
        !self.settings.agrees_with(&NEUTRAL, field)
    }

    pub fn spelling(&self, field: Field) -> &str {
        self.set_by(field).spelling(field)
    }

    /// The field as the caller spelled it, with its value.
    pub fn quote(&self, field: Field) -> String {
        format!("{} {}", self.spelling(field), self.settings.json(field).quoted())
    }

    /// Lets `field` count as written by whoever wrote `source`.
    pub fn attribute_to(&mut self, field: Field, source: Field) {
        self.set_by[field as usize] = self.set_by(source).clone();
    }

    pub fn reset(&mut self, field: Field) {
        self.settings.copy(field, &NEUTRAL);
    }

    pub fn note(&mut self, warning: Diagnostic) {
        if self.warnings.len() < MOST_DIAGNOSTICS {
            self.warnings.push(warning);
        }
    }

    /// Refuses the request. Canonical parameters may have been stored with such a fault, and must
    /// still open, so there it is a warning.
    pub fn refuse_unless_stored(&mut self, fault: Diagnostic) {
        if self.dialect == Dialect::Canonical {
            self.note(fault);
        } else if self.errors.len() < MOST_DIAGNOSTICS {
            self.errors.push(fault);
        }
    }

    pub fn conflict(&mut self, field: Field, other: Field, why: &str) {
        // The caller would search their own text in vain for a setting that lies under it.
        let [first, second] = [field, other].map(|field| match self.set_by(field) {
            SetBy::Config | SetBy::App | SetBy::Limit => {
                format!("{} (set outside the request)", self.quote(field))
            }
            _ => self.quote(field),
        });
        let message = format!("{first} conflicts with {second}: {why}");
        let error = Diagnostic::new(Code::Conflict, self.spelling(field), message);
        self.errors.push(error.related_to(self.spelling(other)));
    }

    /// Tells the caller, once, that a value of theirs does nothing.
    pub fn warn_no_effect(&mut self, field: Field, why: &str) {
        let key = self.spelling(field).to_owned();
        let told = |w: &Diagnostic| w.code == Code::NoEffect && w.field.as_ref() == Some(&key);
        if self.is_written(field) && self.is_on(field) && !self.warnings.iter().any(told) {
            let message = format!("{} has no effect {why}", self.quote(field));
            self.note(Diagnostic::new(Code::NoEffect, &key, message));
        }
    }

    /// Turns off `fields`, which `cause` makes idle.
    pub fn disable(&mut self, fields: &[Field], cause: Field, why: &str) {
        for &field in fields {
            self.warn_no_effect(field, why);
            // If a limit needs the field, the breach is that of the cause.
            if self.is_on(field) && !self.is_written(field) {
                self.attribute_to(field, cause);
            }
            self.reset(field);
        }
    }

    /// The same, where the cause's value is all the explanation needed.
    pub fn disable_with(&mut self, fields: &[Field], cause: Field) {
        self.disable(fields, cause, &format!("with {}", self.quote(cause)));
    }
}
