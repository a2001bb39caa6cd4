//! Writes the `{ key, value }` pairs of LM Studio's presets.

use super::{Editor, Value};
use crate::error::Result;
use crate::json::{Json, Path};
use crate::params::fields::Field;
use crate::spelling::same_key;

/// How a pair holds its setting.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// As `{ checked, value }`.
    Checkbox,
    /// As this member of an object.
    Part(&'static str),
}

/// Each field's key after `llm.prediction.`, and its form.
const PAIRS: [(Field, &str, Form); 21] = [
    (Field::Temperature, "temperature", Form::Plain),
    (Field::TopK, "topKSampling", Form::Plain),
    (Field::TopP, "topPSampling", Form::Checkbox),
    (Field::MinP, "minPSampling", Form::Checkbox),
    (Field::TypicalP, "llama.locallyTypicalSampling", Form::Checkbox),
    (Field::XtcProbability, "llama.xtcProbability", Form::Checkbox),
    (Field::XtcThreshold, "llama.xtcThreshold", Form::Checkbox),
    (Field::RepetitionPenalty, "repeatPenalty", Form::Checkbox),
    (Field::PresencePenalty, "llama.presencePenalty", Form::Checkbox),
    (Field::FrequencyPenalty, "llama.frequencyPenalty", Form::Checkbox),
    (Field::LogitBias, "llama.logitBias", Form::Plain),
    (Field::MaxNewTokens, "maxPredictedTokens", Form::Checkbox),
    (Field::Stop, "stopStrings", Form::Plain),
    (Field::ThinkingBudget, "reasoning.budgetTokens", Form::Checkbox),
    (Field::Seed, "seed", Form::Checkbox),
    (Field::Logprobs, "logProbs", Form::Checkbox),
    (Field::Mirostat, "llama.mirostatSampling", Form::Part("version")),
    (Field::MirostatEta, "llama.mirostatSampling", Form::Part("learningRate")),
    (Field::MirostatTau, "llama.mirostatSampling", Form::Part("targetEntropy")),
    (Field::JsonSchema, "structured", Form::Part("jsonSchema")),
    (Field::Ebnf, "structured", Form::Part("gbnfGrammar")),
];

fn last_part(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

impl Editor<'_> {
    fn list_of_pairs(&self, key: &str) -> Option<Path> {
        self.member(&self.member(&[], key)?, "fields")
            .filter(|path| self.document.source(path).starts_with('['))
    }

    /// Each pair, with its key.
    pub(super) fn lm_studio_pairs(&self) -> Vec<(String, Path)> {
        let lists = ["operation", "load"].into_iter().filter_map(|key| self.list_of_pairs(key));
        let keyed = |pair: Path| {
            Some((self.document.value(&self.member(&pair, "key")?).as_str()?.to_owned(), pair))
        };
        lists.flat_map(|list| self.document.children(&list)).filter_map(keyed).collect()
    }

    fn pairs_named(&self, name: &str) -> Vec<Path> {
        let pairs = self.lm_studio_pairs().into_iter();
        pairs
            .filter(|(key, _)| same_key(last_part(key), last_part(name)))
            .map(|found| found.1)
            .collect()
    }

    /// Returns whether this has made the edit.
    pub(super) fn edit_lm_studio(&mut self, field: Field, value: Option<&Value>) -> Result<bool> {
        let known = PAIRS.into_iter().find(|pair| pair.0 == field);
        let (Some(list), Some((_, name, form))) = (self.list_of_pairs("operation"), known) else {
            return Ok(false);
        };
        // A setting that someone has added outside the pairs stays there.
        if self.places(field).iter().any(|path| path.len() == 1) {
            return Ok(false);
        }
        if field == Field::Stop {
            self.keep_template_stops(value.map_or(&[], |value| value.json.items()))?;
        }
        let mut pairs = self.pairs_named(name);
        let Some(value) = value else {
            return self.remove_from_pairs(field, form, pairs).map(|()| true);
        };
        if pairs.is_empty() {
            let empty = match form {
                Form::Plain => "null",
                Form::Checkbox => r#"{ "checked": true, "value": null }"#,
                Form::Part(_) => "{}",
            };
            let pair = format!(r#"{{ "key": "llm.prediction.{name}", "value": {empty} }}"#);
            pairs.push(self.document.append(&list, None, &pair)?);
        }
        pairs.iter().try_for_each(|pair| self.write_pair(field, form, pair, value)).map(|()| true)
    }

    fn write_pair(
        &mut self,
        field: Field,
        form: Form,
        pair: &[usize],
        value: &Value,
    ) -> Result<()> {
        let mut owner = pair.to_vec();
        if let Some(boxed) =
            self.member(pair, "value").filter(|path| self.member(path, "checked").is_some())
        {
            self.put(&boxed, "checked", "true")?;
            owner = boxed;
        }
        let Form::Part(part) = form else {
            let pair_of = |(key, bias): &(String, Json)| {
                Json::List(vec![
                    key.parse().map_or_else(|_| Json::text(key), Json::Integer),
                    bias.clone(),
                ])
            };
            return match (field, &value.json) {
                (Field::LogitBias, Json::Object(biases)) => self.put(
                    &owner,
                    "value",
                    &Json::List(biases.iter().map(pair_of).collect()).to_string(),
                ),
                (Field::Stop, Json::Text(_)) => {
                    self.put(&owner, "value", &format!("[{}]", value.text))
                }
                _ => self.put(&owner, "value", &value.text),
            };
        };
        if !self.member(&owner, "value").is_some_and(|path| self.document.is_object(&path)) {
            self.put(&owner, "value", "{}")?;
        }
        let object = self.member(&owner, "value").expect("it is there by now");
        match field {
            Field::JsonSchema => self.put(&object, "type", r#""json""#)?,
            Field::Ebnf => self.put(&object, "type", r#""gbnf""#)?,
            _ => {}
        }
        self.put(&object, part, &value.text)
    }

    fn remove_from_pairs(&mut self, field: Field, form: Form, pairs: Vec<Path>) -> Result<()> {
        match form {
            Form::Part(_) if !self.before.is_written(field) => Ok(()),
            Form::Part(part) if !Field::GRAMMARS.contains(&field) => {
                let parts = pairs.iter().filter_map(|pair| {
                    let object = self.member(pair, "value")?;
                    self.member(&self.member(&object, "value").unwrap_or(object), part)
                });
                self.document.remove(parts.collect())
            }
            _ => self.document.remove(pairs),
        }
    }

    /// The prompt template's stop strings apply too, so those that are not wanted must go.
    fn keep_template_stops(&mut self, wanted: &[Json]) -> Result<()> {
        let templates = self.pairs_named("promptTemplate");
        let lists = templates
            .iter()
            .filter_map(|pair| self.member(&self.member(pair, "value")?, "stopStrings"));
        let stops = lists.flat_map(|list| self.document.children(&list));
        self.document
            .remove(stops.filter(|stop| !wanted.contains(&self.document.value(stop))).collect())
    }
}
