//! Reads the keys of one JSON object into a [`PendingParams`], each field on its own.

use super::entries::{Entries, Entry};
use super::keys::{Key, SESSION_OPTIONS, classify};
use super::pending::{MAX_DIAGNOSTICS, PendingParams, SetBy};
use crate::error::{Code, Diagnostic, Result};
use crate::json::{self, Json, excerpt};
use crate::limits;
use crate::params::dialect::Dialect;
use crate::params::fields::{Field, Settings};
use crate::params::lists::list_in_text;
use crate::params::setting::{Criteria, amount, flag};
use crate::vocabulary::Vocabulary;

/// What the reader knows about the model and about the caller.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context<'a> {
    pub vocab_size: Option<usize>,
    pub vocabulary: Option<&'a Vocabulary>,
    /// Whether logitwise builds the prompt. If so, a key that holds part of a prompt is an error,
    /// because nothing else would read it.
    pub builds_prompt: bool,
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Json> {
    limits::check("params", bytes.len(), limits::PARAMETER_BYTES, "bytes")?;
    json::parse(&json::decode(bytes)?)
}

/// Reads a request over its dialect's defaults, and expands its shorthands.
/// Fails only if no key could be looked at.
pub(crate) fn read(
    request: &Json,
    asked: Option<Dialect>,
    context: Context<'_>,
) -> Result<PendingParams> {
    let mut entries = Entries::of(request)?;
    let dialect = entries.dialect(asked)?;
    entries.translate(dialect, context);

    let mut pending = PendingParams::of_dialect(dialect)?;
    pending.warnings = entries.warnings;
    pending.errors = entries.errors;
    for entry in &entries.list {
        if pending.errors.len() < MAX_DIAGNOSTICS {
            pending.take(entry, context);
        }
    }
    if dialect == Dialect::Canonical {
        pending.fill_in_stored();
    }
    pending.expand_shorthands();
    Ok(pending)
}

/// Finds a key of `object` that names a setting. Short or common words do not count, because
/// unrelated objects use them too.
fn setting_in(object: &Json) -> Option<&str> {
    let mut keys = object.members().iter().take(256).map(|(key, _)| key.as_str());
    keys.find(|key| key.len() > 4 && *key != "format" && matches!(classify(key), Key::Setting(_)))
}

impl PendingParams {
    /// Returns what the empty request `{}` means in `dialect`.
    pub(crate) fn of_dialect(dialect: Dialect) -> Result<Self> {
        let mut pending = Self::neutral(dialect);
        pending.settings.think_first = dialect != Dialect::Canonical;
        let defaults = json::parse(dialect.profile().defaults)?;
        Entries::of(&defaults)?
            .list
            .iter()
            .for_each(|entry| pending.take(entry, Context::default()));
        pending.baseline = pending.settings.clone();
        pending.set_by.fill_with(|| SetBy::Unset);
        Ok(pending)
    }

    /// Fills in the fields that stored parameters may lack, so that they keep drawing the same
    /// tokens.
    fn fill_in_stored(&mut self) {
        let is_on = |fields: &[Field]| fields.iter().any(|&field| self.is_on(field));
        let expects_thoughts = is_on(&Field::EXPECT_THOUGHTS);
        let follows_thoughts = is_on(&[Field::ThinkingBudget, Field::StopScope]);
        self.settings.think_first |= expects_thoughts && !self.is_written(Field::ThinkFirst);
        self.settings.thinking_in_answer |=
            follows_thoughts && !self.is_written(Field::ThinkingInAnswer);
    }

    /// Applies one entry of the request, or records an error or a warning about it.
    fn take(&mut self, entry: &Entry<'_>, context: Context<'_>) {
        let (key, value) = (&*entry.key, &*entry.value);
        let fault =
            |code, rest: String| Diagnostic::new(code, key, format!("{} {rest}", excerpt(key)));
        let error = match entry.kind {
            Key::Setting(field) => self.take_setting(field, entry, context),
            Key::Wrapper if !value.is_blank() && !matches!(value, Json::Object(_)) => Some(fault(
                Code::InvalidType,
                format!("must be an object of settings, got {}", value.quoted()),
            )),
            Key::Missing(off) if !off.is(value) => Some(fault(
                Code::Unsupported,
                format!("is not supported, got {}; {}", value.quoted(), off.remedy()),
            )),
            Key::Prompt(remedy)
                if context.builds_prompt && !value.is_blank() && flag(value) != Some(false) =>
            {
                Some(fault(
                    Code::Unsupported,
                    format!("is no setting, and would not reach the model; {remedy}"),
                ))
            }
            Key::Unknown | Key::NearMiss(_)
                if context.builds_prompt
                    && SESSION_OPTIONS.contains(&key)
                    && *value != Json::Null =>
            {
                let rest = "is an option and no setting; give it among the options of the call";
                Some(fault(Code::UnknownField, rest.into()))
            }
            Key::NearMiss(name) => Some(
                fault(Code::UnknownField, "is not a known setting".into()).suggesting(Some(name)),
            ),
            Key::Unknown if let Some(inner) = setting_in(value) => Some(fault(
                Code::UnknownField,
                format!(
                    "is not a known place for settings, but holds {inner}; move them out of it"
                ),
            )),
            Key::Unknown if *value != Json::Null && self.warnings.len() < MAX_DIAGNOSTICS => {
                let rest = "is not a known setting and was not applied".into();
                return self.note(fault(Code::UnknownField, rest));
            }
            _ => None,
        };
        self.errors.extend(error);
    }

    /// Reads an entry's value into `field`. Returns an error if the value is invalid, or if it
    /// disagrees with another key for the same field.
    fn take_setting(
        &mut self,
        field: Field,
        entry: &Entry<'_>,
        context: Context<'_>,
    ) -> Option<Diagnostic> {
        let (key, value) = (&*entry.key, &*entry.value);
        if self.settings.slot(field).is_unset_by(value) {
            return None;
        }
        let own_range = self.dialect.own_range(field);
        let criteria = Criteria {
            range: own_range.unwrap_or(field.declaration().range),
            vocab_size: context.vocab_size,
            vocabulary: context.vocabulary,
        };
        let mut second = self.is_written(field).then(Settings::default);
        let settings = second.as_mut().unwrap_or(&mut self.settings);
        if let Err(fault) = settings.slot_mut(field).set(value, &criteria) {
            let mut message = format!("{key} {}", fault.message);
            if own_range.is_some() && fault.code != Code::InvalidType {
                message += &format!(" (dialect {})", self.dialect);
            }
            if amount(value) == Some(0.0) {
                message += advice_on_zero(field);
            }
            let error = Diagnostic::new(fault.code, key, message).bounded(fault.bounds);
            return Some(error.suggesting(fault.suggestion));
        }
        if let Some(second) = second {
            let message = format!(
                "{key} {} disagrees with {}; give only one",
                value.quoted(),
                self.quote(field)
            );
            let conflict =
                Diagnostic::new(Code::Conflict, key, message).related_to(self.spelling(field));
            return (!second.agrees_with(&self.settings, field)).then_some(conflict);
        }
        self.set_by[field as usize] = SetBy::Written(key.to_owned());
        if self.settings.slot(field).is_unset_by(&self.settings.json(field)) {
            self.spellings_of_off.push((field, value.clone()));
        }
        if matches!(field, Field::Stop | Field::Choice | Field::BadWords | Field::BannedStrings)
            && list_in_text(value).is_some()
        {
            let message = format!(
                "{key} {} is one text that looks like a list; write a list, of one text or of several",
                value.quoted()
            );
            return Some(Diagnostic::new(Code::InvalidType, key, message));
        }
        None
    }
}

fn advice_on_zero(field: Field) -> &'static str {
    match field {
        Field::TopP => {
            "; engines disagree on 0: write top_p 1 for off, or temperature 0 for greedy"
        }
        Field::RepetitionPenalty | Field::TypicalP => "; 1 is off",
        _ => "",
    }
}
