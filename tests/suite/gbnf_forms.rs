//! Recursive GBNF has lexemes when it stands alone, and is read by characters inside a structural
//! tag. The two must give the same masks.

use fastrand::Rng;

use crate::grammars::{admits, bytes, constrained};
use crate::support::inputs::{below, pick, seeds};
use crate::support::{json, test};

/// Walks both forms along the same random tokens, and returns how many masks were compared.
fn compare(grammar: &str, rng: &mut Rng, steps: usize) -> usize {
    let inside =
        json!({ "structural_tag": { "format": { "type": "grammar", "grammar": grammar } } });
    let forms = [json!({ "ebnf": grammar }), inside].map(constrained);
    let [Ok(mut lexed), Ok(mut plain)] = forms else {
        assert!(forms.iter().all(Result::is_err), "{grammar}");
        return 0;
    };
    for step in 0..steps {
        // A very ambiguous grammar can outgrow the parser, sooner by characters.
        let Ok(expected) = plain.mask() else { return step };
        assert_eq!(lexed.mask().unwrap(), expected, "{grammar}\nafter {:?}", plain.text());
        let allowed: Vec<u32> = expected.tokens().collect();
        // Punctuation is what ends lexemes.
        let is_mark = |&token: &u32| token < 128 && !(token as u8).is_ascii_alphanumeric();
        let token =
            (0..3).map(|_| pick(rng, &allowed)).find(is_mark).unwrap_or(pick(rng, &allowed));
        for sampler in [&mut lexed, &mut plain] {
            if sampler.accept(token).unwrap().finish_reason.is_some() {
                sampler.reset(&[]).unwrap();
            }
        }
    }
    steps
}

fn expression(rng: &mut Rng, depth: u32) -> String {
    let atoms = [
        r#""a""#, r#""ab""#, r#""b""#, r#""é""#, r#""è""#, r#"" ""#, "[ab]", "[b-é]", "word",
        "nest",
    ];
    let parts = |rng: &mut Rng| {
        (0..2 + below(rng, 2)).map(|_| expression(rng, depth - 1)).collect::<Vec<_>>()
    };
    match if depth == 0 { 0 } else { rng.u8(..5) } {
        0 => pick(rng, &atoms).to_owned(),
        1 | 2 => parts(rng).join(" "),
        3 => format!("({})", parts(rng).join(" | ")),
        _ => format!("({}){}", expression(rng, depth - 1), pick(rng, &["*", "+", "?", "{1,3}"])),
    }
}

#[test]
fn both_forms_of_random_grammars_agree() {
    let mut masks = 0;
    for seed in seeds(400) {
        let rng = &mut Rng::with_seed(seed);
        let [root, inner, word] = [3, 2, 2].map(|depth| expression(rng, depth));
        let word = word.replace("word", r#""1""#).replace("nest", r#""12""#);
        let grammar = format!(
            "root ::= {root} | nest\nnest ::= \"(\" {inner} \")\" | \"<\" nest \">\"\nword ::= {word}"
        );
        masks += compare(&grammar, rng, 30);
    }
    assert!(masks > 10_000, "{masks}");
}

/// `LOGITWISE_GRAMMARS` may name a folder of more `.gbnf` files.
#[test]
fn both_forms_of_everyday_grammars_agree() {
    let code = r#"root ::= statement+
        statement ::= "if" gap "(" sum ")" gap statement | name gap "=" gap sum ";" | "//" [^\n]* "\n"
        sum ::= term (gap [-+/] gap term)*
        term ::= name | [0-9]+ | "(" sum ")" | "\"" [^"]* "\""
        name ::= [a-z] [a-z0-9]*
        gap ::= " "*"#;
    let mut grammars = vec![include_str!("../../fixtures/json.gbnf").to_owned(), code.to_owned()];
    for folder in std::env::var("LOGITWISE_GRAMMARS").iter() {
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|kind| kind == "gbnf"));
        grammars.extend(paths.map(|path| std::fs::read_to_string(path).unwrap()));
    }
    for grammar in grammars {
        let masks: usize =
            seeds(20).map(|seed| compare(&grammar, &mut Rng::with_seed(seed), 60)).sum();
        assert!(masks > 1000, "{grammar}");
    }
}

#[test]
fn one_text_may_be_spelled_in_several_ways() {
    let pattern = json!({ "type": "string", "pattern": "^(a(bc)|(ab)c|(a)(b)(c)|abc|[a]bc)$" });
    for (request, text) in [
        (
            json!({ "ebnf": r#"root ::= "a" "bc" | "ab" "c" | ("x" | "abc") | "a" "b" "c" | "a" ("b" "c")"# }),
            "abc",
        ),
        (json!({ "regex": pattern["pattern"] }), "abc"),
        (json!({ "json_schema": pattern }), r#""abc""#),
    ] {
        assert!(admits(&constrained(request).unwrap(), &bytes(text)));
    }
}
