//! Writes calls as their model would, for chat templates that leave them out.

use super::Call;
use super::format::{Arguments, Format, Members, Notation, Part, Quote};
use crate::json::Json;

fn joined<T>(items: &[T], between: &str, write: impl Fn(&T) -> String) -> String {
    items.iter().map(write).collect::<Vec<_>>().join(between)
}

fn members(all: &[(String, Json)], form: &Members, write: impl Fn(&Json) -> String) -> String {
    let Members { open, before_key, colon, after_value, comma, close, .. } = *form;
    let member = |(key, value): &(String, Json)| {
        format!("{before_key}{key}{colon}{}{after_value}", write(value))
    };
    format!("{open}{}{close}", joined(all, comma, member))
}

/// Writes a value in `notation`, or else in JSON with the spaces that chat templates put there.
fn value(json: &Json, notation: Option<&Notation>) -> String {
    let inner = |json: &Json| value(json, notation);
    let objects = notation.and_then(|notation| notation.objects);
    match (json, notation.map(|notation| &notation.quotes[0]), objects) {
        (Json::Text(text), Some(Quote::Raw(mark)), _) => format!("{mark}{text}{mark}"),
        (Json::List(items), ..) => {
            format!("[{}]", joined(items, objects.map_or(", ", |form| form.comma), inner))
        }
        (Json::Object(all), _, Some(form)) => members(all, form, inner),
        (Json::Object(all), _, None) => {
            let member =
                |(key, json): &(String, Json)| format!("{}: {}", Json::text(key), inner(json));
            format!("{{{}}}", joined(all, ", ", member))
        }
        _ => json.to_string(),
    }
}

/// Writes JSON with the spaces that chat templates put there.
pub(crate) fn spaced_json(json: &Json) -> String {
    value(json, None)
}

impl Format {
    pub fn write(&self, calls: &[Call]) -> String {
        let layout = &self.layouts[0];
        let block = |calls: &&[Call]| {
            let all =
                joined(calls, layout.separator.unwrap_or(""), |call| self.parts(layout.call, call));
            let [before, after] =
                [layout.before, layout.after].map(|parts| self.parts(parts, &calls[0]));
            [self.opener.concat(), before, all, after].concat()
        };
        let in_a_block = if layout.separator.is_some() { usize::MAX } else { 1 };
        joined(&calls.chunks(in_a_block).collect::<Vec<_>>(), "\n", block)
    }

    fn parts(&self, parts: &[Part], call: &Call) -> String {
        joined(parts, "", |part| match part {
            Part::Text(text) => (*text).into(),
            Part::Name => call.name.clone(),
            Part::QuotedName => Json::text(&call.name).to_string(),
            Part::Id | Part::Optional(_) => String::new(),
            Part::Arguments => match self.arguments {
                Arguments::Json => value(&Json::Object(call.arguments.clone()), None),
                Arguments::Typed(form, notation) => {
                    members(&call.arguments, form, |json| value(json, Some(notation)))
                }
                Arguments::Untyped(form, [start, end]) => members(&call.arguments, form, |json| {
                    let text = json.as_str().map_or_else(|| value(json, None), str::to_owned);
                    format!("{start}{text}{end}")
                }),
            },
        })
    }
}
