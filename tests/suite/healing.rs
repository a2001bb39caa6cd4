//! Token healing, alone and with all that it meets.

use logitwise::{BeamSearch, Code, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Backend, Value, assert_fails, json, params, survivors, test};

on_each_backend!(the_first_token_completes_the_prompt_s_last);

const TOKENS: [&str; 8] = ["</s>", "In", " Par", " Paris", " Park", " Pa", "is", "k"];
const ROW: [f32; 8] = [0.0, 9.0, 1.0, 3.0, 2.0, 8.0, 0.0, 0.0];

fn options() -> SamplerOptions {
    let vocabulary = Vocabulary::from_tokens(TOKENS, &[0]).unwrap();
    let options = SamplerOptions::new(TOKENS.len()).vocabulary(&vocabulary).prompt(&[1, 2]);
    #[cfg(feature = "grammar")]
    let options = options.grammars(&logitwise::Grammars::new(&vocabulary).unwrap());
    options
}

fn healer(mut request: Value) -> Sampler {
    request["token_healing"] = json!(true);
    Sampler::with_options(&params(request), &options()).unwrap()
}

async fn the_first_token_completes_the_prompt_s_last(backend: &Backend) {
    let mut sampler = healer(json!({ "temperature": 0 }));
    assert_eq!(sampler.prompt(), [1]);
    for _ in 0..2 {
        let step = backend.sample(&mut sampler, &ROW).await.unwrap();
        assert_eq!((step.token, &*step.text), (3, "is"));
        assert_eq!(backend.token(&mut sampler, &ROW).await, 1);
        assert_eq!(sampler.rollback(2).unwrap(), "isIn");
    }
}

#[test]
fn forks_drafts_and_saved_state_heal_too() {
    let mut sampler = healer(json!({ "temperature": 0 }));
    assert_eq!(survivors(&mut healer(json!({})).fork_choice(2).unwrap(), &ROW), [2, 3, 4]);
    assert_fails(sampler.accept(5), Code::ForbiddenToken, "token_healing");
    let restored = |sampler: &Sampler| Sampler::restore(sampler.save(), &options()).unwrap();
    assert_eq!(restored(&sampler).sample(&ROW).unwrap().token, 3);
    assert_eq!(sampler.verify(&[1], &ROW.repeat(2), None).unwrap()[0].token, 3);
    assert_eq!((restored(&sampler).prompt(), restored(&sampler).text()), (&[1][..], "is"));
    assert_fails(sampler.set_prompt(&[1, 5]), Code::Conflict, "token_healing");
}

#[test]
fn stops_and_bans_see_only_what_follows_the_prompt() {
    let mut sampler = healer(json!({ "bad_words": ["Par", "k"], "stop": "ris" }));
    assert_eq!(survivors(&mut sampler, &ROW), [2, 3]);
    assert_eq!(sampler.accept(3).unwrap().finish_reason, None);
    assert_eq!(survivors(&mut sampler, &ROW), [0, 1, 5, 6]);
}

#[cfg(feature = "grammar")]
#[test]
fn a_grammar_sees_only_what_follows_the_prompt() {
    let mut sampler = healer(json!({ "regex": "isk", "eos_token_id": 0 }));
    for (output, next) in [(&[][..], &[2, 3][..]), (&[2], &[6]), (&[3], &[7]), (&[3, 7], &[0])] {
        sampler.reset(output).unwrap();
        assert_eq!(survivors(&mut sampler, &ROW), next, "after {output:?}");
    }
    sampler.rollback(2).unwrap();
    assert_fails(sampler.accept(4), Code::ForbiddenToken, "grammar");
    assert_eq!(survivors(&mut sampler, &ROW), [2, 3]);
}

#[test]
fn each_beam_heals() {
    let request = json!({ "token_healing": true, "num_beams": 2, "n": 2, "max_new_tokens": 1 });
    let mut beams = BeamSearch::new(&params(request), &options()).unwrap();
    assert_eq!(beams.prompt(), [1]);
    beams.step(&ROW).unwrap();
    assert_eq!(beams.results().iter().map(|result| &*result.text).collect::<Vec<_>>(), ["is", "k"]);
}

#[test]
fn a_prompt_that_cannot_be_healed_stays_whole() {
    for prompt in [&[2][..], &[1, 0]] {
        let request = params(json!({ "token_healing": true }));
        let sampler = Sampler::with_options(&request, &options().prompt(prompt)).unwrap();
        assert_eq!((sampler.prompt(), sampler.warnings()[0].code), (prompt, Code::NoEffect));
    }
}
