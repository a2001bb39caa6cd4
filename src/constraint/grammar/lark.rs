//! Writes grammars in llguidance's dialect of Lark.

use std::fmt::Write;

use crate::error::{Code, Error, Result};
use crate::json::Json;

/// Named definitions. Upper-case names are lexemes, which are regular and matched greedily.
#[derive(Default)]
pub(super) struct Rules {
    source: String,
    names: usize,
}

impl Rules {
    /// A number that no other name has.
    pub fn fresh(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    pub fn define(&mut self, name: &str, body: &str) {
        let _ = writeln!(self.source, "{name}: {body}");
    }

    fn add(&mut self, prefix: &str, attributes: &str, body: &str) -> String {
        let name = format!("{prefix}{}", self.fresh());
        self.define(&format!("{name}{attributes}"), body);
        name
    }

    pub fn rule(&mut self, body: &str) -> String {
        self.add("rule", "", body)
    }

    pub fn lexeme(&mut self, body: &str) -> String {
        self.add("LEXEME", "", body)
    }

    /// A lexeme that ends as soon as it can.
    pub fn lazy(&mut self, body: &str) -> String {
        self.add("lazy", "[lazy]", body)
    }

    pub fn with_start(self, start: &str) -> String {
        format!("start: {start}\n{}", self.source)
    }
}

pub(super) fn literal(text: &str) -> String {
    Json::text(text).to_string()
}

/// Whether a name or a pattern is that of one lexeme.
pub(super) fn is_lexeme(body: &str) -> bool {
    body.starts_with(|first: char| first == '/' || first.is_ascii_uppercase())
}

pub(super) fn one_of(options: impl Iterator<Item = String>) -> String {
    format!("({})", options.collect::<Vec<_>>().join(" | "))
}

/// `\d` and `\w` are ASCII, as in JavaScript and JSON Schema.
pub(super) fn regex(pattern: &str) -> Result<String> {
    let (what, span) = match regex_syntax::parse(pattern) {
        Ok(_) if pattern.is_empty() => return Ok(literal("")),
        Ok(_) => return Ok(format!("/{}/", llguidance::regex_to_lark(pattern, "dw"))),
        Err(regex_syntax::Error::Parse(fault)) => (fault.kind().to_string(), *fault.span()),
        Err(regex_syntax::Error::Translate(fault)) => (fault.kind().to_string(), *fault.span()),
        Err(other) => return Err(Error::new(Code::InvalidGrammar, other.to_string())),
    };
    let message = format!("line {}, column {}: {what}", span.start.line, span.start.column);
    Err(Error::new(Code::InvalidGrammar, message))
}
