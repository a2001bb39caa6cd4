//! Renders a chat template with minijinja, set up as Python's transformers sets up Jinja.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, Value};

use super::python::{self, value_of};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::limits;

const NAME: &str = "chat";
const FIELD: &str = "chat_template";
const MAX_SOURCE_BYTES: usize = 1 << 20;

/// The instructions that a template may run: some for any prompt, some for each byte of input, and
/// some for each pair of messages, since several templates look at all others from each one.
const FUEL: u64 = 1_000_000;
const FUEL_PER_BYTE: u64 = 100;
const FUEL_PER_PAIR: u64 = 100;
const MAX_FUEL: u64 = 500_000_000;

pub(super) struct Jinja {
    environment: Environment<'static>,
    /// Variables such as `bos_token`, which every rendering gets.
    special_tokens: Vec<(String, Json)>,
}

/// transformers adds a block, `generation`, which only marks the assistant's text for training.
fn without_generation_blocks(source: &str) -> String {
    let mut pieces = source.split("{%");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let inside = piece.split("%}").next().unwrap_or_default();
        result += "{%";
        result += &match inside.trim_matches(|c: char| c == '-' || c.is_whitespace()) {
            "generation" => piece.replacen("generation", "with", 1),
            "endgeneration" => piece.replacen("endgeneration", "endwith", 1),
            _ => piece.to_owned(),
        };
    }
    result
}

fn error_of(error: minijinja::Error) -> Error {
    let line = error.line().map(|line| format!(" at line {line}")).unwrap_or_default();
    if error.kind() == ErrorKind::OutOfFuel {
        let message = format!("the chat template does not end: it was stopped{line}");
        return Error::on(Code::LimitExceeded, FIELD, message);
    }
    let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    Error::on(Code::InvalidTemplate, FIELD, format!("the chat template fails{line}: {cause}"))
}

/// About the length of a value's JSON text.
fn size(json: &Json) -> u64 {
    8 + match json {
        Json::Text(text) => text.len() as u64,
        Json::List(items) => items.iter().map(size).sum(),
        _ => json.members().iter().map(|(key, value)| key.len() as u64 + size(value)).sum(),
    }
}

impl Jinja {
    pub fn new(source: &str, special_tokens: Vec<(String, Json)>) -> Result<Self> {
        limits::check(FIELD, source.len(), MAX_SOURCE_BYTES, "bytes")?;
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(error_of)?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", python::raise_exception);
        environment.add_function("strftime_now", python::strftime_now);
        environment.add_filter("tojson", python::tojson);
        environment.add_filter("string", python::to_text);
        environment.set_formatter(|out, _, value| Ok(out.write_str(&python::to_text(value)?)?));
        environment.add_test("iterable", python::is_iterable);
        environment.add_test("sequence", python::is_iterable);
        // Jinja reads every kind of line ending in a template as a line feed.
        let source = source.trim_start_matches('\u{FEFF}').replace("\r\n", "\n");
        environment
            .add_template_owned(NAME, without_generation_blocks(&source))
            .map_err(error_of)?;
        Ok(Self { environment, special_tokens })
    }

    /// Of two variables with one name, the later one holds.
    pub fn render(&self, variables: &[(String, Json)]) -> Result<String> {
        let bytes: u64 = variables.iter().map(|(_, value)| size(value)).sum();
        let messages = variables.iter().find(|(name, _)| name == "messages");
        let count = messages.map_or(0, |(_, messages)| messages.items().len() as u64);
        let fuel = FUEL + FUEL_PER_BYTE * bytes + FUEL_PER_PAIR * count * count;
        // The clone shares the compiled template.
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(fuel.min(MAX_FUEL)));
        let variables = self.special_tokens.iter().chain(variables);
        let context =
            Value::from_pairs(variables.map(|(name, value)| (name.as_str(), value_of(value))));
        environment.get_template(NAME).and_then(|chat| chat.render(context)).map_err(error_of)
    }
}
