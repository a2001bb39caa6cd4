//! `banned_strings` and `boost_phrases`, in a bare sampler and in the decoding loop.

use fastrand::Rng;
use logitwise::{
    Abilities, Action, CacheRecord, Code, Draft, Generation, GenerationOptions, Output, Params,
    Row, Sampler, SamplerOptions, Vocabulary,
};

use crate::support::fake_host::{Form, TOKENS, hash};
use crate::support::inputs::seeds;
use crate::support::{Value, assert_fails, json, params, test, text_sampler};

/// "É" and "é" are whole, and also split into their bytes.
const PIECES: [&[u8]; 14] = [
    b"</s>",
    b"a",
    b"A",
    b"b",
    b"B",
    b" ",
    b"ab",
    b"bA ",
    b" aB",
    b"\xC3\xA9",
    b"\xC3\x89a",
    b"\xC3",
    b"\xA9",
    b"\x89b",
];

fn vocabulary() -> Vocabulary {
    Vocabulary::from_tokens(PIECES, &[0]).unwrap()
}

fn random_phrases(rng: &mut Rng) -> Vec<String> {
    let phrase =
        |_| (0..rng.u32(2..5)).map(|_| ['a', 'B', 'é', 'É', ' '][rng.u32(..5) as usize]).collect();
    (0..4).map(phrase).collect()
}

fn has_any(text: &str, phrases: &[String]) -> bool {
    phrases.iter().any(|phrase| text.to_lowercase().contains(&phrase.to_lowercase()))
}

#[test]
fn a_bare_sampler_masks_exactly_the_tokens_that_complete_a_phrase() {
    for seed in seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let phrases = random_phrases(rng);
        let mut sampler = text_sampler(json!({ "banned_strings": phrases }), &vocabulary());
        let mut bytes = Vec::new();
        for _ in 0..30 {
            let is_clean = |&token: &u32| {
                !has_any(
                    &String::from_utf8_lossy(&[&bytes, PIECES[token as usize]].concat()),
                    &phrases,
                )
            };
            let expected: Vec<u32> = (1..PIECES.len() as u32).filter(is_clean).collect();
            assert_eq!(
                sampler.mask().unwrap().tokens().skip(1).collect::<Vec<_>>(),
                expected,
                "{phrases:?} {bytes:?}"
            );
            let token = expected[rng.u32(..expected.len() as u32) as usize];
            sampler.accept(token).unwrap();
            bytes.extend(PIECES[token as usize]);
        }
    }
}

/// Runs the loop on `model`, and returns its output with the text of each step.
fn generate(
    request: &Params,
    options: &SamplerOptions,
    draft: Draft,
    model: impl Fn(&[u32]) -> Vec<f32>,
) -> logitwise::Result<(Output, Vec<String>)> {
    let cache = &mut CacheRecord::new(Abilities {
        can_cut: true,
        returns_rows: true,
        ..Abilities::default()
    });
    let decoding = GenerationOptions { draft, ..Default::default() };
    let mut generation = Generation::new(request, options, decoding, cache)?;
    let (mut fed, mut shown) = (Vec::new(), Vec::new());
    loop {
        match generation.poll(cache)? {
            Action::Forward { keep, tokens, .. } => {
                fed.splice(keep.., tokens);
                generation.confirm(cache)?;
            }
            Action::Feed(Row::FromEnd(back)) => {
                generation.feed(&model(&fed[..fed.len() - back]), cache)?
            }
            Action::Feed(_) => generation.feed(&model(&fed[..generation.prompt().len()]), cache)?,
            Action::Encode(text) => {
                generation.encoded(&crate::support::fake_host::tokenize(&text))?
            }
            Action::Step(step) => shown.push(step.delta.text),
            Action::Done => return Ok((generation.finish()?, shown)),
            _ => {}
        }
    }
}

fn random_row(history: &[u32], size: usize) -> Vec<f32> {
    let mut rng = Rng::with_seed(hash(history.iter().map(|&id| id.into())));
    (0..size).map(|token| if token == 0 { -2.0 } else { 3.0 * rng.f32() }).collect()
}

#[test]
fn the_loop_never_shows_a_phrase_or_takes_text_back_and_always_ends() {
    let options = SamplerOptions::new(PIECES.len()).vocabulary(&vocabulary()).prompt(&[0]);
    for seed in seeds(300) {
        let phrases = random_phrases(&mut Rng::with_seed(seed));
        let stop = (seed % 3 == 0).then_some("bbA");
        let request = params(
            json!({ "banned_strings": phrases, "seed": seed, "max_new_tokens": 40, "eos_token_id": 0, "stop": stop }),
        );
        let run = |draft| {
            generate(&request, &options, draft, |history| random_row(history, PIECES.len()))
                .unwrap()
        };
        let (output, shown) = run(Draft::Tokens(0));
        assert!(
            output.finish_reason.is_some() && !has_any(&output.text, &phrases),
            "{phrases:?} {}",
            output.text
        );
        assert_eq!((shown.concat(), shown.len()), (output.text.clone(), output.tokens.len()));
        assert_eq!(run(Draft::Tokens(4)).0.tokens, output.tokens);
    }
}

#[test]
fn the_loop_goes_back_to_the_first_token_of_a_phrase() {
    let vocabulary =
        Vocabulary::from_tokens(["Well", " a", " Testament", " to", " proof", " of", "."], &[])
            .unwrap();
    let options = SamplerOptions::new(7).vocabulary(&vocabulary).prompt(&[0]);
    // After each token, the best next one and the second best.
    let model = |history: &[u32]| {
        let [best, second] = [[1, 6], [2, 4], [3, 6], [6, 0], [5, 6], [6, 0], [6, 0]]
            [*history.last().unwrap() as usize];
        (0..7)
            .map(|token| 2.0 * f32::from(token == best) + f32::from(token == second))
            .collect::<Vec<f32>>()
    };
    let request =
        params(json!({ "banned_strings": "testament to", "temperature": 0, "max_new_tokens": 4 }));
    assert_eq!(generate(&request, &options, Draft::Auto, model).unwrap().0.text, " a proof of.");
    let mut bare = Sampler::with_options(&request, &options).unwrap();
    while bare
        .sample(&model(&[bare.prompt(), bare.output()].concat()))
        .unwrap()
        .finish_reason
        .is_none()
    {}
    assert_eq!(bare.text(), " a Testament..");
}

#[test]
fn under_a_grammar_the_loop_finds_a_way_round_or_says_that_there_is_none() {
    let vocabulary = Vocabulary::from_tokens(TOKENS, &[0]).unwrap();
    let options = SamplerOptions::new(TOKENS.len())
        .vocabulary(&vocabulary)
        .prompt(&[11])
        .constraint(Form::default());
    let run = |phrases: Value, seed: u64| {
        let request = params(json!({ "banned_strings": phrases, "eos_token_id": 0, "seed": seed }));
        generate(&request, &options, Draft::Auto, |history| random_row(history, TOKENS.len()))
    };
    for seed in seeds(10) {
        assert_eq!(
            run(json!(["ABC=X", "yy;", "ab=yab"]), seed).unwrap().0.text,
            "abc=yx;bcab=xabcabc;"
        );
        assert_fails(run(json!("CABC"), seed), Code::NoTokenLeft, "banned_strings");
    }
}

const WORDS: [&str; 13] =
    ["</s>", " ", " K", "K", " Ku", "ub", "u", "ber", "b", " Kuber", "a", "\"", " York"];

/// The tokens that are boosted after `output`, each with its bias.
fn boosted(phrases: Value, output: &[&str]) -> Vec<(&'static str, f32)> {
    let mut sampler = text_sampler(
        json!({ "boost_phrases": phrases }),
        &Vocabulary::from_tokens(WORDS, &[0]).unwrap(),
    );
    let id = |word: &&str| WORDS.iter().position(|known| known == word).unwrap() as u32;
    output.iter().for_each(|word| drop(sampler.accept(id(word)).unwrap()));
    // A token that is taken back leaves no trace.
    sampler.accept(2).and_then(|_| sampler.rollback(1)).unwrap();
    let logits = sampler.explain(&[0.0; WORDS.len()]).unwrap().logits;
    WORDS.into_iter().zip(logits).filter(|entry| entry.1 != 0.0).collect()
}

#[test]
fn a_boost_favours_each_way_to_write_a_phrase_from_the_start_of_a_word() {
    let after = |output| boosted(json!({ "Kuber": 4 }), output);
    assert_eq!(after(&["a"]), [(" K", 2.0), (" Ku", 2.0), (" Kuber", 4.0)]);
    assert_eq!(after(&["\""]), [(" K", 2.0), ("K", 2.0), (" Ku", 2.0), (" Kuber", 4.0)]);
    assert_eq!(after(&["a", " K"]), [(" Ku", 2.0), ("ub", 4.0), ("u", 4.0), (" Kuber", 4.0)]);
    assert_eq!(after(&["a", " Ku"]), [(" K", 2.0), ("ber", 4.0), ("b", 4.0), (" Kuber", 4.0)]);
    // Inside a word nothing has begun.
    assert_eq!(after(&["a", "K"]), after(&["a"]));
    assert_eq!(boosted(json!({ "a York": 3 }), &["a"]), [(" York", 3.0)]);
}

#[test]
fn no_boost_keeps_a_loop_going() {
    let vocabulary = Vocabulary::from_tokens(WORDS, &[0]).unwrap();
    for phrases in [json!({ "Kuber": 100 }), json!({ "K K": 100, "Kuberx": 100, "a": 100 })] {
        let request = json!({ "boost_phrases": phrases, "temperature": 0, "eos_token_id": 0, "max_new_tokens": 99 });
        let mut sampler = text_sampler(request, &vocabulary);
        let row: [f32; WORDS.len()] = std::array::from_fn(|token| f32::from(token == 0));
        while sampler.sample(&row).unwrap().finish_reason.is_none() {}
        assert!(
            sampler.output().len() < 20 && sampler.text().matches("Kuber").count() <= 4,
            "{}",
            sampler.text()
        );
    }
}

#[test]
fn there_may_be_16384_phrases_of_each_kind() {
    let phrases = |count| (0..count).map(|number| format!("p{number}"));
    for field in ["banned_strings", "boost_phrases"] {
        let request = |count| match field {
            "banned_strings" => json!({ field: phrases(count).collect::<Value>() }),
            _ => json!({ field: phrases(count).map(|phrase| (phrase, 1)).collect::<Value>() }),
        };
        text_sampler(request(16_384), &vocabulary());
        assert_fails(Params::from_json(request(16_385).to_string()), Code::LimitExceeded, "16384");
    }
    assert_fails(
        Params::from_json(r#"{ "boost_phrases": ["Ada"] }"#),
        Code::InvalidType,
        "each phrase its boost",
    );
}

#[test]
fn drafts_grow_while_they_are_right_and_stop_while_they_are_not() {
    let options = SamplerOptions::new(500).prompt(&(0..400).collect::<Vec<_>>());
    let request = params(json!({ "temperature": 0, "max_new_tokens": 200 }));
    let one_hot = |token: u64| (0..500).map(|id| f32::from(id == token)).collect::<Vec<f32>>();
    let usage = |model: &dyn Fn(&[u32]) -> Vec<f32>| {
        generate(&request, &options, Draft::Auto, model).unwrap().0.usage
    };
    let copying = usage(&|history| one_hot(history.len() as u64 - 300));
    assert!(
        copying.forward_passes < 40 && copying.accepted_tokens == copying.drafted_tokens,
        "{copying:?}"
    );
    let rambling = usage(&|history| one_hot(hash(history.iter().map(|&id| id.into())) >> 56));
    assert!(rambling.drafted_tokens < 5, "{rambling:?}");
}

#[test]
fn a_prediction_saves_passes_in_any_of_its_forms() {
    let text = "xy=a;b\nc=x;y\nbc;ab=";
    let tokens = crate::support::fake_host::tokenize(text);
    let model = |history: &[u32]| {
        (0..12)
            .map(|id| f32::from(Some(&id) == tokens.get(history.len() - 1)))
            .collect::<Vec<f32>>()
    };
    let passes = |prediction: Value| {
        let request = params(
            json!({ "temperature": 0, "max_new_tokens": tokens.len(), "prediction": prediction }),
        );
        let (output, _) =
            generate(&request, &SamplerOptions::new(12).prompt(&[0]), Draft::Auto, model).unwrap();
        assert_eq!(output.tokens, tokens);
        output.usage.forward_passes
    };
    let parts =
        json!([{ "type": "text", "text": &text[..4] }, { "type": "text", "text": &text[4..] }]);
    let forms = [
        json!(text),
        json!({ "type": "content", "content": text }),
        json!({ "type": "content", "content": parts }),
    ];
    assert!(forms.map(passes).iter().all(|&with| 2 * with <= passes(Value::Null)));
}
