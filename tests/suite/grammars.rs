//! Constrained output, checked by independent validators.

use std::sync::LazyLock;

use fastrand::Rng;
use logitwise::{Code, FinishReason, Grammars, Params, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Backend, Value, assert_fails, json, params, survivors, test};

on_each_backend!(the_mask_comes_before_every_filter);

pub const EOS: u32 = 256;
pub const CALL: u32 = 258;
const THINK: u32 = 259;
const END_THINK: u32 = 260;
const WORDS: [&str; 14] = [
    "</s>", "<end>", "<|call|>", "<think>", "</think>", "true", "false", "\":", "\", \"", "ab",
    "é", "12", "))", "><",
];
pub const SIZE: usize = 256 + WORDS.len();

/// Each byte under its own id, then some special tokens and some longer ones.
pub static OPTIONS: LazyLock<SamplerOptions> = LazyLock::new(|| {
    let tokens = (0..=255).map(|byte| vec![byte]).chain(WORDS.map(|word| word.into()));
    let vocabulary = Vocabulary::from_tokens(tokens, &[EOS, EOS + 1, CALL]).unwrap();
    SamplerOptions::new(SIZE).grammars(&Grammars::new(&vocabulary).unwrap())
});

pub fn constrained(mut request: Value) -> logitwise::Result<Sampler> {
    request["eos_token_id"] = json!([EOS, EOS + 1]);
    // The tests of a grammar's language are about the answer alone.
    if request["think_first"].is_null()
        && request["thinking_budget"].is_null()
        && request["thinking_start_ids"].is_null()
    {
        request["think_first"] = json!(false);
    }
    Sampler::with_options(&Params::from_json(request.to_string())?, &OPTIONS)
}

pub fn bytes(text: &str) -> Vec<u32> {
    text.bytes().map(u32::from).collect()
}

/// Whether the mask and `accept`, which must agree, let all of `tokens` and then EOS through.
pub fn admits(sampler: &Sampler, tokens: &[u32]) -> bool {
    let mut sampler = sampler.fork();
    tokens.iter().chain(&[EOS]).all(|&token| {
        let is_unmasked = survivors(&mut sampler, &[0.0; SIZE]).contains(&token);
        assert_eq!(
            sampler.accept(token).is_ok(),
            is_unmasked,
            "{token} after {:?}",
            sampler.output()
        );
        is_unmasked
    })
}

/// The texts of the runs on random logits that finish.
fn random_texts(grammar: &Value, runs: u64) -> Vec<String> {
    let run = |seed| {
        let (rng, mut request) = (&mut Rng::with_seed(seed), grammar.clone());
        request["options"] = json!({ "seed": seed, "max_new_tokens": 400, "top_k": 20 });
        let mut sampler = constrained(request).unwrap();
        while sampler.finish_reason().is_none() {
            // A nudge towards closing things keeps the runs short.
            let closes =
                |id: usize| id == EOS as usize || (id < 256 && b"\"]}),".contains(&(id as u8)));
            let row: Vec<f32> =
                (0..SIZE).map(|id| rng.f32() * 6.0 + if closes(id) { 2.5 } else { 0.0 }).collect();
            sampler.sample(&row).unwrap();
            if rng.u8(..8) == 0 {
                sampler = sampler.fork();
                sampler.rollback(sampler.output().len().min(2)).unwrap();
            }
        }
        (sampler.finish_reason() == Some(FinishReason::Stop)).then(|| sampler.text().to_owned())
    };
    let texts: Vec<String> = (0..runs).filter_map(run).collect();
    assert!(texts.len() as u64 > runs / 2, "{grammar}: only {} runs finished", texts.len());
    texts
}

#[test]
fn random_logits_give_only_json_that_the_schema_accepts() {
    let schemas: Vec<Value> = serde_json::from_str(include_str!("../schemas.json")).unwrap();
    for schema in schemas {
        let validator = jsonschema::validator_for(&schema).unwrap();
        for text in random_texts(&json!({ "json_schema": schema }), 8) {
            assert!(
                validator.is_valid(&serde_json::from_str(&text).expect(&text)),
                "{schema}: {text}"
            );
        }
    }
}

#[test]
fn random_logits_give_only_text_that_the_pattern_accepts() {
    let cases = [
        (json!({ "regex": r"\d{3}-[a-f]+(/é)?" }), "[0-9]{3}-[a-f]+(/é)?"),
        (json!({ "regex": "^(ab|a)*c$" }), "(ab|a)*c"),
        (json!({ "choice": ["true", "tr\"/\\", "", "é\n"] }), r#"true|tr"/\\||é\n"#),
        (
            json!({ "ebnf": "root ::= item (\", \" item){1,3} # a list\nitem ::= [^\\x00-`{-\\U0010FFFF]+ | \"\\u00e9\" |\n  [-+]?" }),
            "([a-z]+|é|[-+]?)(, ([a-z]+|é|[-+]?)){1,3}",
        ),
    ];
    for (grammar, pattern) in cases {
        let pattern = regex::Regex::new(&format!("^(?:{pattern})$")).unwrap();
        random_texts(&grammar, 30)
            .iter()
            .for_each(|text| assert!(pattern.is_match(text), "{grammar}: {text:?}"));
    }
}

#[test]
fn a_recursive_grammar_admits_exactly_its_language() {
    type Language = fn(&str) -> bool;
    let is_balanced: Language = |text| {
        let depth = text.chars().try_fold(0u32, |depth, c| {
            if c == 'a' { Some(depth + 1) } else { depth.checked_sub(1) }
        });
        depth == Some(0)
    };
    let is_even_palindrome: Language =
        |text| !text.is_empty() && text.len() % 2 == 0 && text.chars().eq(text.chars().rev());
    let cases = [
        (r#"root ::= ("a" root "b")*"#, is_balanced),
        (r#"root ::= "a" root "a" | "b" root "b" | "aa" | "bb""#, is_even_palindrome),
        (r#"root ::= root "b" | [a]+ "ab""#, |text| {
            regex::Regex::new("^aa+b+$").unwrap().is_match(text)
        }),
        // Wide runs, beside a keyword that begins like them and before a letter that they match.
        (r#"root ::= "ab" root | [a-z]{3,} "b" | "b""#, |text| {
            regex::Regex::new("^(ab)*([a-z]{3,}b|b)$").unwrap().is_match(text)
        }),
    ];
    for (grammar, language) in cases {
        let sampler = constrained(json!({ "ebnf": grammar })).unwrap();
        // Every string of up to six letters.
        for code in 1..128u32 {
            let text: String =
                (0..code.ilog2()).map(|bit| if code >> bit & 1 == 0 { 'a' } else { 'b' }).collect();
            assert_eq!(admits(&sampler, &bytes(&text)), language(&text), "{grammar}: {text}");
        }
    }
    let keywords = r#"root ::= "if(" root ")" | [a-z]+ "=1""#;
    assert!(admits(&constrained(json!({ "ebnf": keywords })).unwrap(), &bytes("if(iffy=1)")));
    let nested = json!({ "ebnf": r#"root ::= "(" root ")" | "\"" [^"]* "\"""# });
    for text in random_texts(&nested, 20) {
        let inner = text.trim_start_matches('(');
        assert_eq!(
            inner.split('"').skip(2).collect::<Vec<_>>(),
            [")".repeat(text.len() - inner.len())]
        );
    }
}

async fn run(backend: &Backend, mut sampler: Sampler, row: &[f32]) -> Sampler {
    while sampler.finish_reason().is_none() {
        backend.sample(&mut sampler, row).await.unwrap();
    }
    sampler
}

async fn the_mask_comes_before_every_filter(backend: &Backend) {
    let mut row = [0.0; SIZE];
    (row[usize::from(b'x')], row[EOS as usize + 1]) = (50.0, 40.0);
    // The prompt does not advance the grammar, and either EOS ends it.
    let mut sampler =
        constrained(json!({ "ebnf": r#"root ::= "a" "b""#, "top_k": 2, "top_p": 0.1 })).unwrap();
    sampler.set_prompt(&bytes("x")).unwrap();
    assert_eq!(run(backend, sampler, &row).await.output(), [97, 98, EOS + 1]);

    // A minimum length gives way when the grammar has nothing else.
    let boolean =
        constrained(json!({ "json_schema": { "type": "boolean" }, "min_new_tokens": 10 })).unwrap();
    assert!(["true", "false"].contains(&run(backend, boolean, &row).await.text()));
    let long = constrained(json!({ "regex": "a*", "min_new_tokens": 3 })).unwrap();
    assert_eq!(run(backend, long, &row).await.text(), "aaa");

    for forced in [json!(null), json!(EOS)] {
        let cut_off = constrained(
            json!({ "regex": "a{9}", "max_new_tokens": 3, "forced_eos_token_id": forced }),
        )
        .unwrap();
        assert_eq!(run(backend, cut_off, &row).await.finish_reason(), Some(FinishReason::Length));
    }
}

#[test]
fn a_thinking_block_may_come_before_the_answer() {
    let thought = [&[THINK], &bytes("hm")[..], &[END_THINK]].concat();
    let answered = [&thought[..], &bytes("a")].concat();
    let invited = constrained(json!({ "regex": "a", "thinking_budget": 2 })).unwrap();
    assert!(admits(&invited, &answered) && admits(&invited, &bytes("a")));
    assert!(
        !admits(&invited, &thought)
            && !admits(&invited, &thought[..2])
            && !admits(&invited, &[&thought[..], &answered].concat())
    );

    let mut uninvited = constrained(json!({ "regex": "a" })).unwrap();
    assert!(!admits(&uninvited, &answered));
    uninvited.set_prompt(&[THINK]).unwrap();
    assert!(admits(&uninvited, &answered[1..]));

    let long_markers = constrained(
        json!({ "regex": "a", "thinking_start_ids": bytes("[["), "thinking_end_ids": bytes("]]") }),
    )
    .unwrap();
    assert!(admits(&long_markers, &bytes("[[hm]]a")) && !admits(&long_markers, &bytes("[a")));
}

#[test]
fn beams_batches_and_drafts_each_follow_the_grammar() {
    let request =
        json!({ "choice": ["ab", "b", "c"], "eos_token_id": EOS, "num_beams": 4, "n": 4 });
    let mut texts: Vec<_> = crate::beams::search(request, &OPTIONS, |_| vec![0.0; SIZE])
        .into_iter()
        .map(|result| result.text)
        .collect();
    texts.sort();
    assert_eq!(texts, ["ab", "ab", "b", "c"]);

    let mut samplers = ["x", "y"].map(|text| constrained(json!({ "regex": text })).unwrap());
    let rows = logitwise::ndarray::Array2::<f32>::zeros((2, SIZE));
    let steps = logitwise::sample_batch(&mut samplers, rows.view()).unwrap();
    assert_eq!([&*steps[0].text, &*steps[1].text], ["x", "y"]);

    let mut drafted = constrained(json!({ "regex": "xyz" })).unwrap();
    drafted.verify(&bytes("xyq"), &[0.0; 4 * SIZE], None).unwrap();
    assert_eq!(drafted.text(), "xyz");
    assert_fails(drafted.accept(97), Code::ForbiddenToken, "token 97");
    assert!(admits(&drafted, &[]));
}

#[test]
fn grammars_for_another_vocabulary_are_refused() {
    let other = Vocabulary::from_tokens((0..SIZE).map(|id| id.to_string()), &[]).unwrap();
    let request = params(json!({ "regex": "1", "eos_token_id": EOS }));
    let options = OPTIONS.clone().vocabulary(&other);
    assert_fails(Sampler::with_options(&request, &options), Code::Conflict, "other tokens");
}

#[test]
fn a_bad_grammar_fails_before_the_first_token_with_its_position() {
    let property = |schema: Value| json!({ "json_schema": { "type": "object", "properties": { "a": schema } } });
    for (request, code, words) in [
        (
            property(json!({ "type": "string", "pattern": "^($" })),
            Code::InvalidGrammar,
            "#/properties/a/pattern: line 1, column 2",
        ),
        (
            property(json!({ "type": "array", "uniqueItems": true })),
            Code::InvalidGrammar,
            "#/properties/a: ",
        ),
        (property(json!({ "$ref": "#/$defs/gone" })), Code::InvalidGrammar, "gone"),
        (
            json!({ "json_schema": { "type": "integer", "minimum": 2, "maximum": 1 } }),
            Code::InvalidGrammar,
            "at #",
        ),
        (json!({ "regex": "ab(?=c)" }), Code::InvalidGrammar, "regex: line 1, column 3"),
        (
            json!({ "grammar": "root ::= \"a\"\nx ::= [a" }),
            Code::InvalidGrammar,
            "grammar: line 2, column 7",
        ),
        (
            json!({ "ebnf": "root ::= \"a\" gone" }),
            Code::InvalidGrammar,
            "column 14: rule gone is not defined",
        ),
        (json!({ "ebnf": "start ::= \"a\"" }), Code::InvalidGrammar, "rule root is not defined"),
        (json!({ "ebnf": "root ::= root" }), Code::InvalidGrammar, "ebnf: no text"),
        (
            json!({ "ebnf": format!("root ::= {}", "(".repeat(100_000)) }),
            Code::LimitExceeded,
            "24 deep",
        ),
        (json!({ "ebnf": "root ::= \"a\"{99999999999}" }), Code::LimitExceeded, "100000"),
        (
            json!({ "json_schema": { "enum": (0..200_000).map(|n| format!("{:x}", n * 7919u64)).collect::<Vec<_>>() } }),
            Code::LimitExceeded,
            "limit",
        ),
    ] {
        assert_fails(constrained(request), code, words);
    }
    assert_fails(
        Sampler::with_options(&params(json!({ "regex": "a" })), &OPTIONS),
        Code::MissingRequirement,
        "eos_token_id",
    );
}
