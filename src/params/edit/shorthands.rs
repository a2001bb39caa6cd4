//! Writes the fields that a request, or its engine, has as a shorthand.

use super::{Editor, Value};
use crate::error::Result;
use crate::json::Json;
use crate::params::Dialect::{self, *};
use crate::params::Named;
use crate::params::fields::Field;
use crate::params::samplers::links;
use crate::params::setting::flag;
use crate::spelling::same_key;

impl Editor<'_> {
    /// Whether the request has this shorthand, or is of an engine that knows no other way.
    fn uses(&self, shorthand: Field, field: Field, engines: &[Dialect]) -> bool {
        !self.places(shorthand).is_empty()
            || (engines.contains(&self.dialect()) && self.places(field).is_empty())
    }

    /// Writes a shorthand, and keeps any key of the field itself in step with it.
    fn write_both(
        &mut self,
        shorthand: Field,
        json: Json,
        field: Field,
        value: Option<&Value>,
    ) -> Result<()> {
        self.write(shorthand, Some(&json.into()))?;
        if self.places(field).is_empty() { Ok(()) } else { self.write(field, value) }
    }

    /// Returns whether that has made the edit. If not, it has cleared the way for the field's own key.
    pub(super) fn edit_shorthand(&mut self, field: Field, value: Option<&Value>) -> Result<bool> {
        let json = value.map_or(&Json::Null, |value| &value.json);
        let formatted = self.before.settings.response_format.0.as_ref().map(|format| format.0);
        match (field, json) {
            (Field::Greedy, _)
                if let Some(is_greedy) = flag(json)
                    && self.uses(
                        Field::DoSample,
                        field,
                        &[HuggingFace, OnnxRuntimeGenAi, SillyTavern],
                    ) =>
            {
                self.write_both(Field::DoSample, Json::Bool(!is_greedy), field, value)?;
            }
            (Field::Logprobs, Json::Integer(1..))
                if self.uses(Field::TopLogprobs, field, &[LlamaCpp])
                    || [OpenAi, Ollama].contains(&self.dialect()) =>
            {
                self.write_top_logprobs(json)?;
            }
            (Field::LogprobsMode, Json::Text(mode))
                if ["raw", "processed"].contains(&&**mode)
                    && self.uses(Field::PostSamplingProbs, field, &[LlamaCpp]) =>
            {
                self.write_both(
                    Field::PostSamplingProbs,
                    Json::Bool(mode == "processed"),
                    field,
                    value,
                )?;
            }
            (Field::JsonSchema, Json::Object(_))
                if formatted == Some(field)
                    || (formatted.is_none()
                        && self.uses(Field::ResponseFormat, field, &[OpenAi, Ollama])
                        && self.places(field).is_empty()) =>
            {
                value.map(|schema| self.write_response_format(schema)).transpose()?;
            }
            (Field::ChatTemplateKwargs, _)
                if let Some(thinks @ Json::Bool(_)) = json.get("enable_thinking")
                    && self.places(Field::ReasoningEffort).is_empty()
                    && self.uses(Field::Think, field, &[Ollama]) =>
            {
                let level = json.get("reasoning_effort").unwrap_or(thinks);
                self.write(Field::Think, Some(&level.clone().into()))?;
                self.write(field, value)?;
            }
            (Field::FilterOrder, Json::List(names))
                if self.uses(Field::Samplers, field, &[LlamaCpp]) =>
            {
                self.write(Field::Samplers, Some(&self.chain_of(names).into()))?;
            }
            (Field::FilterOrder | Field::PenaltyOrder, _)
                if self.before.is_written(Field::Samplers) =>
            {
                return Err(
                    self.refusal(field, "samplers sets that order, and turns off what it omits")
                );
            }
            _ => return self.remove_shorthands(field, formatted).map(|()| false),
        }
        Ok(true)
    }

    fn remove_shorthands(&mut self, field: Field, formatted: Option<Field>) -> Result<()> {
        let shorthands: &[Field] = match field {
            Field::Greedy => &[Field::DoSample],
            Field::Logprobs => &[Field::TopLogprobs],
            Field::LogprobsMode => &[Field::PostSamplingProbs],
            Field::JsonWhitespace => &[Field::DisableAnyWhitespace],
            Field::ChatTemplateKwargs => &[Field::Think, Field::ReasoningEffort],
            _ if formatted == Some(field) => &[Field::ResponseFormat],
            _ => &[],
        };
        let mut places: Vec<_> = shorthands.iter().flat_map(|&other| self.places(other)).collect();
        // TensorRT-LLM writes `ignore_eos` as an `end_id` of -1.
        let is_ignoring =
            |path: &Vec<usize>| field == Field::IgnoreEos && self.document.source(path) == "-1";
        places.extend(self.find("end_id").filter(is_ignoring));
        self.remove(places)
    }

    /// Beside `top_logprobs`, `logprobs` is a switch. In OpenAI's older API it is the count itself.
    fn write_top_logprobs(&mut self, count: &Json) -> Result<()> {
        let own = self.places(Field::Logprobs).first().map(|path| self.document.value(path));
        if let Some(Json::Integer(_)) = own {
            self.write(Field::Logprobs, Some(&count.clone().into()))?;
            if self.places(Field::TopLogprobs).is_empty() {
                return Ok(());
            }
        } else if own.is_some() || self.dialect() != LlamaCpp {
            self.write(Field::Logprobs, Some(&Json::Bool(true).into()))?;
        }
        self.write(Field::TopLogprobs, Some(&count.clone().into()))
    }

    fn write_response_format(&mut self, schema: &Value) -> Result<()> {
        if !self.places(Field::JsonSchema).is_empty() {
            self.write(Field::JsonSchema, Some(schema))?;
        }
        let place = self.places(Field::ResponseFormat).into_iter().next();
        let wrapper =
            place.as_ref().map(|path| self.member(path, "json_schema").unwrap_or(path.clone()));
        // The format's name and its other keys stay.
        if let Some(old) = wrapper.and_then(|path| self.member(&path, "schema")) {
            return self.document.replace(&old, &schema.text);
        }
        let named = format!(r#""name": "answer", "schema": {}"#, schema.text);
        let text = match place.as_deref().map(|path| (path.len(), self.document.key(path))) {
            Some((2, key)) if same_key(key, "format") && self.dialect() != Ollama => {
                format!(r#"{{ "type": "json_schema", {named} }}"#)
            }
            Some((_, key)) if same_key(key, "format") => schema.text.clone(),
            None if self.dialect() == Ollama => schema.text.clone(),
            _ => format!(r#"{{ "type": "json_schema", "json_schema": {{ {named} }} }}"#),
        };
        self.write(Field::ResponseFormat, Some(&Value { json: Json::Null, text }))
    }

    /// llama.cpp's `samplers` with its filters in this order, and its other links where they were.
    fn chain_of(&self, order: &[Json]) -> Json {
        let old = self.before.settings.samplers.0.as_ref();
        let others = |are_penalties: bool| {
            let all = links().filter(move |(link, ..)| {
                link.ordered_filter().is_none() && link.penalties().is_empty() != are_penalties
            });
            let mut kept: Vec<_> = all
                .filter(|(link, ..)| old.map_or(are_penalties, |old| old.contains(link)))
                .collect();
            kept.sort_by_key(|entry| old.map(|old| old.iter().position(|link| *link == entry.0)));
            kept.into_iter().map(|(_, _, names)| Json::text(names[0]))
        };
        let own_name = |name: &Json| match crate::params::Filter::named(name) {
            Ok(filter) => filter.spec().llama_cpp.map(|(_, names)| Json::text(names[0])),
            Err(_) => Some(name.clone()),
        };
        Json::List(
            others(true).chain(order.iter().filter_map(own_name)).chain(others(false)).collect(),
        )
    }
}
