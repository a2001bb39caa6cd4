//! Reads the keys of one JSON object into a [`Draft`], each field on its own.

use super::dialect::Dialect;
use super::draft::{Draft, MOST_DIAGNOSTICS, Origin};
use super::entries::{Entries, Entry};
use super::fields::{Field, Settings};
use super::keys::{Key, demands_a_call};
use super::lists::list_in_text;
use super::setting::{Criteria, amount};
use crate::error::{Code, Diagnostic, Result};
use crate::json::{self, Json, excerpt};
use crate::limits;
use crate::text::Vocabulary;

/// What is known of the model.
#[derive(Clone, Copy, Default)]
pub(super) struct Context<'a> {
    pub vocab_size: Option<usize>,
    pub vocabulary: Option<&'a Vocabulary>,
    /// Its config names one.
    pub has_tool_format: bool,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Json> {
    limits::check("params", bytes.len(), limits::PARAMETER_BYTES, "bytes")?;
    json::parse(&json::decode(bytes)?)
}

/// Reads a request over its dialect's defaults. Fails only if no key could be looked at.
pub(super) fn read(request: &Json, asked: Option<Dialect>, context: Context<'_>) -> Result<Draft> {
    let mut entries = Entries::of(request)?;
    let dialect = entries.dialect(asked)?;
    entries.translate(dialect, context);

    let mut draft = Draft::neutral(dialect);
    let defaults = json::parse(dialect.profile().defaults)?;
    Entries::of(&defaults)?.list.iter().for_each(|entry| draft.take(entry, context));
    draft.baseline = draft.settings.clone();
    draft.origins.fill_with(|| Origin::Unset);
    entries.warnings.into_iter().for_each(|warning| draft.note(warning));

    // Where two disagree, the lenient one gives way.
    let (lenient, strict): (Vec<_>, Vec<_>) =
        entries.list.iter().partition(|entry| entry.is_lenient);
    for entry in strict.into_iter().chain(lenient) {
        if draft.errors.len() < MOST_DIAGNOSTICS {
            draft.take(entry, context);
        }
    }
    Ok(draft)
}

impl Draft {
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
            Key::Dormant(field) if !value.is_blank() => {
                if field == Field::ToolChoice && demands_a_call(value) {
                    let rest =
                        format!("{} was not applied; it needs a tool_format", value.quoted());
                    self.note(fault(Code::MissingRequirement, rest));
                }
                if !value.has_non_finite() && self.dormant.iter().all(|other| other.0 != field) {
                    self.dormant.push((field, value.clone()));
                }
                None
            }
            Key::NearMiss(name) => Some(
                fault(Code::UnknownField, "is not a known setting".into()).suggesting(Some(name)),
            ),
            Key::Unknown(name)
                if *value != Json::Null && self.warnings.len() < MOST_DIAGNOSTICS =>
            {
                let rest = "is not a known setting and was not applied".into();
                return self.note(fault(Code::UnknownField, rest).suggesting(name));
            }
            Key::Unheeded(unheeded) if !value.is_blank() && (unheeded.matters)(value) => {
                let rest = format!("{} was not applied; {}", value.quoted(), unheeded.remedy);
                return self.note(fault(Code::Unsupported, rest));
            }
            _ => None,
        };
        match error {
            Some(error) if entry.is_lenient => self.note(error.forgiven(key)),
            _ => self.errors.extend(error),
        }
    }

    /// Returns the fault, if there is one.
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
            return Some(Diagnostic::new(fault.code, key, message).bounded(fault.bounds));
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
        self.origins[field as usize] = Origin::Written(key.to_owned());
        self.lenient.extend(entry.is_lenient.then_some(field));
        if self.settings.slot(field).is_unset_by(&self.settings.json(field)) {
            self.spellings_of_off.push((field, value.clone()));
        }
        if matches!(field, Field::Stop | Field::Choice | Field::BadWords)
            && list_in_text(value).is_some()
        {
            let message = format!(
                "{key} {} is one text; write a list without quotes around it",
                value.quoted()
            );
            self.note(Diagnostic::new(Code::InvalidType, key, message));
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
