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
) -> f64 {
    let temperature = request["temperature"].as_f64().unwrap_or(1.0);
    let sampling = match (request["top_k"].as_u64(), request["top_p"].as_f64()) {
        _ if request["min_p"].is_number() => return LACKS_IT,
        _ if temperature == 0.0 => Sampling::ArgMax,
        (Some(k), Some(p)) => Sampling::TopKThenTopP { k: k as usize, p, temperature },
        (_, Some(p)) => Sampling::TopP { p, temperature },
        _ => Sampling::All { temperature },
    };
    let (mut processor, repetition) =
        (LogitsProcessor::from_sampling(1, sampling), request["repetition_penalty"].as_f64());
    measure(rows, |row| {
        let logits = Tensor::new(&*row, &Device::Cpu).unwrap();
        microseconds(|| match repetition {
            Some(penalty) => processor
                .sample(&apply_repeat_penalty(&logits, penalty as f32, history).unwrap())
                .unwrap(),
            None => processor.sample(&logits).unwrap(),
        })
    })
}

/// The time of a peer that has no such setting.
const LACKS_IT: f64 = f64::INFINITY;

fn beside(ours: f64, theirs: f64) -> String {
    if theirs == LACKS_IT {
        "lacks it".into()
    } else {
        format!("{theirs:.0} ({:.0}×)", theirs / ours)
    }
}

const COLUMNS: [&str; 6] = ["Row", "Workload", "logitwise", "In reads", "llama.cpp", "candle"];

/// For each workload: logitwise, one read, llama.cpp and candle.
fn compare(
    llama: &LlamaCpp,
    title: &str,
    rows: &[Vec<f32>],
    history: &[u32],
    adapt: &dyn Fn(&Value) -> Value,
) -> Vec<Line<4>> {
    let line = |(name, request): (&str, Value)| {
        let request = adapt(&request);
        let times = [
            step_time(&mut sampler(&request, rows[0].len(), history), rows),
            read_time(rows),
            llama.step_time(&request, rows, history),
            candle_time(&request, rows, history),
        ];
        (format!("{title} | {name}"), times)
    };
    workloads().map(line).into()
}

fn print_compared(lines: Vec<Line<4>>) {
    for (name, [ours, read, peers @ ..]) in lines {
        let peers = peers.map(|theirs| beside(ours, theirs)).join(" | ");
        println!("| {name} | {ours:.1} | {:.1} | {peers} |", ours / read);
    }
}

fn workload_table(llama: &LlamaCpp, wide: &[Vec<f32>], tokens: &[u32]) {
    if section("Workloads: µs a step", &COLUMNS) {
        print_compared(in_rounds(|| {
            let mut lines = compare(llama, "151936, penalties", wide, tokens, &penalised);
            lines.extend(compare(llama, "151936, no penalties", wide, &[], &Value::clone));
            lines
        }));
    }
}

fn other_row_table(llama: &LlamaCpp, wide: &[Vec<f32>], tokens: &[u32]) {
    // The peers take minutes over these.
    if !section("Other rows, in a single round: µs a step", &COLUMNS) {
        return;
    }
    for width in [32_000, 262_144] {
        let rows = rows(width);
        let history = history(&rows, 1024);
        print_compared(compare(llama, &format!("{width}, penalties"), &rows, &history, &penalised));
        print_compared(compare(
            llama,
            &format!("{width}, no penalties"),
            &rows,
            &[],
            &Value::clone,
        ));
    }
    for (title, rows, more) in hard_rows(wide) {
        let few = &rows[..rows.len().min(8)];
        print_compared(compare(llama, title, few, tokens, &|request| harder(request, &more)));
    }
    let halves: Vec<Vec<f16>> =
        wide.iter().map(|row| row.iter().map(|&x| f16::from_f32(x)).collect()).collect();
    let line = |(name, request): (&str, Value)| {
        let request = penalised(&request);
        let ours = step_time(&mut sampler(&request, WIDE, tokens), &halves);
        let times = [ours, read_time(wide), LACKS_IT, candle_time(&request, &halves, tokens)];
        (format!("151936, penalties, f16 | {name}"), times)
    };
    print_compared(workloads().map(line).into());
}

fn tuning_table(llama: &LlamaCpp, wide: &[Vec<f32>], tokens: &[u32]) {
    if !section("Tuning samplers, each alone: µs a step", &["Sampler", "logitwise", "llama.cpp"]) {
        return;
    }
    let looping: Vec<u32> = tokens[..50].iter().copied().cycle().take(32_768).collect();
    let dry = json!({ "dry_multiplier": 0.8, "dry_sequence_breakers": [] });
    let shared = [
        ("DRY, 1,024 tokens of history", dry.clone(), tokens),
        ("DRY, 32,768 tokens in a loop", dry, &looping),
        ("XTC, always firing", json!({ "xtc_probability": 1 }), &[]),
        ("typical-p 0.9", json!({ "typical_p": 0.9 }), &[]),
        ("top-n-sigma 1", json!({ "top_n_sigma": 1 }), &[]),
        ("dynamic temperature ± 0.5", json!({ "dynatemp_range": 0.5 }), &[]),
        ("mirostat 1", json!({ "mirostat": 1 }), &[]),
        ("mirostat 2", json!({ "mirostat": 2 }), &[]),
    ];
    let time = |request: &Value, history| step_time(&mut sampler(request, WIDE, history), wide);
    let table = || {
        let shared = shared.iter().map(|(name, request, history)| {
            (name.to_string(), [time(request, *history), llama.step_time(request, wide, history)])
        });
        let ours_alone = ["epsilon_cutoff", "eta_cutoff"]
            .map(|field| (format!("{field} 3e-4"), [time(&json!({ field: 3e-4 }), &[]), LACKS_IT]));
        shared.chain(ours_alone).collect()
    };
    for (name, [ours, theirs]) in in_rounds(table) {
        println!("| {name} | {ours:.1} | {} |", beside(ours, theirs));
    }
}

/// SmolLM2's `tokenizer.json`.
fn tokenizer_json() -> Vec<u8> {
    let files = logitwise_candle::Files::new("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    files.read("tokenizer.json").unwrap().into()
}

fn main() {
    println!("\n## Peers, {}", logitwise::simd_level());
    let (llama, wide) = (LlamaCpp::load(), rows(WIDE));
    let tokens = history(&wide, 1024);
    workload_table(&llama, &wide, &tokens);
    other_row_table(&llama, &wide, &tokens);
    tuning_table(&llama, &wide, &tokens);
    text::tokenizer_table();
    text::grammar_table();
    tools::tool_table();
}
