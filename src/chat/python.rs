//! The parts of Python that chat templates rely on, and that minijinja leaves to its caller.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

use super::escape::SEPARATORS;
use crate::json::Json;

pub(super) fn value_of(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(value) => Value::from(*value),
        Json::Integer(value) => i64::try_from(*value).map_or(Value::from(*value), Value::from),
        Json::Float(value) => Value::from(*value),
        Json::Text(text) => Value::from(text.as_str()),
        Json::List(items) => Value::from(items.iter().map(value_of).collect::<Vec<_>>()),
        Json::Object(members) => {
            Value::from_pairs(members.iter().map(|(key, value)| (key.as_str(), value_of(value))))
        }
    }
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub(super) fn raise_exception(message: Value) -> Result<Value, Error> {
    Err(failure(message.to_string()))
}

pub(super) fn strftime_now(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format))
        .map_err(|_| failure(format!("{format:?} is no format of a date")))?;
    Ok(text)
}

/// In Python, strings and dictionaries count as sequences, and `None` cannot be iterated.
pub(super) fn is_iterable(value: &Value) -> bool {
    use ValueKind::{Iterable, Map, Seq, String, Undefined};
    matches!(value.kind(), String | Seq | Map | Iterable | Undefined)
}

/// A float as Python prints it, such as `1.0`, `1e-05` or `1e+16`.
fn float_text(value: f64) -> String {
    let text = format!("{value:?}");
    match text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?))) {
        Some::<(_, i32)>((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

/// Python's `str`. minijinja prints values the same way, apart from very large and small floats.
pub(super) fn to_text(value: &Value) -> Result<String, Error> {
    let is_plain = matches!(value.kind(), ValueKind::String | ValueKind::Undefined);
    if is_plain { Ok(value.to_string()) } else { repr(value, 0) }
}

fn repr(value: &Value, depth: usize) -> Result<String, Error> {
    check_depth(depth)?;
    let item = |item: Value| match value.kind() {
        ValueKind::Map => Ok(format!("{item:?}: {}", repr(&value.get_item(&item)?, depth + 1)?)),
        _ => repr(&item, depth + 1),
    };
    let items =
        || Ok::<_, Error>(value.try_iter()?.map(item).collect::<Result<Vec<_>, _>>()?.join(", "));
    Ok(match value.kind() {
        ValueKind::Number if !value.is_integer() => float_text(f64::try_from(value.clone())?),
        ValueKind::Seq if !value.is_tuple() => format!("[{}]", items()?),
        ValueKind::Map => format!("{{{}}}", items()?),
        _ => format!("{value:?}"),
    })
}

/// A template can nest a value without end, and writing that would overflow the stack.
fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > 2 * crate::limits::NESTING {
        Err(failure("a value is nested too deeply"))
    } else {
        Ok(())
    }
}

/// The options of Python's `json.dumps`.
struct Dumps {
    ensure_ascii: bool,
    indent: Option<usize>,
    sort_keys: bool,
    comma: String,
    colon: String,
}

/// transformers replaces Jinja's `tojson` with `json.dumps`, which does not escape HTML.
pub(super) fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let separators: Option<Vec<String>> = options.get("separators")?;
    let [comma, colon] = match separators {
        Some(pair) => pair.try_into().map_err(|_| failure("separators must be a pair"))?,
        None => [if indent.is_some() { "," } else { ", " }.into(), ": ".into()],
    };
    let dumps = Dumps {
        ensure_ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
        sort_keys: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
        indent: indent.map(|width| width.min(64)),
        comma,
        colon,
    };
    options.assert_all_used()?;
    let mut text = String::new();
    dumps.value(value, 0, &mut text).map(|()| text)
}

impl Dumps {
    fn value(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
        check_depth(depth)?;
        match value.kind() {
            ValueKind::None => *out += "null",
            ValueKind::Bool => *out += if value.is_true() { "true" } else { "false" },
            ValueKind::Number if value.is_integer() => *out += &value.to_string(),
            ValueKind::Number => *out += &float_text(f64::try_from(value.clone())?),
            ValueKind::String => self.string(value.as_str().unwrap_or_default(), out),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
                self.container(value, depth, out)?;
            }
            kind => return Err(failure(format!("a value that is {kind} cannot be JSON"))),
        }
        Ok(())
    }

    fn container(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
        let is_object = value.kind() == ValueKind::Map;
        // Iterating over an object gives its keys.
        let mut items: Vec<Value> = value.try_iter()?.collect();
        if is_object && self.sort_keys {
            items.sort();
        }
        out.push(if is_object { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                *out += &self.comma;
            }
            self.new_line(depth + 1, out);
            if is_object {
                self.string(&item.to_string(), out);
                *out += &self.colon;
                self.value(&value.get_item(item)?, depth + 1, out)?;
            } else {
                self.value(item, depth + 1, out)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth, out);
        }
        out.push(if is_object { '}' } else { ']' });
        Ok(())
    }

    fn new_line(&self, depth: usize, out: &mut String) {
        if let Some(width) = self.indent {
            out.push('\n');
            out.extend(std::iter::repeat_n(' ', width * depth));
        }
    }

    fn string(&self, text: &str, out: &mut String) {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return *out += &quoted;
        }
        for character in quoted.chars() {
            if character < '\x7F' || SEPARATORS.contains(&character) {
                out.push(character);
            } else {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    *out += &format!("\\u{unit:04x}");
                }
            }
        }
    }
}
