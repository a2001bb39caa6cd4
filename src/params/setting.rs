//! How a field's value is read and written, and the single-valued settings.

use std::any::Any;

use super::range::Range;
use crate::error::Code;
use crate::json::{Json, parse_float, parse_integer};
use crate::limits;
use crate::vocabulary::Vocabulary;

/// What a value is checked against.
#[derive(Clone, Copy)]
pub(crate) struct Criteria<'a> {
    pub range: Range,
    pub vocab_size: Option<usize>,
    pub vocabulary: Option<&'a Vocabulary>,
}

/// Why a value was refused. The message continues a sentence that starts with the field.
pub(crate) struct Fault {
    pub code: Code,
    pub message: String,
    pub bounds: [Option<f64>; 2],
    pub suggestion: Option<&'static str>,
}

/// The result of reading one value.
pub(crate) type Read<T> = Result<T, Fault>;

impl Fault {
    pub fn new(code: Code, message: String) -> Self {
        Self { code, message, bounds: [None; 2], suggestion: None }
    }

    pub fn outside(range: Range, allowed: &str, got: &Json) -> Self {
        Self { bounds: range.bounds(), ..Self::expected(Code::OutOfRange, allowed, got) }
    }

    pub fn expected(code: Code, allowed: &str, got: &Json) -> Self {
        Self::new(code, format!("must be {allowed}, got {}", got.quoted()))
    }

    pub fn wrong_type(allowed: &str, got: &Json) -> Self {
        Self::expected(Code::InvalidType, allowed, got)
    }
}

/// The type of a field.
pub(crate) trait Setting: Clone + PartialEq + 'static {
    /// Whether `""`, `[]` or `{}` is a value to read, rather than a way to leave the field unset.
    fn reads_blank(_blank: &Json) -> bool {
        false
    }

    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self>;

    /// Returns the canonical form, which `read` turns back into an equal value.
    fn write(&self) -> Json;

    /// Returns the largest token id in the value, for checking against the vocabulary's size.
    fn largest_token(&self) -> Option<u32> {
        None
    }
}

/// A [`Setting`] of any type, so that one loop serves all fields.
pub(crate) trait Slot: Any {
    fn is_unset_by(&self, json: &Json) -> bool;
    fn set(&mut self, json: &Json, criteria: &Criteria<'_>) -> Read<()>;
    fn json(&self) -> Json;
    fn equals(&self, other: &dyn Slot) -> bool;
    fn assign(&mut self, other: &dyn Slot);
    fn largest_token(&self) -> Option<u32>;
}

impl<T: Setting> Slot for T {
    fn is_unset_by(&self, json: &Json) -> bool {
        *json == Json::Null || (json.is_blank() && !T::reads_blank(json))
    }

    fn set(&mut self, json: &Json, criteria: &Criteria<'_>) -> Read<()> {
        T::read(json, criteria).map(|value| *self = value)
    }

    fn json(&self) -> Json {
        self.write()
    }

    fn equals(&self, other: &dyn Slot) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn assign(&mut self, other: &dyn Slot) {
        if let Some(value) = (other as &dyn Any).downcast_ref() {
            self.clone_from(value);
        }
    }

    fn largest_token(&self) -> Option<u32> {
        Setting::largest_token(self)
    }
}

/// Reads a boolean, which may also be written as 0 or 1, or as text.
pub(crate) fn flag(json: &Json) -> Option<bool> {
    let word = json.as_str().map(|text| text.trim().to_ascii_lowercase());
    match (json, word.as_deref()) {
        (Json::Bool(value), _) => Some(*value),
        (Json::Integer(1), _) | (_, Some("true" | "1")) => Some(true),
        (Json::Integer(0), _) | (_, Some("false" | "0")) => Some(false),
        _ => None,
    }
}

/// Reads a number as `number` does, for callers that need no error message.
pub(crate) fn amount(json: &Json) -> Option<f64> {
    number(json, &String::new).ok()
}

/// Reads any number, finite or not, even one written as text. `allowed` describes the valid values
/// for the error message.
pub(crate) fn number(json: &Json, allowed: &dyn Fn() -> String) -> Read<f64> {
    let parsed = match json {
        Json::Integer(value) => Some(*value as f64),
        Json::Float(value) => Some(*value),
        Json::Text(text) => parse_float(&text.trim().replace('−', "-")),
        _ => None,
    };
    // Adding zero turns -0 into 0.
    parsed.map(|value| value + 0.0).ok_or_else(|| {
        let mut fault = Fault::wrong_type(&allowed(), json);
        if json.as_str().is_some_and(|text| text.contains(',')) {
            fault.message += "; write it with a decimal point and no comma";
        }
        fault
    })
}

fn ranged(json: &Json, range: Range, whole: bool) -> Read<f64> {
    let allowed = || format!("a {}number {range}", if whole { "whole " } else { "" });
    match number(json, &allowed)? {
        value if !range.contains(value) => Err(Fault::outside(range, &allowed(), json)),
        value if whole && value.trunc() != value => Err(Fault::wrong_type(&allowed(), json)),
        value => Ok(value),
    }
}

pub(crate) fn token_id(json: &Json, criteria: &Criteria<'_>) -> Read<u32> {
    let last = criteria.vocab_size.unwrap_or(limits::VOCABULARY) - 1;
    let allowed = || format!("given token ids from 0 to {last}");
    if json.as_str().is_some_and(|text| text.contains([',', '['])) {
        let mut fault = Fault::wrong_type(&allowed(), json);
        fault.message += "; write several ids as a list, such as [1, 2], and not as text";
        return Err(fault);
    }
    match number(json, &allowed)? {
        id if id.trunc() != id => Err(Fault::wrong_type(&allowed(), json)),
        id if (0.0..=last as f64).contains(&id) => Ok(id as u32),
        _ => Err(Fault::outside(Range::closed(0.0, last as f64), &allowed(), json)),
    }
}

impl Setting for f64 {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        ranged(json, criteria.range, false)
    }

    fn write(&self) -> Json {
        Json::number(*self)
    }
}

impl Setting for i64 {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        // Any larger count acts the same, and would not survive a trip through JavaScript.
        const LARGEST: i64 = (1 << 53) - 1;
        Ok((ranged(json, criteria.range, true)? as i64).min(LARGEST))
    }

    fn write(&self) -> Json {
        Json::Integer((*self).into())
    }
}

/// A count that may be none.
impl Setting for Option<i64> {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        Ok(Some(i64::read(json, criteria)?).filter(|&count| count >= 0))
    }

    fn write(&self) -> Json {
        self.map_or(Json::Null, |count| count.write())
    }
}

impl Setting for bool {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        flag(json).ok_or_else(|| Fault::wrong_type("true or false", json))
    }

    fn write(&self) -> Json {
        Json::Bool(*self)
    }
}

impl Setting for Option<bool> {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        bool::read(json, criteria).map(Some)
    }

    fn write(&self) -> Json {
        self.map_or(Json::Null, Json::Bool)
    }
}

impl Setting for Option<String> {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        json.as_str().map(|text| Some(text.into())).ok_or_else(|| Fault::wrong_type("text", json))
    }

    fn write(&self) -> Json {
        self.as_deref().map_or(Json::Null, Json::text)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Token(pub Option<u32>);

impl Setting for Token {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        token_id(json, criteria).map(|id| Self(Some(id)))
    }

    fn write(&self) -> Json {
        self.0.map_or(Json::Null, |id| Json::Integer(id.into()))
    }

    fn largest_token(&self) -> Option<u32> {
        self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Seed(pub Option<u64>);

impl Setting for Seed {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let allowed = || "a whole number of 64 bits".to_owned();
        let exact = match json {
            Json::Text(text) => parse_integer(text.trim()),
            Json::Integer(seed) => Some(*seed),
            _ => None,
        };
        let seed: i128 = match exact {
            Some(seed) => seed,
            // A float past 2^53 has lost digits already.
            None => match Json::number(number(json, &allowed)?) {
                Json::Integer(seed) => seed,
                _ => return Err(Fault::expected(Code::OutOfRange, &allowed(), json)),
            },
        };
        Ok(Self((!criteria.range.is_off(seed as f64)).then_some(seed as u64)))
    }

    /// Writes the seed as text, because JavaScript's numbers hold only 53 bits.
    fn write(&self) -> Json {
        self.0.map_or(Json::Null, |seed| Json::Text(seed.to_string()))
    }
}

/// How many of the best tokens to report beside the drawn one, if any is reported at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Logprobs(pub Option<i64>);

impl Setting for Logprobs {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        match (i64::read(json, criteria), bool::read(json, criteria)) {
            // Where a dialect allows -1, it asks for every token.
            (Ok(-1), _) => Ok(Self(Some(limits::VOCABULARY as i64))),
            (Ok(count), _) => Ok(Self(Some(count))),
            (Err(fault), Ok(wanted)) if fault.code == Code::InvalidType => {
                Ok(Self(wanted.then_some(0)))
            }
            (Err(fault), _) => Err(fault),
        }
    }

    fn write(&self) -> Json {
        self.0.write()
    }
}
