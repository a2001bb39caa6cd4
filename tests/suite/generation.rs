//! The decoding loop on a fake model, against loops that feed the whole history for each token.

use fastrand::Rng;
use logitwise::{Abilities, Action, BeamSearch, CacheRecord, Candidate, Code, Generation};
use logitwise::{
    Draft, GenerationOptions, Origin, Output, Params, PassCost, Sampler, SamplerOptions, Step,
    Vocabulary,
};

use crate::support::fake_host::{Event, FakeHost, Form, TOKENS, hash, logits_after, tokenize};
use crate::support::inputs::seeds;
use crate::support::{json, params, test};

const CONTEXT: usize = 70;

fn options(prompt: &[u32]) -> SamplerOptions {
    let vocabulary = Vocabulary::from_tokens(TOKENS, &[0]).unwrap();
    SamplerOptions::new(TOKENS.len()).vocabulary(&vocabulary).prompt(prompt)
}

/// Every combination of abilities, each also with a sliding window or a promise that is broken.
fn hosts() -> impl Iterator<Item = FakeHost> {
    (0..64).map(|bits: u32| {
        let has = |bit: u32| bits >> bit & 1 == 1;
        let mut host = FakeHost::new(Abilities {
            can_cut: has(0),
            can_copy: has(1),
            returns_rows: has(2),
            batches_beams: has(3),
            tokens_per_pass: if has(4) { 3 } else { 512 },
            context: Some(CONTEXT),
            pass_cost: Some(PassCost { first_guess: 10, further_guess: 5 }),
        });
        host.window = (has(5) && has(0)).then_some(14);
        host.has_one_row = has(5) && !has(0);
        host
    })
}

/// The first token of the forced text, if no allowed token reaches past that text.
fn forced_token(sampler: &mut Sampler) -> Option<u32> {
    let text = sampler.forced_text().unwrap();
    let (first, mask) = (*tokenize(&text).first()?, sampler.mask().unwrap());
    let is_settled = mask.tokens().all(|token| TOKENS[token as usize].len() <= text.len());
    (is_settled && mask.allows(first)).then_some(first)
}

fn naive_choices(params: &Params, options: &SamplerOptions, fast_forward: bool) -> Vec<Vec<Step>> {
    let run = |mut sampler: Sampler| {
        let mut steps = Vec::new();
        while sampler.finish_reason().is_none() {
            let row = logits_after(&[sampler.prompt(), sampler.output()].concat());
            let step = match forced_token(&mut sampler).filter(|_| fast_forward) {
                Some(token) => sampler.accept_with_logits(token, &row),
                None => sampler.sample(&row),
            };
            steps.push(step.unwrap());
        }
        steps
    };
    Sampler::choices(params, options).unwrap().into_iter().map(run).collect()
}

fn naive_beams(params: &Params, options: &SamplerOptions) -> Vec<(Vec<u32>, Option<f64>)> {
    let mut search = BeamSearch::new(params, options).unwrap();
    while !search.is_done() {
        let rows =
            search.running().flat_map(|output| logits_after(&[search.prompt(), output].concat()));
        search.step(&rows.collect::<Vec<_>>()).unwrap();
    }
    search.results().into_iter().map(|beam| (beam.tokens, Some(beam.score))).collect()
}

fn naive_logprob(history: &[u32], any_of: &[u32]) -> f64 {
    let weights: Vec<f64> =
        logits_after(history).iter().map(|&logit| f64::from(logit).exp()).collect();
    (any_of.iter().map(|&token| weights[token as usize]).sum::<f64>() / weights.iter().sum::<f64>())
        .ln()
}

fn words(rng: &mut Rng, count: u32) -> Vec<u32> {
    (0..count).map(|_| rng.u32(1..4)).collect()
}

fn random_request(rng: &mut Rng) -> Params {
    let search = [
        json!({ "temperature": 0 }),
        json!({ "seed": rng.u32(..), "n": 2, "presence_penalty": 0.5 }),
        json!({ "seed": rng.u32(..), "temperature": 0.4, "logprobs": 2 }),
        json!({ "seed": rng.u32(..), "mirostat": 2 }),
        json!({ "num_beams": 3, "n": 2 }),
    ];
    let mut request = search[rng.u32(..5) as usize].clone();
    request["eos_token_id"] = json!(0);
    request["max_new_tokens"] = json!(rng.u32(1..25));
    request["max_total_tokens"] = json!(CONTEXT);
    request["token_healing"] = json!(rng.u32(..5) == 0);
    request["stop"] = json!((rng.u32(..4) == 0).then_some("cab"));
    request["prediction"] = json!((rng.u32(..4) == 0).then_some("abcabcxy=cab"));
    request["boost_phrases"] = json!((rng.u32(..6) == 0).then(|| json!({ "cab": 2 })));
    params(request)
}

/// One request, which may be left early or meet a failure. Returns the tokens that came.
fn generate_turn(host: &mut FakeHost, prompt: &[u32], rng: &mut Rng) -> Vec<u32> {
    let params = random_request(rng);
    let options = if rng.u32(..3) == 0 {
        options(prompt).constraint(Form::default())
    } else {
        options(prompt)
    };
    let decoding = GenerationOptions {
        draft: [Draft::Tokens(0), Draft::Tokens(3), Draft::Auto][rng.u32(..3) as usize],
        fast_forward: rng.u32(..4) > 0,
        shared_with_next_turn: rng.u32(..=prompt.len() as u32) as usize,
    };
    let mut generation = Generation::new(&params, &options, decoding, &host.record).unwrap();
    let wanted = if rng.u32(..4) == 0 { rng.u32(..6) as usize } else { usize::MAX };
    let (passes_before, mut steps) = (host.passes.len(), Vec::new());
    let is_whole = loop {
        if steps.len() == wanted {
            break false;
        }
        match host.next(&mut generation).unwrap() {
            Event::Step(step) => steps.push(step),
            Event::Done => break true,
            Event::Failed => return Vec::new(),
        }
    };
    let output = generation.finish().unwrap();
    let tokens: Vec<u32> = output.choices.iter().flat_map(|choice| choice.tokens.clone()).collect();
    assert_eq!(tokens, steps.iter().map(|step| step.token).collect::<Vec<_>>());
    assert_eq!(output.usage.forward_passes, host.passes.len() - passes_before);
    assert_eq!(output.usage.output_tokens, steps.len());
    let drafted = steps.iter().filter(|step| step.origin == Origin::Drafted).count();
    assert!((drafted..=output.usage.drafted_tokens).contains(&output.usage.accepted_tokens));
    if params.num_beams() > 1 {
        let expected = naive_beams(&params, &options);
        let found: Vec<_> =
            output.choices.iter().map(|beam| (beam.tokens.clone(), beam.score)).collect();
        assert!(!is_whole || found == expected, "{found:?} are not {expected:?}");
        assert!(expected[0].0.starts_with(&output.tokens));
    } else {
        let expected = naive_choices(&params, &options, decoding.fast_forward).concat();
        let expected = if is_whole { &expected[..] } else { &expected[..steps.len()] };
        assert_eq!(
            steps.into_iter().map(|step| step.step).collect::<Vec<_>>(),
            expected,
            "{params:?}"
        );
    }
    output.tokens.clone()
}

fn score_turn(host: &mut FakeHost, prompt: &[u32], rng: &mut Rng) {
    let labels: Vec<Vec<u32>> = [1, 7, 2].map(|length| words(rng, length)).into();
    let ends = if rng.bool() { &[0, 7][..] } else { &[] };
    let candidates =
        labels.iter().cloned().map(Candidate::Ids).chain([Candidate::Text("=xy".into())]);
    let mut generation =
        Generation::scoring(candidates.collect(), ends, &options(prompt), Default::default())
            .unwrap();
    if matches!(host.next(&mut generation).unwrap(), Event::Failed) {
        return;
    }
    assert_eq!(generation.scores().len(), 4);
    for (score, label) in generation.scores().iter().zip(labels.iter().chain([&vec![6, 10]])) {
        let each = (0..label.len())
            .map(|at| naive_logprob(&[prompt, &label[..at]].concat(), &label[at..=at]));
        let end =
            if ends.is_empty() { 0.0 } else { naive_logprob(&[prompt, label].concat(), ends) };
        assert_eq!(score.tokens, *label);
        assert!((score.logprob - each.sum::<f64>() - end).abs() < 1e-3, "{score:?}");
    }
}

fn random_turns(host: &mut FakeHost, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (mut prompt, mut reply) = (words(rng, 3), Vec::new());
    for _ in 0..10 {
        let whole = [prompt.clone(), reply].concat();
        prompt = match rng.u32(..4) {
            0 => prompt,
            1 => whole,
            2 => [whole, words(rng, 2)].concat(),
            _ => [whole[..rng.u32(..whole.len() as u32) as usize].to_vec(), words(rng, 1)].concat(),
        };
        prompt.truncate(CONTEXT - 9);
        host.fails_in = (rng.u32(..6) == 0).then(|| rng.u32(1..12) as usize);
        reply = Vec::new();
        match rng.u32(..8) {
            0 => score_turn(host, &prompt, rng),
            1 => drop(
                host.next(&mut Generation::prefill(&options(&prompt), Default::default()).unwrap())
                    .unwrap(),
            ),
            _ => reply = generate_turn(host, &prompt, rng),
        }
        assert!(host.snapshot_count() <= 9);
    }
}

#[test]
fn any_host_gets_the_tokens_of_a_loop_that_feeds_everything_again() {
    for seed in seeds(12) {
        for (index, mut host) in hosts().enumerate() {
            random_turns(&mut host, 64 * seed + index as u64);
        }
    }
}

/// This test runs natively and in wasm, which must therefore ask for the same passes. The values
/// change with the loop's decisions.
#[test]
fn both_targets_ask_for_the_same_passes() {
    let passes: Vec<[usize; 3]> = hosts()
        .flat_map(|mut host| {
            (0..3).for_each(|seed| random_turns(&mut host, seed));
            host.passes
        })
        .collect();
    let checksum = hash(passes.as_flattened().iter().map(|&number| number as u64));
    assert_eq!((passes.len(), checksum), (16_458, 4_807_124_332_960_679_485));
}

fn run(
    host: &mut FakeHost,
    request: &Params,
    options: &SamplerOptions,
    decoding: GenerationOptions,
) -> (Output, Vec<Origin>) {
    let mut generation = Generation::new(request, options, decoding, &host.record).unwrap();
    let mut origins = Vec::new();
    host.passes.clear();
    while let Event::Step(step) = host.next(&mut generation).unwrap() {
        origins.push(step.origin);
    }
    (generation.finish().unwrap(), origins)
}

#[test]
fn a_turn_feeds_only_what_is_new() {
    let request = params(json!({ "temperature": 0, "max_new_tokens": 3 }));
    for (can_cut, after_an_edit) in [(true, [[5, 2, 1]]), (false, [[4, 3, 1]])] {
        let host =
            &mut FakeHost::new(Abilities { can_cut, can_copy: true, ..Abilities::default() });
        let decoding = GenerationOptions { shared_with_next_turn: 4, ..Default::default() };
        let prompt = [1, 2, 3, 1, 2, 3];
        let (first, _) = run(host, &request, &options(&prompt), decoding);

        // A regeneration starts from the row that was kept.
        let (again, _) = run(host, &request, &options(&prompt), decoding);
        assert_eq!((again.usage.cached_tokens, &host.passes[..]), (6, &[[6, 1, 1], [7, 1, 1]][..]));

        // The reply's last token has not been fed yet.
        run(host, &request, &options(&[&prompt[..], &first.tokens, &[6]].concat()), decoding);
        assert_eq!(host.passes[0], [8, 2, 1]);

        run(host, &request, &options(&[1, 2, 3, 1, 2, 7, 7]), decoding);
        assert_eq!(host.passes[..1], after_an_edit);
    }
}

#[test]
fn forced_and_guessed_tokens_share_their_passes() {
    let host =
        &mut FakeHost::new(Abilities { can_cut: true, returns_rows: true, ..Abilities::default() });
    let request = params(json!({ "temperature": 0, "eos_token_id": 0, "suppress_tokens": [10] }));
    let (output, origins) =
        run(host, &request, &options(&[11]).constraint(Form::default()), Default::default());
    let drawn = origins.iter().filter(|&&origin| origin == Origin::Drawn).count();
    assert_eq!((drawn, output.usage.forward_passes, output.text.len()), (3, 3, 20));

    let request = params(json!({ "temperature": 0, "max_new_tokens": 40 }));
    let (output, origins) = run(
        host,
        &request,
        &options(&[1]),
        GenerationOptions { draft: 4.into(), ..Default::default() },
    );
    let drafted = origins.iter().filter(|&&origin| origin == Origin::Drafted).count();
    assert!(drafted >= 20 && output.usage.forward_passes == 40 - drafted, "{origins:?}");
}

#[test]
fn a_long_prompt_is_fed_in_chunks_and_a_late_size_costs_no_pass() {
    let host = &mut FakeHost::new(Abilities { tokens_per_pass: 4, ..Abilities::default() });
    let request = params(json!({ "temperature": 0, "max_new_tokens": 2 }));
    let (output, _) =
        run(host, &request, &SamplerOptions::new(0).prompt(&[1; 10]), Default::default());
    assert_eq!(host.passes, [[0, 4, 0], [4, 4, 0], [8, 2, 1], [10, 1, 1]]);
    let expected = naive_choices(&request, &options(&[1; 10]), false).concat();
    assert_eq!(output.tokens, expected.iter().map(|step| step.token).collect::<Vec<_>>());
}

#[test]
fn a_host_that_skips_an_answer_is_told_which() {
    let cache = &mut CacheRecord::new(Abilities { context: Some(4), ..Abilities::default() });
    let start = |prompt: &[u32]| {
        Generation::new(&Params::default(), &options(prompt), Default::default(), cache)
    };
    assert_eq!(start(&[]).unwrap_err().code(), Code::OutOfRange);
    assert_eq!(start(&[99]).unwrap_err().code(), Code::InvalidToken);
    assert_eq!(start(&[1; 4]).unwrap_err().diagnostics()[0].max, Some(3.0));
    let mut generation = start(&[1]).unwrap();
    assert!(matches!(generation.poll(cache).unwrap(), Action::Forward { .. }));
    for error in
        [generation.poll(cache).unwrap_err(), generation.feed(&[0.0; 12], cache).unwrap_err()]
    {
        assert_eq!(error.to_string(), "this generation is waiting for a call of confirm");
    }
}
