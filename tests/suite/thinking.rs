//! Thinking blocks and special tokens, beside budgets, stops and grammars.

use logitwise::{Code, FinishReason, Sampler, SamplerOptions, Vocabulary};

use crate::support::{Value, json, params, survivors, test};

const TOKENS: [&[u8]; 9] =
    [b"</s>", b"<think>", b"</think>", b"<end>", b"hi", b"true", b"\n\n", b"\xC3", b"\xA9"];
const ROW: [f32; 9] = [9.0, 0.0, 0.0, 0.0, 8.0, 7.0, 0.0, 0.0, 0.0];

fn start(mut request: Value, prompt: &[u32]) -> Sampler {
    let vocabulary = Vocabulary::from_tokens(TOKENS, &[0, 3]).unwrap();
    let options = SamplerOptions::new(TOKENS.len()).vocabulary(&vocabulary).prompt(prompt);
    #[cfg(feature = "grammar")]
    let options = options.grammars(&logitwise::Grammars::new(&vocabulary).unwrap());
    request["options"] = json!({ "temperature": 0, "eos_token_id": 0, "max_new_tokens": 12 });
    Sampler::with_options(&params(request), &options).unwrap()
}

/// The whole text, if the sampler stops after `given` and then its own tokens.
#[track_caller]
fn text_after(sampler: &mut Sampler, given: &[u32]) -> String {
    given.iter().for_each(|&token| drop(sampler.accept(token).unwrap()));
    while sampler.finish_reason().is_none() {
        sampler.sample(&ROW).unwrap();
    }
    assert_eq!(sampler.finish_reason(), Some(FinishReason::Stop), "{:?}", sampler.text());
    sampler.text().to_owned()
}

#[test]
fn a_budget_lets_the_character_end_first() {
    let mut sampler = start(json!({ "thinking_budget": 1 }), &[1]);
    assert_eq!(text_after(&mut sampler, &[7]), "é</think>");
}

#[test]
fn the_vocabulary_s_own_marker_closes_a_block_too() {
    let mut sampler = start(json!({ "thinking_budget": 4, "thinking_end_ids": [4, 2] }), &[1]);
    assert_eq!(text_after(&mut sampler, &[5, 2, 5, 5, 5, 5]), "true</think>truetruetruetrue");
    sampler.reset(&[]).unwrap();
    assert_eq!(text_after(&mut sampler, &[5; 4]), "truetruetruetruehi</think>");
}

#[test]
fn a_marker_in_an_earlier_turn_starts_no_budget() {
    let mut sampler = start(json!({ "thinking_budget": 0 }), &[1, 4, 3]);
    assert_eq!(survivors(&mut sampler, &ROW), [0]);
    sampler.set_prompt(&[1, 4, 3, 1]).unwrap();
    assert_eq!(survivors(&mut sampler, &ROW), [2]);
}

#[test]
fn special_tokens_get_no_spaces_of_ours() {
    let mut shown = start(json!({ "skip_special_tokens": false }), &[]);
    assert_eq!(text_after(&mut shown, &[4, 3, 4]), "hi<end>hi");
    let request = json!({ "skip_special_tokens": false, "spaces_between_special_tokens": false });
    let warnings = start(request, &[]).warnings().to_vec();
    assert_eq!(warnings.iter().map(|warning| warning.code).collect::<Vec<_>>(), [Code::NoEffect]);
}

#[test]
fn a_stop_may_hold_a_special_token_anywhere() {
    for is_skipped in [true, false] {
        for (stop, tokens, text) in [
            ("<end>hi", &[5, 3, 4][..], "true"),
            ("hi<end>", &[5, 4, 3], "true"),
            ("e<end>h", &[5, 3, 4], "tru"),
            ("<end><end>", &[5, 3, 3], "true"),
        ] {
            let mut sampler =
                start(json!({ "stop": stop, "skip_special_tokens": is_skipped }), &[]);
            sampler.reset(tokens).unwrap();
            assert_eq!((sampler.text(), sampler.finish_reason()), (text, Some(FinishReason::Stop)));
        }
    }
}

/// The reasoning and the text of a model that writes `words`, each of which is a token.
fn reply_to(request: Value, words: &[&str], special: &[u32]) -> [String; 2] {
    let mut sampler =
        crate::support::text_sampler(request, &Vocabulary::from_tokens(words, special).unwrap());
    for token in 0..words.len() as u32 {
        if sampler.finish_reason().is_none() {
            sampler.accept(token).unwrap();
        }
    }
    sampler.finish();
    [sampler.reply().reasoning, sampler.reply().text]
}

#[test]
fn each_family_s_thought_is_found_and_no_stop_fires_in_it() {
    for (words, special) in [
        (&["<think>", "h\n\nm", "</think>", "\n\n", "Yes", "\n\nNo"][..], &[][..]),
        (&["[THINK]", "h\n\nm", "[/THINK]", "Yes", "\n\nNo"], &[0, 2]),
        (&["<|channel>", "thought", "\n", "h\n\nm", "<channel|>", "Yes", "\n\nNo"], &[0, 4]),
        (&["<th", "ink>h\n", "\nm</", "think>\n\nYes", "\n\nNo"], &[]),
        (&["[", "THINK]h\n\nm[/", "THINK]", "\n\n", "Yes\n", "\nNo"], &[]),
    ] {
        assert_eq!(reply_to(json!({}), words, special), ["h\n\nm", "Yes\n\nNo"], "{words:?}");
        assert_eq!(
            reply_to(json!({ "stop": "\n\n" }), words, special),
            ["h\n\nm", "Yes"],
            "{words:?}"
        );
        assert_eq!(
            reply_to(json!({ "stop": "\n\n", "dialect": "vllm" }), words, special),
            ["h", ""],
            "{words:?}"
        );
    }
}

#[test]
fn a_marker_in_the_answer_is_only_text() {
    let words = ["a ", "<think>", " b", " c", "</think>", "."];
    assert_eq!(reply_to(json!({ "stop": " c" }), &words, &[]), ["", "a <think> b"]);
    let mut sampler = start(json!({ "thinking_budget": 0 }), &[]);
    assert_eq!(text_after(&mut sampler, &[4, 1]), "hi<think>");
}

#[cfg(feature = "grammar")]
mod under_a_grammar {
    use super::{ROW, start, text_after};
    use crate::support::{assert_fails, json, test};

    #[test]
    fn a_user_who_mentions_the_marker_does_not_turn_it_off() {
        let boolean = json!({ "json_schema": { "type": "boolean" } });
        assert_eq!(text_after(&mut start(boolean, &[1, 4, 3]), &[]), "true");
        let plain = json!({ "json_schema": { "type": "boolean" }, "thinking_markers": false });
        assert_eq!(text_after(&mut start(plain, &[1, 4]), &[]), "true");
    }

    #[test]
    fn the_model_may_think_first_unless_thinking_is_off() {
        let may_think = |mut request: serde_json::Value, prompt: &[u32]| {
            request["json_schema"] = json!({ "type": "boolean" });
            start(request, prompt).mask().unwrap().allows(1)
        };
        assert!(
            may_think(json!({}), &[4]) && may_think(json!({ "dialect": "vllm" }), &[1, 4, 2, 4, 3])
        );
        assert!(!may_think(json!({}), &[1, 6, 2, 6]) && !may_think(json!({}), &[1, 2]));
        assert!(
            !may_think(json!({ "thinking_markers": false }), &[4])
                && !may_think(json!({ "think_first": false }), &[4])
        );

        let mut sampler = start(json!({ "json_schema": { "type": "boolean" } }), &[4]);
        text_after(&mut sampler, &[1, 4, 2, 6]);
        assert_eq!([sampler.reply().reasoning, sampler.reply().text], ["hi", "true"]);
    }

    #[test]
    fn one_that_spells_the_markers_covers_the_thoughts() {
        for begin in ["", "<think>"] {
            let thoughts = json!({ "type": "tag", "begin": begin, "content": { "type": "any_text" }, "end": "</think>" });
            let answer = json!({ "type": "json_schema", "json_schema": { "type": "boolean" } });
            let format = json!({ "type": "sequence", "elements": [thoughts, answer] });
            let mut sampler = start(json!({ "structural_tag": { "format": format } }), &[1]);
            assert_eq!(text_after(&mut sampler, &[2]), "</think>true");
        }
    }

    #[test]
    fn a_blank_line_may_follow_the_thoughts() {
        let mut sampler = start(json!({ "json_schema": { "type": "boolean" } }), &[1]);
        assert_eq!(text_after(&mut sampler, &[4, 2, 6]), "hi</think>\n\ntrue");
        sampler.reset(&[2, 6, 6, 6]).unwrap();
        assert!(sampler.accept(6).is_err(), "blank lines could go on for ever");
    }

    #[test]
    fn a_new_prompt_may_turn_thoughts_into_the_answer() {
        let mut sampler = start(json!({ "choice": ["hihi"] }), &[1]);
        sampler.accept(4).unwrap();
        sampler.set_prompt(&[4]).unwrap();
        assert_eq!(text_after(&mut sampler, &[]), "hihi");

        let mut sampler = start(json!({ "choice": ["hihi"] }), &[1]);
        sampler.accept(5).unwrap();
        assert_fails(sampler.set_prompt(&[4]), logitwise::Code::ForbiddenToken, "this prompt");
        assert_eq!(text_after(&mut sampler, &[2]), "true</think>hihi");
    }

    #[test]
    fn a_rollback_passes_over_a_forced_token_in_the_answer() {
        let request =
            json!({ "choice": ["hitruehi"], "forced_bos_token_id": 3, "forced_bos_scope": "all" });
        let mut sampler = start(request, &[]);
        (0..3).for_each(|_| drop(sampler.sample(&ROW).unwrap()));
        sampler.rollback(2).unwrap();
        assert_eq!(text_after(&mut sampler, &[]), "hitruehi");
    }
}
