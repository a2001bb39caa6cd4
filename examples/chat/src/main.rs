//! Streams text from a real model, with logitwise choosing every token.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use logitwise::{BeamSearch, Diagnostic, Dialect, FinishReason, Grammars, Params, ParseOptions};
use logitwise::{Sampler, SamplerOptions, SamplingArgs, Step};
use logitwise_real_model::decode::{self, Prefilled, Tally};
use logitwise_real_model::files::DEFAULT_MODEL;
use logitwise_real_model::model::Model;
use serde_json::{Value, json};

/// Streams text from a Llama-style model, with logitwise choosing every token.
#[derive(Parser)]
struct Cli {
    #[arg(default_value = "Explain in three sentences why the sky is blue.")]
    prompt: String,
    /// Continue the prompt as it is, without the chat template
    #[arg(long)]
    raw: bool,
    /// A folder, or a name on the Hugging Face hub
    #[arg(long = "hf_model_dir", visible_alias = "model_dir", aliases = ["hf-model-dir", "model-dir", "model"], default_value = DEFAULT_MODEL)]
    model: String,
    /// Where tokenizer.json is, if not with the model
    #[arg(long = "tokenizer_dir", alias = "tokenizer-dir")]
    tokenizer: Option<String>,
    /// A JSON request with any of logitwise's parameters; the flags override it
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Read the flags and the file as this engine would, such as vllm or tensorrt-llm
    #[arg(long)]
    dialect: Option<Dialect>,
    /// The length limit, unless the parameters file sets one
    #[arg(
        long = "max_new_tokens",
        alias = "max-new-tokens",
        default_value_t = 128,
        value_name = "N"
    )]
    max_new_tokens: u32,
    /// Write JSON that this schema accepts
    #[arg(
        long = "json_schema",
        alias = "json-schema",
        value_name = "SCHEMA",
        help_heading = "Grammars"
    )]
    json_schema: Option<String>,
    /// Write text that matches this regular expression
    #[arg(long, help_heading = "Grammars")]
    regex: Option<String>,
    /// Write text in this GBNF grammar
    #[arg(long, value_name = "GRAMMAR", help_heading = "Grammars")]
    ebnf: Option<String>,
    /// Write text with these constrained tags
    #[arg(
        long = "structural_tag",
        alias = "structural-tag",
        value_name = "JSON",
        help_heading = "Grammars"
    )]
    structural_tag: Option<String>,
    /// Decode speculatively, with drafts of up to N tokens looked up in the prompt
    #[arg(long, value_name = "N")]
    draft: Option<usize>,
    /// Write each step's logits to this file, as little-endian f32
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    sampling: SamplingArgs,
}

impl Cli {
    fn params(&self, model: &Model) -> Result<Params> {
        let request = match &self.params {
            Some(path) => {
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?
            }
            None => b"{}".into(),
        };
        // This program's own flags join the model's config, so that the file may override them.
        let mut defaults: serde_json::Map<String, Value> =
            serde_json::from_slice(&model.generation_config)?;
        defaults.insert("max_new_tokens".into(), json!(self.max_new_tokens));
        let grammars = [
            ("json_schema", &self.json_schema),
            ("regex", &self.regex),
            ("ebnf", &self.ebnf),
            ("structural_tag", &self.structural_tag),
        ];
        defaults.extend(grammars.map(|(field, source)| (field.to_owned(), json!(source))));
        let defaults = Value::from(defaults).to_string();
        let mut options = ParseOptions::new()
            .defaults(&defaults)
            .vocab_size(model.vocab_size())
            .vocabulary(&model.vocabulary);
        if let Some(dialect) = self.dialect {
            options = options.dialect(dialect);
        }
        Ok(self.sampling.params_over(request, &options)?)
    }
}

fn warn(warnings: &[Diagnostic]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}

fn ending(reason: Option<FinishReason>) -> &'static str {
    match reason {
        Some(FinishReason::Length) => "cut off by the length limit",
        Some(FinishReason::Repetition) => "cut off in a loop",
        _ => "stopped",
    }
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let mut model = Model::load(&cli.model, cli.tokenizer.as_deref())?;
    let params = cli.params(&model)?;
    let prompt = model.encode(&cli.prompt, cli.raw)?;
    let options = SamplerOptions::new(model.vocab_size())
        .prompt(&prompt)
        .grammars(&Grammars::new(&model.vocabulary)?);
    let mut recording =
        cli.record.as_ref().map(File::create).transpose().context("cannot create the recording")?;
    let mut tally = Tally::default();
    let prefill;

    if params.num_beams() > 1 {
        anyhow::ensure!(
            cli.draft.is_none() && cli.record.is_none(),
            "--draft and --record do not work with beams"
        );
        let mut beams = BeamSearch::new(&params, &options)?;
        warn(beams.warnings());
        let state = Prefilled::new(&mut model, beams.prompt())?;
        prefill = model.busy;
        decode::search(&mut model, state, &mut beams, &mut tally)?;
        for result in beams.results() {
            println!("{}", result.text);
            eprintln!("[{}; score {:.4}]", ending(result.finish_reason), result.score);
        }
    } else {
        let mut emit = |step: &Step, logits: &[f32]| {
            print!("{}", step.text);
            if let Some(file) = &mut recording {
                file.write_all(
                    &logits.iter().flat_map(|logit| logit.to_le_bytes()).collect::<Vec<u8>>(),
                )?;
            }
            Ok(std::io::stdout().flush()?)
        };
        let mut samplers = Sampler::choices(&params, &options)?;
        warn(samplers[0].warnings());
        let state = Prefilled::new(&mut model, samplers[0].prompt())?;
        prefill = model.busy;
        for sampler in &mut samplers {
            match cli.draft {
                Some(most) => decode::speculate(
                    &mut model,
                    state.clone(),
                    sampler,
                    most,
                    &mut tally,
                    &mut emit,
                )?,
                None => decode::sample(&mut model, state.clone(), sampler, &mut tally, &mut emit)?,
            }
            println!();
            eprintln!("[{}; seed {}]", ending(sampler.finish_reason()), sampler.seed());
        }
    }

    if tally.forced > 0 {
        eprintln!(
            "[{} of {} tokens were forced, and took no pass of their own]",
            tally.forced, tally.tokens
        );
    }
    if cli.draft.is_some() {
        eprintln!("[{} of {} draft tokens stood]", tally.drafts_accepted, tally.drafted);
    }
    if tally.tokens > 0 {
        let (sampling, decoding) =
            (tally.sampling.as_secs_f64(), (model.busy - prefill + tally.sampling).as_secs_f64());
        eprintln!(
            "[{} tokens, {:.1} a second; sampling ({}) took {:.0} µs a token, {:.3}% of the time]",
            tally.tokens,
            tally.tokens as f64 / decoding,
            logitwise::simd_level(),
            1e6 * sampling / tally.tokens as f64,
            100.0 * sampling / decoding,
        );
    }
    Ok(())
}
