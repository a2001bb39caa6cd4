//! The compatibility promise: stored parameters read the same, and a seed keeps its tokens.
//!
//! Entries of `tests/expected/tokens.json` are only ever added, never changed.

use logitwise::half::{bf16, f16};
use logitwise::{Sampler, SamplerOptions};

use crate::oracles::naive::Naive;
use crate::support::{Backend, Value, canonical, inputs, params, test};

on_each_backend!(seeds_keep_their_tokens);

fn cases() -> Vec<Value> {
    serde_json::from_str(include_str!("../expected/tokens.json")).unwrap()
}

fn tokens(list: &Value) -> Vec<u32> {
    serde_json::from_value(list.clone()).unwrap()
}

async fn seeds_keep_their_tokens(backend: &Backend) {
    let rows = inputs::real_rows();
    for case in cases() {
        let options = SamplerOptions::new(inputs::REAL_VOCAB_SIZE).prompt(&tokens(&case["prompt"]));
        let mut sampler = Sampler::with_options(&params(case["params"].clone()), &options).unwrap();
        let expected = tokens(&case["tokens"]);
        assert_eq!(expected.len(), 16);
        for row in rows.iter().cycle().take(expected.len()) {
            match case["dtype"].as_str().unwrap() {
                "f16" => {
                    backend
                        .sample(
                            &mut sampler,
                            &row.iter().map(|&x| f16::from_f32(x)).collect::<Vec<_>>(),
                        )
                        .await
                }
                "bf16" => {
                    backend
                        .sample(
                            &mut sampler,
                            &row.iter().map(|&x| bf16::from_f32(x)).collect::<Vec<_>>(),
                        )
                        .await
                }
                _ => backend.sample(&mut sampler, row).await,
            }
            .unwrap();
        }
        assert_eq!(sampler.output(), expected, "{}", case["params"]);
    }
}

/// To add a case, leave its tokens empty: this test then prints them.
#[test]
fn the_expected_tokens_are_the_naive_reference_s() {
    let (rows, mut wrong) = (inputs::real_rows(), Vec::new());
    for case in cases() {
        let params = canonical(&params(case["params"].clone()));
        let mut naive = Naive::new(params, inputs::REAL_VOCAB_SIZE, &tokens(&case["prompt"]));
        for row in rows.iter().cycle().take(16) {
            let rounded = row.iter().map(|&x| match case["dtype"].as_str().unwrap() {
                "f16" => f16::from_f32(x).to_f32(),
                "bf16" => bf16::from_f32(x).to_f32(),
                _ => x,
            });
            naive.sample(&rounded.collect::<Vec<_>>()).unwrap();
        }
        wrong.extend((naive.output != tokens(&case["tokens"])).then_some(naive.output));
    }
    assert!(wrong.is_empty(), "the reference gives {wrong:?}");
}

#[test]
fn stored_canonical_parameters_open_whole() {
    let stored: Vec<Value> =
        serde_json::from_str(include_str!("../expected/stored-params.json")).unwrap();
    assert!(!stored.is_empty());
    for stored in stored {
        let mut opened = canonical(&params(stored.clone()));
        // A release may add fields, and filters that are off.
        let stored_order = stored["filter_order"].as_array().unwrap();
        opened["filter_order"].as_array_mut().unwrap().retain(|name| stored_order.contains(name));
        stored
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(field, value)| assert_eq!(&opened[field], value, "{field}"));
    }
}
