//! The app's own limits on a request.
//!
//! A limit bounds an effect, whichever field causes it. What the request did not write is first
//! brought within the limits. The canonical settings are then judged, after aliases, nesting, the
//! dialect and the config, so that no spelling gets round them.

use super::keys::{self, Key};
use super::pending::{PendingParams, SetBy};
use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::Json;
use crate::params::documents::unquoted;
use crate::params::fields::{Field, NEUTRAL, Role};
use crate::params::range::Range;
use crate::params::setting::{Criteria, amount, flag};
use crate::spelling::same_key;

/// What the app allows for one field.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Off,
    Within(Range),
}

#[derive(Default)]
pub(crate) struct Policy(Vec<(Field, Limit)>);

/// The fields for which "off" means unbounded. A request that omits one gets the limit's `max`.
pub(crate) const CAPS: [Field; 7] = [
    Field::MaxNewTokens,
    Field::MaxLength,
    Field::MaxTotalTokens,
    Field::TopK,
    Field::ThinkingBudget,
    Field::PenaltyWindow,
    Field::DryPenaltyLastN,
];

/// Makes an error which says that the app's limits are invalid, so that the request is not blamed.
pub(crate) fn invalid_limits(code: Code, what: &str) -> Diagnostic {
    Diagnostic::new(
        code,
        "limits",
        format!("the app's limits are at fault, and not the request: {what}"),
    )
}

pub(crate) fn is_number(field: Field) -> bool {
    matches!(NEUTRAL.json(field), Json::Integer(_) | Json::Float(_))
        || CAPS.contains(&field)
        || field == Field::Logprobs
}

fn read_field(key: &str) -> Result<Field> {
    let meant = match keys::classify(key) {
        Key::Setting(field) if field.declaration().role == Role::Shorthand => None,
        Key::Setting(field) if same_key(key, field.name()) => return Ok(field),
        Key::Setting(field) => Some(field.name()),
        Key::NearMiss(name) => Some(name),
        _ => None,
    };
    let what = format!("{} is not a field of canonical parameters", Json::text(key).quoted());
    Err(invalid_limits(Code::UnknownField, &what).suggesting(meant).into())
}

fn read_limit(field: Field, json: &Json) -> Result<Limit> {
    let fault = |code, allowed: &str| {
        Error::from(invalid_limits(
            code,
            &format!("{} must be {allowed}, got {}", field.name(), json.quoted()),
        ))
    };
    if flag(json) == Some(false) && amount(json).is_none() {
        return Ok(Limit::Off);
    } else if !is_number(field) {
        return Err(fault(Code::InvalidType, "false, since it is no number"));
    }
    let shape = || fault(Code::InvalidType, "false, or an object with the numbers min and max");
    let Json::Object(members) = json else { return Err(shape()) };
    let mut range = Range::ANY;
    for (key, end) in members.iter().filter(|member| member.1 != Json::Null) {
        let end = amount(end).filter(|end| !end.is_nan()).ok_or_else(shape)?;
        match key {
            _ if same_key(key, "min") => range.min = end.max(f64::MIN),
            _ if same_key(key, "max") => range.max = end.min(f64::MAX),
            _ => return Err(shape()),
        }
    }
    Ok(Limit::Within(range))
}

impl Policy {
    /// Reads an object of limits, or a list of such objects, which then all hold.
    pub fn read(limits: &Json) -> Result<Self> {
        let mut policy = Self::default();
        let mut faults = Vec::new();
        let parts = if limits.is_blank() { std::slice::from_ref(limits) } else { limits.items() };
        for part in parts {
            let Ok(Json::Object(members)) = unquoted(part) else {
                let what = format!("they must be an object of fields, got {}", part.quoted());
                return Err(invalid_limits(Code::InvalidType, &what).into());
            };
            for (key, json) in members.iter().filter(|member| member.1 != Json::Null) {
                let added =
                    read_field(key).and_then(|field| policy.add(field, read_limit(field, json)?));
                faults.extend(added.err().iter().flat_map(Error::diagnostics).cloned());
            }
        }
        Error::check(faults).map(|()| policy)
    }

    /// Keeps one range for a field: the part that all of its limits share.
    fn add(&mut self, field: Field, mut limit: Limit) -> Result<()> {
        if let Limit::Within(range) = &mut limit {
            self.0.retain(|other| match *other {
                (own, Limit::Within(other)) if own == field => {
                    (range.min, range.max) = (range.min.max(other.min), range.max.min(other.max));
                    false
                }
                _ => true,
            });
            if nearest(field, *range, 1.0).is_none() {
                let what = format!("no value of {} is {range}", field.name());
                return Err(invalid_limits(Code::OutOfRange, &what).into());
            }
        }
        self.0.push((field, limit));
        // The limit on `max_new_tokens` may be met by that on `max_length`, so it comes last.
        self.0.sort_by_key(|entry| entry.0 == Field::MaxNewTokens);
        Ok(())
    }

    /// Brings the fields that the request did not write within the limits. This runs before the
    /// request is made canonical.
    pub fn fit(&self, pending: &mut PendingParams) {
        self.fit_own_fields(pending);
        // Turning one field off can bring another into play, as a temperature after beams.
        let evading_field = |pending: &PendingParams, &(field, limit): &(Field, Limit)| {
            let (other, _) = pending.breach(field, limit)?;
            (other != field && pending.is_on(other) && pending.may_turn_off(other)).then_some(other)
        };
        while let Some(other) = self.0.iter().find_map(|limit| evading_field(pending, limit)) {
            pending.reset(other);
        }
        // A field that was just turned off may have a limit of its own.
        self.fit_own_fields(pending);
    }

    fn fit_own_fields(&self, pending: &mut PendingParams) {
        for &(field, limit) in &self.0 {
            match limit {
                Limit::Off if pending.may_turn_off(field) => pending.reset(field),
                Limit::Off => {}
                Limit::Within(range) => pending.clamp(field, range),
            }
            if let (Field::MaxLength, Limit::Within(range)) = (field, limit)
                && range.max < f64::MAX
            {
                pending.limit_total(range.max as i64);
            }
        }
    }

    /// Records an error for each limit that the request breaks. This runs after the request is made
    /// canonical.
    pub fn judge(&self, pending: &mut PendingParams) {
        for &(field, limit) in &self.0 {
            let Some((cause, value)) = pending.breach(field, limit) else { continue };
            let (key, name) = (pending.spelling(cause), field.name());
            let (allowed, bounds) = match limit {
                Limit::Off => ("off".to_owned(), [None; 2]),
                Limit::Within(range) => (range.to_string(), range.bounds()),
            };
            let got = match value {
                Some(f64::INFINITY) => "unbounded".to_owned(),
                Some(value) => Json::number(value).to_string(),
                None => pending.settings.json(cause).quoted(),
            };
            let message = match value {
                _ if key == name => format!("{key} must be {allowed} in this app, got {got}"),
                None if cause != field => {
                    format!("{key} {got} acts as {name}, which must be off in this app")
                }
                _ => format!("{key} makes {name} {got}, which must be {allowed} in this app"),
            };
            pending.errors.push(Diagnostic::new(Code::OutOfRange, key, message).bounded(bounds));
        }
    }
}

/// Returns the value within `range` that is nearest to `value`, if the field can take it.
fn nearest(field: Field, range: Range, value: f64) -> Option<f64> {
    let own = if field == Field::TopK { Range::at_least(1.0) } else { field.declaration().range };
    let (min, max) = (range.min.max(own.min), range.max.min(own.max));
    let criteria = Criteria { range: own, vocab_size: None, vocabulary: None };
    let takes =
        |value: f64| NEUTRAL.clone().slot_mut(field).set(&Json::number(value), &criteria).is_ok();
    // A count takes only whole numbers, and an open end of the field's range is no value.
    let candidates =
        [value.max(min).min(max), value.max(min.ceil()).min(max.floor()), (min + max) / 2.0];
    candidates.into_iter().find(|&value| (min..=max).contains(&value) && takes(value))
}

impl PendingParams {
    /// Whether a limit may turn `field` off silently. It may not for a grammar, tools, a fact about
    /// the model, or a value that the request or the app wrote.
    fn may_turn_off(&self, field: Field) -> bool {
        let is_demand = Field::GRAMMARS.contains(&field) || field == Field::Tools;
        !(matches!(self.set_by(field), SetBy::Written(_) | SetBy::App)
            || is_demand
            || Field::OF_THE_MODEL.contains(&field))
    }

    fn clamp(&mut self, field: Field, range: Range) {
        let Some(value) = self.number(field).filter(|&value| !range.contains(value.min(f64::MAX)))
        else {
            return;
        };
        if self.is_written(field) && value.is_finite() {
            return;
        }
        let max_length =
            self.settings.max_length.filter(|_| self.settings.max_new_tokens.is_none());
        if field == Field::MaxNewTokens
            && let Some(length) = max_length
        {
            if length as f64 <= range.max {
                return;
            }
            // Setting `max_new_tokens` would override `max_length`, but both must hold.
            self.settings.max_length = None;
            self.limit_total(length);
        }
        let criteria = Criteria { range: Range::ANY, vocab_size: None, vocabulary: None };
        let value = nearest(field, range, value).map_or(Json::Null, Json::number);
        let is_set = self.settings.slot_mut(field).set(&value, &criteria).is_ok();
        debug_assert!(is_set, "a limit that no value meets is refused when it is read");
        self.set_by[field as usize] = SetBy::Limit;
    }

    fn limit_total(&mut self, length: i64) {
        if self.settings.max_total_tokens.is_none_or(|total| length < total) {
            self.settings.max_total_tokens = Some(length);
            self.set_by[Field::MaxTotalTokens as usize] = SetBy::Limit;
        }
    }
}
