//! logitwise beside its peers, on the same rows in one run, as Markdown.

mod llama_cpp;
#[path = "../../support/mod.rs"]
mod support;
mod text;
mod tools;

use candle_core::{Device, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use candle_transformers::utils::apply_repeat_penalty;
use llama_cpp::LlamaCpp;
use logitwise::half::f16;
use serde_json::{Value, json};
use support::*;

/// candle has no min-p, and of the penalties only repetition. Its tensor is made outside the timing.
fn candle_time<L: candle_core::WithDType>(
    request: &Value,
    rows: &[Vec<L>],
    history: &[u32],
) -> Option<f64> {
    let temperature = request["temperature"].as_f64().unwrap_or(1.0);
    let sampling = match (request["top_k"].as_u64(), request["top_p"].as_f64()) {
        _ if request["min_p"].is_number() => return None,
        _ if temperature == 0.0 => Sampling::ArgMax,
        (Some(k), Some(p)) => Sampling::TopKThenTopP { k: k as usize, p, temperature },
        (_, Some(p)) => Sampling::TopP { p, temperature },
        _ => Sampling::All { temperature },
    };
    let (mut processor, repetition) =
        (LogitsProcessor::from_sampling(1, sampling), request["repetition_penalty"].as_f64());
    Some(measure(rows, |row| {
        let logits = Tensor::new(&*row, &Device::Cpu).unwrap();
        microseconds(|| match repetition {
            Some(penalty) => processor
                .sample(&apply_repeat_penalty(&logits, penalty as f32, history).unwrap())
                .unwrap(),
            None => processor.sample(&logits).unwrap(),
        })
    }))
}

fn beside(ours: f64, theirs: Option<f64>) -> String {
    theirs.map_or("lacks it".into(), |theirs| format!("{theirs:.0} ({:.0}×)", theirs / ours))
}

const COLUMNS: [&str; 5] = ["Row", "Workload", "logitwise", "llama.cpp", "candle"];

fn compare(
    llama: &LlamaCpp,
    title: &str,
    rows: &[Vec<f32>],
    history: &[u32],
    adapt: &dyn Fn(&Value) -> Value,
) {
    for (name, request) in workloads().map(|(name, request)| (name, adapt(&request))) {
        let ours = step_time(&mut sampler(&request, rows[0].len(), history), rows);
        let peers =
            [Some(llama.step_time(&request, rows, history)), candle_time(&request, rows, history)];
        println!(
            "| {title} | {name} | {ours:.1} | {} |",
            peers.map(|theirs| beside(ours, theirs)).join(" | ")
        );
    }
}

fn main() {
    println!("\n## Peers, {}", logitwise::simd_level());
    let (llama, wide) = (LlamaCpp::load(), rows(WIDE));
    let tokens = history(&wide, 1024);
    if section("Workloads: µs a step", &COLUMNS) {
        compare(&llama, "151936, penalties", &wide, &tokens, &penalised);
        compare(&llama, "151936, no penalties", &wide, &[], &Value::clone);
    }
    if section("Other rows: µs a step", &COLUMNS) {
        for width in [32_000, 262_144] {
            let rows = rows(width);
            compare(
                &llama,
                &format!("{width}, penalties"),
                &rows,
                &history(&rows, 1024),
                &penalised,
            );
            compare(&llama, &format!("{width}, no penalties"), &rows, &[], &Value::clone);
        }
        for (title, rows, more) in hard_rows(&wide) {
            compare(&llama, title, &rows[..rows.len().min(8)], &tokens, &|request| {
                harder(request, &more)
            });
        }
        let halves: Vec<Vec<f16>> =
            wide.iter().map(|row| row.iter().map(|&x| f16::from_f32(x)).collect()).collect();
        for (name, request) in workloads().map(|(name, request)| (name, penalised(&request))) {
            let ours = step_time(&mut sampler(&request, WIDE, &tokens), &halves);
            println!(
                "| 151936, penalties, f16 | {name} | {ours:.1} | lacks it | {} |",
                beside(ours, candle_time(&request, &halves, &tokens))
            );
        }
    }
    if section("Tuning samplers, each alone: µs a step", &["Sampler", "logitwise", "llama.cpp"]) {
        let looping: Vec<u32> = tokens[..50].iter().copied().cycle().take(32_768).collect();
        let dry = json!({ "dry_multiplier": 0.8, "dry_sequence_breakers": [] });
        for (name, request, history) in [
            ("DRY, 1,024 tokens of history", dry.clone(), &tokens[..]),
            ("DRY, 32,768 tokens in a loop", dry, &looping),
            ("XTC, always firing", json!({ "xtc_probability": 1 }), &[]),
            ("typical-p 0.9", json!({ "typical_p": 0.9 }), &[]),
            ("top-n-sigma 1", json!({ "top_n_sigma": 1 }), &[]),
            ("dynamic temperature ± 0.5", json!({ "dynatemp_range": 0.5 }), &[]),
            ("mirostat 1", json!({ "mirostat": 1 }), &[]),
            ("mirostat 2", json!({ "mirostat": 2 }), &[]),
        ] {
            let ours = step_time(&mut sampler(&request, WIDE, history), &wide);
            println!(
                "| {name} | {ours:.1} | {} |",
                beside(ours, Some(llama.step_time(&request, &wide, history)))
            );
        }
        for field in ["epsilon_cutoff", "eta_cutoff"] {
            println!(
                "| {field} 3e-4 | {:.1} | lacks it |",
                step_time(&mut sampler(&json!({ field: 3e-4 }), WIDE, &[]), &wide)
            );
        }
    }
    text::tokenizer_table();
    text::grammar_table();
    tools::tool_table();
}
