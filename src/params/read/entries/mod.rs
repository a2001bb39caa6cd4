//! Lists the keys of a request, from wherever its engine keeps them.

pub(crate) mod lm_studio;
pub(crate) mod sillytavern;

use std::borrow::Cow;

use super::Context;
use super::keys::{self, Key, Off, is_listed, member};
use super::pending::MAX_DIAGNOSTICS;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::Json;
use crate::limits;
use crate::params::dialect::{Dialect, Quirk};
use crate::params::documents::wrapped_schema;
use crate::params::fields::Field;
use crate::params::lists::without_blanks;
use crate::params::setting::amount;
use crate::spelling::same_key;

/// The most keys that a request may have. No real request comes near this.
const MAX_KEYS: usize = 1024;

const ONLY_IN_OLLAMA: &str = "keep_alive num_ctx num_predict num_keep num_batch num_gpu num_thread";

pub(crate) struct Entry<'a> {
    /// The key as the caller wrote it.
    pub key: Cow<'a, str>,
    pub kind: Key,
    pub value: Cow<'a, Json>,
}

/// The keys of a request as one flat list, with the diagnostics found while listing them.
#[derive(Default)]
pub(crate) struct Entries<'a> {
    pub list: Vec<Entry<'a>>,
    pub warnings: Vec<Diagnostic>,
    pub errors: Vec<Diagnostic>,
    /// The dialect that the request's shape points to.
    inferred_dialect: Option<Dialect>,
    /// The model's context length, which is what `max_length: 0` means in onnxruntime-genai.
    context_length: Option<&'a Json>,
}

impl<'a> Entries<'a> {
    pub fn of(request: &'a Json) -> Result<Self> {
        if !matches!(request, Json::Object(_)) {
            let message = format!("the parameters must be a JSON object, got {}", request.quoted());
            return Err(Error::new(Code::InvalidType, message));
        }
        let mut entries = Self::default();
        entries.add_members(request).map(|()| entries)
    }

    fn add_members(&mut self, object: &'a Json) -> Result<()> {
        for (key, value) in object.members() {
            limits::check("params", self.list.len() + 1, MAX_KEYS, "keys or more")?;
            let is_opened = matches!(value, Json::Object(_)) && self.open(key, value)?;
            let kind = if is_opened { Key::Envelope } else { keys::classify(key) };
            self.list.push(Entry { key: key.into(), kind, value: Cow::Borrowed(value) });
            if matches!(kind, Key::Wrapper) {
                self.add_members(value)?;
            }
        }
        Ok(())
    }

    /// Adds the settings that an engine nests under `key`, such as `reasoning.effort`. Returns
    /// whether `key` is such a place. Plain wrappers are left to `add_members`.
    fn open(&mut self, key: &str, object: &'a Json) -> Result<bool> {
        let is_setting = |(key, _): &(String, Json)| {
            matches!(keys::classify(key), Key::Setting(_) | Key::NearMiss(_) | Key::Missing(_))
                || same_key(key, "past_present_share_buffer")
        };
        let mut lift = |inner: &str, field| {
            let value = member(object, inner).cloned();
            value.map(|value| self.add(format!("{key}.{inner}"), field, value)).is_some()
        };
        if same_key(key, "text") {
            lift("format", Field::ResponseFormat);
        } else if same_key(key, "reasoning") {
            lift("max_tokens", Field::ThinkingBudget);
            lift("effort", Field::ReasoningEffort);
            lift("enabled", Field::Think);
        } else if same_key(key, "thinking") {
            lift("budget_tokens", Field::ThinkingBudget);
            let kind = member(object, "type").and_then(Json::as_str);
            let thinks = kind.map_or(Json::Null, |kind| Json::Bool(!same_key(kind, "disabled")));
            self.add(format!("{key}.type"), Field::Think, thinks);
        } else if same_key(key, "load_params") {
            lift("seed", Field::Seed);
        } else if same_key(key, "model") {
            lift("eos_token_id", Field::EosTokenId);
            self.context_length = member(object, "context_length");
        } else if same_key(key, "search") && object.members().iter().take(MAX_KEYS).any(is_setting)
        {
            self.inferred_dialect = Some(Dialect::OnnxRuntimeGenAi);
            self.add_members(object)?;
        } else if same_key(key, "inference_params") {
            self.inferred_dialect = Some(Dialect::LmStudio);
            self.add_members(object)?;
        } else if let Some(fields) =
            member(object, "fields").filter(|_| is_listed("operation load", key))
        {
            self.inferred_dialect = Some(Dialect::LmStudio);
            limits::check("params", self.list.len() + fields.items().len(), MAX_KEYS, "keys")?;
            fields.items().iter().for_each(|field| lm_studio::add(field, self));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn add(&mut self, key: String, field: Field, value: Json) {
        self.add_as(key, Key::Setting(field), value);
    }

    fn add_as(&mut self, key: String, kind: Key, value: Json) {
        self.list.push(Entry { key: key.into(), kind, value: Cow::Owned(value) });
    }

    fn refuse(&mut self, code: Code, key: &str, rest: &str) {
        let has_room = self.errors.len() < MAX_DIAGNOSTICS;
        self.errors.extend(has_room.then(|| Diagnostic::new(code, key, format!("{key} {rest}"))));
    }

    /// Takes out the entries with this key, and returns the first that has a value.
    fn remove(&mut self, name: &str) -> Option<(String, Json)> {
        let removed: Vec<_> =
            self.list.extract_if(.., |entry| same_key(&entry.key, name)).collect();
        let entry = removed.into_iter().find(|entry| *entry.value != Json::Null)?;
        Some((entry.key.into_owned(), entry.value.into_owned()))
    }

    pub fn value_of(&self, field: Field) -> Option<&Json> {
        let is_it = |entry: &&Entry<'_>| entry.sets(field) && *entry.value != Json::Null;
        self.list.iter().find(is_it).map(|entry| &*entry.value)
    }

    /// Whether the field is written, as a number other than `off`.
    fn is_on(&self, field: Field, off: f64) -> bool {
        self.value_of(field).and_then(amount).is_some_and(|value| value != off)
    }

    /// Chooses the dialect. One that is named or asked for wins over one that the keys suggest.
    pub fn dialect(&self, asked: Option<Dialect>) -> Result<Dialect> {
        let mut chosen = asked;
        let names_one =
            |entry: &&Entry<'_>| matches!(entry.kind, Key::Dialect) && !entry.value.is_blank();
        for entry in self.list.iter().filter(names_one) {
            let own = Dialect::from_json(&entry.value)?;
            // Canonical parameters already have their dialect applied, so they override any other.
            if let Some(other) = chosen.filter(|&other| other != own && own != Dialect::Canonical) {
                let message = format!("the request names dialect {own}, but {other} was asked for");
                return Err(Error::on(Code::Conflict, &entry.key, message));
            }
            chosen = Some(own);
        }
        let has = |marks| self.list.iter().any(|entry| is_listed(marks, &entry.key));
        let marked = || match () {
            () if has("transformers_version _from_model_config") => Some(Dialect::HuggingFace),
            () if has("sampler_priority sampler_order") => Some(Dialect::SillyTavern),
            () if has(ONLY_IN_OLLAMA) => self.inferred_dialect.or(Some(Dialect::Ollama)),
            () => self.inferred_dialect,
        };
        Ok(chosen.or_else(marked).unwrap_or_default())
    }

    /// Rewrites the keys whose meaning depends on the dialect or on other keys.
    pub fn translate(&mut self, dialect: Dialect, context: Context<'_>) {
        let profile = dialect.profile();
        if dialect == Dialect::SillyTavern {
            sillytavern::translate(self, context.vocabulary);
        }
        lm_studio::read_markers(self, context.vocabulary);
        if profile.quirks.contains(&Quirk::LengthKeysOutrankEachOther) {
            self.keep_one_length();
        }
        let choices = self.value_of(Field::N).and_then(amount);
        for entry in &mut self.list {
            let is = |name| same_key(&entry.key, name);
            match entry.kind {
                Key::Unknown | Key::NearMiss(_) if is_listed(profile.envelope, &entry.key) => {
                    entry.kind = Key::Envelope;
                }
                // A `best_of` equal to `n` returns every choice, so it changes nothing.
                Key::Missing(_)
                    if is("best_of") && choices.is_some() && amount(&entry.value) == choices =>
                {
                    entry.kind = Key::Envelope;
                }
                Key::Setting(Field::EosTokenId)
                    if is("end_id") && amount(&entry.value) == Some(-1.0) =>
                {
                    entry.kind = Key::Setting(Field::IgnoreEos);
                    entry.value = Cow::Owned(Json::Bool(true));
                }
                // A preset saves the empty boxes of its form as empty stop strings.
                Key::Setting(Field::Stop) if is("antiprompt") || is("stopping_strings") => {
                    entry.value = Cow::Owned(without_blanks(&entry.value));
                }
                Key::Setting(Field::MaxLength)
                    if dialect == Dialect::OnnxRuntimeGenAi && Off::At(0).is(&entry.value) =>
                {
                    entry.value = Cow::Borrowed(self.context_length.unwrap_or(&Json::Null));
                }
                Key::Setting(Field::JsonSchema) => entry.unwrap_schema(),
                _ => {}
            }
        }
    }

    /// Keeps the highest-ranking key for the output length, and warns of others that disagree.
    fn keep_one_length(&mut self) {
        let ranked = ["n_predict", "max_completion_tokens", "max_tokens"];
        let place =
            |name| self.list.iter().position(|e| same_key(&e.key, name) && !e.value.is_blank());
        let places: Vec<usize> = ranked.into_iter().filter_map(place).collect();
        for &loser in places.iter().skip(1) {
            let (winner, entry) = (&self.list[places[0]], &self.list[loser]);
            if amount(&entry.value) != amount(&winner.value) {
                let message = format!("{} has no effect because {} wins", entry.key, winner.key);
                let warning = Diagnostic::new(Code::NoEffect, &entry.key, message);
                self.warnings.push(warning.related_to(&winner.key));
                self.list[loser].kind = Key::Envelope;
            }
        }
    }
}

impl Entry<'_> {
    pub fn sets(&self, field: Field) -> bool {
        matches!(self.kind, Key::Setting(own) if own == field)
    }

    fn unwrap_schema(&mut self) {
        let parsed = self.value.as_str().and_then(|text| crate::json::parse(text).ok());
        if let Some(schema) = wrapped_schema(parsed.as_ref().unwrap_or(&self.value)) {
            self.value = Cow::Owned(schema.clone());
        }
    }
}
