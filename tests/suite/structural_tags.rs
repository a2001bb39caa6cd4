//! Structural tags, in the legacy form and as XGrammar's format tree.

use logitwise::Code;

use crate::grammars::{CALL, admits, bytes, constrained};
use crate::support::{Value, assert_fails, json, test};

#[track_caller]
fn check(tag: Value, admitted: &[&str], refused: &[&str]) {
    let sampler = constrained(json!({ "structural_tag": tag })).unwrap();
    // `@` stands for the special token.
    let tokens = |text| {
        bytes(text)
            .into_iter()
            .map(|byte| if byte == u32::from(b'@') { CALL } else { byte })
            .collect::<Vec<_>>()
    };
    admitted.iter().for_each(|text| assert!(admits(&sampler, &tokens(text)), "{text} is refused"));
    refused.iter().for_each(|text| assert!(!admits(&sampler, &tokens(text)), "{text} is admitted"));
}

fn tag(begin: &str, kind: &str, end: &str) -> Value {
    json!({ "type": "tag", "begin": begin, "content": { "type": "json_schema", "json_schema": { "type": kind } }, "end": end })
}

fn format(node: Value) -> Value {
    json!({ "type": "structural_tag", "format": node })
}

#[test]
fn the_legacy_form_constrains_text_after_a_trigger() {
    let structures = json!([
        { "begin": "<f=a>", "schema": { "type": "integer" }, "end": "</f>" },
        { "begin": "<f=b>", "schema": { "type": "boolean" }, "end": "</f>" },
    ]);
    check(
        json!({ "structures": structures, "triggers": ["<f="] }),
        &["", "a < b <f", "so <f=a>12</f> and <<f=b>true</f>."],
        &["<f=", "<f=c>", "<f=a>true</f>", "x <f=a>1", "<f=a>1</f><f=b>1</f>"],
    );
}

#[test]
fn triggered_tags_follow_their_options() {
    let calls = |at_least_one: bool, stop_after_first: bool| {
        let tags = [tag("<a>", "integer", "</a>"), tag("<|call|>b", "null", "<|call|>")];
        format(
            json!({ "type": "triggered_tags", "triggers": ["<a", "<|call|>"], "tags": tags, "at_least_one": at_least_one, "stop_after_first": stop_after_first }),
        )
    };
    check(calls(false, false), &["hi", "hi @bnull@ <a>1</a>!"], &["hi @", "@b1@"]);
    check(calls(true, false), &["<a>1</a> and <a>2</a>"], &["", "hi <a>1</a>"]);
    check(calls(false, true), &["hi", "hi <a>1</a>"], &["<a>1</a>!"]);
    check(calls(true, true), &["@bnull@"], &["", "<a>1</a><a>1</a>"]);
}

#[test]
fn a_pattern_does_not_swallow_the_end_of_its_tag() {
    for content in [
        json!({ "type": "regex", "pattern": ".+" }),
        json!({ "type": "grammar", "grammar": "root ::= .+" }),
    ] {
        let call = json!({ "type": "tag", "begin": "<a>", "content": content, "end": "</a>" });
        check(
            format(json!({ "type": "triggered_tags", "triggers": ["<a>"], "tags": [call] })),
            &["<a>x</a>", "<a>x<y</a> and <a>z</a>."],
            &["<a>x", "<a></a>", "<a>x</a><a>"],
        );
    }
}

#[test]
fn neighbouring_patterns_leave_each_other_their_text() {
    let text = |value: &str| json!({ "type": "const_string", "value": value });
    let regex = |pattern: &str| json!({ "type": "regex", "pattern": pattern });
    let sequence = |elements: &[Value]| format(json!({ "type": "sequence", "elements": elements }));
    let cat = json!({ "type": "or", "elements": [text("cat"), text("cat food")] });
    check(sequence(&[cat, text(" sat")]), &["cat sat", "cat food sat"], &["cat", "cat food"]);
    check(sequence(&[regex("[a-z0-9]+"), regex("[0-9]")]), &["a1", "ab12"], &["1", "1a"]);
    let more = json!({ "type": "star", "content": text("a") });
    check(
        sequence(&[
            json!({ "type": "any_text" }),
            text("="),
            more,
            regex("ab"),
            tag("[", "null", "]"),
        ]),
        &["x=ab[null]", "=aaab[null]"],
        &["=b[null]", "=ab"],
    );
}

#[test]
fn nodes_compose() {
    let thinking = json!({ "type": "tag", "begin": "<t>", "content": { "type": "any_text" }, "end": ["</t>", "</think>"] });
    let answer = json!({ "type": "or", "elements": [{ "type": "regex", "pattern": "[0-9]+" }, { "type": "grammar", "grammar": "root ::= \"no\"" }] });
    let elements =
        json!([{ "type": "any_text" }, thinking, { "type": "const_string", "value": "=" }, answer]);
    check(
        format(json!({ "type": "sequence", "elements": elements })),
        &["<t></t>=1", "so <t>a</b></t>=no"],
        &["<t>a</t>b</t>=1", "<t></t>=", "=1"],
    );

    let list = json!({ "type": "tags_with_separator", "tags": [tag("[", "integer", "]")], "separator": ", " });
    check(format(list), &["", "[1], [2]"], &["[1][2]", "[1], "]);
    check(
        format(json!({ "type": "plus", "content": tag("[", "null", "]") })),
        &["[null][null]"],
        &[""],
    );
}

#[test]
fn what_is_missing_or_wrong_is_refused_by_name_and_place() {
    let sequence = |elements: Value| format(json!({ "type": "sequence", "elements": elements }));
    for (tag, code, words) in [
        (
            sequence(json!([{ "type": "qwen_xml_parameter" }])),
            Code::Unsupported,
            "#/format/elements/0: the node type \"qwen_xml_parameter\"",
        ),
        (format(json!({ "type": "any_text", "excludes": ["a"] })), Code::Unsupported, "excludes"),
        (
            sequence(json!([{ "type": "any_text" }, { "type": "regex", "pattern": "a" }])),
            Code::Unsupported,
            "free text",
        ),
        (
            format(json!({ "type": "regex", "pattern": "(" })),
            Code::InvalidGrammar,
            "#/format: line 1, column 1",
        ),
        (format(tag("<a>", "wrong", "</a>")), Code::InvalidGrammar, "#/format/content/json_schema"),
        (
            json!({ "structures": [{ "begin": "<a>", "schema": {}, "end": "" }], "triggers": ["<b"] }),
            Code::InvalidGrammar,
            "#/structures/0",
        ),
        (json!({}), Code::InvalidGrammar, "format is missing"),
    ] {
        assert_fails(constrained(json!({ "structural_tag": tag })), code, words);
    }
}
