//! The setting `repetition_detection`, from vLLM, which ends an output that is stuck in a loop.

use super::documents::unquoted;
use super::range::Range;
use super::setting::{Criteria, Fault, Read, Setting};
use crate::error::Code;
use crate::json::Json;
use crate::limits;
use crate::spelling::same_key;

/// Which loops end a sequence with [`FinishReason::Repetition`](crate::FinishReason::Repetition).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepetitionDetection {
    /// The most tokens in a pattern. 0 is off.
    pub max_pattern_size: u32,
    /// The fewest tokens in a pattern. 0 means 1.
    pub min_pattern_size: u32,
    /// How often the pattern must stand in a row: 2 or more.
    pub min_count: u32,
}

const MEMBERS: [(&str, usize); 3] = [
    ("max_pattern_size", limits::PATTERN),
    ("min_pattern_size", limits::PATTERN),
    ("min_count", limits::HISTORY),
];

impl RepetitionDetection {
    pub(crate) fn to_json(self) -> Json {
        let values = [self.max_pattern_size, self.min_pattern_size, self.min_count];
        Json::object([0, 1, 2].map(|at| (MEMBERS[at].0, Json::Integer(values[at].into()))))
    }
}

impl Setting for Option<RepetitionDetection> {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        const FORM: &str = "an object of max_pattern_size, min_pattern_size and min_count";
        let members = match unquoted(json)? {
            Json::Bool(false) => return Ok(None),
            Json::Object(members) => members,
            _ => return Err(Fault::wrong_type(FORM, json)),
        };
        let mut values = [0; 3];
        for (key, value) in members.iter().filter(|member| member.1 != Json::Null) {
            let at = MEMBERS.iter().position(|member| same_key(member.0, key));
            let at =
                at.ok_or_else(|| Fault::expected(Code::UnknownField, FORM, &Json::text(key)))?;
            let (name, most) = MEMBERS[at];
            let number =
                i64::read(value, &Criteria { range: Range::closed(0.0, most as f64), ..*criteria });
            let within = |fault: Fault| Fault {
                message: format!("has a {name} that {}", fault.message),
                ..fault
            };
            values[at] = number.map_err(within)? as u32;
        }
        let [max_pattern_size, min_pattern_size, min_count] = values;
        let refuse = |allowed| Err(Fault::expected(Code::OutOfRange, allowed, json));
        if min_pattern_size > max_pattern_size {
            return refuse("given a min_pattern_size of at most its max_pattern_size");
        } else if max_pattern_size == 0 {
            return Ok(None);
        } else if min_count < 2 {
            return refuse("given a min_count of at least 2");
        }
        let min_pattern_size = min_pattern_size.max(1);
        Ok(Some(RepetitionDetection { max_pattern_size, min_pattern_size, min_count }))
    }

    fn write(&self) -> Json {
        self.map_or(Json::Null, RepetitionDetection::to_json)
    }
}
