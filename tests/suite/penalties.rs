//! The penalties against their dense formula, element by element.

use fastrand::Rng;
use logitwise::half::{bf16, f16};
use logitwise::{Code, Sampler};

use crate::support::inputs::below;
use crate::support::{Backend, MASKED, assert_fails, json, sampler, sampler_after, spelled, test};

on_each_backend!(
    each_alone_and_together_at_every_size,
    a_batch_of_32_on_shards,
    neutral_settings_touch_nothing,
    finite_logits_stay_finite,
    half_precision_is_rounded_once_to_nearest_even,
);

const VOCAB_SIZES: [usize; 5] = [32_000, 32_768, 128_256, 151_936, 152_064];

struct Case {
    sampler: Sampler,
    /// Presence, frequency and repetition.
    amounts: [f32; 3],
}

impl Case {
    fn new(rng: &mut Rng, vocab_size: usize, history: usize, amounts: [f32; 3]) -> Self {
        let request = json!({ "presence_penalty": amounts[0], "frequency_penalty": amounts[1], "repetition_penalty": amounts[2] });
        // Half of the ids come from a few, so that counts run high.
        let mut ids = |count| {
            (0..count)
                .map(|i| below(rng, if i % 2 == 0 { 50 } else { vocab_size }) as u32)
                .collect::<Vec<_>>()
        };
        Self {
            sampler: sampler_after(request, vocab_size, &ids(history / 2), &ids(history / 2)),
            amounts,
        }
    }

    /// The formula as a tensor library runs it, over dense masks and counts.
    fn expected(&self, logits: impl Iterator<Item = f32>) -> Vec<f32> {
        let [presence, frequency, repetition] = self.amounts;
        let mut dense = vec![(false, 0.0); self.sampler.vocab_size()];
        self.sampler.prompt().iter().for_each(|&id| dense[id as usize].0 = true);
        self.sampler.output().iter().for_each(|&id| dense[id as usize].1 += 1.0);
        let penalise = |(logit, (in_prompt, count)): (f32, (bool, f32))| {
            let logit = logit - count.min(1.0) * presence - count * frequency;
            let scale = if logit > 0.0 { 1.0 / repetition } else { repetition };
            if in_prompt || count > 0.0 { logit * scale } else { logit }
        };
        logits.zip(dense).map(penalise).collect()
    }
}

fn logits(rng: &mut Rng, length: usize) -> Vec<f32> {
    (0..length).map(|_| rng.f32() * 20.0 - 10.0).collect()
}

async fn each_alone_and_together_at_every_size(backend: &Backend) {
    let rng = &mut Rng::with_seed(1);
    for vocab_size in VOCAB_SIZES {
        for amounts in [
            [1.2, 0.0, 1.0],
            [0.0, 1.2, 1.0],
            [0.0, 0.0, 1.5],
            [1.2, 1.2, 1.5],
            [-0.5, -0.25, 0.75],
        ] {
            for history in [128, 4096, 32_768] {
                let case = Case::new(rng, vocab_size, history, amounts);
                let mut row = logits(rng, vocab_size);
                let expected = case.expected(row.iter().copied());
                backend.penalise(&[case.sampler], &mut row, 0).await;
                assert!(row == expected, "{vocab_size} tokens, {history} of history, {amounts:?}");
            }
        }
    }
}

/// Splits each row at `edges`, and gives each part to a backend of its own.
async fn on_shards<L: logitwise::Logit>(
    backends: &[Backend],
    samplers: &[Sampler],
    rows: &[L],
    edges: &[usize],
) -> Vec<L> {
    let (mut whole, width) = (rows.to_vec(), samplers[0].vocab_size());
    for (backend, edge) in backends.iter().zip(edges.windows(2)) {
        let mut shard: Vec<L> = Vec::new();
        rows.chunks(width).for_each(|row| shard.extend_from_slice(&row[edge[0]..edge[1]]));
        backend.penalise(samplers, &mut shard, edge[0]).await;
        for (row, part) in whole.chunks_mut(width).zip(shard.chunks(edge[1] - edge[0])) {
            row[edge[0]..edge[1]].copy_from_slice(part);
        }
    }
    whole
}

async fn a_batch_of_32_on_shards(backend: &Backend) {
    let (rng, mut backends) = (&mut Rng::with_seed(2), Vec::new());
    for _ in 0..8 {
        backends.push(backend.another().await);
    }
    for vocab_size in VOCAB_SIZES {
        let amounts = |row: usize| [1.2 - row as f32 / 16.0, 1.2, 1.5 + row as f32 / 32.0];
        let cases: Vec<Case> =
            (0..32).map(|row| Case::new(rng, vocab_size, 256, amounts(row))).collect();
        let samplers: Vec<Sampler> = cases.iter().map(|case| case.sampler.clone()).collect();
        let halves: Vec<bf16> =
            logits(rng, 32 * vocab_size).into_iter().map(bf16::from_f32).collect();
        let singles: Vec<f32> = halves.iter().map(|x| x.to_f32()).collect();
        let expected: Vec<f32> = cases
            .iter()
            .zip(singles.chunks(vocab_size))
            .flat_map(|(case, row)| case.expected(row.iter().copied()))
            .collect();
        let rounded: Vec<bf16> = expected.iter().map(|&x| bf16::from_f32(x)).collect();
        // The two shards are uneven, and of odd lengths.
        for edges in [
            vec![0, vocab_size],
            vec![0, 12_345, vocab_size],
            (0..=8).map(|shard| shard * vocab_size / 8).collect(),
        ] {
            assert!(
                on_shards(&backends, &samplers, &singles, &edges).await == expected,
                "f32, {edges:?}"
            );
            assert!(
                on_shards(&backends, &samplers, &halves, &edges).await == rounded,
                "bf16, {edges:?}"
            );
        }
    }
}

async fn neutral_settings_touch_nothing(backend: &Backend) {
    let before = [-0.0, 1e-42, f32::NAN, f32::INFINITY, MASKED, 3.0];
    let mut row = before;
    backend
        .penalise(
            &[sampler_after(json!({ "suppress_tokens": [0] }), 6, &[0, 1, 2], &[0, 1, 3, 4, 5])],
            &mut row,
            0,
        )
        .await;
    assert_eq!(row.map(f32::to_bits), before.map(f32::to_bits));
}

async fn finite_logits_stay_finite(backend: &Backend) {
    let request = json!({ "repetition_penalty": 1e30, "logit_bias": { "2": 1e300, "3": false } });
    let samplers = [sampler_after(request, 5, &[0, 1, 4], &[])];
    let mut singles = [-1e20, MASKED, f32::MAX, 1.0, f32::INFINITY];
    backend.penalise(&samplers, &mut singles, 0).await;
    assert_eq!(singles, [f32::MIN, MASKED, f32::MAX, MASKED, f32::INFINITY]);
    let mut halves = [-2.0, MASKED, 1.0, 1.0, 0.0].map(f16::from_f32);
    backend.penalise(&samplers, &mut halves, 0).await;
    assert_eq!(halves, [f16::MIN, f16::NEG_INFINITY, f16::MAX, f16::NEG_INFINITY, f16::ZERO]);
}

async fn half_precision_is_rounded_once_to_nearest_even(backend: &Backend) {
    let every: Vec<f16> = (0..=u16::MAX).map(f16::from_bits).filter(|x| x.is_finite()).collect();
    let all: Vec<u32> = (0..every.len() as u32).collect();
    // Halving puts many results exactly between two values, denormal ones too.
    for (presence, repetition) in [(0.0, 2.0), (0.3, 1.1)] {
        let sampler = sampler_after(
            json!({ "presence_penalty": presence, "repetition_penalty": repetition }),
            every.len(),
            &[],
            &all,
        );
        let case = Case { sampler, amounts: [presence, 0.0, repetition] };
        let expected = case.expected(every.iter().map(|x| x.to_f32()));
        let mut row = every.clone();
        backend.penalise(&[case.sampler], &mut row, 0).await;
        assert!(
            row.into_iter().eq(expected.iter().map(|x| f16::from_f32(x.clamp(-65504.0, 65504.0))))
        );
    }
}

#[test]
fn the_order_decides_the_worked_example() {
    for (dialect, expected) in [("default", 1.7333), ("vllm", 0.9333)] {
        let request = json!({ "dialect": dialect, "presence_penalty": 1.2, "frequency_penalty": 1.2, "repetition_penalty": 1.5 });
        let mut row = [5.0];
        sampler_after(request, 1, &[], &[0]).apply_penalties(&mut row).unwrap();
        assert!((row[0] - expected).abs() < 1e-4, "{dialect}: {row:?}");
    }
}

#[test]
fn a_long_rollback_recounts_the_window() {
    let request = json!({ "frequency_penalty": 1, "penalty_window": 3 });
    let mut sampler =
        sampler_after(request, 4, &[], &[[0, 1, 1, 2].to_vec(), vec![3; 2000]].concat());
    sampler.rollback(2000).unwrap();
    let mut row = [0.0; 4];
    sampler.apply_penalties(&mut row).unwrap();
    assert_eq!(row, [0.0, -2.0, -1.0, 0.0]);
}

#[test]
fn dense_masks_and_counts_go_in_and_out() {
    let request =
        json!({ "repetition_penalty": 2, "frequency_penalty": 0.5, "presence_penalty": 0.25 });
    let listed = sampler_after(request.clone(), 3, &[0, 0], &[1, 1]);
    assert_eq!(
        (listed.prompt_mask(), listed.output_counts()),
        (vec![true, false, false], vec![0, 2, 0])
    );
    let mut dense = sampler(request, 3);
    dense.set_prompt_mask(&listed.prompt_mask()).unwrap();
    dense.set_output_counts(&listed.output_counts()).unwrap();
    let mut row = [4.0; 3];
    dense.apply_penalties(&mut row).unwrap();
    assert_eq!(row, [2.0, 1.375, 4.0]);

    assert_fails(dense.set_output_counts(&[1, 2]), Code::WrongLength, "counts has 2 values");
    assert_fails(dense.set_output_counts(&[u32::MAX, 0, 0]), Code::LimitExceeded, "16777216");
    let mut windowed = sampler(json!({ "rep_pen": 2, "repeat_last_n": 8 }), 3);
    assert_fails(windowed.set_output_counts(&[1, 0, 0]), Code::Conflict, "repeat_last_n");
}

#[test]
fn a_shard_must_lie_within_the_row() {
    let sampler = sampler_after(json!({ "presence_penalty": 1 }), 4, &[], &[3]);
    let mut shard = [1.0; 2];
    assert_fails(
        sampler.apply_penalties_to_shard(&mut shard, 3),
        Code::WrongLength,
        spelled("first_token 3", "firstToken 3"),
    );
    assert_fails(
        sampler.apply_penalties_to_shard(&mut shard, usize::MAX),
        Code::WrongLength,
        spelled("vocab_size 4", "vocabSize 4"),
    );
    assert_fails(sampler.apply_penalties(&mut shard), Code::WrongLength, "2 values");
    assert_eq!(shard, [1.0; 2]);
}
