//! Whole runs that version 0.1 recorded: requests and stored parameters, with text, grammars,
//! drafts and beams. The npm package's tests replay the same file.

use logitwise::{BeamSearch, Params, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Value, json, test};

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

/// The tokens and the text of a case.
pub fn run(case: &Value) -> Value {
    let tokens = (0..=255).map(|byte| vec![byte]).chain(WORDS.map(Vec::from));
    let vocabulary = Vocabulary::from_tokens(tokens, &[256, 257]).unwrap();
    let prompt: Vec<u32> = serde_json::from_value(case["prompt"].clone()).unwrap();
    let options = SamplerOptions::new(SIZE).vocabulary(&vocabulary).prompt(&prompt);
    #[cfg(feature = "grammar")]
    let options = options.grammars(&logitwise::Grammars::new(&vocabulary).unwrap());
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
    let mut sampler = Sampler::choices(&params, &options).unwrap().pop().unwrap();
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

#[test]
fn each_run_gives_its_tokens_and_text() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../expected/runs.json")).unwrap();
    let cases = cases.iter().filter(|case| cfg!(feature = "grammar") || case["grammar"] != true);
    let differs = |case: &&Value| run(case) != case["result"];
    let wrong: Vec<_> =
        cases.filter(differs).map(|case| format!("{case}\n{}", run(case))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
