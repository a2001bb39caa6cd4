//! Whole runs that earlier releases recorded: requests, canonical parameters, presets and saved
//! states, with text, grammars, drafts and beams. The npm package's tests replay the same files.

use logitwise::{BeamSearch, Params, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Value, canonical, json, test};

const WORDS: [&str; 12] = [
    "</s>", "<end>", "<think>", "</think>", "true", "\":", "\", \"", "ab", "é", "12", " the",
    "\n\n",
];
const SIZE: usize = 256 + WORDS.len();

/// A row that depends on the output, and that favours letters, words and closing things.
fn model(salt: u32, output: &[u32]) -> Vec<f32> {
    let last = output.last().map_or(0, |&last| last + 1);
    let logit = |id: u32| {
        let mixed = (id + 300 * (last + 300 * (output.len() as u32 + 100 * salt)))
            .wrapping_mul(0x9E37_79B1);
        let is_favoured = id > 256 || (97..105).contains(&id) || [34, 44, 93, 125].contains(&id);
        ((mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> 24) as f32 / 64.0
            + f32::from(is_favoured) * 4.0
    };
    (0..SIZE as u32).map(logit).collect()
}

fn options(case: &Value) -> SamplerOptions {
    let tokens = (0..=255).map(|byte| vec![byte]).chain(WORDS.map(Vec::from));
    let vocabulary = Vocabulary::from_tokens(tokens, &[256, 257]).unwrap();
    let prompt: Vec<u32> = serde_json::from_value(case["prompt"].clone()).unwrap();
    let options = SamplerOptions::new(SIZE).vocabulary(&vocabulary).prompt(&prompt);
    #[cfg(feature = "grammar")]
    if case["withoutEngine"] != true {
        return options.grammars(&logitwise::Grammars::new(&vocabulary).unwrap());
    }
    options
}

/// The tokens and the text of a case.
fn run(case: &Value) -> Value {
    let options = options(case);
    let params = Params::from_json(case["params"].as_str().unwrap()).unwrap();
    if params.num_beams() > 1 {
        let mut beams = BeamSearch::new(&params, &options).unwrap();
        while !beams.is_done() {
            let rows: Vec<f32> = beams.running().flat_map(|output| model(0, output)).collect();
            beams.step(&rows).unwrap();
        }
        let best = beams.results().remove(0);
        return json!([best.tokens, best.text]);
    }
    run_out(Sampler::choices(&params, &options).unwrap().pop().unwrap(), case)
}

fn run_out(mut sampler: Sampler, case: &Value) -> Value {
    while sampler.finish_reason().is_none() && sampler.output().len() < 40 {
        let output = sampler.output().to_vec();
        if case["drafts"] == true {
            let mut drafter = sampler.fork();
            let odds = drafter.probabilities(&model(1, &output)).unwrap();
            let draft = drafter.sample(&model(1, &output)).unwrap().token;
            let rows = [model(0, &output), model(0, drafter.output())].concat();
            sampler.verify(&[draft], &rows, Some(&odds)).unwrap();
        } else {
            sampler.sample(&model(0, &output)).unwrap();
        }
    }
    json!([sampler.output(), sampler.text()])
}

fn cases(file: &str) -> impl Iterator<Item = Value> {
    let cases: Vec<Value> = serde_json::from_str(file).unwrap();
    cases.into_iter().filter(|case| cfg!(feature = "grammar") || case["grammar"] != true)
}

#[test]
fn each_run_gives_its_tokens_and_text() {
    for case in cases(include_str!("../expected/runs.json")) {
        assert_eq!(run(&case), case["result"], "{}", case["params"]);
    }
}

#[test]
fn what_was_stored_opens_whole_and_replays_where_a_default_has_changed() {
    for case in cases(include_str!("../expected/changed-defaults.json")) {
        let stored = case["params"].as_str().unwrap();
        let opened = canonical(&Params::from_json(stored).unwrap());
        for (field, value) in serde_json::from_str::<Value>(stored).unwrap().as_object().unwrap() {
            assert_eq!(&opened[field], value, "{field} of {stored}");
        }
        assert_eq!(run(&case), case["result"], "{stored}");
        let mut stored_again = case.clone();
        stored_again["params"] = json!(opened.to_string());
        assert_eq!(run(&stored_again), case["result"], "{opened}");

        if let Some(saved) = case["saved"].as_str() {
            let restored = Sampler::restore(saved, &options(&case)).unwrap();
            assert_eq!(run_out(restored, &case), case["result"], "{saved}");
        }
        match Params::from_json(case["given"].to_string()) {
            _ if case["given"].is_null() => {}
            Ok(preset) => {
                let mut opened: Value = serde_json::from_str(&preset.given()).unwrap();
                // Tools come back in OpenAI's nested form.
                if let Some(name) = opened["tools"][0]["function"]
                    .get("name")
                    .filter(|_| case["given"]["tool_format"].is_null())
                {
                    opened["tools"] = json!([{ "name": name }]);
                }
                assert_eq!(opened, case["given"]);
            }
            // A preset is read as any request is, and this one has a misspelled keyword.
            Err(error) => {
                assert_eq!(error.diagnostics()[0].suggestion.as_deref(), Some("maxLength"))
            }
        }
    }
}

#[cfg(feature = "grammar")]
#[test]
fn a_saved_output_that_its_schema_rules_out_still_opens() {
    let saved = include_str!("../expected/saved-leap-day.json");
    let mut sampler = Sampler::restore(saved, &options(&json!({ "prompt": [] }))).unwrap();
    assert_eq!(
        (sampler.text(), sampler.finish_reason()),
        ("\"2025-02-29\"", Some(logitwise::FinishReason::Stop))
    );
    sampler.rollback(2).unwrap();
    crate::support::assert_fails(sampler.mask(), logitwise::Code::ForbiddenToken, "position 10");
    sampler.rollback(1).unwrap();
    assert_eq!(
        sampler.mask().unwrap().tokens().map(|id| id as u8).collect::<Vec<_>>(),
        b"012345678"
    );
}
