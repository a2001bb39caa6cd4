//! Holds the cuts, the distribution and the draws to double-precision mathematics.

use fastrand::Rng;

use crate::oracles::exact;
use crate::support::{Backend, assert_drawn_from, canonical, inputs, json, sampler, test};

on_each_backend!(draws_follow_the_distribution, logprobs_are_the_log_softmax);

#[test]
fn cuts_and_distributions_are_within_their_bounds() {
    let requests = [
        json!({}),
        json!({ "temperature": 0.3 }),
        json!({ "temperature": 1.5 }),
        json!({ "temperature": 0.8, "top_k": 40, "top_p": 0.95 }),
        json!({ "top_p": 0.95 }),
        json!({ "temperature": 1.5, "top_p": 0.99 }),
        json!({ "temperature": 2, "min_p": 0.01 }),
        json!({ "typical_p": 0.9 }),
        json!({ "top_n_sigma": 2 }),
        json!({ "epsilon_cutoff": 3e-4 }),
        json!({ "eta_cutoff": 3e-4 }),
        json!({ "temperature": 0.3, "repetition_penalty": 2, "presence_penalty": 2 }),
        json!({ "top_p": 0.95, "repetition_penalty": 1.1, "frequency_penalty": 0.3 }),
        json!({ "top_k": 40, "repetition_penalty": 0.9, "presence_penalty": -0.7 }),
    ];
    let rng = &mut Rng::with_seed(1);
    for (row, length) in inputs::real_rows().iter().zip([262_144, 151_936, 49_152, 49_152]) {
        let row = inputs::widened(row, length, rng);
        for request in &requests {
            let mut sampler = sampler(request.clone(), length);
            // Penalising the best token leaves a stale maximum for the weights to trip over.
            let best = (0..length).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
            let mut output = vec![best as u32; 2];
            output.extend((0..length as u32).step_by(97));
            sampler.reset(&output).unwrap();
            let (params, step) = (canonical(sampler.params()), sampler.explain(&row).unwrap());
            let penalised = exact::penalised(&params, &row, &output);

            let kept: Vec<usize> =
                (0..length).filter(|&id| step.removed_by(id as u32).is_none()).collect();
            let mut widest = exact::survivors(&params, &penalised, 1e-4);
            widest.sort_unstable();
            assert!(
                kept.iter().all(|id| widest.binary_search(id).is_ok()),
                "{request} keeps too much"
            );
            let narrowest = exact::survivors(&params, &penalised, -1e-4);
            assert!(
                narrowest.iter().all(|id| kept.binary_search(id).is_ok()),
                "{request} keeps too little"
            );

            let expected =
                exact::softmax(&penalised, &kept, params["temperature"].as_f64().unwrap());
            let distance = expected
                .iter()
                .zip(&step.probabilities)
                .map(|(p, &q)| (p - f64::from(q)).abs())
                .sum::<f64>()
                / 2.0;
            assert!(distance < 5e-5, "{request} is off by {distance:e}");
        }
    }
}

async fn draws_follow_the_distribution(backend: &Backend) {
    let row = inputs::real_rows()[0][..3000].to_vec();
    for request in
        [json!({ "seed": 1 }), json!({ "seed": 2, "temperature": 1.4, "top_k": 200, "top_p": 0.9 })]
    {
        let first = sampler(request, row.len());
        let params = canonical(first.params());
        // Draws vary both by choice and by position.
        let mut samplers: Vec<_> =
            (0..50).map(|choice| first.fork_choice(choice).unwrap()).collect();
        let (rows, mut counts) = (row.repeat(samplers.len()), vec![0; row.len()]);
        for _ in 0..backend.cases(1000, 10) {
            let steps = backend.sample_batch(&mut samplers, &rows).await.unwrap();
            steps.iter().for_each(|step| counts[step.token as usize] += 1);
        }
        let kept = exact::survivors(&params, &row, 0.0);
        assert_drawn_from(
            &counts,
            &exact::softmax(&row, &kept, params["temperature"].as_f64().unwrap()),
        );
    }
}

async fn logprobs_are_the_log_softmax(backend: &Backend) {
    for row in inputs::real_rows() {
        for (mode, temperature, survivors) in [("raw", 1.0, row.len()), ("processed", 0.5, 8)] {
            let request =
                json!({ "temperature": 0.5, "top_k": 8, "logprobs": 12, "logprobs_mode": mode });
            let step = backend.sample(&mut sampler(request, row.len()), &row).await.unwrap();
            let ranked = exact::survivors(&canonical(&Default::default()), &row, 0.0);
            let expected = exact::softmax(&row, &ranked[..survivors], temperature);

            let tokens: Vec<usize> =
                step.top_logprobs.iter().map(|top| top.token as usize).collect();
            assert_eq!(tokens, ranked[..survivors.min(12)]);
            let reported = step.top_logprobs.iter().map(|top| (top.token, top.logprob));
            for (token, logprob) in reported.chain([(step.token, step.logprob.unwrap())]) {
                assert!(
                    (f64::from(logprob) - expected[token as usize].ln()).abs() < 5e-5,
                    "{mode} {token}"
                );
            }
        }
    }
}
