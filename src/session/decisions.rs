//! Rust's types for decisions, and the session's calls that make them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::decide::{Deciding, Job, Kind};
use super::input::{Form, Input};
use super::model::Model;
use super::options::SessionOptions;
use super::prepare::Prepared;
use super::turns::Session;
use crate::decode::{Candidate, Usage};
use crate::error::Result;
use crate::json::{self, Json};
use crate::vocabulary::common_length;

/// A typed question for [`Session::decide`]. It is stored as the JSON that JavaScript takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Question(Value);

fn texts(texts: impl IntoIterator<Item: AsRef<str>>) -> Value {
    texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
}

impl Question {
    /// Which one of `options` is it?
    pub fn choice(question: &str, options: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self(json!({ "type": "choice", "question": question, "options": texts(options) }))
    }

    /// Yes or no?
    pub fn boolean(question: &str) -> Self {
        Self(json!({ "type": "boolean", "question": question }))
    }

    /// Where on a scale is it? `levels` are in rising order.
    pub fn score(question: &str, levels: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self(json!({ "type": "score", "question": question, "levels": texts(levels) }))
    }
}

/// The answer to one [`Question`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The likeliest option's text, true or false, or for a score the expected level from 0.
    pub value: Value,
    /// One for each option or level, in the question's order. A boolean has those of no and yes.
    pub probabilities: Vec<f64>,
    /// The share of the model's probability that the options took.
    pub coverage: f64,
}

/// The result of [`Session::decide`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// Each question's answer, under its name.
    pub answers: BTreeMap<String, Answer>,
    /// The tokens and passes of all the questions together.
    pub usage: Usage,
}

fn json_of(Input(form): Input<'_>) -> Result<Json> {
    match form {
        Form::Text(text) => Ok(Json::text(text)),
        Form::Messages(messages) => json::parse(&messages),
        Form::Ids(ids) => json::parse(&json!(ids).to_string()),
    }
}

impl<M: Model> Session<M> {
    /// Answers named questions about a text or messages, which the model reads once. No token is drawn.
    ///
    /// # Errors
    ///
    /// Fails if a question is invalid, if the text does not fit in the context, or if the model fails.
    pub fn decide<'p>(
        &mut self,
        text: impl Into<Input<'p>>,
        questions: &[(&str, &Question)],
    ) -> Result<Decision> {
        let named = |(name, question): &(&str, &Question)| {
            Ok((name.to_string(), json::parse(&question.0.to_string())?))
        };
        let questions = Json::Object(questions.iter().map(named).collect::<Result<_>>()?);
        let mut deciding = Deciding::of_questions(&json_of(text.into())?, &questions)?;
        let usage = self.run(&mut deciding)?;
        let answers = deciding.verdicts().map(|(name, question, verdict)| {
            let value = match question.kind {
                Kind::Choice => json!(question.options[verdict.best]),
                Kind::Boolean => json!(verdict.best == 1),
                Kind::Score => json!(verdict.expected_index()),
            };
            (
                name.to_owned(),
                Answer { value, probabilities: verdict.probabilities, coverage: verdict.coverage },
            )
        });
        Ok(Decision { answers: answers.collect(), usage })
    }

    /// Fits a question's probabilities to labelled examples, and returns it with that calibration.
    /// Each example is a text and its right value: an option's text or index, or true or false.
    ///
    /// # Errors
    ///
    /// Fails as [`decide`](Self::decide) does, or if a value is none of the question's.
    pub fn calibrate<'p>(
        &mut self,
        question: &Question,
        examples: impl IntoIterator<Item = (impl Into<Input<'p>>, impl Into<Value>)>,
    ) -> Result<Question> {
        let mut list = Vec::new();
        for (text, value) in examples {
            list.push(Json::object([
                ("text", json_of(text.into())?),
                ("value", json::parse(&value.into().to_string())?),
            ]));
        }
        let mut deciding =
            Deciding::of_examples(&json::parse(&question.0.to_string())?, &Json::List(list))?;
        self.run(&mut deciding)?;
        let mut calibrated = question.clone();
        calibrated.0["calibration"] =
            serde_json::from_str(&deciding.calibration().to_string()).unwrap_or_default();
        Ok(calibrated)
    }

    fn run(&mut self, deciding: &mut Deciding) -> Result<Usage> {
        // Of the session's options, only those for the template bear on a decision.
        let options = SessionOptions {
            chat_template: self.options.chat_template.clone(),
            variables: self.options.variables.clone(),
            limits: self.options.limits.clone(),
            on_progress: self.options.on_progress.clone(),
            ..SessionOptions::new()
        }
        .template_variable("enable_thinking", false);
        let has_template = self.preparer.source(&options, false).is_some();
        deciding.start(has_template, false, String::new(), &self.priors);
        let mut usage = Usage::default();
        while let Some(Job { prompt, sibling, options: texts }) = deciding.next_job() {
            let mut prepared = self.prepare_question(&prompt, &options)?;
            if !self.driver.cache.abilities.can_cut {
                let other = self.prepare_question(&sibling, &options)?.sampler.prompt;
                prepared.decoding.shared_with_next_turn =
                    common_length(&other, &prepared.sampler.prompt);
            }
            let (scores, used) = self.run_scoring(
                &prepared,
                texts.into_iter().map(Candidate::Text).collect(),
                &[],
                &options,
            )?;
            deciding.scored(&scores, &mut self.priors);
            usage.prompt_tokens += used.prompt_tokens;
            usage.cached_tokens += used.cached_tokens;
            usage.forward_passes += used.forward_passes;
        }
        Ok(usage)
    }

    fn prepare_question(&mut self, prompt: &Json, options: &SessionOptions) -> Result<Prepared> {
        let form = prompt.as_str().map_or_else(|| Form::Messages(prompt.to_string()), Form::Text);
        self.preparer.prepare(&self.driver.model, Input(form), "{}".into(), options, false)
    }
}
