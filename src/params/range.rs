//! The numbers that a field allows.

use std::fmt;

use crate::json::Json;

/// An interval of finite numbers, and perhaps one more value that means "off".
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub min: f64,
    pub max: f64,
    pub excludes_min: bool,
    pub excludes_max: bool,
    pub off: Option<i8>,
}

impl Range {
    pub const ANY: Self = Self::closed(f64::MIN, f64::MAX);

    pub const fn closed(min: f64, max: f64) -> Self {
        Self { min, max, excludes_min: false, excludes_max: false, off: None }
    }

    pub const fn at_least(min: f64) -> Self {
        Self::closed(min, f64::MAX)
    }

    pub const fn above(min: f64) -> Self {
        Self { excludes_min: true, ..Self::at_least(min) }
    }

    pub const fn up_to(self, max: f64) -> Self {
        Self { max, ..self }
    }

    pub const fn below(self, max: f64) -> Self {
        Self { max, excludes_max: true, ..self }
    }

    /// Also allows -1, which engines use for "off".
    pub const fn or_off(self) -> Self {
        Self { off: Some(-1), ..self }
    }

    /// Returns the lower and the upper bound, with `None` for an end that is unbounded.
    pub fn bounds(&self) -> [Option<f64>; 2] {
        [self.min, self.max].map(|end| Some(end).filter(|end| end.abs() < f64::MAX))
    }

    pub fn is_off(&self, value: f64) -> bool {
        self.off.is_some_and(|off| value == f64::from(off))
    }

    pub fn contains(&self, value: f64) -> bool {
        let excluded =
            (self.excludes_min && value == self.min) || (self.excludes_max && value == self.max);
        self.is_off(value) || ((self.min..=self.max).contains(&value) && !excluded)
    }
}

/// A range is written as the words that follow "a number" in a message, such as "in [0, 1]".
impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (min, max) = (Json::number(self.min), Json::number(self.max));
        match (self.min == f64::MIN, self.max == f64::MAX) {
            (true, true) => f.write_str("that is finite")?,
            (false, true) => write!(f, "{} {min}", if self.excludes_min { ">" } else { ">=" })?,
            (true, false) => write!(f, "<= {max}")?,
            _ if self.min == self.max => write!(f, "equal to {min}")?,
            _ => {
                let open = if self.excludes_min { '(' } else { '[' };
                let close = if self.excludes_max { ')' } else { ']' };
                write!(f, "in {open}{min}, {max}{close}")?;
            }
        }
        self.off.map_or(Ok(()), |off| write!(f, ", or {off} for none"))
    }
}
