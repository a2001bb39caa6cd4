//! Validates a request, then shows what it does to rows that a real model gave. Needs no download.
//!
//! `cargo run --example quickstart`, or with a request of your own as JSON text or in a file:
//! `cargo run --example quickstart -- '{"temperature": 1.5, "min_p": 0.1}'`

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;

use logitwise::{Params, ParseOptions, Sampler, SamplerOptions, Vocabulary, validate_params};
use serde::Deserialize;

const REQUEST: &str = r#"{
  "temperature": 0.8, "top_p": 0.9, "seed": 7,
  "repetition_penalty": 1.3, "frequency_penalty": 1.0
}"#;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recording {
    vocab_size: usize,
    rows: Vec<Scene>,
    /// Only for the likelier tokens.
    texts: HashMap<u32, String>,
}

#[derive(Deserialize)]
struct Scene {
    title: String,
    prompt: Vec<u32>,
    output: Vec<u32>,
}

impl Recording {
    fn text(&self, token: u32) -> String {
        self.texts.get(&token).cloned().unwrap_or_else(|| format!("<{token}>"))
    }

    fn show(&self, scene: &Scene, logits: &[f32], sampler: &mut Sampler) -> logitwise::Result<()> {
        sampler.set_prompt(&scene.prompt)?;
        sampler.reset(&scene.output)?;
        let mut penalised = logits.to_vec();
        sampler.apply_penalties(&mut penalised)?;
        let before = Sampler::new(&Params::default(), self.vocab_size)?.probabilities(logits)?;
        let after = sampler.explain(logits)?;

        let passage: String =
            scene.prompt.iter().chain(&scene.output).map(|&token| self.text(token)).collect();
        println!(
            "\n{}: {passage:?}\n  {:<16} {:^16} {:^20}",
            scene.title, "token", "logit", "probability"
        );
        let mut ranked: Vec<usize> = (0..self.vocab_size).collect();
        ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        for &id in &ranked[..5] {
            let outcome = match after.removed_by(id as u32) {
                Some(stage) => format!("removed by {stage}"),
                None => format!("{:5.1}%", 100.0 * after.probabilities[id]),
            };
            let text = format!("{:?}", self.text(id as u32));
            println!(
                "  {text:<16} {:6.2} -> {:6.2} {:7.1}% -> {outcome}",
                logits[id],
                penalised[id],
                100.0 * before[id]
            );
        }
        println!("  drew {:?}", self.text(sampler.sample(logits)?.token));
        Ok(())
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let request = match std::env::args().nth(1) {
        Some(path) if !path.contains('{') => {
            std::fs::read(&path).map_err(|error| format!("{path}: {error}"))?
        }
        text => text.unwrap_or(REQUEST.into()).into_bytes(),
    };
    let recording: Recording = serde_json::from_str(include_str!("../fixtures/rows.json"))?;
    let vocabulary = Vocabulary::from_tokens(
        (0..recording.vocab_size as u32).map(|token| recording.text(token)),
        &[],
    )?;

    let report = validate_params(&request, &ParseOptions::new().vocabulary(&vocabulary));
    report.errors.iter().for_each(|error| eprintln!("error: {error}"));
    let params = report.params.ok_or("the request is not valid")?;
    println!("The request is valid in dialect {}: {params:?}", report.dialect);
    let options = SamplerOptions::new(recording.vocab_size).vocabulary(&vocabulary);
    let mut sampler = Sampler::with_options(&params, &options)?;
    sampler.warnings().iter().for_each(|warning| println!("warning: {warning}"));
    println!("Sampling with {} and seed {}.", logitwise::simd_level(), sampler.seed());

    let bytes = include_bytes!("../fixtures/rows.f32").as_chunks().0;
    let logits: Vec<f32> = bytes.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    for (scene, row) in recording.rows.iter().zip(logits.chunks(recording.vocab_size)) {
        recording.show(scene, row, &mut sampler)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run()
        .map_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
