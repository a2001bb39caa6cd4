//! Reads and checks a typed question, and the label of an example.

use std::collections::HashSet;

use super::calibration::Calibration;
use crate::error::{Code, Error, Result};
use crate::json::Json;

const MAX_OPTIONS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Choice,
    Boolean,
    Score,
}

/// A question that is valid.
#[derive(Clone)]
pub(crate) struct CheckedQuestion {
    pub kind: Kind,
    pub text: String,
    /// The texts that the model could answer with. Those of a boolean are no and yes, in that order.
    pub options: Vec<String>,
    pub calibration: Calibration,
}

/// `place` names the question in the message, such as `questions.intent`.
pub(super) fn fault(code: Code, place: &str, rest: &str) -> Error {
    Error::on(code, place.split(['.', '[']).next().unwrap_or(place), format!("{place}{rest}"))
}

fn read_options(json: &Json, place: &str) -> Result<Vec<String>> {
    let Json::List(items) = json else {
        return Err(fault(
            Code::InvalidType,
            place,
            &format!(" must be a list of texts, got {}", json.quoted()),
        ));
    };
    if !(2..=MAX_OPTIONS).contains(&items.len()) {
        let code = if items.len() < 2 { Code::OutOfRange } else { Code::LimitExceeded };
        return Err(fault(
            code,
            place,
            &format!(" must have 2 to {MAX_OPTIONS} texts, got {}", items.len()),
        ));
    }
    let mut seen = HashSet::new();
    let option = |item: &Json| match item.as_str().filter(|text| !text.trim().is_empty()) {
        Some(text) if seen.insert(text.trim().to_owned()) => Ok(text.to_owned()),
        Some(_) => Err(fault(
            Code::Conflict,
            place,
            &format!(" has {} twice; each must differ", item.quoted()),
        )),
        None => Err(fault(
            Code::InvalidType,
            place,
            &format!(" must be texts that are not empty, got {}", item.quoted()),
        )),
    };
    items.iter().map(option).collect()
}

impl CheckedQuestion {
    pub fn read(json: &Json, place: &str) -> Result<Self> {
        let member = |name| json.get(name).unwrap_or(&Json::Null);
        let (kind, list) = match member("type").as_str() {
            Some("choice") => (Kind::Choice, Some("options")),
            Some("boolean") => (Kind::Boolean, None),
            Some("score") => (Kind::Score, Some("levels")),
            _ => {
                let rest = format!(
                    r#".type must be "choice", "boolean" or "score", got {}"#,
                    member("type").quoted()
                );
                return Err(fault(Code::InvalidType, place, &rest));
            }
        };
        let keys: Vec<&str> =
            ["type", "question"].into_iter().chain(list).chain(["calibration"]).collect();
        if let Some((key, _)) = json.members().iter().find(|member| !keys.contains(&&*member.0)) {
            let rest = format!(
                " has the key {}, but takes only {}",
                Json::text(key).quoted(),
                keys.join(", ")
            );
            return Err(fault(Code::UnknownField, place, &rest));
        }
        let Some(text) = member("question").as_str().filter(|text| !text.trim().is_empty()) else {
            let rest = format!(
                ".question must be a text that is not empty, got {}",
                member("question").quoted()
            );
            return Err(fault(Code::InvalidType, place, &rest));
        };
        let options = match list {
            Some(key) => read_options(member(key), &format!("{place}.{key}"))?,
            None => vec!["No".into(), "Yes".into()],
        };
        let calibration = Calibration::read(member("calibration"), &options, place)?;
        Ok(Self { kind, text: text.to_owned(), options, calibration })
    }

    /// The index of the option that an example's `value` names: by its text, its index or, for a
    /// boolean, as true or false.
    pub(super) fn label(&self, value: &Json, place: &str) -> Result<usize> {
        let index = match (self.kind, value) {
            (Kind::Boolean, Json::Bool(is_true)) => Some(usize::from(*is_true)),
            (Kind::Boolean, _) => None,
            (_, Json::Integer(index)) => {
                usize::try_from(*index).ok().filter(|&index| index < self.options.len())
            }
            _ => self.options.iter().position(|option| value.as_str() == Some(option)),
        };
        let allowed = if self.kind == Kind::Boolean {
            "true or false"
        } else {
            "one of the question's texts, or its index"
        };
        index.ok_or_else(|| {
            fault(
                Code::OutOfRange,
                place,
                &format!(".value must be {allowed}, got {}", value.quoted()),
            )
        })
    }
}
