//! Banned texts, loop detection, and the scope of stop strings.

use fastrand::Rng;
use logitwise::{BeamSearch, Code, FinishReason, Params, Sampler, SamplerOptions, Vocabulary};

use crate::support::inputs::{self, below, pick, seeds};
use crate::support::{Backend, Value, assert_fails, canonical, json, params, test};
use crate::support::{sampler, survivors, text_sampler};

on_each_backend!(bans_and_loops_hold_on_any_device);

fn random_text(rng: &mut Rng, most: usize) -> String {
    (0..=below(rng, most)).map(|_| pick(rng, &['a', 'a', 'b', ' ', 'é', 'è', '日'])).collect()
}

/// A special token, and then pieces of text that are cut at any byte.
fn random_pieces(rng: &mut Rng) -> Vec<Vec<u8>> {
    let piece = |_| {
        let bytes = random_text(rng, 3).into_bytes();
        let start = below(rng, bytes.len());
        bytes[start..=start + below(rng, bytes.len() - start)].to_vec()
    };
    [vec![b"<a>".to_vec()], (0..40).map(piece).collect()].concat()
}

#[test]
fn exactly_the_tokens_that_would_complete_a_bad_word_are_masked() {
    let (mut masked, mut inside_a_character) = (0, 0);
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let pieces = random_pieces(rng);
        let words: Vec<String> = (0..=below(rng, 5)).map(|_| random_text(rng, 4)).collect();
        let skips = rng.bool();
        let request = json!({ "bad_words": words, "skip_special_tokens": skips, "seed": seed });
        let mut sampler = text_sampler(request, &Vocabulary::from_tokens(&pieces, &[0]).unwrap());
        let bytes_of = |output: &[u32]| -> Vec<u8> {
            let shown = output.iter().filter(|&&token| token != 0 || !skips);
            shown.flat_map(|&token| pieces[token as usize].clone()).collect()
        };
        let is_clean = |text: &str| !words.iter().any(|word| text.contains(word));
        for _ in 0..25 {
            let stays_clean = |&token: &u32| {
                is_clean(&String::from_utf8_lossy(&bytes_of(
                    &[sampler.output(), &[token]].concat(),
                )))
            };
            let expected: Vec<u32> = (0..pieces.len() as u32).filter(stays_clean).collect();
            let row = vec![0.0; pieces.len()];
            assert_eq!(survivors(&mut sampler, &row), expected, "seed {seed}: {sampler:?}");
            masked += pieces.len() - expected.len();
            let last = bytes_of(sampler.output()).pop();
            inside_a_character += usize::from(last.is_some_and(|byte| byte >= 0xC0));
            match rng.u8(..10) {
                0 => drop(sampler.rollback(below(rng, sampler.output().len() + 1)).unwrap()),
                1 => sampler = sampler.fork_choice(1).unwrap(),
                2 => {
                    let options = SamplerOptions::new(pieces.len())
                        .vocabulary(&Vocabulary::from_tokens(&pieces, &[0]).unwrap());
                    sampler = Sampler::restore(sampler.save(), &options).unwrap();
                }
                3 => {
                    let draft = inputs::ids(rng, 2, pieces.len());
                    sampler.verify(&draft, &row.repeat(draft.len() + 1), None).unwrap();
                }
                _ => drop(sampler.sample(&row).unwrap()),
            }
        }
        sampler.finish();
        assert!(is_clean(sampler.text()), "seed {seed}");
    }
    assert!(masked > 10_000 && inside_a_character > 300, "{masked}, {inside_a_character}");
}

fn letters() -> Vocabulary {
    Vocabulary::from_tokens(["</s>", "<think>", "</think>", "a", "b", "ab", "c"], &[0]).unwrap()
}

async fn bans_and_loops_hold_on_any_device(backend: &Backend) {
    let loops = json!({ "max_pattern_size": 2, "min_count": 2 });
    let request =
        json!({ "temperature": 0, "bad_words": ["ab", "aa"], "repetition_detection": loops });
    let mut sampler = text_sampler(request, &letters());
    while sampler.finish_reason().is_none() {
        backend.token(&mut sampler, &[0.0, 0.0, 0.0, 3.0, 2.0, 4.0, 1.0]).await;
    }
    assert_eq!((sampler.text(), sampler.finish_reason()), ("acac", Some(FinishReason::Repetition)));
}

#[test]
fn beams_keep_out_of_bad_words_and_end_in_loops() {
    let loops = json!({ "max_pattern_size": 1, "min_count": 3 });
    let request = json!({
        "num_beams": 3, "n": 3, "max_new_tokens": 5, "bad_words": "ab", "repetition_detection": loops,
    });
    let options = SamplerOptions::new(7).vocabulary(&letters());
    let mut beams = BeamSearch::new(&params(request), &options).unwrap();
    while !beams.is_done() {
        let rows = [-9.0, -9.0, -9.0, 3.0, 2.0, 4.0, 1.0].repeat(beams.running().len());
        beams.step(&rows).unwrap();
    }
    let results = beams.results();
    assert_eq!(
        (&*results[0].text, results[0].finish_reason),
        ("aaa", Some(FinishReason::Repetition))
    );
    assert!(results.iter().all(|result| !result.text.contains("ab")), "{results:?}");
}

#[test]
fn faulty_guards_are_refused_by_name() {
    let read = |request: Value| Params::from_json(request.to_string());
    assert_fails(read(json!({ "bad_words": ["a", ""] })), Code::OutOfRange, "bad_words");
    for (rule, words) in [
        (json!({ "max_pattern_size": 4097, "min_count": 2 }), "4096"),
        (json!({ "max_pattern_size": 2, "min_count": 1 }), "min_count"),
        (
            json!({ "max_pattern_size": 2, "min_pattern_size": 3, "min_count": 2 }),
            "min_pattern_size",
        ),
    ] {
        assert_fails(read(json!({ "repetition_detection": rule })), Code::OutOfRange, words);
    }
    let both = read(json!({ "adaptive_target": 0.3, "mirostat": 2 })).unwrap();
    assert_eq!(both.warnings()[0].field.as_deref(), Some("adaptive_target"));
    let healing = json!({ "token_healing": true, "allowed_token_ids": [1] });
    assert_fails(read(healing), Code::Conflict, "allowed_token_ids");
    for request in [json!({ "bad_words": ["a"] }), json!({ "token_healing": true })] {
        assert_fails(Sampler::new(&params(request), 4), Code::MissingRequirement, "vocabulary");
    }
}

#[test]
fn bans_that_leave_no_token_change_nothing() {
    let mut sampler =
        text_sampler(json!({ "bad_words": "aa", "allowed_token_ids": [3] }), &letters());
    sampler.sample(&[0.0; 7]).unwrap();
    let before = sampler.save();
    assert_fails(sampler.sample(&[0.0; 7]), Code::NoTokenLeft, "no token");
    assert_eq!(sampler.save(), before);
}

/// vLLM's rule: for some allowed size, the last `count` stretches of that size are equal.
fn is_loop(output: &[u32], [least, most, count]: [usize; 3]) -> bool {
    (least.max(1)..=most).filter(|size| size * count <= output.len()).any(|size| {
        output.rchunks(size).take(count).all(|part| part == &output[output.len() - size..])
    })
}

#[test]
fn a_loop_ends_the_output_as_soon_as_it_is_one() {
    let mut long_patterns = 0;
    for seed in seeds(600) {
        let rng = &mut Rng::with_seed(seed);
        let most = pick(rng, &[1, 3, 8, 150]);
        let rule = [below(rng, most + 1), most, 2 + below(rng, 3)];
        let shortest = pick(rng, &[0, 0, 9]);
        let loops = json!({ "min_pattern_size": rule[0], "max_pattern_size": rule[1], "min_count": rule[2] });
        let mut sampler =
            sampler(json!({ "repetition_detection": loops, "min_new_tokens": shortest }), 3);
        // The prompt is no part of a loop.
        let pattern: Vec<u32> = (0..=below(rng, most + 2)).map(|_| rng.u32(..3)).collect();
        sampler.set_prompt(&pattern.repeat(4)).unwrap();
        for at in 0..5 * pattern.len() + 10 {
            let token = if rng.u16(..300) == 0 { 0 } else { pattern[at % pattern.len()] };
            let step = sampler.accept(token).unwrap();
            let expected = at + 1 >= shortest && is_loop(sampler.output(), rule);
            assert_eq!(
                step.finish_reason,
                expected.then_some(FinishReason::Repetition),
                "seed {seed}"
            );
            if expected {
                long_patterns += usize::from(rule[0] > 64);
                let restored = Sampler::restore(sampler.save(), &SamplerOptions::new(3)).unwrap();
                assert_eq!(restored.finish_reason(), step.finish_reason);
                sampler.rollback(1).unwrap();
                assert_eq!(sampler.finish_reason(), None);
                break;
            }
        }
    }
    assert!(long_patterns > 3, "{long_patterns}");
}

#[test]
fn a_stop_for_the_answer_lets_thoughts_pass() {
    let run = |scope: &str| {
        let mut sampler =
            text_sampler(json!({ "stop": ["ab", "c"], "stop_scope": scope }), &letters());
        let ends = |&token: &u32| sampler.accept(token).unwrap().finish_reason.is_some();
        [1, 5, 6, 3, 2, 4, 3, 4].iter().position(ends)
    };
    assert_eq!((run("all"), run("answer")), (Some(1), Some(7)));
}

#[test]
fn in_llama_cpp_adaptive_p_is_on_only_where_the_chain_lists_it() {
    let target = |mut request: Value| {
        request["adaptive_target"] = json!(0.3);
        canonical(&params(request))["adaptive_target"].clone()
    };
    assert_eq!(target(json!({})), 0.3);
    assert_eq!(target(json!({ "dialect": "llama.cpp" })), -1);
    assert_eq!(target(json!({ "samplers": ["top_k"] })), -1);
    assert_eq!(target(json!({ "dialect": "llama.cpp", "samplers": ["min_p", "adaptive_p"] })), 0.3);
}
