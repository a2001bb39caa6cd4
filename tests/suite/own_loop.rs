//! The calls with which a caller runs its own loop: masks, forced text, the reply and saved state.

use fastrand::Rng;
use logitwise::ndarray::array;
use logitwise::{Code, Sampler, SamplerOptions, Vocabulary, half::f16, sample_batch};

use crate::support::inputs::{self, seeds};
use crate::support::{MASKED, assert_fails, json, params, sampler, test};

const TOKENS: [&[u8]; 8] = [b"</s>", b"<think>", b"</think>", b"a", b"b", b"\n", b"\xC3", b"\xA9"];

fn options() -> SamplerOptions {
    let vocabulary = Vocabulary::from_tokens(TOKENS, &[0]).unwrap();
    let options = SamplerOptions::new(TOKENS.len()).vocabulary(&vocabulary);
    #[cfg(feature = "grammar")]
    let options = options.grammars(&logitwise::Grammars::new(&vocabulary).unwrap());
    options
}

#[test]
fn masks_and_penalties_are_all_that_a_step_does_before_its_filters() {
    for seed in seeds(300) {
        let (rng, size) = (&mut Rng::with_seed(seed), 70);
        let options = SamplerOptions::new(size).token_count(67).prompt(&inputs::ids(rng, 6, size));
        let Ok(mut sampler) =
            Sampler::with_options(&params(inputs::request(rng, 67, true)), &options)
        else {
            continue;
        };
        for _ in 0..6 {
            let row: Vec<f32> = (0..size).map(|_| rng.f32() * 4.0).collect();
            let (mut own, mut halves) = (row.clone(), vec![f16::ONE; size]);
            let Ok(expected) = sampler.explain(&row) else {
                assert!(sampler.apply_masks(&mut own).is_err() && own == row, "seed {seed}");
                break;
            };
            sampler.apply_penalties(&mut own).unwrap();
            sampler.apply_masks(&mut own).unwrap();
            sampler.apply_masks(&mut halves).unwrap();
            let open = |row: &[f32]| {
                (0..size as u32).filter(|&id| row[id as usize] > MASKED).collect::<Vec<_>>()
            };
            assert_eq!(
                sampler.mask().unwrap().tokens().collect::<Vec<_>>(),
                open(&expected.logits),
                "seed {seed}"
            );
            assert_eq!(
                open(&halves.iter().map(|half| half.to_f32()).collect::<Vec<_>>()),
                open(&expected.logits)
            );
            // A forced token's logit is of no account.
            assert!(own == expected.logits || open(&own).len() == 1, "seed {seed}");
            sampler.sample(&row).unwrap();
        }
    }
}

#[test]
fn a_batch_s_error_has_its_row() {
    let mut rows = vec![sampler(json!({}), 1); 2];
    assert_eq!(
        sample_batch(&mut rows, array![[0.0], [f32::NAN]].view()).unwrap_err().row(),
        Some(1)
    );
    assert_eq!(rows[0].sample(&[f32::NAN]).unwrap_err().row(), None);
}

#[test]
fn the_reply_only_grows_and_leaves_the_markers_out() {
    let long_markers =
        json!({ "thinking_budget": 99, "thinking_start_ids": [1, 5], "thinking_end_ids": [5, 2] });
    for (request, prompt, output, expected) in [
        (json!({}), &[][..], &[1, 3, 2, 5, 4, 5][..], ["a", "b\n"]),
        (json!({}), &[1], &[3, 6, 7, 2, 4], ["aé", "b"]),
        (json!({}), &[], &[3, 1, 4], ["", "a<think>b"]),
        (json!({}), &[], &[5, 1, 3, 2, 1, 3, 2, 4, 1], ["aa", "\nb<think>"]),
        (json!({ "thinking_in_answer": true }), &[], &[4, 1, 3, 2, 4, 1, 3], ["aa", "bb"]),
        (json!({ "stop": "ab" }), &[1], &[3, 4, 2, 4, 3, 4], ["ab", "b"]),
        (json!({ "stop": "ab", "stop_scope": "all" }), &[1], &[4, 3, 4], ["b", ""]),
        (long_markers, &[], &[1, 5, 3, 5, 3, 5, 2, 4], ["a\na", "b"]),
        (json!({ "thinking_markers": false }), &[], &[1, 3], ["", "<think>a"]),
    ] {
        let mut sampler =
            Sampler::with_options(&params(request), &options().prompt(prompt)).unwrap();
        for &token in output {
            sampler.accept(token).unwrap();
            let reply = sampler.reply();
            assert!(
                expected[0].starts_with(&reply.reasoning) && expected[1].starts_with(&reply.text),
                "{reply:?}"
            );
        }
        assert_eq!([sampler.reply().reasoning, sampler.reply().text], expected);
    }
}

#[cfg(all(feature = "grammar", not(target_arch = "wasm32")))]
#[test]
fn forced_text_is_what_every_answer_goes_on_with() {
    use crate::grammars::{CALL, admits, bytes, constrained};
    let schema = json!({ "properties": { "né": { "enum": [[1, 2], [1, 3]] } }, "type": "object", "required": ["né"] });
    for (whitespace, forced) in
        [("spaced", r#"{"né": [1, "#), ("compact", r#"{"né":[1,"#), ("flexible", "{")]
    {
        let mut sampler =
            constrained(json!({ "json_schema": schema, "json_whitespace": whitespace })).unwrap();
        assert_eq!(sampler.forced_text().unwrap(), forced);
        assert_eq!(admits(&sampler, &bytes(r#"{"né":[1,2]}"#)), whitespace != "spaced");
        assert_eq!(admits(&sampler, &bytes(r#"{"né": [1, 2]}"#)), whitespace != "compact");
    }
    let forced_after = |request: serde_json::Value, tokens: &[u32]| {
        let mut sampler = constrained(request).unwrap();
        sampler.reset(tokens).unwrap();
        sampler.forced_text().unwrap()
    };
    assert_eq!(forced_after(json!({ "regex": "a(é|è)" }), &[]), "a");
    assert_eq!(forced_after(json!({ "regex": "a(bc)?" }), &bytes("a")), "");
    assert_eq!(forced_after(json!({ "regex": "a", "thinking_budget": 3 }), &[]), "");
    assert_eq!(
        forced_after(
            json!({ "json_schema": { "const": [1, 2] }, "disable_any_whitespace": true }),
            &[]
        ),
        "[1, 2]"
    );
    let tag = json!({ "structural_tag": { "format": { "type": "const_string", "value": "a<|call|>b" } } });
    assert_eq!(
        [forced_after(tag.clone(), &[]), forced_after(tag, &[97, CALL])],
        ["a<|call|>b", "b"]
    );
}

/// The output and the text at the end. The npm package's tests have the same model.
fn run_out(mut sampler: Sampler) -> (Vec<u32>, String) {
    while sampler.finish_reason().is_none() {
        let length = sampler.output().len();
        sampler
            .sample(&std::array::from_fn::<_, 8, _>(|id| ((id * 5 + length * 3) % 7) as f32 / 2.0))
            .unwrap();
    }
    (sampler.output().to_vec(), sampler.text().to_owned())
}

#[cfg(feature = "grammar")]
#[test]
fn states_of_version_1_go_on_as_they_did() {
    let cases: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../expected/saved.json")).unwrap();
    assert!(cases.len() > 20);
    for case in cases {
        let (output, text) =
            run_out(Sampler::restore(case["saved"].to_string(), &options()).unwrap());
        assert_eq!([json!(output), json!(text)], [case["output"].clone(), case["text"].clone()]);
    }
}

#[test]
fn a_restored_sampler_goes_on_and_back_as_the_saved_one() {
    let options = options();
    for seed in seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let mut request = json!({ "eos_token_id": 0, "max_new_tokens": 16, "min_new_tokens": 6 });
        let settings = json!({ "mirostat": 2, "stop": ["aab"], "thinking_budget": 3, "rep_pen": 1.3, "stream_interval": 2, "no_stop_trim": true, "seed": u64::MAX - 1 });
        settings
            .as_object()
            .unwrap()
            .iter()
            .filter(|_| rng.bool())
            .for_each(|(key, value)| request[key] = value.clone());
        if cfg!(feature = "grammar") && rng.u8(..3) == 0 {
            request["regex"] = json!("(a|b|é)+");
        }
        let options = options.clone().prompt(&inputs::ids(rng, 3, 8)).choice_index(rng.u32(..3));
        let mut sampler = Sampler::with_options(&params(request), &options).unwrap();
        for _ in 0..rng.usize(..18) {
            sampler.sample(&[0; 8].map(|_| rng.f32() * 3.0)).ok();
        }
        if rng.u8(..8) == 0 {
            sampler.finish();
        }
        let mut restored = Sampler::restore(sampler.save(), &options.prompt(&[])).unwrap();
        assert_eq!(
            (restored.save(), restored.text(), restored.reply()),
            (sampler.save(), sampler.text(), sampler.reply())
        );
        let back = rng.usize(..=sampler.output().len());
        assert_eq!(restored.rollback(back), sampler.rollback(back));
        assert_eq!(run_out(restored), run_out(sampler), "seed {seed}");
    }
}

#[test]
fn a_damaged_state_is_refused_wherever_the_damage_lies() {
    let mut sampler =
        Sampler::with_options(&params(json!({ "seed": 1 })), &options().prompt(&[3])).unwrap();
    sampler.reset(&[4, 3]).unwrap();
    let saved = sampler.save().into_bytes();
    for place in 0..saved.len() {
        let mut damaged = saved.clone();
        damaged[place] ^= 1;
        // A member that is null may as well be missing.
        let restored = Sampler::restore(damaged, &options());
        assert!(
            restored.as_ref().map_or_else(
                |error| error.field() == Some("saved"),
                |same| same.save() == sampler.save()
            ),
            "{place}"
        );
        assert!(Sampler::restore(&saved[..place], &options()).is_err());
    }
    assert_fails(Sampler::restore(&saved, &SamplerOptions::new(9)), Code::Conflict, "saved has 8");
}
