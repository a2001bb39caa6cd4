//! A JSON tree that keeps the order of keys, repeated keys, 64-bit integers and non-finite numbers.

use std::fmt::{self, Write};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Json {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// Makes a number, as an integer if that is exact, so that `40.0` and `40` are equal.
    pub fn number(value: f64) -> Self {
        let exact = value.abs() <= (1u64 << 53) as f64 && value.trunc() == value;
        if exact { Self::Integer((value as i64).into()) } else { Self::Float(value) }
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub fn object<const N: usize>(entries: [(&str, Json); N]) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// Returns the member with exactly this key. A null member counts as absent.
    pub fn get(&self, key: &str) -> Option<&Json> {
        let Self::Object(entries) = self else { return None };
        entries.iter().find(|entry| entry.0 == key && entry.1 != Self::Null).map(|entry| &entry.1)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The items of a list, or else the value itself as the only item.
    pub fn items(&self) -> &[Json] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// Returns the members of an object. Any other value has none.
    pub fn members(&self) -> &[(String, Json)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// Whether this is null or an empty placeholder.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Object(entries) => entries.is_empty(),
            _ => false,
        }
    }

    /// Whether the value holds NaN or an infinity, which strict JSON cannot express.
    pub fn has_non_finite(&self) -> bool {
        match self {
            Self::Float(value) => !value.is_finite(),
            Self::List(items) => items.iter().any(Self::has_non_finite),
            Self::Object(entries) => entries.iter().any(|(_, value)| value.has_non_finite()),
            _ => false,
        }
    }

    /// Finds a key that occurs twice in one object, at any depth.
    pub fn repeated_key(&self) -> Option<&str> {
        let mut seen = std::collections::HashSet::new();
        match self {
            Self::List(items) => items.iter().find_map(Self::repeated_key),
            _ => self.members().iter().find_map(|(key, value)| {
                if seen.insert(key) { value.repeated_key() } else { Some(key) }
            }),
        }
    }

    /// Returns the value's JSON text, shortened to fit in a message.
    pub fn quoted(&self) -> String {
        excerpt(&self.to_string())
    }
}

/// The JSON pointer of what lies under `key` at `path`.
pub(crate) fn pointer_to(path: &str, key: &str) -> String {
    format!("{path}/{}", excerpt(key).replace('~', "~0").replace('/', "~1"))
}

/// Shortens a text to fit in a message.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(80);
    if end == text.len() { text.to_owned() } else { format!("{}…", &text[..end]) }
}

fn write_string(text: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    out.write_char('"')?;
    for c in text.chars() {
        match c {
            '"' | '\\' => write!(out, "\\{c}"),
            '\n' => out.write_str("\\n"),
            '\t' => out.write_str("\\t"),
            // DEL is escaped too, because the grammar engine does not accept it raw.
            _ if c.is_ascii_control() => write!(out, "\\u{:04x}", c as u32),
            _ => out.write_char(c),
        }?;
    }
    out.write_char('"')
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(value) => write!(out, "{value}"),
            Self::Integer(value) => {
                write!(out, "{}{}", if *value < 0 { "-" } else { "" }, value.unsigned_abs() as u64)
            }
            Self::Float(value) if value.is_finite() => write!(out, "{value:?}"),
            Self::Float(value) if value.is_nan() => out.write_str("NaN"),
            Self::Float(value) => {
                out.write_str(if *value < 0.0 { "-Infinity" } else { "Infinity" })
            }
            Self::Text(text) => write_string(text, out),
            Self::List(items) => {
                out.write_char('[')?;
                items
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, item)| write!(out, "{}{item}", separator(index)))?;
                out.write_char(']')
            }
            Self::Object(members) => {
                out.write_char('{')?;
                for (index, (key, value)) in members.iter().enumerate() {
                    out.write_str(separator(index))?;
                    write_string(key, out)?;
                    write!(out, ":{value}")?;
                }
                out.write_char('}')
            }
        }
    }
}
