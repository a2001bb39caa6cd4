//! Vocabularies, streamed text and stop strings. The real tokenizers are compared with the
//! `tokenizers` crate in `hosts/candle/tests`.

use fastrand::Rng;
use logitwise::{Code, FinishReason, Sampler, StopReason, Vocabulary};

use crate::support::inputs::{below, pick};
use crate::support::{Value, assert_fails, json, test, text_sampler};

/// The text of each step, until the tokens run out or the sequence finishes.
fn stream(sampler: &mut Sampler, tokens: &[u32]) -> Vec<String> {
    tokens
        .iter()
        .map_while(|&token| sampler.accept(token).ok())
        .map(|step| step.text.into())
        .collect()
}

fn stream_pieces(request: Value, pieces: &[&str]) -> (Vec<String>, Sampler) {
    let mut sampler = text_sampler(request, &Vocabulary::from_tokens(pieces, &[]).unwrap());
    (stream(&mut sampler, &(0..pieces.len() as u32).collect::<Vec<_>>()), sampler)
}

fn tokenizer(model: Value, decoder: Value) -> Vocabulary {
    let added = json!([{ "id": 0, "content": "<s>", "special": true }]);
    Vocabulary::from_tokenizer_json(
        json!({ "added_tokens": added, "model": model, "decoder": decoder }).to_string(),
    )
    .unwrap()
}

fn decode(vocabulary: &Vocabulary, prompt: &[u32], tokens: &[u32]) -> String {
    let mut sampler = text_sampler(json!({}), vocabulary);
    sampler.set_prompt(prompt).unwrap();
    stream(&mut sampler, tokens).concat() + &sampler.finish()
}

#[test]
fn each_kind_of_tokenizer_decodes() {
    let byte_level = tokenizer(
        json!({ "vocab": { "Ġcaf": 1, "Ã": 2, "©Ċ": 3, "a b": 5 } }),
        json!({ "type": "ByteLevel" }),
    );
    assert_eq!(decode(&byte_level, &[], &[0, 1, 2, 3, 4, 5]), " café\na b");
    assert_eq!((byte_level.size(), byte_level.token_bytes(4)), (6, None));

    let unigram = json!({ "vocab": [["<s>", 0], ["▁Hello", -1.5], ["▁world", -2]] });
    assert_eq!(
        decode(
            &tokenizer(unigram.clone(), json!({ "type": "Metaspace", "replacement": "▁" })),
            &[],
            &[0, 1, 2]
        ),
        "Hello world"
    );
    assert_eq!(
        decode(
            &tokenizer(unigram, json!({ "type": "Metaspace", "prepend_scheme": "never" })),
            &[],
            &[1, 2]
        ),
        " Hello world"
    );

    let llama = json!({ "type": "Sequence", "decoders": [
        { "type": "Replace", "pattern": { "String": "▁" }, "content": " " }, { "type": "ByteFallback" }, { "type": "Fuse" },
        { "type": "Strip", "content": " ", "start": 1, "stop": 0 },
    ] });
    let llama = tokenizer(
        json!({ "vocab": { "▁Hello": 1, "▁world": 2, "<0xC3>": 3, "<0xA9>": 4 } }),
        llama,
    );
    assert_eq!(decode(&llama, &[0], &[1, 2, 3, 4]), "Hello worldé");
    assert_eq!(decode(&llama, &[0, 1], &[2]), " world");

    let word_piece = tokenizer(
        json!({ "vocab": { "play": 1, "##ing": 2, ".": 3 } }),
        json!({ "type": "WordPiece", "prefix": "##", "cleanup": true }),
    );
    assert_eq!(decode(&word_piece, &[], &[1, 2, 1, 3]), "playing play.");
}

#[test]
fn a_bad_tokenizer_file_names_the_place() {
    let read = |text: &str| Vocabulary::from_tokenizer_json(text);
    assert_fails(read("{\n\"model\": {\"vocab\": {\"a\": -1}}}"), Code::InvalidTokenizer, "line 2");
    assert_fails(read(r#"{"vocab_size": 5}"#), Code::InvalidTokenizer, "no model.vocab");
    assert_fails(read(r#"{"model": {"vocab": {}}}"#), Code::InvalidTokenizer, "no token");
    assert_fails(
        read(r#"{"model": {"vocab": {"a": 4000000000}}}"#),
        Code::LimitExceeded,
        "4194304",
    );
    assert_fails(
        read(r#"{"model": {"vocab": {"a": 0}}, "decoder": {"type": "CTC"}}"#),
        Code::InvalidTokenizer,
        "CTC",
    );
    assert_fails(
        read(&format!(r#"{{"decoder": {}"#, "[".repeat(100_000))),
        Code::LimitExceeded,
        "column",
    );
    assert_fails(
        read("version https://git-lfs.example/spec/v1"),
        Code::InvalidTokenizer,
        "Git LFS",
    );
    assert_fails(Vocabulary::from_tokens(["a"], &[1]), Code::InvalidToken, "special has id 1");
    let utf16: Vec<u8> = "\u{FEFF}{\"model\": {\"vocab\": {\"é\": 0}}}\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(decode(&Vocabulary::from_tokenizer_json(utf16).unwrap(), &[], &[0]), "é");
}

#[test]
fn a_character_is_never_split() {
    let vocabulary = Vocabulary::from_tokens([[0xF0, 0x9F], [0x98, 0x80]], &[]).unwrap();
    let mut sampler = text_sampler(json!({}), &vocabulary);
    assert_eq!(stream(&mut sampler, &[0, 1, 0]), ["", "\u{1F600}", ""]);
    assert_eq!(
        (sampler.finish().as_str(), sampler.finish_reason()),
        ("\u{FFFD}", Some(FinishReason::Stop))
    );
    assert_eq!(sampler.rollback(2).unwrap(), "\u{1F600}\u{FFFD}");
    assert_eq!(stream(&mut sampler, &[1]), ["\u{1F600}"]);
}

#[test]
fn only_text_that_could_become_a_stop_is_held_back() {
    let (texts, sampler) = stream_pieces(json!({ "stop": "DEFGHIJ" }), &["DEF", "G", "HI", "J"]);
    assert_eq!((texts.concat().as_str(), sampler.finish_reason()), ("", Some(FinishReason::Stop)));
    assert_eq!(
        stream_pieces(json!({ "stop": "abc", "max_new_tokens": 3 }), &["xab", "a", "b"]).0,
        ["x", "ab", "ab"]
    );
    assert_eq!(
        stream_pieces(json!({ "stop": "bc", "no_stop_trim": true }), &["ab", "cd"]).0.concat(),
        "abc"
    );
    assert_eq!(
        stream_pieces(json!({ "stop": "a", "min_new_tokens": 2 }), &["a", "a", "ba", "c"]).0,
        ["a", "a", "b"]
    );
}

#[test]
fn text_comes_at_the_stream_interval() {
    let request = json!({ "stream_interval": 3, "max_new_tokens": 6 });
    assert_eq!(
        stream_pieces(request, &["a", "b", "c", "d", "e", "f"]).0,
        ["a", "", "", "bcd", "", "ef"]
    );
}

#[test]
fn special_and_stop_tokens_are_left_out_unless_asked_for() {
    let vocabulary = Vocabulary::from_tokens(["a", "<s>", "."], &[1]).unwrap();
    let text = |request| stream(&mut text_sampler(request, &vocabulary), &[0, 1, 1, 0, 2]).concat();
    assert_eq!(text(json!({})), "aa.");
    assert_eq!(text(json!({ "skip_special_tokens": false })), "a<s><s>a.");
    assert_eq!(text(json!({ "stop_token_ids": [2], "stop": "aaa" })), "aa");
    assert_eq!(text(json!({ "stop_token_ids": [2], "no_stop_trim": true })), "aa.");
    assert_eq!(text(json!({ "stop": "<s>" })), "a");
}

#[test]
fn stops_do_not_depend_on_how_the_text_was_split() {
    let letters = |rng: &mut Rng, most| {
        (0..=below(rng, most)).map(|_| pick(rng, &["a", "b", "é", "😀"])).collect::<String>()
    };
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let stops: Vec<String> = (0..=below(rng, 4)).map(|_| letters(rng, 5)).collect();
        let mut bytes = letters(rng, 24).into_bytes();
        if rng.bool() {
            bytes.remove(below(rng, bytes.len()));
            bytes.push(b'x');
        }
        let whole = String::from_utf8_lossy(&bytes);
        let matches = stops
            .iter()
            .filter_map(|stop| whole.find(stop).map(|start| (start + stop.len(), start)));
        let (expected, stop) = matches
            .min()
            .map_or((&whole[..], None), |(end, start)| (&whole[..start], Some(&whole[start..end])));

        let (mut pieces, mut rest) = (Vec::new(), &bytes[..]);
        while !rest.is_empty() {
            pieces.push(rest.split_off(..rest.len().min(1 + below(rng, 6))).unwrap());
        }
        let mut sampler =
            text_sampler(json!({ "stop": stops }), &Vocabulary::from_tokens(&pieces, &[]).unwrap());
        let (mut shown, mut reason) = (String::new(), None);
        for token in 0..pieces.len() as u32 {
            // A detour that is rolled back must leave no trace.
            let Ok(detour) = sampler.accept(below(rng, pieces.len()) as u32) else { break };
            assert_eq!(detour.text, sampler.rollback(1).unwrap().as_str());
            let step = sampler.accept(token).unwrap();
            shown += &step.text;
            reason = step.stop_reason;
        }
        shown += &sampler.finish();
        assert_eq!((shown.as_str(), sampler.text()), (expected, expected), "seed {seed}");
        assert_eq!(reason, stop.map(|stop| StopReason::Text(stop.into())), "seed {seed}");
    }
}

#[test]
fn a_normalized_added_token_and_an_unusual_order_decode_as_the_tokenizer_does() {
    let metaspace = json!({ "type": "Replace", "pattern": { "String": "▁" }, "content": " " });
    let added = json!({
        "added_tokens": [{ "id": 2, "content": "<tool>", "normalized": true }],
        "normalizer": { "type": "Sequence", "normalizers": [{ "type": "Prepend", "prepend": "▁" }] },
        "model": { "vocab": { "a": 0, "b": 1 } },
        "decoder": metaspace,
    });
    let added = Vocabulary::from_tokenizer_json(added.to_string()).unwrap();
    assert_eq!(decode(&added, &[], &[0, 2, 1]), "a <tool>b");

    let bytes = json!({ "vocab": { "a": 1, "<0xE2>": 2, "<0x96>": 3, "<0x81>": 4 } });
    let fallback = json!({ "type": "ByteFallback" });
    for (decoders, text) in [([&fallback, &metaspace], "a a"), ([&metaspace, &fallback], "a▁a")] {
        let ordered = tokenizer(bytes.clone(), json!({ "type": "Sequence", "decoders": decoders }));
        assert_eq!(decode(&ordered, &[], &[1, 2, 3, 4, 1]), text);
    }
}
