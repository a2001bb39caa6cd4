//! Binds decisions. The facade runs each scoring that they ask for.

use wasm_bindgen::prelude::*;

use super::generation::GenerationHandle;
use crate::Result;
use crate::json::{self, Json};
use crate::session::decide::{Deciding, Job, Kind, Priors};

#[wasm_bindgen]
#[derive(Default)]
pub struct PriorsHandle(Priors);

#[wasm_bindgen]
impl PriorsHandle {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }
}

/// Every argument and result that is a string is JSON text.
#[wasm_bindgen]
pub struct DecidingHandle(Deciding);

#[wasm_bindgen]
impl DecidingHandle {
    pub fn of_questions(text: &str, questions: &str) -> Result<Self> {
        Deciding::of_questions(&json::parse(text)?, &json::parse(questions)?).map(Self)
    }

    pub fn of_examples(question: &str, examples: &str) -> Result<Self> {
        Deciding::of_examples(&json::parse(question)?, &json::parse(examples)?).map(Self)
    }

    pub fn start(
        &mut self,
        has_template: bool,
        has_encoder: bool,
        setting: String,
        priors: &PriorsHandle,
    ) {
        self.0.start(has_template, has_encoder, setting, &priors.0);
    }

    pub fn next_job(&self) -> Option<String> {
        let Job { prompt, sibling, options } = self.0.next_job()?;
        let options = Json::List(options.into_iter().map(Json::Text).collect());
        Some(
            Json::object([("prompt", prompt), ("sibling", sibling), ("options", options)])
                .to_string(),
        )
    }

    pub fn scored(&mut self, generation: &GenerationHandle, priors: &mut PriorsHandle) {
        self.0.scored(generation.generation.scores(), &mut priors.0);
    }

    pub fn answers(&self) -> String {
        let answers = self.0.verdicts().map(|(name, question, verdict)| {
            let all = (
                "probabilities",
                Json::List(verdict.probabilities.iter().copied().map(Json::number).collect()),
            );
            let (value, chances) = match question.kind {
                Kind::Choice => (Json::text(&question.options[verdict.best]), all),
                Kind::Boolean => (
                    Json::Bool(verdict.best == 1),
                    ("probability", Json::number(verdict.probabilities[1])),
                ),
                Kind::Score => (Json::number(verdict.expected_index()), all),
            };
            (
                name.to_owned(),
                Json::object([
                    ("value", value),
                    chances,
                    ("coverage", Json::number(verdict.coverage)),
                ]),
            )
        });
        Json::Object(answers.collect()).to_string()
    }

    pub fn calibration(&self) -> String {
        self.0.calibration().to_string()
    }
}
