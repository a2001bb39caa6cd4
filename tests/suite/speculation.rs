//! Speculative verification gives plain sampling's tokens, or at least its distribution.

use fastrand::Rng;
use logitwise::{Code, FinishReason};

use crate::support::inputs::{self, below};
use crate::support::{assert_drawn_from, assert_fails, json, sampler, test};

const WIDTH: usize = 6;

/// A row that depends on the last token, as a model's would.
fn model(salt: u64, output: &[u32]) -> Vec<f32> {
    let rng = &mut Rng::with_seed(salt * 100 + output.last().map_or(99, |&last| last.into()));
    (0..WIDTH).map(|_| rng.f32() * 3.0).collect()
}

fn target_rows(output: &[u32], draft: &[u32]) -> Vec<f32> {
    (0..=draft.len()).flat_map(|taken| model(0, &[output, &draft[..taken]].concat())).collect()
}

#[test]
fn without_probabilities_the_tokens_are_those_of_plain_sampling() {
    let mut accepted = 0;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut request = inputs::request(rng, WIDTH, true);
        request["max_new_tokens"] = json!(15);
        request["eos_token_id"] = json!(5);
        let (mut plain, mut speculating) =
            (sampler(request.clone(), WIDTH), sampler(request, WIDTH));
        let expected: Vec<_> =
            (0..15).map_while(|_| plain.sample(&model(0, plain.output())).ok()).collect();
        let mut steps = Vec::new();
        // Some random requests run out of tokens.
        while plain.finish_reason().is_some() && speculating.finish_reason().is_none() {
            let upcoming = plain.output()[steps.len()..].iter().chain(&[0; 4]).take(below(rng, 5));
            let draft: Vec<u32> = upcoming
                .map(|&token| if rng.u8(..4) == 0 { rng.u32(..5) } else { token })
                .collect();
            let verified = speculating
                .verify(&draft, &target_rows(speculating.output(), &draft), None)
                .unwrap();
            accepted += verified.len() - 1;
            steps.extend(verified);
        }
        assert!(steps == expected || plain.finish_reason().is_none(), "seed {seed}");
    }
    assert!(accepted > 300, "{accepted}");
}

#[test]
fn with_probabilities_three_tokens_keep_their_joint_distribution() {
    let target = |seed: u32| {
        sampler(
            json!({ "seed": seed, "top_k": 4, "temperature": 1.2, "presence_penalty": 0.7, "max_new_tokens": 3 }),
            WIDTH,
        )
    };
    let cell = |tokens: &[u32]| tokens.iter().fold(0, |cell, &token| cell * WIDTH + token as usize);
    let joint = (0..WIDTH.pow(3)).map(|cell| {
        let mut sampler = target(0);
        let chance = |token: usize| {
            let chance = sampler.probabilities(&model(0, sampler.output())).unwrap()[token];
            sampler.accept(token as u32).unwrap();
            f64::from(chance)
        };
        [cell / WIDTH / WIDTH, cell / WIDTH % WIDTH, cell % WIDTH].map(chance).iter().product()
    });

    let (mut counts, mut rounds) = (vec![0; WIDTH.pow(3)], 0);
    let (first_target, first_drafter) = (target(7), sampler(json!({ "seed": 7 }), WIDTH));
    for run in 0..12_000 {
        // The drafter has the target's seed, which must not bias the verdict.
        let (mut target, mut drafter) = match run {
            ..4096 => {
                (first_target.fork_choice(run).unwrap(), first_drafter.fork_choice(run).unwrap())
            }
            _ => (target(run), sampler(json!({ "seed": run }), WIDTH)),
        };
        while target.finish_reason().is_none() {
            drafter.reset(target.output()).unwrap();
            let mut odds = Vec::new();
            for _ in 0..2 {
                let row = model(1, drafter.output());
                odds.extend(drafter.probabilities(&row).unwrap());
                drafter.sample(&row).unwrap();
            }
            let draft = &drafter.output()[target.output().len()..];
            target.verify(draft, &target_rows(target.output(), draft), Some(&odds)).unwrap();
            rounds += 1;
        }
        counts[cell(target.output())] += 1;
    }
    assert_drawn_from(&counts, &joint.collect::<Vec<f64>>());
    assert!(rounds < 12_000 * 5 / 2, "too few drafts stood: {rounds} rounds");
}

#[test]
fn a_stop_ends_the_draft_and_a_failure_records_nothing() {
    let mut sampler = sampler(json!({ "temperature": 0, "eos_token_id": 1 }), 2);
    assert_fails(sampler.verify(&[0], &[1.0, 0.0], None), Code::WrongLength, "2 rows");
    assert_fails(sampler.verify(&[2], &[0.0; 4], None), Code::InvalidToken, "draft[0]");
    assert_fails(sampler.verify(&[0], &[0.0; 4], Some(&[0.0, 1.0])), Code::OutOfRange, "no chance");
    assert_fails(
        sampler.verify(&[0], &[0.0; 4], Some(&[0.5, f32::NAN])),
        Code::OutOfRange,
        "index 1",
    );
    assert_fails(
        sampler.verify(&[0], &[1.0, 0.0, f32::NAN, 0.0], None),
        Code::InvalidLogit,
        "row 1",
    );
    assert!(sampler.output().is_empty());
    let steps = sampler.verify(&[1, 1], &[0.0, 1.0, 0.0, 1.0, 0.0, 1.0], None).unwrap();
    assert_eq!((steps.len(), steps[0].finish_reason), (1, Some(FinishReason::Stop)));
}
