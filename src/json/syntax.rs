//! Text to [`Json`], with syntax errors that say what to mend.

use std::borrow::Cow;

use serde::Deserialize;

use super::value::{Json, NON_FINITE_MARK};
use crate::error::{Code, Error, Result};
use crate::limits;

/// Parses JSON, and also the bare `NaN` and `Infinity` that Python writes.
pub(crate) fn parse(text: &str) -> Result<Json> {
    let text = prepare(text)?;
    let mut parser = serde_json::Deserializer::from_str(&text);
    // `prepare` has checked the depth against our own limit.
    parser.disable_recursion_limit();
    Json::deserialize(&mut parser)
        .and_then(|json| parser.end().map(|()| json))
        .map_err(|fault| Error::new(Code::InvalidJson, explain_syntax(&text, &fault)))
}

/// Checks the depth, and wraps non-finite numbers in strings that [`Json`] unwraps again.
fn prepare(text: &str) -> Result<Cow<'_, str>> {
    let bytes = text.as_bytes();
    let mut rewritten = String::new();
    let (mut at, mut copied, mut depth, mut in_string) = (0, 0, 0usize, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            _ if in_string => {}
            b'[' | b'{' if depth == limits::NESTING => {
                let message = format!("JSON nests deeper than {depth} levels at byte {at}");
                return Err(Error::new(Code::LimitExceeded, message));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'N' | b'I' | b'-' => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| text[at..].starts_with(**word)) {
                    rewritten.extend([&text[copied..at], "\"", NON_FINITE_MARK, word, "\""]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    Ok(if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(rewritten + &text[copied..]) })
}

/// The parser's message, with its line and column, and the likely cause.
pub(crate) fn explain_syntax(text: &str, fault: &serde_json::Error) -> String {
    let line = text.split('\n').nth(fault.line().saturating_sub(1)).unwrap_or("");
    let rest = &line[line.floor_char_boundary(fault.column().saturating_sub(1))..];
    let before = &line[..line.len() - rest.len()];
    let cause = match rest.chars().next() {
        _ if fault.is_data() => "",
        _ if text.trim().is_empty() => "; the text is empty",
        _ if text.starts_with("version https://git-lfs") => "; this is a Git LFS pointer",
        _ if text.contains('\0') => {
            "; this looks like UTF-16 read as UTF-8, so pass the file's bytes"
        }
        _ if fault.is_eof() => "; the text is cut off",
        Some('/' | '#') => "; JSON has no comments",
        Some('\'') => "; JSON strings take double quotes",
        Some('“' | '”' | '‘' | '’' | '„') => "; replace the typographic quotes with \"",
        Some('<') => "; this looks like a web page",
        Some('`') => "; remove the code fence",
        Some('\u{A0}' | '\u{200B}' | '\u{FEFF}') => "; there is an invisible character here",
        Some('0'..='9') if before.ends_with(',') => "; write decimals with a point, not a comma",
        _ if ["True", "False", "None"].iter().any(|word| rest.starts_with(word)) => {
            "; JSON spells Python's True, False and None as true, false and null"
        }
        _ => "",
    };
    format!("not valid JSON: {fault}{cause}")
}
