//! Random calls on samplers with text, stops, lengths, thinking and grammars. After each call the
//! sampler must be like a new one that has been given the same tokens.

use fastrand::Rng;
use logitwise::{
    Code, Constraint, FinishReason, Result, Sampler, SamplerOptions, Step, Vocabulary,
};

use crate::support::inputs::{self, below, pick, seeds};
use crate::support::{Value, json, params, test};

const TOKENS: [&[u8]; 12] = [
    b"</s>",
    b"<end>",
    b"<think>",
    b"</think>",
    b"a",
    b"b",
    b"c",
    b"ab",
    b"\n",
    b"\xC3",
    b"\xA9",
    b"\xA9a",
];
const SPECIAL: [u32; 2] = [0, 1];
const SIZE: usize = TOKENS.len();

/// `a` and `b` in turns, which needs no grammar engine.
#[derive(Clone)]
struct InTurns(usize);

impl Constraint for InTurns {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        mask[0] = 1 << (4 + self.0 % 2);
        Ok(())
    }

    fn is_complete(&mut self) -> Result<bool> {
        Ok(self.0 == 4)
    }

    fn accept(&mut self, token: u32) -> Result<bool> {
        let is_allowed = token as usize == 4 + self.0 % 2;
        self.0 += usize::from(is_allowed);
        Ok(is_allowed)
    }

    fn rollback(&mut self, tokens: usize) -> Result<()> {
        self.0 -= tokens;
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

fn request(rng: &mut Rng) -> Value {
    let stops = [
        json!(["abc"]),
        json!(["abcabcabc"]),
        json!(["aa", "bé"]),
        json!(["<end>a", "cab"]),
        json!(["<end>"]),
    ];
    let settings = [
        (2, "stop", pick(rng, &stops)),
        (5, "no_stop_trim", json!(true)),
        (4, "skip_special_tokens", json!(false)),
        (4, "stream_interval", json!(3)),
        (2, pick(rng, &["max_length", "max_length", "max_new_tokens"]), json!(rng.u8(3..9))),
        (4, pick(rng, &["min_length", "min_new_tokens"]), json!(rng.u8(1..4))),
        (3, "thinking_budget", json!(rng.u8(..4))),
        (6, "thinking_end_ids", pick(rng, &[json!([8, 3]), json!([8, 3, 8])])),
        (6, "forced_bos_token_id", json!(1)),
        (2, "forced_bos_scope", json!("all")),
        (8, "forced_eos_token_id", json!(0)),
        (3, "repetition_penalty", json!(1.5)),
        (4, "no_repeat_ngram_size", json!(3)),
        (4, "dry_multiplier", json!(1)),
        (4, "bad_words", pick(rng, &[json!(["bc", "aa"]), json!(["éa", "c\n"])])),
        (5, "repetition_detection", json!({ "max_pattern_size": 2, "min_count": 2 })),
        (3, "stop_scope", json!("answer")),
    ];
    let mut request = json!({ "seed": rng.u32(..), "eos_token_id": 0 });
    for (one_in, key, value) in settings {
        if rng.u8(..one_in) == 0 {
            request[key] = value;
        }
    }
    request
}

fn options(rng: &mut Rng, request: &mut Value, plain: &SamplerOptions) -> SamplerOptions {
    let after_thoughts = json!({ "format": { "type": "sequence", "elements": [
        { "type": "any_text" },
        { "type": "const_string", "value": "</think>" },
        { "type": "regex", "pattern": "a+" },
    ] } });
    let grammars = [
        ("regex", json!("(ab|c)+é?")),
        ("choice", json!(["abcab", "abé"])),
        ("ebnf", json!(r#"root ::= "a" root "b" | "c""#)),
        ("structural_tag", after_thoughts),
    ];
    match rng.u8(..4) {
        0 => return plain.clone().constraint(InTurns(0)),
        1 if cfg!(feature = "grammar") => {
            let (key, grammar) = pick(rng, &grammars);
            request[key] = grammar;
        }
        _ => {}
    }
    plain.clone()
}

/// A sampler, with what its caller has seen of it.
#[derive(Clone)]
struct Watched {
    sampler: Sampler,
    choice: u32,
    streamed: String,
    /// Text that was released under another prompt stays, which no replay can know.
    has_changed_prompt: bool,
    was_finished_by_hand: bool,
}

impl Watched {
    fn stream(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.streamed += &step.text);
    }

    fn call(&mut self, rng: &mut Rng) -> Result<()> {
        let rows: Vec<f32> = (0..3 * SIZE).map(|_| rng.f32() * 3.0).collect();
        // Few calls can change a sequence that has reached its limit, so try those more often.
        let is_cut_off = self.sampler.finish_reason() == Some(FinishReason::Length);
        match rng.u8(..if is_cut_off { 7 } else { 16 }) {
            0 | 1 => {
                let count = below(rng, self.sampler.output().len() + 2);
                let retracted = self.sampler.rollback(count)?;
                self.streamed = self.streamed.strip_suffix(&retracted).unwrap().to_owned();
                self.was_finished_by_hand &= count == 0;
            }
            2 => {
                self.choice = rng.u32(..4);
                self.sampler = self.sampler.fork_choice(self.choice)?;
            }
            3 | 4 => {
                self.sampler.set_prompt(&inputs::ids(rng, 5, SIZE))?;
                self.has_changed_prompt |=
                    self.was_finished_by_hand || !self.sampler.output().is_empty();
            }
            5 => {
                self.sampler.reset(&inputs::ids(rng, 3, SIZE))?;
                self.streamed = self.sampler.text().to_owned();
                (self.has_changed_prompt, self.was_finished_by_hand) = (false, false);
            }
            6 => {
                self.was_finished_by_hand |= self.sampler.finish_reason().is_none();
                self.streamed += &self.sampler.finish();
            }
            7 => {
                let mut rows = rows;
                rows[SIZE] = pick(rng, &[0.0, f32::NAN]);
                self.sampler.verify(&[4, 5], &rows, None).map(|steps| self.stream(&steps))?;
            }
            8..12 => {
                // Often the next letter of "abc", so that a stop is under way when something happens.
                let next_letter = self.sampler.output().last().map_or(4, |&last| 4 + last % 3);
                let any = pick(rng, &[4, 5, 6, 1, 2, 3, 8, 9, 10]);
                let token = pick(rng, &[next_letter, any]);
                self.sampler.accept(token).map(|step| self.stream(&[step]))?;
            }
            _ => self.sampler.sample(&rows[..SIZE]).map(|step| self.stream(&[step]))?,
        }
        Ok(())
    }
}

/// All that a caller can learn of a sampler without changing it.
fn state(sampler: &Sampler, with_text: bool) -> String {
    let row: [f32; SIZE] = std::array::from_fn(|id| id as f32 / 4.0);
    let odds = sampler.fork().probabilities(&row).map_err(|error| error.code());
    let next = sampler.fork().sample(&row).map(|step| step.token).map_err(|error| error.code());
    let mut ended = sampler.fork();
    ended.finish();
    let text = with_text.then(|| (sampler.text(), ended.text()));
    format!("{:?}", (sampler.prompt(), sampler.output(), sampler.finish_reason(), odds, next, text))
}

#[test]
fn a_sampler_is_always_like_a_fresh_replay() {
    let vocabulary = Vocabulary::from_tokens(TOKENS, &SPECIAL).unwrap();
    let plain = SamplerOptions::new(SIZE).vocabulary(&vocabulary);
    #[cfg(feature = "grammar")]
    let plain = plain.grammars(&logitwise::Grammars::new(&vocabulary).unwrap());
    let mut replays = 0;
    for seed in seeds(600) {
        let rng = &mut Rng::with_seed(seed);
        let mut request = request(rng);
        let options = options(rng, &mut request, &plain);
        let fresh = |prompt: &[u32]| {
            Sampler::with_options(&params(request.clone()), &options.clone().prompt(prompt))
                .unwrap()
        };
        let mut watched = Watched {
            sampler: fresh(&inputs::ids(rng, 4, SIZE)),
            choice: 0,
            streamed: String::new(),
            has_changed_prompt: false,
            was_finished_by_hand: false,
        };
        for _ in 0..30 {
            let (twin, before) = (watched.sampler.fork(), state(&watched.sampler, true));
            if watched.call(rng).is_err() {
                assert_eq!(state(&watched.sampler, true), before, "seed {seed}: a failed call");
            }
            assert_eq!(state(&twin, true), before, "seed {seed}: a fork has changed");

            let Watched { sampler, streamed, .. } = &watched;
            let mut ended = sampler.fork();
            assert_eq!(format!("{streamed}{}", ended.finish()), ended.text(), "seed {seed}");

            let mut replay = fresh(sampler.prompt()).fork_choice(watched.choice).unwrap();
            match replay.reset(sampler.output()) {
                // Under the new prompt, the sequence would have ended sooner.
                Err(error) if watched.has_changed_prompt && error.code() == Code::Finished => {
                    continue;
                }
                result => result.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
            }
            if watched.was_finished_by_hand {
                replay.finish();
            }
            let has_same_end = replay.finish_reason() == sampler.finish_reason();
            // An earlier length limit may have given up on an unfinished character.
            let is_comparable = has_same_end && !sampler.text().contains('\u{FFFD}');
            if is_comparable || !watched.has_changed_prompt {
                let with_text = !watched.has_changed_prompt;
                assert_eq!(
                    state(sampler, with_text),
                    state(&replay, with_text),
                    "seed {seed}: {request}"
                );
                replays += 1;
            }
        }
    }
    assert!(replays > 15_000, "only {replays} states were compared");
}
