//! The app's own limits on a request.
//!
//! They judge canonical settings, after aliases, nesting, the dialect and the config, so that no
//! spelling gets round them.

use super::draft::{Draft, Origin};
use super::fields::{Field, Role, Settings};
use super::keys::{self, Key};
use super::range::Range;
use super::setting::{Criteria, amount, flag};
use super::spelling::same_key;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::Json;

#[derive(Clone, Copy)]
enum Limit {
    Off,
    Within(Range),
}

#[derive(Default)]
pub(super) struct Policy(Vec<(Field, Limit)>);

/// For these, none means no bound at all, so a request without one gets the limit's `max`.
const CAPS: [Field; 6] = [
    Field::MaxNewTokens,
    Field::MaxLength,
    Field::TopK,
    Field::ThinkingBudget,
    Field::PenaltyWindow,
    Field::DryPenaltyLastN,
];

pub(super) fn apps_fault(code: Code, what: &str) -> Diagnostic {
    Diagnostic::new(
        code,
        "limits",
        format!("the app's limits are at fault, and not the request: {what}"),
    )
}

fn is_number(field: Field) -> bool {
    let neutral = Settings::default().json(field);
    matches!(neutral, Json::Integer(_) | Json::Float(_))
        || CAPS.contains(&field)
        || field == Field::Logprobs
}

fn read_field(key: &str) -> Result<Field> {
    let meant = match keys::classify(key).0 {
        Key::Setting(field) if field.declaration().role == Role::Shorthand => None,
        Key::Setting(field) if same_key(key, field.name()) => return Ok(field),
        Key::Setting(field) => Some(field.name()),
        Key::NearMiss(name) => Some(name),
        Key::Unknown(name) => name,
        _ => None,
    };
    let what = format!("{} is not a field of canonical parameters", Json::text(key).quoted());
    Err(apps_fault(Code::UnknownField, &what).suggesting(meant).into())
}

fn read_limit(field: Field, json: &Json) -> Result<Limit> {
    let fault = |code, allowed: &str| {
        Error::from(apps_fault(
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
    let least = if field == Field::TopK { 1.0 } else { field.declaration().range.min };
    if range.max < range.min.max(least) {
        return Err(fault(Code::OutOfRange, "a range that some value of it lies in"));
    }
    Ok(Limit::Within(range))
}

/// Whether a structural tag has a node that does what a grammar field does.
fn is_in_tag(node: &Json, field: Field) -> bool {
    let keys = match field {
        Field::Ebnf => "grammar",
        Field::Regex => "pattern",
        Field::JsonSchema => "json_schema schema",
        _ => return false,
    };
    let has_it = |(key, value): &(String, Json)| {
        keys::is_listed(keys, key) || (!key.ends_with("schema") && is_in_tag(value, field))
    };
    match node {
        Json::List(items) => items.iter().any(|item| is_in_tag(item, field)),
        _ => node.members().iter().any(has_it),
    }
}

impl Policy {
    pub fn read(limits: &Json) -> Result<Self> {
        let Json::Object(members) = limits else {
            let what = format!("they must be an object of fields, got {}", limits.quoted());
            return Err(apps_fault(Code::InvalidType, &what).into());
        };
        let (mut policy, mut faults) = (Self::default(), Vec::new());
        for (key, json) in members.iter().filter(|member| member.1 != Json::Null) {
            match read_field(key).and_then(|field| Ok((field, read_limit(field, json)?))) {
                Ok(limit) => policy.0.push(limit),
                Err(fault) => faults.extend_from_slice(fault.diagnostics()),
            }
        }
        Error::check(faults).map(|()| policy)
    }

    /// Before the draft is made canonical: gives each cap that the request leaves open its `max`.
    pub fn cap(&self, draft: &mut Draft) {
        for field in CAPS {
            let is_own = |&(own, limit): &(Field, Limit)| match limit {
                Limit::Within(range) if own == field => range.bounds()[1].map(f64::floor),
                _ => None,
            };
            let Some(max) = self.0.iter().filter_map(is_own).reduce(f64::min) else { continue };
            let is_open = match draft.cap(field) {
                None => true,
                Some(cap) => cap > max && !draft.is_written(field),
            };
            // A short enough `max_length` is an end too.
            let has_end = field == Field::MaxNewTokens
                && draft.cap(field).is_none()
                && draft.cap(Field::MaxLength).is_some_and(|length| length <= max);
            if is_open && !has_end {
                let criteria = Criteria { range: Range::ANY, vocab_size: None, vocabulary: None };
                let is_set =
                    draft.settings.slot_mut(field).set(&Json::number(max), &criteria).is_ok();
                debug_assert!(is_set);
                draft.origins[field as usize] = Origin::Config;
            }
        }
    }

    /// Once the draft is canonical.
    pub fn judge(&self, draft: &mut Draft) {
        for &(field, limit) in &self.0 {
            let (culprit, value) = draft.in_force(field);
            let (allowed, bounds) = match limit {
                Limit::Off if is_in_tag(&draft.settings.json(Field::StructuralTag), field) => {
                    let key = draft.spelling(Field::StructuralTag);
                    let message =
                        format!("{key} holds {}, which must be off in this app", field.name());
                    draft.errors.push(Diagnostic::new(Code::OutOfRange, key, message));
                    continue;
                }
                Limit::Off if !draft.is_on(field) || culprit != field => continue,
                Limit::Off => ("off".to_owned(), [None; 2]),
                Limit::Within(range)
                    if value.is_none_or(|value| range.contains(value.min(f64::MAX))) =>
                {
                    continue;
                }
                Limit::Within(range) => (range.to_string(), range.bounds()),
            };
            let (key, name) = (draft.spelling(culprit), field.name());
            let got = match (limit, value) {
                (Limit::Within(_), Some(f64::INFINITY)) => "none".to_owned(),
                (Limit::Within(_), Some(value)) => Json::number(value).to_string(),
                _ => draft.settings.json(field).quoted(),
            };
            let message = match key == name {
                true => format!("{key} must be {allowed} in this app, got {got}"),
                false => format!("{key} makes {name} {got}, which must be {allowed} in this app"),
            };
            draft.errors.push(Diagnostic::new(Code::OutOfRange, key, message).bounded(bounds));
        }
    }
}

impl Draft {
    fn cap(&self, field: Field) -> Option<f64> {
        amount(&self.settings.json(field)).filter(|&cap| field != Field::TopK || cap > 0.0)
    }

    /// The number that acts as `field`, and the field that sets it. None if it acts on nothing.
    fn in_force(&self, field: Field) -> (Field, Option<f64>) {
        let settings = &self.settings;
        let has_filters = settings.num_beams == 1;
        let value = match field {
            Field::Temperature if settings.greedy => return (Field::Greedy, Some(0.0)),
            Field::TopK if settings.greedy && settings.top_k == 1 => {
                return (Field::Greedy, Some(1.0));
            }
            Field::Temperature | Field::TopK if !has_filters => None,
            Field::TopK if settings.mirostat != 0 => None,
            Field::TopK | Field::ThinkingBudget => self.cap(field).or(Some(f64::INFINITY)),
            // The prompt is not known here, so this is the least that the whole could come to.
            Field::MaxLength if settings.max_length.is_none() => {
                return (Field::MaxNewTokens, self.cap(Field::MaxNewTokens));
            }
            Field::TopNSigma if !self.is_on(field) => None,
            _ if self.is_idle_tuning(field) => None,
            _ => self.cap(field),
        };
        (field, value)
    }
}
