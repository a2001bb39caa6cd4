//! Beam search, against results recorded from Hugging Face transformers.

use logitwise::{BeamResult, BeamSearch, Code, FinishReason, SamplerOptions, Vocabulary};

use crate::support::{MASKED, Value, assert_fails, json, params, test};

pub fn search(
    request: Value,
    options: &SamplerOptions,
    model: impl Fn(&[u32]) -> Vec<f32>,
) -> Vec<BeamResult> {
    let mut beams = BeamSearch::new(&params(request), options).unwrap();
    // What a KV cache would hold, kept only through the parents.
    let mut cached: Vec<Vec<u32>> = vec![vec![]];
    while !beams.is_done() {
        assert!(beams.running().eq(&cached));
        let step = beams
            .step(&cached.iter().flat_map(|output| model(output)).collect::<Vec<f32>>())
            .unwrap();
        cached = step
            .parents
            .iter()
            .zip(step.tokens)
            .map(|(&parent, token)| [&cached[parent][..], &[token]].concat())
            .collect();
    }
    beams.results()
}

/// The toy model of `conformance/beams.py`: a hash of the last two tokens.
fn toy_model(salt: u32, history: &[u32]) -> Vec<f32> {
    let context = history[history.len() - 2] * 12 + history[history.len() - 1];
    let logit = |token: u32| {
        let mixed = ((salt * 144 + context) * 12 + token).wrapping_mul(2_654_435_761);
        ((mixed ^ mixed >> 15).wrapping_mul(2_246_822_519) >> 12) as f32 / 262_144.0
    };
    (0..12).map(logit).collect()
}

#[test]
fn results_and_scores_equal_those_of_transformers() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../expected/beams.json")).unwrap();
    for mode in [json!(true), json!(false), json!("never")] {
        assert!(cases.iter().filter(|case| case["params"]["early_stopping"] == mode).count() >= 10);
    }
    for case in cases {
        let prompt: Vec<u32> = serde_json::from_value(case["prompt"].clone()).unwrap();
        let model = |output: &[u32]| {
            toy_model(case["salt"].as_u64().unwrap() as u32, &[&prompt[..], output].concat())
        };
        let results =
            search(case["params"].clone(), &SamplerOptions::new(12).prompt(&prompt), model);
        assert_eq!(
            json!(results.iter().map(|result| &result.tokens).collect::<Vec<_>>()),
            case["tokens"],
            "{case}"
        );
        for (result, score) in results.iter().zip(case["scores"].as_array().unwrap()) {
            assert!(
                (result.score / score.as_f64().unwrap() - 1.0).abs() < 1e-5,
                "{case}: {result:?}"
            );
        }
    }
}

#[test]
fn a_beam_s_length_does_not_count_the_prompt() {
    // Token 1 leads to an end after 2 tokens at a log-probability of -1; token 2 after 10, at -2.
    let model = |output: &[u32]| match output {
        [] => vec![MASKED, -1.0, -2.0, (1.0 - (-1f32).exp() - (-2f32).exp()).ln()],
        [1] | [2, _, _, _, _, _, _, _, _] => vec![0.0, MASKED, MASKED, MASKED],
        _ => vec![MASKED, MASKED, 0.0, MASKED],
    };
    let request = json!({ "num_beams": 2, "n": 2, "eos_token_id": 0, "suppress_tokens": [3], "max_new_tokens": 20 });
    let results = search(request, &SamplerOptions::new(4).prompt(&[3; 100]), model);
    assert_eq!([results[0].tokens.len(), results[1].tokens.len()], [10, 2]);
    assert!((results[0].score + 0.2).abs() < 1e-5 && (results[1].logprob + 1.0).abs() < 1e-5);
}

#[test]
fn each_beam_has_its_own_stops_and_text() {
    let options =
        SamplerOptions::new(3).vocabulary(&Vocabulary::from_tokens(["a", "b", "c"], &[]).unwrap());
    let request =
        json!({ "num_beams": 3, "n": 3, "stop": "ab", "max_new_tokens": 3, "length_penalty": 0 });
    let results = search(request, &options, |_| vec![2.0, 1.0, -9.0]);
    let summary: Vec<_> = results
        .iter()
        .map(|result| (result.text.as_str(), result.finish_reason.unwrap()))
        .collect();
    assert_eq!(
        summary,
        [("aaa", FinishReason::Length), ("", FinishReason::Stop), ("a", FinishReason::Stop)]
    );
}

#[test]
fn a_failed_step_changes_nothing() {
    let mut beams = BeamSearch::new(
        &params(json!({ "num_beams": 2, "max_new_tokens": 2 })),
        &SamplerOptions::new(2),
    )
    .unwrap();
    beams.step(&[1.0, 0.0]).unwrap();
    assert_fails(beams.step(&[1.0, 0.0]), Code::WrongLength, "2 rows");
    assert_fails(beams.step(&[1.0, 0.0, 0.0, f32::NAN]), Code::InvalidLogit, "row 1");
    assert_fails(beams.step(&[MASKED; 4]), Code::NoTokenLeft, "no token");
    assert!(beams.running().eq([[0], [1]]));
    assert_eq!(beams.results()[0].finish_reason, None);
    // One beam's dead end is no error.
    beams.step(&[MASKED, MASKED, 0.0, 1.0]).unwrap();
    assert_eq!(beams.results()[0].tokens, [1, 1]);
    assert_fails(beams.step(&[0.0; 2]), Code::Finished, "done");
}
