//! The state of a request during validation: its settings, who set them, and its diagnostics.

use crate::error::{Code, Diagnostic};
use crate::json::Json;
use crate::params::dialect::Dialect;
use crate::params::fields::{Field, NEUTRAL, Settings};

/// Who set a field.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum SetBy {
    /// The field has its dialect's default.
    #[default]
    Unset,
    /// The model's generation config set the field.
    Config,
    /// The app set the field, in the parameters that it gives every request of a session.
    App,
    /// The app's limits set the field.
    Limit,
    /// The caller wrote the field, under this key.
    Written(String),
}

/// Past this many errors or warnings, more would help nobody and only cost time.
pub(crate) const MAX_DIAGNOSTICS: usize = 256;

/// A request that is being validated. Each stage changes it in place.
pub(crate) struct PendingParams {
    pub dialect: Dialect,
    pub settings: Settings,
    /// The dialect's defaults.
    pub baseline: Settings,
    /// Who set each field, indexed by `Field`.
    pub set_by: Vec<SetBy>,
    /// The values, such as -1, with which the caller turned fields off. `Params::given` needs them,
    /// because the canonical value of such a field would be read back as unset.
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

    /// Whether the request itself wrote the field.
    pub fn is_written(&self, field: Field) -> bool {
        matches!(self.set_by(field), SetBy::Written(_))
    }

    /// Whether the field was set by the request, a config, the app or a limit.
    pub fn is_set(&self, field: Field) -> bool {
        *self.set_by(field) != SetBy::Unset
    }

    /// Whether the field differs from its neutral value.
    pub fn is_on(&self, field: Field) -> bool {
        !self.settings.agrees_with(&NEUTRAL, field)
    }

    pub fn spelling(&self, field: Field) -> &str {
        self.set_by(field).spelling(field)
    }

    /// Formats a field for a message: its key as the caller spelled it, and its value.
    pub fn quote(&self, field: Field) -> String {
        format!("{} {}", self.spelling(field), self.settings.json(field).quoted())
    }

    /// Records that whoever set `source` also set `field`, so that messages name the caller's key.
    pub fn attribute_to(&mut self, field: Field, source: Field) {
        self.set_by[field as usize] = self.set_by(source).clone();
    }

    pub fn reset(&mut self, field: Field) {
        self.settings.copy(field, &NEUTRAL);
    }

    pub fn note(&mut self, warning: Diagnostic) {
        if self.warnings.len() < MAX_DIAGNOSTICS {
            self.warnings.push(warning);
        }
    }

    /// Refuses the request. Canonical parameters may have been stored with such a fault, and must
    /// still open, so there it is a warning.
    pub fn refuse_unless_stored(&mut self, fault: Diagnostic) {
        if self.dialect == Dialect::Canonical {
            self.note(fault);
        } else if self.errors.len() < MAX_DIAGNOSTICS {
            self.errors.push(fault);
        }
    }

    pub fn conflict(&mut self, field: Field, other: Field, why: &str) {
        // The message says when a setting is inherited, or the caller would search the request for
        // it in vain.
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

    /// Warns, once for each field, that a value which the caller wrote does nothing.
    pub fn warn_no_effect(&mut self, field: Field, why: &str) {
        let key = self.spelling(field).to_owned();
        let told = |w: &Diagnostic| w.code == Code::NoEffect && w.field.as_ref() == Some(&key);
        if self.is_written(field) && self.is_on(field) && !self.warnings.iter().any(told) {
            let message = format!("{} has no effect {why}", self.quote(field));
            self.note(Diagnostic::new(Code::NoEffect, &key, message));
        }
    }

    /// Turns off `fields`, which `cause` leaves without effect, and warns of those that the caller
    /// wrote.
    pub fn disable(&mut self, fields: &[Field], cause: Field, why: &str) {
        for &field in fields {
            self.warn_no_effect(field, why);
            // If turning the field off breaks a limit, the error should name the cause.
            if self.is_on(field) && !self.is_written(field) {
                self.attribute_to(field, cause);
            }
            self.reset(field);
        }
    }

    /// Calls `disable` with the key and value of `cause` as the explanation.
    pub fn disable_with(&mut self, fields: &[Field], cause: Field) {
        self.disable(fields, cause, &format!("with {}", self.quote(cause)));
    }
}
