//! Changes one setting in a request's text, as that request's engine would have it written.
//!
//! This is the inverse of `read`. `places` finds the keys that write a field, and `names` says what
//! an engine calls one that is not there yet. `shorthands`, `sillytavern` and `lm_studio` write the
//! fields that an engine has in another form. Each edit is then read back, and is refused if it
//! would not mean what was asked.

mod lm_studio;
mod names;
mod outline;
mod places;
mod shorthands;
mod sillytavern;

pub use outline::{Outline, WrittenSetting};

use super::fields::Field;
use super::read::keys::{Key, classify};
use super::read::pending::PendingParams;
use super::read::values::{self, Context};
use super::{Dialect, ReadOptions};
use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::{self, Document, Json, excerpt};
use crate::limits;

/// A value, with the text in which it is to be written.
struct Value {
    json: Json,
    text: String,
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self { text: json.to_string(), json }
    }
}

/// The result of arithmetic on a user's numbers, without the noise in its last digits.
fn tidy(number: f64) -> Json {
    Json::number(json::parse_float(&format!("{number:.13e}")).unwrap_or(number))
}

/// A request's text, with what it meant before any edit.
pub(crate) struct Editor<'a> {
    document: Document,
    asked: Option<Dialect>,
    context: Context<'a>,
    before: PendingParams,
}

fn canonical_field(name: &str) -> Result<Field> {
    let known = Field::canonical().find(|field| field.name() == name);
    known.ok_or_else(|| {
        let meant = match classify(name) {
            Key::Setting(field) => Field::canonical().find(|&own| own == field).map(Field::name),
            Key::NearMiss(name) => Some(name),
            _ => None,
        };
        let message = format!("field must be a canonical field's name, got {}", excerpt(name));
        Diagnostic::new(Code::UnknownField, "field", message).suggesting(meant).into()
    })
}

fn read(request: &Json, asked: Option<Dialect>, context: Context<'_>) -> Result<PendingParams> {
    let mut pending = values::read(request, asked, context)?;
    pending.convert_dialect_values();
    Ok(pending)
}

/// Whether two values are equal, but for rounding in a change of scale.
fn agree(a: &Json, b: &Json) -> bool {
    let near = |(a, b): (f64, f64)| (a - b).abs() <= 1e-12 * a.abs().max(1.0);
    let has_fraction = matches!(a, Json::Float(_)) || matches!(b, Json::Float(_));
    a == b
        || (has_fraction
            && super::setting::amount(a).zip(super::setting::amount(b)).is_some_and(near))
}

impl<'a> Editor<'a> {
    pub fn new(text: &str, options: &ReadOptions<'a>) -> Result<Self> {
        limits::check("params", text.len(), limits::PARAMETER_BYTES, "bytes")?;
        let document = Document::new(text)?;
        let context = Context { vocabulary: options.vocabulary, ..Context::default() };
        let before = read(&document.value(&[]), options.dialect, context)?;
        Ok(Self { document, asked: options.dialect, context, before })
    }

    fn dialect(&self) -> Dialect {
        self.before.dialect
    }

    /// Sets a field to some JSON or, without any, takes it out. Returns the new text.
    pub fn edit(mut self, field: &str, value: Option<&str>) -> Result<String> {
        let field = canonical_field(field)?;
        let parse = |text: &str| {
            let json = json::parse(text)
                .map_err(|error| error.within(format_args!("value")).blaming("value"))?;
            Ok::<_, Error>(Value { json, text: text.trim_ascii().into() })
        };
        let value = value.map(parse).transpose()?.filter(|value| value.json != Json::Null);
        let value = value.as_ref();
        let is_done = self.edit_sillytavern(field, value)?
            || self.edit_lm_studio(field, value)?
            || self.edit_shorthand(field, value)?;
        if !is_done {
            self.write(field, value)?;
        }
        self.check(field, value).map(|()| self.document.into_text())
    }

    /// Changes every key of the field, or adds one.
    fn write(&mut self, field: Field, value: Option<&Value>) -> Result<()> {
        let places = self.places(field);
        let Some(value) = value else { return self.remove(places) };
        // A null only holds a place, so it is filled if nothing else writes the field.
        let is_filled = |path: &&Vec<usize>| self.document.source(path) != "null";
        let filled: Vec<_> = places.iter().filter(is_filled).collect();
        let targets = if filled.is_empty() { places.iter().take(1).collect() } else { filled };
        if targets.is_empty() {
            return self.add(field, value);
        }
        targets.into_iter().try_for_each(|path| self.document.replace(path, &value.text))
    }

    /// Removes keys, or sets them to null where the dialect is known by them alone.
    fn remove(&mut self, places: Vec<Vec<usize>>) -> Result<()> {
        let mut without = Document::new(self.document.source(&[]))?;
        without.remove(places.clone())?;
        if read(&without.value(&[]), self.asked, self.context)?.dialect == self.dialect() {
            return self.document.remove(places);
        }
        places.iter().try_for_each(|path| self.document.replace(path, "null"))
    }

    fn refusal(&self, field: Field, rest: &str) -> Error {
        let message =
            format!("{} cannot be set so in dialect {}: {rest}", field.name(), self.dialect());
        Error::on(Code::Unsupported, field.name(), message)
    }

    /// Fails if the new text has no new error, and yet does not differ from the old in just this value.
    fn check(&self, field: Field, value: Option<&Value>) -> Result<()> {
        let after = read(&self.document.value(&[]), self.asked, self.context)?;
        if after.dialect != self.dialect() {
            let rest = format!("the request would then be read in dialect {}", after.dialect);
            return Err(self.refusal(field, &rest));
        }
        if after.errors.iter().any(|error| !self.before.errors.contains(error)) {
            return Ok(());
        }
        let others = Field::canonical()
            .filter(|&other| other != field && self.before.errors == after.errors);
        // A default that follows from the field may change with it.
        for other in
            others.filter(|&other| self.before.is_written(other) || after.is_written(other))
        {
            if !agree(&self.before.settings.json(other), &after.settings.json(other)) {
                return Err(self.refusal(field, &format!("that would change {} too", other.name())));
            }
        }
        let Some(value) = value else { return Ok(()) };
        let alone = Json::object([(field.name(), value.json.clone())]);
        let meant = read(&alone, Some(Dialect::Canonical), self.context)?;
        let found = after.settings.json(field);
        if meant.errors.is_empty()
            && meant.is_written(field)
            && !agree(&meant.settings.json(field), &found)
        {
            let rest = format!("{} would be read as {}", value.json.quoted(), found.quoted());
            return Err(self.refusal(field, &rest));
        }
        Ok(())
    }
}
