//! The method that all native benchmarks share: real rows, widened, each timed on its own.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::hint::black_box;
use std::time::Instant;

use fastrand::Rng;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use logitwise::{Logit, Params, Sampler};
use serde_json::{Value, json};

pub const WIDE: usize = 151_936;
pub const RECORDED: usize = 49_152;
const ROUNDS: usize = 5;

pub fn workloads() -> [(&'static str, Value); 5] {
    [
        ("greedy", json!({ "temperature": 0 })),
        ("chat", json!({ "temperature": 0.8, "top_k": 40, "top_p": 0.95 })),
        ("min-p", json!({ "min_p": 0.05 })),
        ("nucleus", json!({ "top_p": 0.95 })),
        ("plain", json!({})),
    ]
}

pub fn with(request: &Value, more: Value) -> Value {
    let members =
        [request, &more].into_iter().flat_map(|object| object.as_object().unwrap().clone());
    Value::Object(members.collect())
}

pub fn penalised(request: &Value) -> Value {
    with(
        request,
        json!({ "repetition_penalty": 1.1, "frequency_penalty": 0.1, "presence_penalty": 0.2 }),
    )
}

/// Whether the command line names this section, or none.
pub fn section(name: &str, columns: &[&str]) -> bool {
    let named: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_wanted = named.is_empty() || named.iter().any(|arg| name.to_lowercase().contains(arg));
    if is_wanted {
        println!("\n### {name}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
    }
    is_wanted
}

/// The rows in the file that the environment variable names.
pub fn rows_in(variable: &str, width: usize) -> Option<Vec<Vec<f32>>> {
    let path = std::env::var(variable).ok()?;
    Some(split(
        &std::fs::read(&path).unwrap_or_else(|error| panic!("{variable}={path}: {error}")),
        width,
    ))
}

fn split(bytes: &[u8], width: usize) -> Vec<Vec<f32>> {
    bytes
        .as_chunks()
        .0
        .chunks(width)
        .map(|row| row.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
        .collect()
}

/// SmolLM2's rows, from `LOGITWISE_ROWS` or else the few in `fixtures/`.
pub fn rows(width: usize) -> Vec<Vec<f32>> {
    let recorded = rows_in("LOGITWISE_ROWS", RECORDED);
    widened(
        recorded.unwrap_or_else(|| split(include_bytes!("../../fixtures/rows.f32"), RECORDED)),
        width,
    )
}

/// Cuts each row to `width`, or fills it up by resampling its values below rank 2,000.
pub fn widened(mut rows: Vec<Vec<f32>>, width: usize) -> Vec<Vec<f32>> {
    let mut rng = Rng::with_seed(1);
    for row in &mut rows {
        let mut sorted = row.clone();
        sorted.sort_by(|a, b| b.total_cmp(a));
        row.resize_with(width, || sorted[rng.usize(2000..sorted.len())]);
    }
    rows
}

/// A history that follows Zipf's law over the tokens that the rows favour, as text does. Of 1,024
/// tokens, about 400 are distinct.
pub fn history(rows: &[Vec<f32>], length: usize) -> Vec<u32> {
    let favour: Vec<f32> =
        (0..rows[0].len().min(RECORDED)).map(|id| rows.iter().map(|row| row[id]).sum()).collect();
    let mut ranked: Vec<u32> = (0..favour.len() as u32).collect();
    ranked.sort_by(|&a, &b| favour[b as usize].total_cmp(&favour[a as usize]));
    let mut total = 0.0;
    let cumulative: Vec<f64> = (1..=ranked.len())
        .map(|rank| {
            total += (rank as f64).powf(-1.15);
            total
        })
        .collect();
    let mut rng = Rng::with_seed(2);
    (0..length)
        .map(|_| rng.f64() * total)
        .map(|at| ranked[cumulative.partition_point(|&sum| sum < at)])
        .collect()
}

pub fn params(request: &Value) -> Params {
    Params::from_json(with(request, json!({ "seed": 1 })).to_string()).unwrap()
}

pub fn sampler(request: &Value, width: usize, output: &[u32]) -> Sampler {
    let mut sampler = Sampler::new(&params(request), width).unwrap();
    sampler.reset(output).unwrap();
    sampler
}

pub fn microseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    black_box(work());
    start.elapsed().as_secs_f64() * 1e6
}

pub fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// A table's line: its name and its times.
pub type Line<const N: usize> = (String, [f64; N]);

/// Times a whole table several times over, and keeps the least of each cell. On a shared machine a
/// neighbour can double every time for many seconds, which would spoil the ratios between cells.
pub fn in_rounds<const N: usize>(table: impl Fn() -> Vec<Line<N>>) -> Vec<Line<N>> {
    let mut least = table();
    for _ in 1..ROUNDS {
        for ((_, kept), (_, times)) in least.iter_mut().zip(table()) {
            *kept = std::array::from_fn(|cell| kept[cell].min(times[cell]));
        }
    }
    least
}

/// Copies `row` into a work buffer and lets `step` time itself on it, again and again for about
/// `budget` µs. Returns the median.
fn measure_within<L: Copy>(budget: f64, row: &[L], mut step: impl FnMut(&mut [L]) -> f64) -> f64 {
    // On a cache line, as tensors are. Left to the allocator, that would differ between figures.
    let mut memory = [row, &row[..64]].concat();
    let start = memory.as_ptr().align_offset(64);
    let buffer = &mut memory[start..start + row.len()];
    let mut once = || {
        buffer.copy_from_slice(row);
        step(black_box(buffer))
    };
    let repeats = (budget / once().min(once())).clamp(5.0, 41.0) as usize;
    median((0..repeats).map(|_| once()))
}

/// The mean over rows of each row's median.
pub fn measure<L: Copy>(rows: &[Vec<L>], mut step: impl FnMut(&mut [L]) -> f64) -> f64 {
    let budget = 3e5 / rows.len() as f64;
    rows.iter().map(|row| measure_within(budget, row, &mut step)).sum::<f64>() / rows.len() as f64
}

/// A whole step, recording included. Each is rolled back, so that the history keeps its length.
///
/// What a draw costs depends on its random bits, so each row is timed under several seeds of its own.
pub fn step_time<L: Logit>(sampler: &mut Sampler, rows: &[Vec<L>]) -> f64 {
    let draws = (256 / rows.len()).clamp(1, 8);
    let mut choices = 0..;
    let mut one_draw = |row: &Vec<L>| {
        let mut sampler = sampler.fork_choice(choices.next().unwrap()).unwrap();
        measure_within(3e5 / (draws * rows.len()) as f64, row, |row| {
            let time = microseconds(|| sampler.sample(row).unwrap());
            sampler.rollback(1).unwrap();
            time
        })
    };
    let all = rows.iter().flat_map(|row| std::iter::repeat_n(row, draws));
    all.map(&mut one_draw).sum::<f64>() / (draws * rows.len()) as f64
}

#[inline(always)]
fn maximum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let lanes = S::f32s::LEN;
    let mut maxima = [S::f32s::splat(simd, f32::MIN); 4];
    for group in row.chunks_exact(4 * lanes) {
        for (index, max) in maxima.iter_mut().enumerate() {
            *max = max.max(S::f32s::from_slice(simd, &group[index * lanes..][..lanes]));
        }
    }
    maxima[0].max(maxima[1]).max(maxima[2].max(maxima[3])).reduce_max()
}

/// One read: a plain maximum of the row, at the SIMD level that logitwise uses.
pub fn read_time(rows: &[Vec<f32>]) -> f64 {
    let level = Level::new();
    #[cfg(target_arch = "x86_64")]
    let level = match logitwise::simd_level() {
        "avx2" => Level::Avx2(level.as_avx2().unwrap()),
        "sse4.2" | "sse2" => Level::baseline(),
        _ => level,
    };
    measure(rows, |row| microseconds(|| dispatch!(level, simd => maximum(simd, row))))
}

/// Each with a name, and with what it changes in a request.
pub fn hard_rows(real: &[Vec<f32>]) -> Vec<(&'static str, Vec<Vec<f32>>, Value)> {
    let mut rng = Rng::with_seed(3);
    let mut altered = |alter: &dyn Fn(f32, f32) -> f32| -> Vec<Vec<f32>> {
        real.iter()
            .take(8)
            .map(|row| row.iter().map(|&logit| alter(logit, rng.f32())).collect())
            .collect()
    };
    let hot = json!({ "temperature": 1.5 });
    let mut hard = vec![
        ("all equal", altered(&|_, _| 1.0), json!({})),
        ("flat, within 0.1", altered(&|_, chance| chance * 0.1), json!({})),
        (
            "99% masked",
            altered(&|logit, chance| if chance < 0.99 { f32::NEG_INFINITY } else { logit }),
            json!({}),
        ),
        ("SmolLM2 at temperature 1.5", real.to_vec(), hot.clone()),
    ];
    hard.extend(
        rows_in("LOGITWISE_GPT2_ROWS", 50_257)
            .map(|rows| ("GPT-2 at temperature 1.5", widened(rows, WIDE), hot)),
    );
    hard
}

/// A workload with penalties and a hard row's changes. Greedy stays greedy.
pub fn harder(request: &Value, more: &Value) -> Value {
    penalised(&if request["temperature"] == 0 {
        request.clone()
    } else {
        with(request, more.clone())
    })
}
